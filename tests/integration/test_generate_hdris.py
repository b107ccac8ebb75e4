"""`generate` with the user's HDRIs."""

import os

import cv2
import numpy as np
import OpenEXR
import pytest
from PIL import Image
from support.commands import run_cli
from support.files import read_json

pytest.importorskip("bpy")
pytestmark = pytest.mark.blender


@pytest.fixture
def red_sky():
    """An HDRI with a red upper hemisphere, and a blue lower one that must not light the scene."""
    image = np.full((256, 512, 3), (1, 0.02, 0.02), np.float32)
    image[128:] = 0, 0, 1
    return image


@pytest.fixture
def hdri_directory(tmp_path):
    directory = tmp_path / "hdris"
    directory.mkdir()
    return directory


@pytest.fixture
def run_generate(scene_file, hdri_directory, tmp_path):
    arguments = ["--scene", scene_file, "--frames", 3, "--workers", 1, "--preset", "natural", "--out", tmp_path / "out"]
    arguments += ["--set", f"randomize.lights.hdris={hdri_directory}", "--set", "randomize.lights.hdri_share=1"]
    environment = os.environ | {"SITESYNTH_CACHE": str(tmp_path / "cache")}
    return lambda status=0: run_cli("generate", *arguments, env=environment, status=status)


@pytest.mark.slow
def test_generate_lights_objects_with_hdris(run_generate, hdri_directory, red_sky, tmp_path):
    cv2.imwrite(str(hdri_directory / "dusk.HDR"), red_sky[..., ::-1])
    OpenEXR.File({}, {"RGB": 50 * red_sky}).write(str(hdri_directory / "noon.exr"))
    run_generate()
    for record in read_json(tmp_path / "out" / "train.json")["images"]:
        image = np.asarray(Image.open(tmp_path / "out" / record["file_name"]))
        instance_ids = np.asarray(Image.open(tmp_path / "out" / record["instances_file"]))
        red, green, blue = image[instance_ids > 0].mean(axis=0)
        assert red > 1.3 * max(green, blue)


def test_generate_rejects_hdri_that_is_not_equirectangular(run_generate, hdri_directory, red_sky):
    cv2.imwrite(str(hdri_directory / "square.hdr"), red_sky[:, :256])
    _, _, cause = run_generate(status=1).stderr.partition("square.hdr: ")
    assert "256x256" in cause


def test_generate_rejects_corrupt_hdri(run_generate, hdri_directory):
    (hdri_directory / "corrupt.hdr").write_text("not an image")
    _, _, cause = run_generate(status=1).stderr.partition("corrupt.hdr: ")
    assert ".exr or .hdr" in cause
