"""The choice between a file's own shader graph and a built-in shader, for each class of a material's triangles."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....assets.model import Material
from .canonical_pose import CanonicalPose
from .material_classes import MaterialClass
from .material_features import MIN_PLAIN_ROUGHNESS, has_procedural_colour, list_constant_layers, list_surface_details
from .raw_model import MIN_OPAQUE_ALPHA, PbrMaterial

_VEHICLE_PAINT_ROUGHNESS = 0.36
_MIN_WINDOW_ALPHA = 0.5
_MAX_WINDOW_ALPHA = 0.7
_KEEP_HINT = "add it to 'keep' to prevent that"


class ConvertedMaterial(NamedTuple):
    material: Material
    note: str = ""
    """Tells the user how the result differs from the file's material, or from what `paint` usually does."""


def convert_material(
    source: PbrMaterial, material_class: MaterialClass, pose: CanonicalPose, is_paint_requested: bool
) -> ConvertedMaterial:
    """Convert the triangles of `source` that are in `material_class`.

    The built-in shaders need fewer rays and reflect a skyline, so they render the windows and the plain materials of
    vehicles and people. All other materials keep their graph. `is_paint_requested` means that the user's settings
    selected the paint, as opposed to an estimate.
    """
    plain_material = Material(
        name=source.name or "unnamed",
        colour=source.colour,
        roughness=max(source.roughness, MIN_PLAIN_ROUGHNESS),
        alpha=1.0 if source.opacity_texture is None else (source.opacity_texture > 127).astype(np.float32),
        texture=source.texture,
    )
    graph = source.graph and replace(
        source.graph, metres_per_unit=pose.metres_per_unit, rotation=np.array(pose.rotation)
    )
    graph_material = replace(plain_material, graph=graph)
    details = list_surface_details(graph) if graph else []
    layers = list_constant_layers(graph) if graph else []
    is_plain = (pose.is_vehicle or pose.is_recognized) and not details and not layers
    material = plain_material if is_plain else graph_material

    if material_class == MaterialClass.ORIGINAL:
        return ConvertedMaterial(material)
    if material_class == MaterialClass.GLASS:
        if not pose.is_vehicle:
            return ConvertedMaterial(graph_material)
        if source.alpha >= MIN_OPAQUE_ALPHA and source.opacity_texture is None:
            return ConvertedMaterial(graph_material if details else replace(plain_material, finish="coat"))
        alpha = float(np.clip(source.alpha, _MIN_WINDOW_ALPHA, _MAX_WINDOW_ALPHA))
        note = f"its transparent faces are rendered as window glass, without: {', '.join(details)}" if details else ""
        return ConvertedMaterial(Material(material.name, alpha=alpha, finish="window"), note)

    if graph and not graph.find_colour_inputs():
        return ConvertedMaterial(material, "it has no base colour to randomize")
    is_procedural = graph is not None and has_procedural_colour(graph)
    if is_procedural and not is_paint_requested:
        return ConvertedMaterial(material, "its procedural colour is kept; add it to 'paint' to randomize it")

    note = ""
    if pose.is_vehicle and not details:
        material = replace(plain_material, roughness=_VEHICLE_PAINT_ROUGHNESS, finish="coat")
        if layers:
            note = f"it is replaced by random vehicle paint, without: {', '.join(layers)}; {_KEEP_HINT}"
    elif not is_plain and not is_paint_requested:
        note = f"its base colour is randomized; {_KEEP_HINT}"
    is_primary = material_class == MaterialClass.PRIMARY_PAINT
    # Without a texture there is no paint map, so the paint covers a procedural pattern entirely.
    texture = None if is_procedural else material.texture
    return ConvertedMaterial(replace(material, paint_slot="main" if is_primary else "second", texture=texture), note)
