"""The user's light objects, as `[[light.suns]]` and `[[light.lamps]]` tables."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ....common.arrays import Array, round_values
from ...core.editor.document import Document
from ...core.randomization.lighting import angles_to_direction, direction_to_angles
from ..datablocks import find_nodes
from .managed_datablocks import ROLE_PROPERTY, compute_world_matrix, get_metres_per_unit

_DECIMALS = 4
_SIGNIFICANT_DIGITS = 6
_MIN_AREA_SIDE_M = 0.001
_MIN_CONE_ANGLE_DEG = 1.0
_FACTORY_LIGHT_LOCATION = (4.0762, 1.0055, 5.9039)
_FACTORY_LIGHT_POWER_W = 1000


@dataclass(frozen=True)
class SceneLight:
    """A light object that Blender would render, or one instance of it.

    Attributes:
        light_object: The Blender object.
        matrix: The (4, 4) world matrix, in scene units.
    """

    light_object: Any
    matrix: Array

    @property
    def is_sun(self) -> bool:
        return bool(self.light_object.data.type == "SUN")

    @property
    def unused_reason(self) -> str:
        """Why the light cannot be part of the dataset, or an empty string."""
        if self.is_sun and round(direction_to_angles(self.matrix[:3, 2])[1], _DECIMALS) <= 0:
            return "it is not above the horizon"
        if _compute_emission(self.light_object.data).min() < 0:
            return "its power is negative"
        return ""

    def set_direction(self, azimuth: float, elevation: float) -> None:
        """Rotate the object so that the light shines from the given world angles in degrees."""
        basis = self.light_object.matrix_basis
        parent_axes = self.matrix[:3, :3] @ np.linalg.pinv(np.array(basis.to_3x3()))
        direction = np.linalg.pinv(parent_axes) @ angles_to_direction(azimuth, elevation)
        location, _, scale = basis.decompose()
        rotation = Vector(direction).to_track_quat("Z", "Y")
        self.light_object.matrix_basis = Matrix.LocRotScale(location, rotation, np.abs(scale))

    def list_ignored_settings(self) -> list[str]:
        """Return the names of the light's settings that a scene file cannot express."""
        light_data, linking = self.light_object.data, self.light_object.light_linking
        scale = np.linalg.norm(self.matrix[:3, :3], axis=0)
        has_setting = {
            "nodes": any(socket.is_linked for node in _find_emission_nodes(light_data) for socket in node.inputs),
            "light linking": linking.receiver_collection or linking.blocker_collection,
            "scale": light_data.type == "SPOT" and not np.allclose(scale, scale[0], rtol=0.01),
            "ray visibility": not (self.light_object.visible_diffuse and self.light_object.visible_glossy),
        }
        return [name for name, is_set in has_setting.items() if is_set]


def list_scene_lights(scene: Any) -> list[SceneLight]:
    """Return the user's lights that are enabled in renders, without the unmodified light of Blender's startup file."""
    lights = _iter_lights(_list_rendered_objects(scene.view_layers[0].layer_collection), np.eye(4))
    user_lights = [light for light in lights if not _is_factory_light(light)]
    return sorted(user_lights, key=lambda light: light.light_object.name)


def build_light_tables(scene: Any) -> Document:
    """Return the lists "suns" and "lamps" of the `light` table. Their order does not depend on the lights' names."""
    usable_lights = [light for light in list_scene_lights(scene) if not light.unused_reason]
    metres_per_unit = get_metres_per_unit(scene)
    tables = {
        "suns": [_build_sun_table(light) for light in usable_lights if light.is_sun],
        "lamps": [_build_lamp_table(light, metres_per_unit) for light in usable_lights if not light.is_sun],
    }
    return {key: sorted(entries, key=lambda entry: json.dumps(entry | {"name": ""})) for key, entries in tables.items()}


def round_significant(value: float) -> float:
    """Remove the float32 noise from a value of any magnitude."""
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")


def _list_rendered_objects(layer_collection: Any) -> set[Any]:
    if layer_collection.exclude or layer_collection.collection.hide_render:
        return set()
    return set(layer_collection.collection.objects).union(*map(_list_rendered_objects, layer_collection.children))


