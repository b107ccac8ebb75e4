"""The convex shapes of real vehicles and people, and how their sizes vary between objects and between sites.

The parameters of a shape are the logarithms of its length, width and height relative to the prior's, and then three
for the styling of a car: how far the roof extends to the rear, how blunt the nose is, and how square the corners are.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import expit, logit

from ...addon.core.autocalibration.shape_priors import SHAPE_PRIORS, build_shape_vertices
from ...common.arrays import Array, Points3D, Vector
from ...common.categories import normalize_category

SHAPE_PARAMETER_COUNT = 6

_RIGID_EDGE_STDS = (0.02, 0.02, 0.02, 0.02)


@dataclass(frozen=True)
class Variation:
    """The standard deviations of the shape parameters."""

    scale: float
    """Of the logarithm of a factor that is common to the length, the width and the height."""
    dimensions: Vector
    """Of the logarithm of each of these, in addition."""
    styling: float = 1.0

    @cached_property
    def cholesky_factor(self) -> Array:
        """The square matrix that maps standard normal variables to shape parameters."""
        covariance = np.diag(np.square([*self.dimensions, *[self.styling] * 3]))
        covariance[:3, :3] += self.scale**2
        return np.linalg.cholesky(covariance)

    def compute_log_densities(self, log_size_ratios: Array) -> Array:
        """Evaluate the distribution at (N, 3) deviations of the length, width and height, up to a constant."""
        factor = self.cholesky_factor[:3, :3]
        return -np.square(np.linalg.solve(factor, log_size_ratios.T)).sum(axis=0) / 2 - np.log(np.diag(factor)).sum()


@dataclass(frozen=True)
class Confusion:
    """Objects of another size that detectors give the same label."""

    fraction: float
    log_size_ratios: Vector
    """Of their length, width and height."""
    variation: Variation


@dataclass(frozen=True, eq=False)
class SizePrior:
    """The distribution of a category's shapes.

    Attributes:
        vertices: (V, 3) forward, left and up in metres, from the centre of the footprint.
        object_variation: Between the objects at one site.
        site_variation: Of the mean shape, between sites and detectors. It limits the accuracy of the scale.
        is_vehicle: Whether the objects are rigid, and move along their length.
        edge_stds: The noise of a box's left, top, right and bottom edge, relative to the size of the box.
        styling_offsets: (V, 3) the forward displacement of each vertex for one unit of each styling parameter.
    """

    vertices: Points3D
    object_variation: Variation
    site_variation: Variation
    is_vehicle: bool = True
    edge_stds: tuple[float, float, float, float] = _RIGID_EDGE_STDS
    styling_offsets: Array | None = None
    confusion: Confusion | None = None

    @cached_property
    def height_m(self) -> float:
        return float(self.vertices[:, 2].max())

    def build_vertices(self, shapes: Array) -> Array:
        """Convert (..., SHAPE_PARAMETER_COUNT) parameters to (..., V, 3) vertices."""
        vertices = self.vertices
        if self.styling_offsets is not None:
            vertices = vertices + (shapes[..., 3:] @ self.styling_offsets.T)[..., None] * (1, 0, 0)
        return vertices * np.exp(shapes[..., None, :3])

    def compute_member_probabilities(self, deviations: Array) -> Array:
        """Compute (N,) probabilities that objects are not of `confusion`, from their shapes minus the site's mean."""
        if self.confusion is None:
            return np.ones(len(deviations))
        other_deviations = deviations[:, :3] - self.confusion.log_size_ratios
        log_odds = self.object_variation.compute_log_densities(deviations[:, :3])
        log_odds -= self.confusion.variation.compute_log_densities(other_deviations)
        return expit(log_odds - logit(self.confusion.fraction))


def _mirror_vertices(*left_vertices: Vector) -> Points3D:
    return np.vstack([left_vertices, np.multiply(left_vertices, (1, -1, 1))])


def _build_cuboid(length: float, width: float, height: float) -> Points3D:
    """Build a cuboid on wheels, which are inset from its ends."""
    body = product((-length / 2, length / 2), [width / 2], (0.12 * height, height))
    return _mirror_vertices(*body, (-0.32 * length, width / 2, 0), (0.32 * length, width / 2, 0))


def _get_symmetric_shape(category: str) -> Points3D:
    shape = next(shape for shape in SHAPE_PRIORS if shape.category == category)
    return build_shape_vertices(shape, np.zeros(1))[0]


