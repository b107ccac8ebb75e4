"""Lights and Worlds, as an artist adds them to a Blender scene."""

import math

import bpy
import numpy as np
from mathutils import Vector

from sitesynth.addon.blender.datablocks import NodeTreeBuilder
from support.rendering import build_sunny_hdri_image


def add_light(light_type, location=(0, 0, 10), target=(0, 0, 0), **settings):
    """Add a light at `location` that points at `target`, and return its object."""
    light_data = bpy.data.lights.new(light_type.title(), light_type)
    for name, value in settings.items():
        setattr(light_data, name, value)
    light_object = bpy.data.objects.new(light_data.name, light_data)
    light_object.location = location
    light_object.rotation_euler = (Vector(location) - Vector(target)).to_track_quat("Z", "Y").to_euler()
    bpy.context.scene.collection.objects.link(light_object)
    return light_object


def replace_world():
    """Give the scene a World without nodes, and return the builder of its node tree."""
    bpy.context.scene.world = bpy.data.worlds.new("World")
    return NodeTreeBuilder(bpy.context.scene.world)


def set_colour_world(colour, strength=1.0):
    nodes = replace_world()
    nodes.connect_outputs(nodes.add_node("Background", {"Color": (*colour, 1), "Strength": strength}))


def set_sky_world(strength):
    nodes = replace_world()
    sky = nodes.add_node("TexSky", sun_elevation=math.radians(35), sun_rotation=math.radians(250))
    nodes.connect_outputs(nodes.add_node("Background", {"Color": sky, "Strength": strength}))


def set_hdri_world(rotation_deg):
    """Set a rotated environment texture with two suns and a red half, which camera rays do not see."""
    radiance = (build_sunny_hdri_image(130, 40) + build_sunny_hdri_image(250, 55)) / 12
    radiance[:, :128] *= (1.8, 0.6, 0.6)
    image = bpy.data.images.new("hdri", *radiance.shape[1::-1], float_buffer=True)
    image.pixels.foreach_set(np.pad(radiance[::-1], ((0, 0), (0, 0), (0, 1)), constant_values=1).astype("f").ravel())
    nodes = replace_world()
    direction = nodes.add_node("TexCoord").outputs["Generated"]
    mapping = nodes.add_node("Mapping", {"Vector": direction, "Rotation": (0, 0, math.radians(rotation_deg))})
    texture = nodes.add_node("TexEnvironment", {0: mapping}, image=image)
    strength = nodes.add_math("SUBTRACT", 1, nodes.add_node("LightPath").outputs["Is Camera Ray"])
    nodes.connect_outputs(nodes.add_node("Background", {"Color": texture, "Strength": strength}))
    return image
