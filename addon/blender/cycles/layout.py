"""The site's layout as one holdout mesh. It emits the background image, which already contains the lighting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....common.arrays import RgbImage
from ...core.site.layout.faces import Face
from ..atlas import pack_atlas, triangulate_textured_face
from ..datablocks import DynamicImage, NodeTreeBuilder, Workspace, convert_to_float_rgba

# A uniformly coloured plane continues the ground outside the camera's view.
_OUTER_GROUND_HALF_EXTENT_M = 20_000.0
_OUTER_GROUND_OFFSET_M = 0.05
"""Below the lowest ground."""
_UNIT_SQUARE_TRIANGLES = np.array([[(-1, -1), (1, -1), (1, 1)], [(-1, -1), (1, 1), (-1, 1)]])


class LayoutObject:
    """The Blender object, material and texture atlas of the layout."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._geometry_datablocks: list[Any] = []
        self._geometry_key: object = None
        self._material = workspace.create_datablock("materials", "layout")
        self._material.cycles.emission_sampling = "NONE"  # BSDF sampling suffices for a large, dim emitter
        nodes = NodeTreeBuilder(self._material)
        self._atlas = DynamicImage(workspace, "layout", nodes.add_node("TexImage"))
        nodes.connect_outputs(nodes.add_node("Emission", {0: self._atlas.node}))

    def set_faces(self, faces: Sequence[Face], textures: Sequence[RgbImage]) -> None:
        """Replace the textures, and the mesh if it differs. Each face has one texture, and the first is the ground."""
        median_ground_colour = np.median(textures[0][::4, ::4], axis=(0, 1))
        atlas = pack_atlas([*textures, np.full((2, 2, 3), median_ground_colour, np.uint8)])
        self._atlas.set_pixels(convert_to_float_rgba(atlas.image))

        geometry_key = tuple(faces), [texture.shape for texture in textures]
        if geometry_key == self._geometry_key:
            return
        self._geometry_key = geometry_key

        *face_tiles, outer_ground_tile = atlas.tiles
        triangles, texels = [], []
        for face, tile in zip(faces, face_tiles, strict=True):
            face_triangles, face_texels = triangulate_textured_face(face, tile)
            triangles.append(face_triangles)
            texels.append(face_texels)
        outer_ground_xy = _UNIT_SQUARE_TRIANGLES * _OUTER_GROUND_HALF_EXTENT_M
        ground_triangles = [corners for face, corners in zip(faces, triangles, strict=True) if face.kind == "ground"]
        outer_ground_z = min(corners[..., 2].min(initial=0) for corners in ground_triangles) - _OUTER_GROUND_OFFSET_M
        triangles.append(np.dstack([outer_ground_xy, np.full((2, 3), outer_ground_z)]))
        texels.append(np.broadcast_to(outer_ground_tile.origin + 1, outer_ground_xy.shape))

        self._workspace.remove_datablocks(self._geometry_datablocks)
        vertices = np.concatenate(triangles).reshape(-1, 3)
        uv = np.concatenate(texels) / atlas.size
        mesh = self._workspace.add_mesh("layout", vertices, np.arange(len(vertices)).reshape(-1, 3), atlas=uv)
        mesh.materials.append(self._material)
        obj = self._workspace.add_object("layout", mesh)
        obj.is_holdout = True
        self._geometry_datablocks = [obj, mesh]
