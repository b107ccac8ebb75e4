"""The appearance of rendered frames, and the renderer's effect on Blender's state."""

from dataclasses import replace

import numpy as np
import pytest
from support.rendering import MID_GREY_LEVEL, POLE_CAMERA, build_sun
from support.scenes import (
    build_box_model,
    build_centred_instance,
    build_site,
    build_sphere_model,
    open_renderer,
    render_once,
)

from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.rendering.adaptive_sampling import QualityPreset
from sitesynth.addon.core.rendering.renderer import Renderer
from sitesynth.addon.core.site.frame_spec import FrameSpec, Instance, Lighting, MaterialSpec, PostEffects, TextureSpec
from sitesynth.addon.core.site.site import Site
from sitesynth.assets.colour import linear_to_srgb, srgb_to_linear
from sitesynth.assets.model import Material

bpy = pytest.importorskip("bpy")
pytestmark = [pytest.mark.blender, pytest.mark.cycles]

MIRROR_MATERIAL = Material("mirror", (1, 1, 1), roughness=0, metallic=1)


def count_datablocks():
    collection_names = ("objects", "meshes", "materials", "images", "lights", "scenes", "worlds", "cameras")
    return {name: len(getattr(bpy.data, name)) for name in collection_names}


def read_scene_settings(scene):
    """Return the scalar properties of the scene and of its render settings."""
    groups = (scene, scene.render, scene.render.image_settings, scene.cycles, scene.view_settings, scene.view_layers[0])
    return [
        repr(getattr(group, key))
        for group in groups
        for key, definition in group.bl_rna.properties.items()
        if definition.type in ("BOOLEAN", "INT", "FLOAT", "STRING", "ENUM") and key != "use_nodes"
    ]


def test_render_frame_preserves_background_under_agx():
    bpy.context.scene.view_settings.view_transform = "AgX"
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (192, 256, 3))
    frame, labels = render_once(build_site({"size": [256, 192]}), [], background=ramp)
    assert np.array_equal(frame.image, ramp)
    assert labels.annotations == []
    assert np.array_equal(linear_to_srgb(srgb_to_linear(ramp)), ramp)


def test_draft_quality_does_not_render_glass_or_chrome_black():
    glass = Material("glass", (1, 1, 1), roughness=0, transmission=1)
    chrome = Material("chrome", (0.9, 0.9, 0.9), roughness=0, metallic=1)
    models = {"pane": build_box_model(1, 0.01, 1, glass), "ball": build_sphere_model(0.5, chrome)}
    site = build_site(models=models, output={"quality": "draft"})
    instances = [build_centred_instance(site, "pane", -1, 0, 10), build_centred_instance(site, "ball", 1, 0, 10, id=2)]
    frame, labels = render_once(site, instances, Lighting((0.5, 0.5, 0.5)), MID_GREY_LEVEL)
    assert srgb_to_linear(frame.image[labels.instance_mask == 1]).mean() > 0.35
    assert srgb_to_linear(frame.image[labels.instance_mask == 2]).mean() > 0.35


def test_reflections_show_layout():
    wall_colour, ground_colour = (220, 20, 20), (20, 20, 220)
    site = build_site(
        POLE_CAMERA,
        {"mirror": build_box_model(2, 0.01, 2, MIRROR_MATERIAL)},
        layout={"walls": {"world": [[4, 10], [4, 20]], "height": 4}},
    )
    background = np.where(site.gbuffer.face_index[..., None] == 1, wall_colour, ground_colour)
    with open_renderer(site, background) as render:
        for yaw, expected_colour in ((0, ground_colour), (45, wall_colour)):
            frame, labels = render([Instance(1, "mirror", "car", (1.5, 14, 1.2), yaw)])
            assert np.median(frame.image[labels.instance_mask == 1], axis=0) == pytest.approx(expected_colour, abs=12)


