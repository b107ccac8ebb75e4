"""The cost of a camera hypothesis: its negative log posterior, given objects and line segments."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ....common.arrays import Array
from ....common.images import ImageSize
from ..calibration.result import compute_image_centre
from ..geometry.camera import Camera, rotation_from_angles
from .image_objects import ImageObject
from .vanishing_lines import SceneLines

ImageObjectT = TypeVar("ImageObjectT", bound=ImageObject)

TYPICAL_SHADOW_LENGTH = 0.9
"""Relative to the height of the object."""

_ROAD_LINE_OUTLIER_LIKELIHOOD = 0.01
_VERTICAL_LINE_OUTLIER_LIKELIHOOD = 0.15
_MAX_EFFECTIVE_LINE_COUNT = 25
"""The effective sample sizes are limited because the errors are strongly correlated."""
_PRIOR_FOCAL_LENGTH = 1.2
"""Relative to the longer image side."""
_LOG_ZOOM_STD = 0.4
_ROLL_STD_DEG = 1.3
_LOG_CAR_ASPECT_STD = 0.04
_LOG_HEIGHT_STD = 0.3
_MIN_TYPICAL_HEIGHT_M = 3.0
_OBJECT_CENTRE_HEIGHT_M = 0.8
_STRATIFICATION_GRID_SIZE = 6
_MAX_PRIORITY_SIZE_PX = 30
_UP_VECTOR = np.array([0.0, 0, 1])


class CameraHypothesis(NamedTuple):
    """The optimized parameters. Angles are in degrees."""

    log_zoom: float
    """The logarithm of the focal length, relative to its prior."""
    tilt: float
    roll: float
    log_scale: float
    """The logarithm of the pixels per metre at the median object. Unlike the height, it is nearly decorrelated."""
    log_car_aspect: float = 0
    """The logarithm of how much taller and narrower the cars are than their prior. It absorbs the bias of many vans."""
    shadow_x: float = 0
    shadow_y: float = 0

    @property
    def shadow(self) -> Array:
        """The (x, y) on the ground from the base of a 1 m pole to the tip of its shadow."""
        return np.array([self.shadow_x, self.shadow_y])


class ObjectEvidence(Protocol):
    """The objects to which a camera is fitted."""

    median_centre: Array
    candidate_scales: Array
    """The values of pixels per metre at `median_centre` from which the search starts."""

    def compute_cost(self, hypothesis: CameraHypothesis, camera: Camera, road_direction: Array | None) -> float:
        """Return the negative log likelihood of the objects."""


class CalibrationObjective:
    """Evaluates the camera hypotheses for an image of `size`."""

    def __init__(self, size: ImageSize, evidence: ObjectEvidence, lines: SceneLines) -> None:
        self._size = size
        self._lines = lines
        self.evidence = evidence

    @property
    def has_road_lines(self) -> bool:
        return len(self._lines.road) > 0

    def build_camera(self, hypothesis: CameraHypothesis) -> Camera:
        """Build a pinhole camera above the world origin, with zero pan."""
        focal = float(_PRIOR_FOCAL_LENGTH * max(self._size) * np.exp(hypothesis.log_zoom))
        rotation = rotation_from_angles(0, hypothesis.tilt, hypothesis.roll)
        camera = Camera(self._size, (focal, focal), compute_image_centre(self._size), rotation, np.zeros(3))
        depth = focal / np.exp(hypothesis.log_scale)
        camera.position[2] = _OBJECT_CENTRE_HEIGHT_M + depth * self._compute_descent_per_depth(camera)
        return camera

    def compute_log_scale(self, camera: Camera) -> float:
        """Return the `log_scale` with which `build_camera` gives the height of `camera`."""
        depth = (camera.position[2] - _OBJECT_CENTRE_HEIGHT_M) / self._compute_descent_per_depth(camera)
        return float(np.log(camera.focal[0] / depth))

    def estimate_road_direction(self, camera: Camera) -> Array | None:
        return self._lines.road.estimate_ground_direction(camera) if self.has_road_lines else None

    def score_vertical_lines(self, camera: Camera) -> Array:
        """Score each candidate line from 0 to 1 by its alignment with the world's vertical."""
        return self._lines.vertical.score_direction(camera, _UP_VECTOR)

    def compute_cost(self, hypothesis: CameraHypothesis) -> float:
        camera = self.build_camera(hypothesis)
        road_direction = self.estimate_road_direction(camera)
        cost = _compute_prior_cost(hypothesis, camera.position[2])
        cost += self.evidence.compute_cost(hypothesis, camera, road_direction)
        if road_direction is not None:
            vanishing_point = camera.intrinsic_matrix @ camera.rotation @ road_direction
            residuals = self._lines.road.compute_residuals(vanishing_point)
            road_likelihoods = 1 / (1 + residuals**2 / 2) + _ROAD_LINE_OUTLIER_LIKELIHOOD
            cost += compute_negative_log_likelihood(road_likelihoods, _MAX_EFFECTIVE_LINE_COUNT)
        vertical_likelihoods = self.score_vertical_lines(camera) + _VERTICAL_LINE_OUTLIER_LIKELIHOOD
        return cost + compute_negative_log_likelihood(vertical_likelihoods, _MAX_EFFECTIVE_LINE_COUNT)

    def _compute_descent_per_depth(self, camera: Camera) -> float:
        return max(-camera.compute_rays(self.evidence.median_centre)[2], 0.002)


def _compute_prior_cost(hypothesis: CameraHypothesis, camera_height_m: float) -> float:
    # At a steep tilt, the installer has no horizon by which to level the camera.
    roll_std = _ROLL_STD_DEG + abs(hypothesis.tilt / 26) ** 3
    z_scores = (
        hypothesis.log_zoom / _LOG_ZOOM_STD,
        hypothesis.roll / roll_std,
        hypothesis.log_car_aspect / _LOG_CAR_ASPECT_STD,
        *hypothesis.shadow / TYPICAL_SHADOW_LENGTH,
        np.log(max(_MIN_TYPICAL_HEIGHT_M / camera_height_m, 1)) / _LOG_HEIGHT_STD,
    )
    return float(np.square(z_scores).sum()) / 2


def compute_negative_log_likelihood(likelihoods: Array, max_effective_count: int) -> float:
    """Sum the negative logarithms, scaled down so that they count as at most `max_effective_count` samples."""
    return -float(np.log(likelihoods).sum()) * max_effective_count / max(len(likelihoods), max_effective_count)


def sample_stratified(objects: Sequence[ImageObjectT], size: ImageSize, max_count: int) -> list[ImageObjectT]:
    """Sample from all cells of an image grid, so that the many distant objects do not outweigh the few near ones.

    Large objects and tracked objects are preferred.
    """
    cell_counts: Counter[tuple[float, ...]] = Counter()
    ranks = {}
    for index in np.random.default_rng(0).permutation(len(objects)):
        item = objects[index]
        cell = tuple(item.centre * _STRATIFICATION_GRID_SIZE // max(size))
        cell_counts[cell] += 1
        tracking_weight = 1 if item.velocity is None else 2
        ranks[index] = (cell_counts[cell] + 3) / min(item.size, _MAX_PRIORITY_SIZE_PX) / tracking_weight
    return [objects[index] for index in sorted(ranks, key=lambda index: ranks[index])[:max_count]]
