"""Comparison of an imported model with a plain Cycles render of the original objects, under the same light."""

from contextlib import contextmanager
from typing import NamedTuple

import bpy
import numpy as np
from mathutils import Matrix, Vector

from sitesynth.addon.blender.datablocks import NodeTreeBuilder, Workspace
from sitesynth.addon.core.site.frame_spec import Instance, Lighting
from sitesynth.assets.colour import linear_to_srgb, srgb_to_linear
from support.rendering import build_sun
from support.scenes import build_site, render_once

IMPORT_SETTINGS = {"category": "prop", "up": "+z", "front": "+x"}
"""The `[[models]]` keys that leave a model's axes unchanged."""
GROUND_LEVEL = 110
SKY_COLOUR = (0.35, 0.4, 0.5)
SUN_DIRECTION = (-0.5, -0.6, 0.7)
SUN_DIAMETER_DEG = 3
CAMERA_TILT_DEG = 25
CAMERA_DISTANCE_M = 12


class Comparison(NamedTuple):
    image: np.ndarray
    reference: np.ndarray
    object_mask: np.ndarray

    @property
    def psnr_db(self):
        """The PSNR of the 8-bit sRGB values on the object's pixels."""
        errors = self.image[self.object_mask].astype(float) - self.reference[self.object_mask]
        return 10 * np.log10(255**2 / np.mean(errors**2))


@contextmanager
def remove_new_datablocks():
    """Remove the datablocks that the block creates."""
    existing_datablocks = set(bpy.data.user_map())
    try:
        yield
    finally:
        bpy.data.batch_remove(set(bpy.data.user_map()) - existing_datablocks)


def write_blend_file(objects, path):
    scene = bpy.data.scenes.new("model")
    for obj in objects:
        scene.collection.objects.link(obj)
    scene.view_layers[0].update()
    bpy.data.libraries.write(str(path), {scene}, path_remap="ABSOLUTE")
    bpy.data.scenes.remove(scene)
    return path


def render_model(model, side_px, quality="default"):
    """Render `model` so that it nearly fills a square frame, and return the frame."""
    tilt = np.radians(CAMERA_TILT_DEG)
    position = CAMERA_DISTANCE_M * np.array([0, -np.cos(tilt), np.sin(tilt)]) + (0, 0, model.size[2] / 2)
    focal = side_px * CAMERA_DISTANCE_M / (1.2 * model.size.max())
    camera = {
        "size": [side_px] * 2,
        "focal": focal,
        "height": None,
        "position": list(position),
        "tilt": CAMERA_TILT_DEG,
    }
    site = build_site(camera, {"model": model}, output={"quality": quality})
    lighting = Lighting(SKY_COLOUR, (build_sun(SUN_DIRECTION, SUN_DIAMETER_DEG),))
    frame, _ = render_once(site, [Instance(1, "model", "car", (0, 0, 0))], lighting, background=GROUND_LEVEL)
    return frame


def render_reference(objects, camera, metres_per_unit, sample_count, exr_path):
    """Render `objects` with Cycles' default settings, from where `camera` is relative to their imported model.

    The ground stands for a photo: it has a constant radiance, which the objects reflect.
    """
    workspace = Workspace()
    scene = workspace.scene
    for obj in objects:
        scene.collection.objects.link(obj)
    origin = _compute_bottom_centre(scene)
    _add_ground(workspace, origin, 1000 / metres_per_unit)
    _add_lights(workspace)
    scene.camera = workspace.add_object("camera", workspace.create_datablock("cameras", "camera"))
    scene.camera.data.lens = scene.camera.data.sensor_width * camera.focal[0] / camera.size[0]
    scene.camera.data.clip_start, scene.camera.data.clip_end = 0.1 / metres_per_unit, 1000 / metres_per_unit
    scene.camera.location = origin + camera.position / metres_per_unit
    scene.camera.rotation_euler = Matrix(camera.rotation.T * (1, -1, -1)).to_euler()

    scene.render.engine = "CYCLES"
    scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.use_adaptive_sampling = sample_count, False, False
    scene.render.resolution_x, scene.render.resolution_y = camera.size
    scene.render.film_transparent = True
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.render.filepath = str(exr_path)
    workspace.render_scene()
    workspace.close()

    image = bpy.data.images.load(str(exr_path))
    rgba = np.reshape(image.pixels[:], (*camera.size[::-1], 4))[::-1]
    bpy.data.images.remove(image)
    return linear_to_srgb(rgba[..., :3] + (1 - rgba[..., 3:]) * srgb_to_linear(GROUND_LEVEL))


def _compute_bottom_centre(scene):
    scene.view_layers[0].update()
    depsgraph = scene.view_layers[0].depsgraph
    meshes = [obj.evaluated_get(depsgraph) for obj in scene.objects if obj.type == "MESH"]
    points = np.array([obj.matrix_world @ vertex.co for obj in meshes for vertex in obj.data.vertices])
    return np.append((points.min(axis=0) + points.max(axis=0))[:2] / 2, points[:, 2].min())


def _add_ground(workspace, origin, half_extent):
    corners = origin + half_extent * np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
    ground = workspace.add_object("ground", workspace.add_mesh("ground", corners, np.array([(0, 1, 2), (0, 2, 3)])))
    ground.is_holdout = True
    material = workspace.create_datablock("materials", "ground")
    material.cycles.emission_sampling = "NONE"
    nodes = NodeTreeBuilder(material)
    nodes.connect_outputs(nodes.add_node("Emission", {"Strength": float(srgb_to_linear(GROUND_LEVEL))}))
    ground.data.materials.append(material)


def _add_lights(workspace):
    sun = workspace.add_object("sun", workspace.create_datablock("lights", "sun", "SUN"))
    sun.data.energy, sun.data.angle = np.pi, np.radians(SUN_DIAMETER_DEG)
    sun.rotation_euler = Vector(SUN_DIRECTION).to_track_quat("Z", "Y").to_euler()
    workspace.scene.world = workspace.create_datablock("worlds", "sky")
    nodes = NodeTreeBuilder(workspace.scene.world)
    nodes.connect_outputs(nodes.add_node("Background", {"Color": (*SKY_COLOUR, 1)}))
