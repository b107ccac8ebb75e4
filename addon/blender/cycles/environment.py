"""The environment map that clear coats and windows reflect.

When a shader changes, Cycles rebuilds every mesh that uses it. All panoramas are therefore in one constant atlas, and
each object has custom properties that select, rotate and tint one of them.
"""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ....assets.skies import SKY_HEIGHT_PX, SKY_WIDTH_PX
from ....common.arrays import Array
from ...core.rendering.environment_maps import EnvironmentMap
from ..atlas import build_grid_atlas
from ..datablocks import DynamicImage, NodeTreeBuilder, Workspace

_TILE_SIZE_PX = 192
_TILE_FILL_RATIO = 0.98
"""The diameter of the sphere map relative to its tile."""

# The sun's reflection is the sum of two lobes of the form peak * cos(angle) ** exponent.
_AUREOLE_PEAK = 1.5
_AUREOLE_EXPONENT = 16
_GLINT_PEAK = 12
_GLINT_EXPONENT = 160


class EnvironmentShader:
    """A node group that returns the environment's colour in the reflection direction, without tracing a ray."""

    def __init__(self, workspace: Workspace) -> None:
        self._column_count = 1
        self._node_group = workspace.create_datablock("node_groups", "environment", "ShaderNodeTree")
        self._node_group.interface.new_socket("Reflection", in_out="OUTPUT", socket_type="NodeSocketColor")
        nodes = NodeTreeBuilder(self._node_group)
        reflection = nodes.add_node("TexCoord").outputs["Reflection"]
        tile, sun = nodes.add_attribute("sky_tile"), nodes.add_attribute("sun")

        # Each panorama is a sphere map viewed from above, so its coordinates are those of the half vector with +Z.
        half_vector = nodes.add_vector_math("NORMALIZE", nodes.add_vector_math("ADD", reflection, (0, 0, 1)))
        half_vector = nodes.add_node(
            "VectorRotate", {"Vector": half_vector, "Angle": sun.outputs["Alpha"]}, rotation_type="Z_AXIS"
        )
        uv = nodes.add_vector_math("MULTIPLY_ADD", half_vector, tile.outputs["Alpha"], tile)
        texture = nodes.add_node("TexImage", {0: uv})
        self._atlas = DynamicImage(workspace, "panoramas", texture, float_buffer=True, is_data=True)

        sun_cosine = nodes.add_vector_math("DOT_PRODUCT", reflection, sun).outputs["Value"]
        sun_cosine = nodes.add_math("MAXIMUM", sun_cosine, 0)
        aureole = nodes.add_math("MULTIPLY", nodes.add_math("POWER", sun_cosine, _AUREOLE_EXPONENT), _AUREOLE_PEAK)
        glint = nodes.add_math("POWER", sun_cosine, _GLINT_EXPONENT)
        sun_intensity = nodes.add_math("MULTIPLY_ADD", glint, _GLINT_PEAK, aureole)

        colour = nodes.add_vector_math("MULTIPLY", texture, self.add_sky_colour_node(nodes))
        ground_coverage = texture.outputs["Alpha"]
        colour = nodes.add_vector_math("MULTIPLY_ADD", nodes.add_attribute("ground_colour"), ground_coverage, colour)
        colour = nodes.add_vector_math("MULTIPLY_ADD", nodes.add_attribute("sun_colour"), sun_intensity, colour)
        nodes.connect_outputs(colour)

    def add_reflection_node(self, nodes: NodeTreeBuilder) -> Any:
        """Add an instance of the node group to `nodes`."""
        return nodes.add_node("Group", node_tree=self._node_group)

    def add_sky_colour_node(self, nodes: NodeTreeBuilder) -> Any:
        """Add a node that outputs the approximate linear colour of the sky."""
        return nodes.add_attribute("sky_gain")

    def set_panoramas(self, panoramas: Sequence[Array]) -> None:
        """Fill the atlas from equirectangular (SKY_HEIGHT_PX, SKY_WIDTH_PX, 4) images. Alpha is ground coverage."""
        tile_coordinates = (np.mgrid[:_TILE_SIZE_PX, :_TILE_SIZE_PX] + 0.5) / _TILE_SIZE_PX * 2 - 1
        y, x = tile_coordinates.astype(np.float32) / _TILE_FILL_RATIO
        zenith_angles = 2 * np.arcsin(np.minimum(np.hypot(x, y), 1))
        source_rows = (np.minimum(zenith_angles / np.pi * SKY_HEIGHT_PX, SKY_HEIGHT_PX - 0.5) - 0.5).clip(0)
        source_columns = (0.5 - np.arctan2(y, x) / (2 * np.pi)) * SKY_WIDTH_PX - 0.5
        sphere_maps = [
            cv2.remap(panorama, source_columns, source_rows, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
            for panorama in panoramas
        ]
        atlas_image, self._column_count = build_grid_atlas(np.array(sphere_maps))
        self._atlas.set_pixels(atlas_image)

    def set_object_attributes(self, obj: Any, environment_map: EnvironmentMap) -> None:
        """Set the custom properties that the node group reads from `obj`."""
        row, column = divmod(environment_map.map_index, self._column_count)
        centre_and_radius = (column + 0.5, row + 0.5, 0.0, _TILE_FILL_RATIO / 2)
        obj["sky_tile"] = [value / self._column_count for value in centre_and_radius]
        obj["sun"] = (*environment_map.sun_direction, -math.radians(environment_map.rotation))
        obj["sky_gain"] = [float(channel) for channel in environment_map.gain]
        obj["ground_colour"] = [float(channel) for channel in environment_map.ground_colour]
        obj["sun_colour"] = [float(channel) for channel in environment_map.sun_colour]