def _iter_lights(objects: Any, parent_matrix: Array) -> Iterator[SceneLight]:
    """Yield the lights among `objects`, and those of the collections that they instance."""
    for obj in objects:
        if obj.hide_render or ROLE_PROPERTY in obj:
            continue
        if obj.type == "LIGHT":
            yield SceneLight(obj, parent_matrix @ compute_world_matrix(obj))
        elif obj.instance_type == "COLLECTION" and (collection := obj.instance_collection):
            offset = np.array(Matrix.Translation(-collection.instance_offset))
            yield from _iter_lights(collection.all_objects, parent_matrix @ compute_world_matrix(obj) @ offset)


def _is_factory_light(light: SceneLight) -> bool:
    light_data = light.light_object.data
    return (
        light_data.type == "POINT"
        and np.allclose(_compute_emission(light_data), _FACTORY_LIGHT_POWER_W)
        and np.allclose(light.matrix[:3, 3], _FACTORY_LIGHT_LOCATION, atol=1e-3)
    )


def _find_emission_nodes(light_data: Any) -> list[Any]:
    """Return the Emission nodes of a light that uses nodes. Since Blender 5.0, every light with a node tree does."""
    uses_nodes = bpy.app.version >= (5, 0) or light_data.use_nodes
    return [node for node in find_nodes(light_data, "EMISSION") if uses_nodes and node.outputs[0].is_linked]


def _compute_emission(light_data: Any) -> Array:
    """Compute the (3,) product of a light's power and colour. Exposure and temperature exist since Blender 4.5."""
    emission = np.array(light_data.color) * light_data.energy * 2 ** getattr(light_data, "exposure", 0)
    if getattr(light_data, "use_temperature", False):
        emission *= light_data.temperature_color
    for node in _find_emission_nodes(light_data)[:1]:
        emission *= np.array(node.inputs["Color"].default_value[:3]) * node.inputs["Strength"].default_value
    return emission


def _build_common_table(light: SceneLight, power_key: str, power_scale: float) -> Document:
    light_data = light.light_object.data
    emission = _compute_emission(light_data)
    if not getattr(light_data, "normalize", True):
        emission *= light_data.area(matrix_world=Matrix(light.matrix))
    return {
        "name": light.light_object.name,
        "colour": round_values(emission / (emission.max() or 1), _DECIMALS),
        power_key: round_significant(emission.max() * power_scale),
        "shadow": light_data.use_shadow,
    }


def _build_sun_table(light: SceneLight) -> Document:
    azimuth, elevation = round_values(np.array(direction_to_angles(light.matrix[:3, 2])), _DECIMALS)
    angles = {"azimuth": azimuth, "elevation": elevation, "softness": _to_degrees(light.light_object.data.angle)}
    return _build_common_table(light, "strength", 1) | angles


def _build_lamp_table(light: SceneLight, metres_per_unit: float) -> Document:
    light_data = light.light_object.data
    axes = light.matrix[:3, :3].copy()
    if np.linalg.det(axes) < 0:  # a lamp is symmetric, so mirroring X keeps its direction
        axes[:, 0] *= -1
    # Cycles' falloff is in scene units, so the power is scaled to give the same light at the same position.
    table = _build_common_table(light, "power", metres_per_unit**2) | {
        "type": light_data.type.lower(),
        "position": round_values(light.matrix[:3, 3] * metres_per_unit, _DECIMALS),
        "rotation": [_to_degrees(angle) for angle in Matrix(axes).to_euler("XYZ")],
    }
    if light_data.type == "AREA":
        has_two_sides = light_data.shape in ("RECTANGLE", "ELLIPSE")
        sides = np.array([light_data.size, light_data.size_y if has_two_sides else light_data.size])
        sides_m = sides * np.linalg.norm(axes, axis=0)[:2] * metres_per_unit
        return table | {
            "shape": "ellipse" if light_data.shape in ("DISK", "ELLIPSE") else "rectangle",
            "size": round_values(np.maximum(sides_m, _MIN_AREA_SIDE_M), _DECIMALS),
            "spread": max(_to_degrees(light_data.spread), _MIN_CONE_ANGLE_DEG),
        }
    table["radius"] = round(light_data.shadow_soft_size * metres_per_unit, _DECIMALS)
    if light_data.type == "SPOT":
        table["spot_size"] = max(_to_degrees(light_data.spot_size), _MIN_CONE_ANGLE_DEG)
        table["spot_blend"] = round(light_data.spot_blend, _DECIMALS)
    return table


def _to_degrees(angle_rad: float) -> float:
    return round(math.degrees(angle_rad), _DECIMALS) + 0.0  # the addition converts -0.0 to 0.0
