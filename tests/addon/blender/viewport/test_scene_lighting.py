"""Frames lit by a Blender scene's lights, compared with a plain Cycles render of that scene on a shadow catcher."""

import math

import cv2
import numpy as np
import pytest
from support.scenes import build_site, build_sphere_model

from sitesynth.addon.core.randomization.lighting import build_base_lighting
from sitesynth.addon.core.rendering.renderer import Renderer
from sitesynth.addon.core.site.frame_spec import FrameSpec, Instance
from sitesynth.assets.colour import srgb_to_linear

bpy = pytest.importorskip("bpy")
pytestmark = [pytest.mark.blender, pytest.mark.cycles]

from support.scene_lights import add_light, set_colour_world, set_hdri_world, set_sky_world  # noqa: E402

from sitesynth.addon.blender.cycles.exr import read_channels  # noqa: E402
from sitesynth.addon.blender.cycles.ray_portal import configure_exr_output  # noqa: E402
from sitesynth.addon.blender.cycles.tracer import CyclesTracer  # noqa: E402
from sitesynth.addon.blender.datablocks import DatablockFactory, NodeTreeBuilder  # noqa: E402
from sitesynth.addon.blender.viewport import scene_lighting  # noqa: E402

CAMERA = {"size": [96, 64], "focal": 150, "height": 8, "tilt": 45}
SPHERE_POSITION = (0, 8, 0)
SPHERE = build_sphere_model(0.8)
SPHERE_ALBEDO = 0.8


def add_sun():
    add_light("SUN", (5, 4, 6), SPHERE_POSITION, energy=2.5, color=(1, 0.7, 0.4))


def add_spot_lamp():
    add_light("SPOT", (-4, 6, 5), (1, 8, 0), energy=1500, spot_size=math.radians(40), spot_blend=0.6)


def add_area_lamp():
    add_light("AREA", (4, 9, 5), (1, 8, 0), energy=200, shape="RECTANGLE", size_y=0.5, spread=2).scale = (2, 1, 1)


def add_street_lamps():
    for index in range(12):
        add_light("POINT", (8 * index - 27, 6, 5), energy=600, shadow_soft_size=0.2)


LIGHTING_SETUPS = {
    "sun": add_sun,
    "spot": add_spot_lamp,
    "area": add_area_lamp,
    "street-lamps": add_street_lamps,
    "hdri": lambda: set_hdri_world(rotation_deg=70),
    "sky-texture": lambda: set_sky_world(strength=0.015),
}


def render_dataset_frames(scene):
    """Return the linear images of the sphere on a black and on a white background."""
    scene_lighting.enable_scene_lighting(scene)
    light_table = {"sun": 0} | scene_lighting.snapshot_lighting(scene) | scene_lighting.bake_lighting(scene)
    site = build_site(CAMERA, {"sphere": SPHERE}, light=light_table, output={"quality": "high"})
    instances, lighting = (Instance(1, "sphere", "car", SPHERE_POSITION),), build_base_lighting(site.scene.light)
    with CyclesTracer(site.library) as tracer:
        renderer = Renderer(site, tracer, lambda index: np.full((*CAMERA["size"][::-1], 3), 255 * index, np.uint8))
        specs = [FrameSpec(site.camera, instances, lighting, background_index=index) for index in (0, 1)]
        return [srgb_to_linear(renderer.render_frame(spec).image) for spec in specs]


def render_cycles_reference(scene, exr_path):
    """Add the sphere, a shadow catcher and a camera to `scene`. Return its RGBA image and its shadow catcher pass."""
    material = bpy.data.materials.new("sphere")
    nodes = NodeTreeBuilder(material)
    nodes.connect_outputs(nodes.add_node("BsdfDiffuse", {"Color": (*[SPHERE_ALBEDO] * 3, 1)}))
    mesh = DatablockFactory().add_mesh("sphere", SPHERE.vertices + SPHERE_POSITION, SPHERE.triangles)
    mesh.materials.append(material)
    mesh.shade_smooth()
    scene.collection.objects.link(bpy.data.objects.new("sphere", mesh))
    bpy.ops.mesh.primitive_plane_add(size=1000)
    bpy.context.object.is_shadow_catcher = True
    bpy.ops.object.camera_add(location=(0, 0, CAMERA["height"]), rotation=(math.radians(90 - CAMERA["tilt"]), 0, 0))
    scene.camera = bpy.context.object
    scene.camera.data.lens = CAMERA["focal"] * scene.camera.data.sensor_width / CAMERA["size"][0]

    scene.render.engine = "CYCLES"
    scene.render.resolution_x, scene.render.resolution_y = CAMERA["size"]
    scene.render.film_transparent = True
    scene.cycles.samples = 32
    scene.cycles.max_bounces = 0
    scene.cycles.use_denoising = False
    scene.world.cycles.sampling_method = "MANUAL"
    scene.world.cycles.sample_map_resolution = 512
    scene.view_layers[0].cycles.use_pass_shadow_catcher = True
    configure_exr_output(scene, exr_path)
    bpy.ops.render.render(write_still=True)
    channels = {name.partition(".")[2]: plane for name, plane in read_channels(exr_path.read_bytes()).items()}
    image = np.dstack([channels[f"Combined.{component}"] for component in "RGBA"])
    return image, np.dstack([channels[f"Shadow Catcher.{component}"] for component in "RGB"])


@pytest.mark.parametrize("setup_name", LIGHTING_SETUPS)
def test_frame_matches_cycles_render_with_shadow_catcher(setup_name, tmp_path):
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    set_colour_world((0.5, 0.6, 0.8), strength=0.25)
    LIGHTING_SETUPS[setup_name]()
    image, shadows = render_dataset_frames(bpy.context.scene)
    reference, expected_shadows = render_cycles_reference(bpy.context.scene, tmp_path / "reference.exr")

    coverage, kernel = reference[..., 3], np.ones((3, 3))
    sphere_mask = cv2.erode(coverage, kernel) > 0.99
    expected_colours = np.minimum(reference[sphere_mask, :3], 1)
    mean_colour_error = abs(image[sphere_mask].mean(axis=0) / expected_colours.mean(axis=0) - 1).max()
    pixel_error = abs(image[sphere_mask] - expected_colours).mean() / expected_colours.mean()
    shadow_mask = (cv2.dilate(coverage, kernel) < 0.01) & (np.minimum(shadows, expected_shadows).mean(axis=2) < 0.85)
    shadow_error = abs(shadows - expected_shadows)[shadow_mask].mean()
    print(f"{setup_name}: mean colour {mean_colour_error:.1%}, pixels {pixel_error:.1%}, shadows {shadow_error:.3f}")
    assert mean_colour_error < 0.05
    assert pixel_error < 0.15
    assert shadow_mask.sum() > 100
    assert shadow_error < 0.07
