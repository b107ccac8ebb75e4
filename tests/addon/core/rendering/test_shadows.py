import cv2
import numpy as np
import pytest
from support.rendering import MID_GREY_LEVEL, OVERHEAD_CAMERA, POLE_CAMERA, build_sun, get_pixel
from support.scenes import build_box_model, build_glazed_car, build_site, open_renderer, render_once

from sitesynth.addon.core.site.frame_spec import Instance, Light, Lighting, MaterialSpec
from sitesynth.assets.colour import srgb_to_linear
from sitesynth.assets.model import Material

bpy = pytest.importorskip("bpy")
pytestmark = [pytest.mark.blender, pytest.mark.cycles]

DIM_SKY = (0.1, 0.1, 0.1)


def render_cycles_reference(output_path):
    """Render the open tracer's scene with a perspective camera like POLE_CAMERA and a diffuse floor.

    Returns:
        The linear green channel with instance 1, and without it.
    """
    from mathutils import Matrix

    scene = bpy.data.scenes["sitesynth render"].copy()
    width, height = POLE_CAMERA["size"]
    camera_data = bpy.data.cameras.new("reference")
    camera_data.sensor_fit = "HORIZONTAL"
    camera_data.lens = POLE_CAMERA["focal"] * camera_data.sensor_width / width
    scene.camera = bpy.data.objects.new("reference", camera_data)
    rotation = Matrix.Rotation(np.radians(90 - POLE_CAMERA["tilt"]), 4, "X")
    scene.camera.matrix_world = Matrix.Translation((0, 0, POLE_CAMERA["height"])) @ rotation
    scene.collection.objects.link(scene.camera)

    floor_material = bpy.data.materials.new("diffuse")
    floor_material.use_nodes = True
    tree = floor_material.node_tree
    tree.links.new(tree.nodes.new("ShaderNodeBsdfDiffuse").outputs[0], tree.nodes["Material Output"].inputs[0])
    floor = scene.objects["sitesynth layout"]
    floor.is_holdout = False
    floor.data.materials[0] = floor_material

    scene.render.resolution_x, scene.render.resolution_y = width, height
    scene.cycles.samples = 64
    scene.cycles.max_bounces = 0
    scene.cycles.pixel_filter_type = "BOX"
    if hasattr(scene.render.image_settings, "media_type"):
        scene.render.image_settings.media_type = "IMAGE"
    scene.render.image_settings.file_format = "HDR"
    scene.render.filepath = str(output_path)

    instance_object = next(scene_object for scene_object in scene.objects if scene_object.pass_index == 1)
    images = []
    for is_hidden in (False, True):
        instance_object.hide_render = is_hidden
        bpy.ops.render.render(scene=scene.name, write_still=True)
        images.append(cv2.imread(str(output_path), cv2.IMREAD_UNCHANGED)[..., 1])
    bpy.data.batch_remove([scene.camera, scene, camera_data, floor_material])
    return images


def test_shadow_has_expected_length_and_no_label():
    site = build_site(OVERHEAD_CAMERA, {"pole": build_box_model(0.1, 0.1, 1.8)})
    lighting = Lighting(DIM_SKY, (build_sun((-1, 0, 1)),))
    frame, labels = render_once(site, [Instance(1, "pole", "car", (0, 0, 0))], lighting, MID_GREY_LEVEL)
    shadow_mask = (srgb_to_linear(frame.image[..., 0]) < 0.3) & (labels.instance_mask == 0)
    rows, columns = np.nonzero(shadow_mask)
    shadow_length_m = (columns.max() + 0.5 - 199.5) * 0.02 - 0.05
    assert shadow_length_m == pytest.approx(1.8, abs=0.05)
    assert np.ptp(rows) < 8
    assert columns.min() > 195
    assert not labels.semantic_mask[shadow_mask].any()
    assert labels.annotations[0]["bbox"] == [197, 147, 6, 6]
    assert (frame.image[:120] == MID_GREY_LEVEL).all()


def test_wall_receives_shadow_and_prevents_double_shadow():
    wall = {"world": [[-4, 14], [4, 14]], "height": 1.5}
    site = build_site(POLE_CAMERA, {"pillar": build_box_model(1, 0.2, 2)}, layout={"walls": wall})
    pillar = Instance(1, "pillar", "car", (0, 13, 0))
    with open_renderer(site, MID_GREY_LEVEL) as render:
        front_lit, _ = render([pillar], Lighting(DIM_SKY, (build_sun((-1.5, -1, 0.6)),)))
        back_lit, _ = render([pillar], Lighting(DIM_SKY, (build_sun((1.5, 1, 0.6)),)))
    assert get_pixel(front_lit, (1.5, 14, 0.7))[0] < 110
    assert get_pixel(front_lit, (2.8, 14, 0.7))[0] == MID_GREY_LEVEL
    assert get_pixel(front_lit, (-1.5, 14, 0.7))[0] == MID_GREY_LEVEL
    assert get_pixel(back_lit, (1.5, 14, 0.7))[0] == MID_GREY_LEVEL
    assert get_pixel(back_lit, (-1.2, 12.3, 0))[0] > 170  # the wall already shades this point


@pytest.mark.slow
@pytest.mark.parametrize(
    "light",
    [
        pytest.param(build_sun((-1, -0.4, 0.9), angular_diameter=2), id="sun"),
        pytest.param(Light((6, 12, 9), (1, 1, 1), 2, is_sun=False), id="point-light"),
    ],
)
def test_lighting_and_shadow_match_cycles_reference(light, tmp_path):
    # Transparent windows would show a different floor in each render.
    site = build_site(POLE_CAMERA, {"suv": build_glazed_car(Material("opaque", finish="coat"))})
    car = Instance(1, "suv", "car", (0, 15, 0), 25, material=MaterialSpec((0.3, 0.3, 0.3)))
    lighting = Lighting((0.3, 0.3, 0.3), (light,))
    white_ground_frame, _ = render_once(site, [car], lighting, background=255)
    with open_renderer(site, 0) as render:
        black_ground_frame, labels = render([car], lighting)
        reference, empty_reference = render_cycles_reference(tmp_path / "reference.hdr")

    car_mask = (labels.instance_mask == 1).astype(np.uint8)
    interior_mask = cv2.erode(car_mask, np.ones((3, 3))) > 0
    car_level = srgb_to_linear(black_ground_frame.image[..., 1])[interior_mask].mean()
    assert car_level == pytest.approx(np.minimum(reference, 1)[interior_mask].mean(), rel=0.05)

    attenuation = srgb_to_linear(white_ground_frame.image[..., 1])
    expected_attenuation = reference / empty_reference
    ground_mask = cv2.dilate(car_mask, np.ones((3, 3))) == 0
    shadow_mask = ground_mask & ((expected_attenuation < 0.95) | (attenuation < 0.95))
    assert shadow_mask.sum() > 1500
    assert abs(attenuation - expected_attenuation)[shadow_mask].mean() < 0.05
