"""Cycles shaders for library materials. Per-instance values are object properties, so no shader changes between frames.

A clear coat or window would be noisy if each path had to choose between reflection and transmission. Its reflection is
therefore looked up in an environment map and added as emission, which needs no ray and has no noise.
"""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from ....assets.model import LAMP_COLOURS, Material
from ....common.arrays import Array
from ...core.site.frame_spec import Instance
from ..atlas import build_grid_atlas
from ..datablocks import NodeTreeBuilder, Workspace
from ..material_nodes import MaterialNodeBuilder, add_pattern_uv, add_shader_image
from .environment import EnvironmentShader

OFFSCREEN_PASS_INDEX = 32767
"""The pass index of probe copies and idle objects, which are not shaded."""
GRAPH_PASS_INDEX = 1
"""The pass index of the materials that have an imported shader graph."""

_CABIN_LIGHT_INTENSITY = 0.38
_MIN_MATT_ROUGHNESS = 0.6
"""A surface at least this rough has no visible highlight."""
_WINDOW_TINT = (0.82, 1.0, 0.96)
_REFRACTIVE_INDICES = {"coat": 1.5, "window": 1.65}
"""A window's index is higher than that of glass, because a pane reflects at both surfaces."""


class MaterialCache:
    """Maps library materials to Blender materials, which are built on first use."""

    def __init__(self, workspace: Workspace, environment: EnvironmentShader, texture_bank: Array) -> None:
        """Build the atlas of `texture_bank`, the (N, S, S, 3) uint8 patterns that can replace the primary paint."""
        self._workspace = workspace
        self._environment = environment
        self._blender_materials: dict[Material, Any] = {}
        self._load_image = cache(partial(add_shader_image, workspace))
        self.has_graphs = False
        atlas_image, self._column_count = build_grid_atlas(texture_bank)
        self._texture_atlas = workspace.add_image("textures", atlas_image)

    def __getitem__(self, material: Material) -> Any:
        if material not in self._blender_materials:
            self._blender_materials[material] = self._build_material(material)
        return self._blender_materials[material]

    def set_object_attributes(self, obj: Any, instance: Instance) -> None:
        """Set the colour and custom properties that the shaders read from `obj`."""
        paint, texture = instance.material, instance.material.texture
        texture_weight = 0.0 if texture is None else 1.0
        obj.color = (*paint.primary_colour, texture_weight)
        obj["secondary_colour"] = (*paint.secondary_colour, paint.metallic)
        obj["lamps"] = (*instance.lamp_intensities, 0.0)
        if texture:
            row, column = divmod(texture.index, self._column_count)
            frequency = 1 / texture.size
            obj["tile"] = (column / self._column_count, row / self._column_count, 0.0, texture.hue)
            obj["mapping"] = (frequency, frequency, frequency, math.radians(texture.angle))

    def _build_material(self, material: Material) -> Any:
        blender_material = self._workspace.create_datablock("materials", material.name)
        blender_material.cycles.emission_sampling = "NONE"
        nodes = NodeTreeBuilder(blender_material)
        builder = MaterialNodeBuilder(nodes, material, self._add_paint_nodes(nodes, material), self._load_image)
        displacement = None
        if material.graph:
            self.has_graphs = True
            blender_material.pass_index = GRAPH_PASS_INDEX
            shader, displacement = builder.add_graph(material.graph)
        elif material.finish == "window":
            blender_material.use_transparent_shadow = False  # transparent shadows slow down every shadow ray
            shader = _add_window_shader(nodes, material)
        elif material.finish == "cabin":
            shader = self._add_cabin_shader(nodes, builder.add_base_colour())
        else:
            shader = _add_surface_shader(nodes, builder, material)

        if material.finish in _REFRACTIVE_INDICES:
            shader = self._add_reflection(nodes, shader, material.finish)
        if material.lamp:
            shader = _add_lamp_emission(nodes, shader, material.lamp)
        if material.finish == "window" or (_has_full_alpha(material) and not material.graph):
            shader = _add_shading_bypass(nodes, shader)
        nodes.connect_outputs(shader, None, displacement)
        return blender_material

    def _add_cabin_shader(self, nodes: NodeTreeBuilder, colour: Any) -> Any:
        """Add an emission shader that approximates dim sky light from above, without tracing rays."""
        normal_z = nodes.add_node("SeparateXYZ", {0: nodes.add_node("NewGeometry").outputs["Normal"]}).outputs["Z"]
        strength = nodes.add_math("MULTIPLY_ADD", normal_z, _CABIN_LIGHT_INTENSITY / 2, _CABIN_LIGHT_INTENSITY)
        sky_colour = self._environment.add_sky_colour_node(nodes)
        lit_colour = nodes.add_node("MixRGB", {0: 1, 1: colour, 2: sky_colour}, blend_type="MULTIPLY")
        return nodes.add_node("Emission", {0: lit_colour, 1: strength})

    def _add_reflection(self, nodes: NodeTreeBuilder, shader: Any, finish: str) -> Any:
        """Add the Fresnel-weighted environment reflection to `shader`."""
        reflectance = nodes.add_node("Fresnel", {"IOR": _REFRACTIVE_INDICES[finish]})
        if finish == "window":  # on a back face, Fresnel gives total internal reflection
            is_front_facing = nodes.add_math("SUBTRACT", 1, nodes.add_node("NewGeometry").outputs["Backfacing"])
            reflectance = nodes.add_math("MULTIPLY", reflectance, is_front_facing)
        reflection = nodes.add_node("Emission", {0: self._environment.add_reflection_node(nodes), 1: reflectance})
        return nodes.add_node("AddShader", {0: shader, 1: reflection})

    def _add_paint_nodes(self, nodes: NodeTreeBuilder, material: Material) -> Any:
        """Return a node with the object's colour or pattern for the material's paint slot, or None if it has none."""
        if material.paint_slot is None:
            return None
        if material.paint_slot == "second":
            return nodes.add_attribute("secondary_colour")
        tile, mapping = nodes.add_attribute("tile"), nodes.add_attribute("mapping")
        object_info = nodes.add_node("ObjectInfo")
        uv = add_pattern_uv(nodes, mapping, mapping.outputs["Alpha"])
        atlas_uv = nodes.add_vector_math("MULTIPLY_ADD", uv, (1 / self._column_count,) * 3, tile)
        pattern = nodes.add_node("TexImage", {0: atlas_uv}, image=self._texture_atlas)
        pattern = nodes.add_node("HueSaturation", {"Hue": tile.outputs["Alpha"], "Color": pattern})
        return nodes.add_node("MixRGB", {0: object_info.outputs["Alpha"], 1: object_info.outputs["Color"], 2: pattern})


