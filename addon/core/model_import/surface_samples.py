"""Area-uniform samples of a model's exterior, which make shape analysis independent of the tessellation."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from ....assets.model import compute_grounding_offset
from ....common.arrays import Array, Points2D, Points3D
from ....common.errors import SitesynthError
from .raw_model import RawModel

GROUND_CONTACT_HEIGHT_FRACTION = 0.025

_SAMPLE_COUNT = 80_000
_GRID_SIZE = 40
_DEPTH_TOLERANCE_FRACTION = 0.025


@dataclass(frozen=True, eq=False)
class SurfaceSamples:
    """N points on the exterior of a model's rest pose.

    Attributes:
        points: (N, 3) positions, centred on the origin in x and y, with a minimum z of 0.
        triangle_indices: (N,) indices of the triangles that they lie on.
        colours: (N, 3) linear RGB.
        alphas: (N,) opacity in [0, 1].
        uv: (N, 2) texture coordinates.
    """

    points: Points3D
    triangle_indices: Array
    colours: Array
    alphas: Array
    uv: Points2D

    @classmethod
    def from_raw_model(cls, raw_model: RawModel) -> Self:
        """Sample deterministically, and keep the points that are visible along one of the six axis directions."""
        corners = raw_model.vertices[0][raw_model.triangles].astype(float)
        cumulative_areas = np.cumsum(compute_triangle_areas(corners))
        total_area = cumulative_areas[-1]
        if not total_area > 0:
            raise SitesynthError("degenerate geometry: the total triangle area is 0")
        quantiles = (np.arange(_SAMPLE_COUNT) + 0.5) / _SAMPLE_COUNT
        triangle_indices = np.searchsorted(cumulative_areas, quantiles * total_area)
        weights = np.random.default_rng(0).dirichlet((1, 1, 1), _SAMPLE_COUNT)
        points = np.asfortranarray(np.einsum("ij,ijk->ik", weights, corners[triangle_indices]))

        visibility_masks = [find_outermost_points(points, axis, sign) for axis in range(3) for sign in (1, -1)]
        is_exterior = np.any(visibility_masks, axis=0)
        triangle_indices, weights = triangle_indices[is_exterior], weights[is_exterior]
        rgba = raw_model.sample_rgba(triangle_indices, weights)
        uv = raw_model.interpolate_uv(triangle_indices, weights)
        return cls(points[is_exterior], triangle_indices, rgba[:, :3], rgba[:, 3], uv).transform(np.eye(3))

    def transform(self, matrix: Array) -> Self:
        """Apply a (3, 3) linear map, then centre the points and move them to z = 0 again."""
        points = (matrix @ self.points.T).T  # column-major, which is several times faster to reduce per axis
        return replace(self, points=points + compute_grounding_offset(points))

    def subsample(self, count: int) -> Self:
        """Return a strided subset with at least `count` samples, or all samples if there are fewer."""
        stride = max(len(self.points) // count, 1)
        return type(self)(*(getattr(self, field.name)[::stride] for field in fields(self)))

    @cached_property
    def size(self) -> Array:
        """The (3,) extents of the bounding box, which are never 0."""
        return np.maximum(np.ptp(self.points, axis=0), 1e-9 * abs(self.points).max())

    @cached_property
    def normalized_points(self) -> Points3D:
        """The points divided by `size`: x and y in [-0.5, 0.5], and z in [0, 1]."""
        return self.points / self.size

    def select_height_band(self, min_fraction: float, max_fraction: float) -> Points3D:
        """Return the points between two fractions of the height, inclusive."""
        heights = self.normalized_points[:, 2]
        return self.points[(heights >= min_fraction) & (heights <= max_fraction)]

    def measure_height_band(self, min_fraction: float, max_fraction: float) -> Array:
        """Return the (3,) extents of the points between two fractions of the height, or zeros if there are none."""
        points = self.select_height_band(min_fraction, max_fraction)
        return np.ptp(points, axis=0) if len(points) else np.zeros(3)

    def compute_voxel_indices(self, grid_size: int) -> Array:
        """Return the (N, 3) cell of each point, in a grid with `grid_size` cells per axis over the bounding box."""
        return _quantize_points(self.points, grid_size)

    def compute_max_profile(self, values: Array) -> Array:
        """Return the maximum of the (N,) non-negative `values` in each of 40 bins along x, or 0 for an empty bin."""
        profile = np.zeros(_GRID_SIZE)
        np.maximum.at(profile, self.compute_voxel_indices(_GRID_SIZE)[:, 0], values.astype(float))
        return profile

    def compute_mean_x(self, mask: Array) -> float:
        """Return the mean x of the points in `mask`, scaled to [-1, 1], or 0 if the mask is empty."""
        return 2 * float(self.normalized_points[mask, 0].mean()) if mask.any() else 0.0


def compute_area_vectors(corners: Array) -> Points3D:
    """Compute the (T, 3) normals of (T, 3, 3) triangles. The length of each is twice the triangle's area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def compute_triangle_areas(corners: Array) -> Array:
    """Compute the (T,) areas of (T, 3, 3) triangles."""
    return np.linalg.norm(compute_area_vectors(corners), axis=1) / 2


def find_outermost_points(points: Points3D, axis: int, sign: int) -> Array:
    """Return the (N,) mask of the points that pass a coarse depth test from the `sign` (1 or -1) end of `axis`."""
    cell_indices = np.delete(_quantize_points(points, _GRID_SIZE), axis, axis=1) @ (_GRID_SIZE, 1)
    offsets = sign * points[:, axis]
    max_offsets = np.full(_GRID_SIZE**2, -np.inf)
    np.maximum.at(max_offsets, cell_indices, offsets)
    return offsets >= max_offsets[cell_indices] - _DEPTH_TOLERANCE_FRACTION * np.ptp(offsets)


def is_red(colours: Array) -> Array:
    """Return the (N,) mask of the saturated reds among (N, 3) linear colours."""
    return (colours[:, 0] > 0.06) & (colours[:, 0] > 5 * colours[:, 1:].max(axis=1))


def is_skin(colours: Array) -> Array:
    """Return the (N,) mask of the skin tones among (N, 3) linear colours."""
    red, green, blue = colours.T
    return (red > 0.08) & (green > 0.28 * red) & (green < 0.8 * red) & (blue < 1.05 * green) & (blue > 0.3 * green)


def compute_ramp(value: float, start: float, end: float) -> float:
    """Interpolate linearly from 0 at `start` to 1 at `end`, and clip. The ramp descends if `end` < `start`."""
    return float(np.clip((value - start) / (end - start), 0, 1))


def _quantize_points(points: Points3D, grid_size: int) -> Array:
    extents = np.ptp(points, axis=0)
    cells_per_unit = grid_size / np.where(extents > 0, extents, 1)
    return np.minimum((points - points.min(axis=0)) * cells_per_unit, grid_size - 1).astype(int)