def test_reflections_follow_background_of_each_frame():
    from sitesynth.addon.blender.cycles.tracer import CyclesTracer

    site = build_site(POLE_CAMERA, {"mirror": build_box_model(2, 0.01, 2, MIRROR_MATERIAL)})
    mirror = (Instance(1, "mirror", "car", (0, 14, 0)),)
    with CyclesTracer(site.library) as tracer:
        renderer = Renderer(site, tracer, lambda index: np.full((180, 320, 3), 30 * index, np.uint8))
        for index, instances in enumerate((mirror, mirror, (), mirror, (), (), mirror, mirror), 1):
            spec = FrameSpec(site.camera, instances, Lighting((0, 0, 0)), background_index=index)
            assert abs(renderer.render_frame(spec).image.astype(int) - 30 * index).max() <= 3


@pytest.mark.slow
def test_default_quality_exceeds_30_db_psnr():
    overrides = {"output": {"size": [960, 540]}, "populations": [{"category": "car", "count": 3}]}
    site = Site(read_scene_config("virat1", [overrides]))
    spec = replace(sample_frame_spec(site, 5, 0), effects=PostEffects())
    reference, _ = render_once(site, (), background=120, quality=QualityPreset(64, 64, ()), spec=spec)
    frame, _ = render_once(site, (), background=120, spec=spec)
    errors = (frame.image.astype(float) - reference.image)[frame.instance_id_map > 0]
    assert 10 * np.log10(255**2 / np.mean(errors**2)) > 30
    assert np.array_equal(frame.instance_id_map, reference.instance_id_map)


def test_instances_of_one_model_have_separate_materials():
    site = build_site(models={"panel": build_box_model(1, 0.01, 1, Material("paint", roughness=1, paint_slot="main"))})
    textured_material = MaterialSpec(texture=TextureSpec(1, 1.0, 0, 0.5))
    instances = [
        build_centred_instance(site, "panel", 1.2 * index - 1.2, 0, 10, id=index + 1, material=material)
        for index, material in enumerate((MaterialSpec((0.8, 0, 0)), MaterialSpec((0, 0, 0.8)), textured_material))
    ]
    frame, _ = render_once(site, instances, background=255)
    red, blue, textured = (frame.image[110:190, x - 40 : x + 40].reshape(-1, 3) for x in (80, 200, 320))
    assert red.mean(0).argmax() == 0
    assert blue.mean(0).argmax() == 2
    assert red.std(0).max() < 4
    assert textured.std(0).max() > 20


@pytest.mark.slow
def test_render_frame_leaks_no_datablocks_and_is_independent_of_history():
    site = Site(read_scene_config("epfl", [{"output": {"size": [94, 62]}}]))
    specs = [sample_frame_spec(site, 0, frame_index) for frame_index in range(12)]
    with open_renderer(site, 90) as render:
        for spec in specs:
            render(spec=spec)
        counts_after_first_pass = count_datablocks()
        second_pass = [render(spec=spec) for spec in specs]
        assert count_datablocks() == counts_after_first_pass
    sequential_frame, _ = second_pass[7]
    isolated_frame, _ = render_once(site, (), background=90, spec=specs[7])
    assert np.array_equal(isolated_frame.image, sequential_frame.image)


def test_rendering_leaves_open_blend_file_unchanged():
    scene = bpy.context.scene
    scene.render.resolution_x = 123
    scene.render.use_compositing = True
    settings, datablock_counts = read_scene_settings(scene), count_datablocks()
    scene_name, objects = scene.name, list(scene.objects)

    lighting = Lighting((1, 1, 1), (build_sun((1, 1, 1)),))
    render_once(build_site(POLE_CAMERA), [Instance(1, "sedan", "car", (0, 15, 0))], lighting)

    assert read_scene_settings(scene) == settings
    assert count_datablocks() == datablock_counts
    assert bpy.context.scene.name == scene_name
    assert list(scene.objects) == objects