def _has_full_alpha(material: Material) -> bool:
    return not isinstance(material.alpha, np.ndarray) and material.alpha == 1


def _add_surface_shader(nodes: NodeTreeBuilder, builder: MaterialNodeBuilder, material: Material) -> Any:
    """Add the simplest sufficient BSDF. The Principled BSDF makes each ray about 25% slower."""
    is_opaque_dielectric = _has_full_alpha(material) and not material.transmission and not material.metallic
    if not is_opaque_dielectric or (material.finish != "coat" and material.roughness < _MIN_MATT_ROUGHNESS):
        return builder.add_principled_shader()
    colour = builder.add_base_colour()
    diffuse = nodes.add_node("BsdfDiffuse", {0: colour})
    supports_metallic_paint = material.paint_slot and material.finish == "coat" and material.paint_map is None
    if not supports_metallic_paint:
        return diffuse
    glossy = nodes.add_node("BsdfAnisotropic", {0: colour, "Roughness": material.roughness}, distribution="GGX")
    metallic = nodes.add_attribute("secondary_colour").outputs["Alpha"]
    return nodes.add_node("MixShader", {0: metallic, 1: diffuse, 2: glossy})


def _add_window_shader(nodes: NodeTreeBuilder, material: Material) -> Any:
    transmittance = 1 - float(np.mean(material.alpha))
    return nodes.add_node("BsdfTransparent", {0: (*(transmittance * channel for channel in _WINDOW_TINT), 1)})


def _add_lamp_emission(nodes: NodeTreeBuilder, shader: Any, lamp_type: str) -> Any:
    """Add a "head" or "tail" lamp's emission to `shader`, for camera rays only: on others it causes fireflies."""
    head_intensity, tail_intensity, _ = nodes.add_node("SeparateXYZ", {0: nodes.add_attribute("lamps")}).outputs
    intensity = tail_intensity if lamp_type == "tail" else head_intensity
    strength = nodes.add_math("MULTIPLY", intensity, nodes.add_node("LightPath").outputs["Is Camera Ray"])
    emission = nodes.add_node("Emission", {0: (*LAMP_COLOURS[lamp_type], 1), 1: strength})
    return nodes.add_node("AddShader", {0: shader, 1: emission})


def _add_shading_bypass(nodes: NodeTreeBuilder, shader: Any) -> Any:
    """Skip `shader` for offscreen objects and diffuse bounces, which only need the hit. That halves a ray's cost."""
    pass_index = nodes.add_node("ObjectInfo").outputs["Object Index"]
    is_active = nodes.add_math("LESS_THAN", pass_index, OFFSCREEN_PASS_INDEX)
    is_not_diffuse = nodes.add_math("SUBTRACT", 1, nodes.add_node("LightPath").outputs["Is Diffuse Ray"])
    return nodes.add_node("MixShader", {0: nodes.add_math("MULTIPLY", is_active, is_not_diffuse), 2: shader})