# 4.5 x 1.8 x 1.53 m, between the mean cars of Europe and of North America, with the mirrors in addition. Each row is a
# vertex on the left side, and its styling offsets.
_CAR_ROWS: tuple[tuple[Vector, Vector], ...] = (
    ((1.45, 0.88, 0.02), (0, 0, 0.06)),  # front tyre
    ((2.2, 0.4, 0.22), (0, 0, 0)),  # front bumper
    ((1.93, 0.82, 0.22), (0, 0, 0.12)),
    ((2.25, 0.35, 0.52), (0, 0, 0)),
    ((1.88, 0.87, 0.62), (0, 0, 0.12)),
    ((2.07, 0.54, 0.81), (0, 0.12, 0)),  # bonnet
    ((0.55, 1.01, 1.04), (0, 0.1, 0)),  # mirror
    ((0.27, 0.52, 1.45), (0, 0.2, 0)),  # roof
    ((-0.45, 0.45, 1.53), (-0.2, 0, 0)),
    ((-1.6, 0.52, 1.44), (-0.3, 0, 0)),
    ((-2.18, 0.68, 1.08), (-0.05, 0, -0.05)),  # boot
    ((-2.0, 0.87, 0.66), (0, 0, -0.12)),  # rear bumper
    ((-2.25, 0.45, 0.55), (0, 0, 0)),
    ((-2.16, 0.66, 0.31), (0, 0, -0.08)),
    ((-1.45, 0.88, 0.02), (0, 0, -0.06)),  # rear tyre
)
_VAN_VERTICES = _mirror_vertices(
    (1.75, 0.95, 0.02),
    (2.5, 0.65, 0.25),
    (2.4, 0.75, 0.95),
    (1.25, 1.12, 1.3),
    (0.9, 0.72, 2.02),
    (-2.42, 0.78, 2.05),
    (-2.55, 0.92, 0.45),
    (-1.7, 0.95, 0.02),
)
_UNKNOWN_VERTICES = np.array(
    [(0.5 * np.cos(angle), 0.5 * np.sin(angle), z) for angle in np.arange(8) * np.pi / 4 for z in (0, 1)]
)
_TWO_WHEELER_EDGE_STDS = (0.05, 0.04, 0.05, 0.04)

SIZE_PRIORS = {
    "car": SizePrior(
        _mirror_vertices(*(vertex for vertex, _ in _CAR_ROWS)),
        Variation(0.03, (0.06, 0.02, 0.065)),
        Variation(0.02, (0.02, 0.015, 0.025), styling=0.6),
        styling_offsets=np.array([offsets for _, offsets in _CAR_ROWS] * 2),
        confusion=Confusion(0.12, (0.12, 0.08, 0.3), Variation(0.06, (0.1, 0.04, 0.1))),  # vans
    ),
    # An adult in shoes, 1.72 m tall. The width of the box depends on the stride, so it says little about the scale.
    "person": SizePrior(
        _get_symmetric_shape("person"),
        Variation(0.05, (0.15, 0.12, 0.01)),
        Variation(0.025, (0.25, 0.15, 0.005)),
        is_vehicle=False,
        edge_stds=(0.1, 0.015, 0.1, 0.025),
    ),
    "van": SizePrior(_VAN_VERTICES, Variation(0.05, (0.09, 0.03, 0.1)), Variation(0.05, (0.05, 0.02, 0.05))),
    "lorry": SizePrior(
        _build_cuboid(7.5, 2.35, 3.1), Variation(0.1, (0.3, 0.05, 0.1)), Variation(0.08, (0.25, 0.04, 0.08))
    ),
    "bus": SizePrior(
        _build_cuboid(11.5, 2.5, 3.15), Variation(0.04, (0.15, 0.02, 0.08)), Variation(0.04, (0.12, 0.02, 0.08))
    ),
    # The box of a two-wheeler may include the rider or not, so its height is uncertain.
    "motorcycle": SizePrior(
        _get_symmetric_shape("motorcycle"),
        Variation(0.06, (0.06, 0.12, 0.12)),
        Variation(0.06, (0.06, 0.12, 0.2)),
        edge_stds=_TWO_WHEELER_EDGE_STDS,
    ),
    "bicycle": SizePrior(
        _get_symmetric_shape("motorcycle") * (0.95, 0.85, 1),
        Variation(0.06, (0.05, 0.12, 0.12)),
        Variation(0.05, (0.05, 0.12, 0.25)),
        edge_stds=_TWO_WHEELER_EDGE_STDS,
    ),
}
UNKNOWN_SIZE_PRIOR = SizePrior(
    _UNKNOWN_VERTICES,
    Variation(0.3, (0.2, 0.2, 0.2)),
    Variation(1.5, (0.5, 0.5, 0.5)),
    is_vehicle=False,
    edge_stds=(0.08, 0.05, 0.08, 0.04),
)
"""An upright cylinder of any size. Such objects constrain the horizon, but not the scale."""


def get_size_prior(category: str) -> SizePrior:
    return SIZE_PRIORS.get(normalize_category(category), UNKNOWN_SIZE_PRIOR)
