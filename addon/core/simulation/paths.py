"""Curves on the ground, parameterized by arc length. Lengths are in metres, and headings in radians from +X."""

import math
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from ....common.arrays import Array, Points2D

SAMPLE_SPACING_M = 0.25
_TURN_POINT_COUNT = 16


class GroundPath:
    """A polyline that is resampled at equal distances of at most `SAMPLE_SPACING_M`.

    Attributes:
        length: The total arc length.
        arc_lengths: (N,) the arc length at each sample.
        points: (N, 2) samples.
        headings: (N,) the direction of travel, without jumps of a full turn.
    """

    def __init__(self, points: ArrayLike) -> None:
        vertices = np.asarray(points, float)
        vertex_arc_lengths = np.append(0, np.linalg.norm(np.diff(vertices, axis=0), axis=1).cumsum())
        self.length = float(vertex_arc_lengths[-1])
        self.arc_lengths = np.linspace(0, self.length, max(math.ceil(self.length / SAMPLE_SPACING_M), 1) + 1)
        self.points = np.column_stack([np.interp(self.arc_lengths, vertex_arc_lengths, axis) for axis in vertices.T])
        tangents = np.gradient(self.points, axis=0)
        self.headings = np.unwrap(np.arctan2(tangents[:, 1], tangents[:, 0]))

    @property
    def spacing(self) -> float:
        return float(self.arc_lengths[1])

    @cached_property
    def line(self) -> shapely.LineString:
        """The path as a geometry, with few vertices where it is straight."""
        return shapely.LineString(shapely.simplify(shapely.linestrings(self.points), 0.01, preserve_topology=False))

    def interpolate_points(self, arc_lengths: ArrayLike) -> Points2D:
        """Return the (..., 2) points at `arc_lengths`. The path continues in a straight line beyond each end."""
        requested = np.asarray(arc_lengths, float)
        points = np.stack([np.interp(requested, self.arc_lengths, axis) for axis in self.points.T], axis=-1)
        excess = requested - requested.clip(0, self.length)
        return points + excess[..., None] * heading_to_direction(self.interpolate_headings(requested))

    def interpolate_headings(self, arc_lengths: ArrayLike) -> Array:
        return np.interp(np.asarray(arc_lengths, float), self.arc_lengths, self.headings)

    def locate_point(self, point: ArrayLike) -> tuple[float, float]:
        """Return the arc length of the sample that is nearest to the (2,) `point`, and its distance."""
        distances = np.linalg.norm(self.points - np.asarray(point), axis=1)
        index = distances.argmin()
        return float(self.arc_lengths[index]), float(distances[index])

    def slice_points(self, start: float, end: float) -> Points2D:
        """Return the points from arc length `start` to `end`, which may be beyond the ends."""
        inner_points = self.points[(self.arc_lengths > start) & (self.arc_lengths < end)]
        return np.vstack([self.interpolate_points(start), inner_points, self.interpolate_points(end)])

    def smooth(self, sigma: float) -> "GroundPath":
        """Round the corners with a Gaussian filter of `sigma` metres. The ends stay in place."""
        margin = math.ceil(4 * sigma / self.spacing)
        padded_points = np.pad(self.points, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
        return GroundPath(gaussian_filter1d(padded_points, sigma / self.spacing, axis=0)[margin:-margin])

    def shift_left(self, distance: float) -> "GroundPath":
        return GroundPath(self.points + distance * heading_to_direction(self.headings + np.pi / 2))

    def reverse(self) -> "GroundPath":
        return GroundPath(self.points[::-1])


def heading_to_direction(headings: ArrayLike) -> Points2D:
    return np.stack([np.cos(headings), np.sin(headings)], axis=-1)


def wrap_angles(angles: ArrayLike) -> Array:
    """Wrap radians to [-pi, pi)."""
    return (np.asarray(angles) + np.pi) % (2 * np.pi) - np.pi


def join_with_turn(incoming_points: Points2D, corner: Points2D, outgoing_points: Points2D) -> Points2D:
    """Join two polylines by a quadratic Bezier curve whose control point is the (2,) `corner`."""
    t = np.linspace(0, 1, _TURN_POINT_COUNT)[1:-1, None]
    turn_points = (1 - t) ** 2 * incoming_points[-1] + 2 * t * (1 - t) * corner + t**2 * outgoing_points[0]
    return np.vstack([incoming_points, turn_points, outgoing_points])
