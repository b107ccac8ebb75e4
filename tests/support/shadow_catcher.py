"""Comparison of the renderer's shadows with those of Cycles' own shadow catcher."""

from typing import NamedTuple

import bpy
import cv2
import numpy as np
from mathutils import Matrix, Vector

from sitesynth.addon.blender.datablocks import NodeTreeBuilder, Workspace
from sitesynth.addon.core.site.frame_spec import Lighting
from sitesynth.assets.colour import srgb_to_linear
from support.rendering import build_sun
from support.scenes import render_once

BACKGROUND_LEVEL = 200
SUN_DIAMETER_DEG = 2
MIN_SHADOW_DENSITY = 0.05
IOU_DENSITY_THRESHOLD = 0.25


class ShadowComparison(NamedTuple):
    """(H, W) fractions of the light that are blocked, and the mask of the pixels that show no object."""

    density: np.ndarray
    reference_density: np.ndarray
    ground_mask: np.ndarray

    @property
    def mean_error(self):
        """The mean absolute error over the pixels that either image shades."""
        is_shaded = self.ground_mask & (np.maximum(self.density, self.reference_density) > MIN_SHADOW_DENSITY)
        return abs(self.density - self.reference_density)[is_shaded].mean()

    @property
    def iou(self):
        """The IoU of the pixels at which at least `IOU_DENSITY_THRESHOLD` of the light is blocked."""
        mask, reference_mask = (density[self.ground_mask] >= IOU_DENSITY_THRESHOLD for density in self[:2])
        return (mask & reference_mask).sum() / (mask | reference_mask).sum()


def compare_shadows(site, instances, sun_direction, sky_level, sample_count, directory):
    """Render `instances` both ways. The sun has strength 1, or is absent if `sun_direction` is None."""
    suns = (build_sun(sun_direction, SUN_DIAMETER_DEG),) if sun_direction else ()
    frame, _ = render_once(site, instances, Lighting((sky_level,) * 3, suns), background=BACKGROUND_LEVEL)
    density = 1 - srgb_to_linear(frame.image[..., 1]) / srgb_to_linear(BACKGROUND_LEVEL)
    ground_mask = cv2.erode((frame.instance_id_map == 0).astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
    reference = _render_shadow_catcher(site, instances, sun_direction, sky_level, sample_count, directory / "ref.exr")
    return ShadowComparison(density, reference, ground_mask)


def _render_shadow_catcher(site, instances, sun_direction, sky_level, sample_count, exr_path):
    """Return the (H, W) alpha of the site's layout as a shadow catcher, with direct light only."""
    workspace, camera = Workspace(), site.camera
    scene = workspace.scene
    vertices = np.concatenate([face.triangulate() for face in site.layout.faces]).reshape(-1, 3)
    layout_mesh = workspace.add_mesh("layout", vertices, np.arange(len(vertices)).reshape(-1, 3))
    workspace.add_object("layout", layout_mesh).is_shadow_catcher = True
    for instance in instances:
        model = site.library[instance.model_key]
        workspace.add_object("object", workspace.add_mesh("object", instance.to_world(model.vertices), model.triangles))
    if sun_direction:
        sun = workspace.add_object("sun", workspace.create_datablock("lights", "sun", "SUN"))
        sun.data.energy, sun.data.angle = np.pi, np.radians(SUN_DIAMETER_DEG)
        sun.rotation_euler = Vector(sun_direction).to_track_quat("Z", "Y").to_euler()
    scene.world = workspace.create_datablock("worlds", "sky")
    nodes = NodeTreeBuilder(scene.world)
    nodes.connect_outputs(nodes.add_node("Background", {"Color": (sky_level, sky_level, sky_level, 1)}))

    scene.camera = workspace.add_object("camera", workspace.create_datablock("cameras", "camera"))
    scene.camera.data.lens = scene.camera.data.sensor_width * camera.focal[0] / camera.size[0]
    scene.camera.location = camera.position
    scene.camera.rotation_euler = Matrix(camera.rotation.T * (1, -1, -1)).to_euler()
    scene.render.engine = "CYCLES"
    scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.use_adaptive_sampling = sample_count, False, False
    scene.cycles.max_bounces = 0
    scene.render.resolution_x, scene.render.resolution_y = camera.size
    scene.render.film_transparent = True
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.render.filepath = str(exr_path)
    workspace.render_scene()
    workspace.close()

    image = bpy.data.images.load(str(exr_path))
    alpha = np.reshape(image.pixels[:], (*camera.size[::-1], 4))[::-1, :, 3]
    bpy.data.images.remove(image)
    return alpha
