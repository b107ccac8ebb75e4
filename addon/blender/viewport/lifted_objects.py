"""Pinned objects that were lifted from 2D detections, and lighting to render them without the add-on."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from mathutils import Vector

from ....assets.library import AssetLibrary
from ...core.site.frame_spec import Instance, Lighting
from ..datablocks import find_nodes
from . import objects
from .managed_datablocks import VIEW_ROLE, ManagedDatablocks, remove_objects

_LIFTED_PROPERTY = "sitesynth_lifted"


def replace_lifted_objects(scene: Any, library: AssetLibrary, instances: Iterable[Instance]) -> None:
    """Replace all lifted and spawned objects with pinned objects for `instances`."""
    remove_objects([obj for obj in objects.list_pinned_objects(scene) if _LIFTED_PROPERTY in obj])
    objects.spawn_objects(scene, library, instances)
    for obj in objects.list_spawned_objects(scene):
        objects.pin_object(scene, obj)
        obj[_LIFTED_PROPERTY] = True


def add_lighting(scene: Any, lighting: Lighting) -> None:
    """Add a uniform world, and a white sun for each light, for ordinary Blender renders."""
    datablocks = ManagedDatablocks(scene, VIEW_ROLE)
    scene.world = datablocks.create_datablock("worlds", "sky")
    scene.world.color = lighting.sky
    for node in find_nodes(scene.world, "BACKGROUND"):
        node.inputs["Color"].default_value = (*lighting.sky, 1)
    for light in lighting.lights:
        sun = datablocks.add_object("sitesynth sun", datablocks.create_datablock("lights", "sun", "SUN"))
        sun.data.energy = np.pi * max(light.colour)
        sun.rotation_euler = Vector(light.position).to_track_quat("Z", "Y").to_euler()
