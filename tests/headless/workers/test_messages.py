"""Tests of the serialization of worker messages."""

import numpy as np
import pytest
from support.files import save_image

from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.common.errors import SitesynthError
from sitesynth.headless.workers.messages import EncodedImage, GenerateJob, parse_job


@pytest.fixture
def generate_job(scene_file, tmp_path):
    background_path = save_image(tmp_path / "arrière-plan.png", np.zeros((108, 192), np.uint8))
    scene = read_scene_config(scene_file, [{"backgrounds": [{"path": background_path}]}])
    return GenerateJob(
        scene=scene, imported_models=(), hdri_cache_paths=(), seed=3, thread_count=1, preload_models=False
    )


def test_parse_job_restores_job_from_ascii_line(generate_job):
    line = generate_job.to_json()
    assert line.isascii()
    assert "\n" not in line
    assert parse_job(line) == generate_job


def test_parse_job_names_missing_file(generate_job):
    line = generate_job.to_json()
    generate_job.scene.backgrounds[0].path.unlink()
    with pytest.raises(SitesynthError, match=r"arrière-plan\.png: no such file"):
        parse_job(line)


def test_encoded_image_preserves_pixels():
    image = np.arange(2 * 3 * 3, dtype=np.uint8).reshape(2, 3, 3)[:, ::-1]
    line = EncodedImage.from_array(image).to_json()
    assert np.array_equal(EncodedImage.from_json(line).to_array(), image)
