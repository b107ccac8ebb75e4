from dataclasses import replace

import numpy as np
import pytest
from support.files import save_image
from support.scenes import build_box_model, build_centred_instance, build_site, render_once

from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.site.frame_spec import PostEffects
from sitesynth.addon.core.site.user_images import list_files
from sitesynth.assets.model import Material
from sitesynth.common.errors import SitesynthError

RED = (200, 30, 30)
GREEN = (10, 220, 130)
BLUE = (30, 30, 200)


def test_list_files_keeps_lexicographic_order(tmp_path):
    for name in ("1.jpg", "2.jpg", "10.jpg"):
        (tmp_path / name).touch()
    assert [path.name for path in list_files([tmp_path], 3)] == ["1.jpg", "10.jpg", "2.jpg"]


def test_site_names_empty_texture_directory(tmp_path):
    with pytest.raises(SitesynthError, match=r"randomize\.textures\.files: .* the directory has no"):
        build_site(randomize={"textures": {"files": tmp_path}})


def test_site_names_corrupt_texture(tmp_path):
    (tmp_path / "corrupt.jpg").write_bytes(b"\xff\xd8 no more")
    with pytest.raises(SitesynthError, match=r"corrupt\.jpg: not an image"):
        build_site(randomize={"textures": {"files": tmp_path}})


@pytest.mark.blender
@pytest.mark.cycles
def test_user_texture_renders_upright_with_original_colours(tmp_path):
    pytest.importorskip("bpy")
    texture = np.full((300, 500, 3), RED, np.uint8)
    texture[150:] = BLUE
    save_image(tmp_path / "Flag.PNG", texture)
    (tmp_path / "notes.txt").write_text("not an image")
    site = build_site(
        models={"panel": build_box_model(1, 0.01, 1, Material("paint", roughness=1, paint_slot="main"))},
        objects={"model": "panel", "world": [0, 9]},
        randomize={"textures": {"files": tmp_path, "share": 1, "own_share": 1, "size": 1}},
    )
    material = sample_frame_spec(site, 0, 0).instances[0].material
    material = replace(material, texture=replace(material.texture, angle=0))
    frame, _ = render_once(site, [build_centred_instance(site, "panel", 0, 0, 10, material=material)], background=255)
    assert frame.image[125, 200] == pytest.approx(RED, abs=12)
    assert frame.image[175, 200] == pytest.approx(BLUE, abs=12)


@pytest.mark.blender
@pytest.mark.cycles
def test_user_background_of_any_aspect_ratio_leaves_walls_visible(tmp_path):
    pytest.importorskip("bpy")
    save_image(tmp_path / "portrait.png", np.full((900, 200, 3), GREEN, np.uint8))
    site = build_site(
        layout={"walls": {"world": [[0, 40], [9, 40]], "height": 9}},
        randomize={"background": {"enabled": True, "share": 1, "files": tmp_path}},
    )
    frame, _ = render_once(site, (), spec=replace(sample_frame_spec(site, 0, 0), effects=PostEffects()))
    assert (frame.image[:, :190] == GREEN).all()
    assert (frame.image[60:270, 210:] != GREEN).any(axis=2).mean() > 0.99
