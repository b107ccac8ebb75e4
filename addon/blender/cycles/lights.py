"""The light objects and the world of the tracer's scene."""

import math
from itertools import zip_longest
from typing import Any

import numpy as np

from ....common.arrays import Array
from ...core.config.light import LampConfig
from ...core.config.randomization import MAX_LIGHTS
from ...core.site.frame_spec import Light, Lighting
from ..datablocks import NodeTreeBuilder, Workspace

_DISABLED_LIGHT = Light((0, 0, 1), (0, 0, 0))
_DISABLED_LAMP = LampConfig(position=(0, 0, 0), power=0)


class LightRig:
    """Applies a `Lighting` to a workspace.

    The sampling noise depends on Cycles' order of lights, which changes when lights are added or removed. Light
    objects are therefore pooled, and unused ones have no energy.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._light_objects = [self._add_light_object() for _ in range(MAX_LIGHTS)]
        self._lamp_objects: list[Any] = []

        world = workspace.create_datablock("worlds", "sky")
        world.cycles.sampling_method = "NONE"  # BSDF sampling suffices for a sky without its suns
        workspace.scene.world = world
        nodes = NodeTreeBuilder(world)
        direction = nodes.add_node("TexCoord").outputs["Generated"]
        self._rotation_node = nodes.add_node("VectorRotate", {"Vector": direction}, rotation_type="Z_AXIS", invert=True)
        self._texture_node = nodes.add_node("TexEnvironment", {0: self._rotation_node})
        # Cycles removes the texture lookup while the factor is 0.
        self._colour_node = nodes.add_node("MixRGB", {0: 0, 2: self._texture_node}, blend_type="MULTIPLY")
        nodes.connect_outputs(nodes.add_node("Background", {0: self._colour_node}))

    def set_panorama(self, image: Array) -> None:
        """Set the equirectangular (H, W, 4) image that lights the frames which have a `panorama_gain`."""
        previous_image = self._texture_node.image
        height, width = image.shape[:2]
        panorama = self._workspace.create_datablock("images", "world", width, height, float_buffer=True, is_data=True)
        panorama.pixels.foreach_set(image[::-1].astype(np.float32).ravel())
        self._texture_node.image = panorama
        if previous_image:
            self._workspace.remove_datablocks([previous_image])

    def apply_lighting(self, lighting: Lighting) -> None:
        for light_object, light in zip_longest(self._light_objects, lighting.lights, fillvalue=_DISABLED_LIGHT):
            _configure_light(light_object, light)
        while len(self._lamp_objects) < len(lighting.lamps):  # all frames of a site have the same number
            self._lamp_objects.append(self._add_light_object())
        for lamp_object, lamp in zip_longest(self._lamp_objects, lighting.lamps, fillvalue=_DISABLED_LAMP):
            _configure_lamp(lamp_object, lamp)
        # Each ray samples one light, which must be a near one if there are many.
        self._workspace.scene.cycles.use_light_tree = bool(lighting.lamps)

        has_panorama = lighting.panorama_gain is not None
        self._colour_node.inputs[0].default_value = float(has_panorama)
        self._colour_node.inputs[1].default_value = (*(lighting.panorama_gain or lighting.sky), 1)
        self._rotation_node.inputs["Angle"].default_value = math.radians(lighting.environment_rotation)

    def _add_light_object(self) -> Any:
        return self._workspace.add_object("light", self._workspace.create_datablock("lights", "light", "SUN"))


def _configure_light(light_object: Any, light: Light) -> None:
    """Convert `light`, whose colour is the radiance of a white surface facing it, to Blender's units."""
    light_object.data.type = "SUN" if light.is_sun else "POINT"
    light_data = light_object.data  # read after the assignment, which changes its Python class
    x, y, z = light.position
    strength = max(light.colour)
    angular_diameter = np.radians(light.angular_diameter)
    light_data.color = [channel / (strength or 1) for channel in light.colour]
    light_data.use_shadow = light.casts_shadow
    if light.is_sun:
        light_data.energy = np.pi * strength
        light_data.angle = angular_diameter
        light_object.location = (0, 0, 0)
        light_object.rotation_euler = (0, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x))
    else:
        light_data.energy = strength * (2 * np.pi * z) ** 2
        light_data.shadow_soft_size = z * np.tan(angular_diameter / 2)
        light_object.location = light.position
        light_object.rotation_euler = (0, 0, 0)


def _configure_lamp(lamp_object: Any, lamp: LampConfig) -> None:
    lamp_object.location = lamp.position
    lamp_object.rotation_euler = np.radians(lamp.rotation)
    lamp_object.visible_camera = False
    lamp_object.data.type = lamp.type.upper()
    light_data = lamp_object.data
    light_data.color = lamp.colour
    light_data.energy = lamp.power
    light_data.use_shadow = lamp.casts_shadow
    if lamp.type == "area":
        light_data.shape = lamp.shape.upper()
        light_data.size, light_data.size_y = lamp.size
        light_data.spread = math.radians(lamp.spread)
    else:
        light_data.shadow_soft_size = lamp.radius
    if lamp.type == "spot":
        light_data.spot_size = math.radians(lamp.spot_size)
        light_data.spot_blend = lamp.spot_blend
