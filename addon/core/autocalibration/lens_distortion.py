"""Estimation of radial distortion, as the amount under which the most line segments are collinear."""

from dataclasses import dataclass, replace

import numpy as np

from ....common.arrays import Array, Points2D
from ....common.images import ImageSize
from ..calibration.result import compute_image_centre
from ..geometry.camera import Camera
from ..geometry.distortion import fit_radial_distortion

_CANDIDATE_STRENGTHS = np.linspace(0, 0.4, 41)
_MAX_SEGMENT_COUNT = 250
_OFFSET_STD_PX = 0.5
_MIN_SPAN = 0.3
"""Relative to the corner radius. A shorter line shows no curvature."""
_MIN_SCORE_RATIO = 1.5
_MIN_SCORE_GAIN = 2.0
"""The improvement over no distortion that is required, since a curved road also straightens at some strength."""
_MIN_STRENGTH = 0.03
_FIT_TOLERANCE_PX = 0.3


@dataclass(frozen=True)
class RadialDistortion:
    """The division model: a point at r corner radii from the image centre is undistorted to r / (1 - strength r^2).

    It is independent of the focal length, so it can be estimated before the camera.
    """

    size: ImageSize
    strength: float = 0
    """Positive for barrel distortion."""

    @property
    def corner_radius_px(self) -> float:
        return float(np.hypot(*self.size) / 2)

    def undistort_points(self, pixels: Points2D) -> Points2D:
        offsets = pixels - compute_image_centre(self.size)
        squared_radii = (offsets**2).sum(axis=-1, keepdims=True) / self.corner_radius_px**2
        return compute_image_centre(self.size) + offsets / (1 - self.strength * squared_radii)

    def undistort_boxes(self, boxes: Array) -> Array:
        """Undistort (N, 4) boxes by the midpoints of their edges."""
        midpoints = boxes[:, None, :2] + boxes[:, None, 2:] * [(0, 0.5), (0.5, 0), (1, 0.5), (0.5, 1)]
        left, top, right, bottom = self.undistort_points(midpoints)[:, [0, 1, 2, 3], [0, 1, 0, 1]].T
        return np.c_[left, top, right - left, bottom - top]

    def apply_to_camera(self, camera: Camera) -> Camera:
        """Add the equivalent OpenCV coefficients to the pinhole `camera` of the undistorted image."""
        if not self.strength:
            return camera
        radii = np.linspace(0, 1.15, 60)
        scale = self.corner_radius_px / camera.focal[0]
        undistorted_radii = radii / (1 - self.strength * radii**2)
        tolerance = _FIT_TOLERANCE_PX / camera.focal[0]
        return replace(camera, distortion=fit_radial_distortion(scale * undistorted_radii, scale * radii, tolerance))


def estimate_distortion(size: ImageSize, endpoints: Array) -> RadialDistortion:
    """Estimate the distortion from (N, 2, 2) line segments. It is zero unless the evidence is clear."""
    lengths = np.linalg.norm(endpoints[:, 1] - endpoints[:, 0], axis=1)
    endpoints = endpoints[np.argsort(-lengths, kind="stable")[:_MAX_SEGMENT_COUNT]]
    candidates = [RadialDistortion(size, float(strength)) for strength in _CANDIDATE_STRENGTHS]
    scores = np.array([_score_collinearity(candidate, endpoints) for candidate in candidates])
    best = candidates[scores.argmax()]
    pinhole_score = scores[_CANDIDATE_STRENGTHS < _MIN_STRENGTH].max()
    is_significant = scores.max() > max(_MIN_SCORE_RATIO * pinhole_score, pinhole_score + _MIN_SCORE_GAIN)
    return best if is_significant else RadialDistortion(size)


def _score_collinearity(distortion: RadialDistortion, endpoints: Array) -> float:
    """Sum, over the segments, how well and over what span each continues in another one."""
    points = distortion.undistort_points(endpoints)
    midpoints, half_vectors = points.mean(axis=1), (points[:, 1] - points[:, 0]) / 2
    # Undistortion enlarges the image, which must not count as a worse fit or as a longer span.
    magnifications = (
        2 * np.linalg.norm(half_vectors, axis=1) / np.linalg.norm(endpoints[:, 1] - endpoints[:, 0], axis=1)
    )
    spans = np.linalg.norm(endpoints.mean(axis=1) - endpoints.mean(axis=1)[:, None], axis=2)
    spans /= distortion.corner_radius_px
    chords = midpoints - midpoints[:, None]
    chords /= np.linalg.norm(chords, axis=2, keepdims=True) + 1e-9
    offsets = (chords[..., 0] * half_vectors[:, 1] - chords[..., 1] * half_vectors[:, 0]) / magnifications
    alignments = np.exp(-0.5 * (offsets**2 + offsets.T**2) / _OFFSET_STD_PX**2)
    weights = np.linalg.norm(endpoints[:, 1] - endpoints[:, 0], axis=1) / (0.1 * distortion.corner_radius_px)
    return float(weights @ (alignments * spans * (spans > _MIN_SPAN)).max(axis=1, initial=0))
