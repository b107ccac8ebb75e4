"""Indexed triangle models and their materials, as plain arrays.

Model space is in metres: +X forward, +Y left, +Z up, with the footprint centred on the origin and resting on z = 0.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from ..common.arrays import Array, Vector
from .shader_graph import ShaderGraph

LAMP_COLOURS: dict[str, Vector] = {"head": (1.0, 0.93, 0.8), "tail": (1.0, 0.035, 0.015)}
"""The linear emission colour of each lamp type."""
MIN_LAMP_SEPARATION_M = 0.4
"""A left and a right lamp that are closer than this count as a single lamp."""


@dataclass(frozen=True, eq=False)
class Material:
    """Surface parameters, with linear colours. Each instance becomes a shader, so models should share instances."""

    name: str
    colour: Vector = (0.5, 0.5, 0.5)
    roughness: float = 0.5
    metallic: float = 0.0
    transmission: float = 0.0
    alpha: float | Array = 1.0
    """Opacity in [0, 1], as a scalar or a map."""
    texture: Array | None = None
    """An 8-bit sRGB image that replaces `colour`. Row 0 of every texture and map is at v = 0."""
    paint_slot: Literal["main", "second"] | None = None
    """The instance colour that replaces the base colour. Only "main" also receives the instance's pattern."""
    paint_brightness: float = 1.0
    """A multiplier on the instance colour."""
    paint_map: Array | None = None
    """(H, W, 2): the paint's coverage and a multiplier on its colour. None means full coverage."""
    finish: Literal["plain", "coat", "window", "cabin"] = "plain"
    """The shading model. "coat" adds a sky reflection to the base colour. "window" reflects the sky and transmits
    1 - `alpha`. "cabin" has dim, uniform lighting and traces no rays."""
    lamp: Literal["head", "tail"] | None = None
    """The lamp type, for a surface that emits light when the instance's lamps are on."""
    graph: ShaderGraph | None = None
    """An imported node tree, which replaces the shading model. The paint and the lamp apply to it too."""


@dataclass(frozen=True, eq=False)
class Model:
    """An indexed triangle mesh in model space."""

    vertices: Array
    """(v, 3) positions in metres."""
    normals: Array
    """(v, 3) unit normals. Vertices are duplicated along sharp edges."""
    triangles: Array
    """(t, 3) vertex indices."""
    material_indices: Array
    """(t,) indices into `materials`."""
    materials: tuple[Material, ...]
    uv: Array | None = None
    """(v, 2) texture coordinates. If None, textures repeat every metre."""
    keypoints: Array | None = None
    """(17, 3) positions in the order of `KEYPOINT_NAMES`. Unknown keypoints are NaN."""
    attributes: dict[str, Array] = field(default_factory=dict)
    """The float32 values that shader graphs read, by name: (v, 2) for a UV map, and otherwise (v, 4)."""

    @cached_property
    def size(self) -> Array:
        """The (length, width, height) of the bounding box, in metres."""
        return np.ptp(self.vertices, axis=0).astype(float)

    @cached_property
    def base_height(self) -> float:
        """The z of the bottom of the bounding box."""
        return 0.0

    @cached_property
    def hull_vertices(self) -> Array:
        """The (n, 3) vertices of the convex hull, which bounds the silhouette from any viewpoint."""
        from scipy.spatial import ConvexHull  # slow to import, and only needed for rendering

        return self.vertices[ConvexHull(self.vertices, qhull_options="QJ").vertices]

    @cached_property
    def lamp_positions(self) -> dict[str, Array]:
        """The (n, 3) lamp centres of each lamp type: left then right, a single lamp, or none."""
        return {lamp_type: self._compute_lamp_centres(lamp_type) for lamp_type in LAMP_COLOURS}

    def _compute_lamp_centres(self, lamp_type: str) -> Array:
        """Compute the area-weighted centroid of the `lamp_type` triangles on each side of y = 0."""
        is_lamp = np.array([material.lamp == lamp_type for material in self.materials])[self.material_indices]
        a, b, c = self.vertices[self.triangles[is_lamp]].astype(float).swapaxes(0, 1)
        centroids = (a + b + c) / 3
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
        weights_by_side = [areas * (centroids[:, 1] * sign >= 0) for sign in (1, -1)]
        centres = np.array([weights @ centroids / weights.sum() for weights in weights_by_side if weights.any()])
        centres = centres.reshape(-1, 3)
        if len(centres) == 2 and centres[0, 1] - centres[1, 1] < MIN_LAMP_SEPARATION_M:
            return centres.mean(axis=0)[None]
        return centres


class AnchoredModel(Model):
    """A model whose origin is a point of its body, and not the centre of its footprint, which moves with the limbs."""

    @cached_property
    def size(self) -> Array:
        """The (length, width, height) of the smallest box that is centred on the origin and encloses the model."""
        return abs(self.vertices).max(axis=0).astype(float) * (2, 2, 1)


def compute_grounding_offset(points: Array) -> Array:
    """Compute the translation that moves the bottom centre of the bounding box of (n, 3) `points` to the origin."""
    minimum, maximum = points.min(0), points.max(0)
    return -np.array([(minimum[0] + maximum[0]) / 2, (minimum[1] + maximum[1]) / 2, minimum[2]])
