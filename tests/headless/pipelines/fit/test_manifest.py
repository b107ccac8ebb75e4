import numpy as np
import pytest
from support.files import save_image
from support.scenes import SMALL_SCENE

from sitesynth.common.footage import Footage
from sitesynth.headless.pipelines.options import SceneOptions
from sitesynth.headless.pipelines.site_loader import load_site

pytest.importorskip("torch")

from sitesynth.headless.pipelines.fit.config import FitConfig
from sitesynth.headless.pipelines.fit.manifest import build_manifest

pytestmark = [pytest.mark.torch, pytest.mark.blender]

TETRAHEDRON_OBJ = "v 0 0 0\nv 4 0 0\nv 2 0 2\nv 2 1.5 1\nf 1 2 3\nf 1 4 2\nf 2 4 3\nf 3 4 1\n"


def test_build_manifest_is_independent_of_the_model_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SITESYNTH_CACHE", str(tmp_path / "cache"))
    (tmp_path / "car.obj").write_text(TETRAHEDRON_OBJ)
    scene_path = tmp_path / "scene.toml"
    scene_path.write_text(SMALL_SCENE + "[[models]]\npath = 'car.obj'\ncategory = 'car'\n")
    image_path = save_image(tmp_path / "frame.png", np.zeros((108, 192, 3), np.uint8))
    config = FitConfig(footage=image_path, scene=scene_path, output_directory=tmp_path / "fit")

    first_manifest = build_manifest(tmp_path / "fit.json", config, Footage(image_path))
    load_site(SceneOptions(scene=scene_path))
    resumed_manifest = build_manifest(tmp_path / "fit.json", config, Footage(image_path))

    assert resumed_manifest.settings == first_manifest.settings
