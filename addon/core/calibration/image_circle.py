"""The image circle of a fisheye lens: its detection in an image, and the intrinsics that follow from it."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ....common.arrays import Array, Mask, Points2D, RgbImage, round_values
from ....common.images import ImageSize, get_image_size, limit_size, resize_image
from ..geometry.camera import Camera
from ..geometry.fisheye import FisheyeLens
from .result import Intrinsics, compute_image_centre

NOMINAL_FIELD_OF_VIEW_DEG = 180

_WORKING_SIDE_PX = 640
_CORNER_FRACTION = 0.04
_MAX_SURROUND_LEVEL = 48
_MIN_LEVEL_STEP = 6
_LEVEL_STEP_FRACTION = 0.2
"""The threshold, as a fraction of the way from the surround's level to the image's median."""
_TEXT_STROKE_KERNEL = np.ones((7, 7), np.uint8)
_SAMPLE_COUNT = 300
_INLIER_DISTANCE_PX = 1.5
_MIN_BOUNDARY_FRACTION = 0.5
"""Of the circle's arc inside the image, this fraction must be found as a boundary."""
_MAX_CENTRE_OFFSET_FRACTION = 0.15
_MIN_RADIUS_FRACTION = 0.35
_MIN_SURROUND_AREA_FRACTION = 0.02
_MAX_BRIGHT_SURROUND_FRACTION = 0.15
_MIN_EDGE_CONTRAST_FRACTION = 0.5
_EDGE_WIDTH_FRACTION = 0.04


class ImageCircle(NamedTuple):
    """The centre and the radius in pixels."""

    x: float
    y: float
    radius: float

    def resize(self, source_size: ImageSize, target_size: ImageSize) -> "ImageCircle":
        """Return the circle in the resized image, rounded to a tenth of a pixel."""
        scale_x, scale_y = np.divide(target_size, source_size).tolist()
        values = (self.x + 0.5) * scale_x - 0.5, (self.y + 0.5) * scale_y - 0.5, self.radius * scale_x
        return ImageCircle(*round_values(values, 1))


def build_inscribed_circle(size: ImageSize) -> ImageCircle:
    return ImageCircle(*compute_image_centre(size), min(size) / 2)


def get_image_circle(camera: Camera) -> ImageCircle:
    """Return the circle of a fisheye `camera`."""
    assert camera.fisheye
    return ImageCircle(*camera.principal_point, camera.fisheye.circle_radius * max(camera.focal))


def build_equidistant_intrinsics(circle: ImageCircle, field_of_view: float) -> Intrinsics:
    """Build the intrinsics of an ideal fisheye that has `field_of_view` degrees across `circle`."""
    focal = float(circle.radius / np.radians(field_of_view / 2))
    return Intrinsics((focal, focal), (circle.x, circle.y), (), "fisheye", field_of_view)


def limit_field_of_view(intrinsics: Intrinsics, circle: ImageCircle) -> Intrinsics:
    """Reduce a fisheye's field of view to the largest circle about its principal point that is inside `circle`."""
    radius_px = circle.radius - np.hypot(*np.subtract(intrinsics.principal_point, circle[:2]))
    lens = FisheyeLens(intrinsics.distortion, intrinsics.field_of_view)
    if not 0 < (radius := radius_px / max(intrinsics.focal)) < lens.circle_radius - 1e-9:
        return intrinsics
    return replace(intrinsics, field_of_view=float(2 * np.degrees(lens.radii_to_angles(radius))))


def detect_image_circle(image: RgbImage) -> ImageCircle | None:
    """Find the circle outside which `image` is black. The image may crop it, and have captions in its corners."""
    size = get_image_size(image)
    working_size = limit_size(size, _WORKING_SIDE_PX)
    levels = cv2.medianBlur(resize_image(image, working_size).max(axis=2), 3)
    margin = max(round(_CORNER_FRACTION * min(working_size)), 1)
    corner_indices = np.r_[:margin, -margin:0]
    surround_level = np.median(levels[np.ix_(corner_indices, corner_indices)])
    if surround_level > _MAX_SURROUND_LEVEL:
        return None
    step = max(_MIN_LEVEL_STEP, _LEVEL_STEP_FRACTION * (np.median(levels[levels >= surround_level]) - surround_level))
    bright_mask = cv2.morphologyEx((levels > surround_level + step).view(np.uint8), cv2.MORPH_OPEN, _TEXT_STROKE_KERNEL)
    circle = _fit_circle_robustly(_find_boundary_points(bright_mask), working_size)
    if circle is None or not _is_black_outside(circle, levels - surround_level, bright_mask > 0):
        return None
    return circle.resize(working_size, size)


def _find_boundary_points(bright_mask: Array) -> Points2D:
    """Return the outer boundary pixels of the bright areas, except those on the image border."""
    contours, _ = cv2.findContours(bright_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    points = np.vstack([np.empty((0, 1, 2)), *contours])[:, 0]
    return points[((points > 0) & (points < np.subtract(bright_mask.shape[::-1], 1))).all(axis=1)]


def _fit_circle_robustly(points: Points2D, size: ImageSize) -> ImageCircle | None:
    """Fit a large, central circle by RANSAC. Return None unless `points` cover enough of its arc in the image."""
    if len(points) < 3:
        return None
    best_inliers = points[:0]
    for indices in np.random.default_rng(0).integers(len(points), size=(_SAMPLE_COUNT, 3)):
        circle = _fit_circle(points[indices])
        centre_offset = abs(np.subtract(circle[:2], compute_image_centre(size)) / size).max()
        if centre_offset < _MAX_CENTRE_OFFSET_FRACTION and circle.radius > _MIN_RADIUS_FRACTION * min(size):
            best_inliers = max(best_inliers, _select_inliers(points, circle), key=len)
    if len(best_inliers) < 3:
        return None
    circle = _fit_circle(inliers := _select_inliers(points, _fit_circle(best_inliers)))
    angles = np.arange(0, 2 * np.pi, 1 / circle.radius)
    arc_points = circle[:2] + circle.radius * np.column_stack([np.cos(angles), np.sin(angles)])
    if len(inliers) < _MIN_BOUNDARY_FRACTION * ((arc_points >= 0) & (arc_points < size)).all(axis=1).sum():
        return None
    return circle._replace(radius=circle.radius + 0.5)  # from the centres of the boundary pixels to their outer edges


def _fit_circle(points: Points2D) -> ImageCircle:
    """Minimize the algebraic error, which is linear in the centre."""
    design_matrix = np.column_stack([2 * points, np.ones(len(points))])
    x, y, offset = np.linalg.lstsq(design_matrix, (points**2).sum(axis=1), rcond=None)[0].tolist()
    return ImageCircle(x, y, max(offset + x * x + y * y, 1) ** 0.5)


def _select_inliers(points: Points2D, circle: ImageCircle) -> Points2D:
    return points[abs(np.hypot(*(points - circle[:2]).T) - circle.radius) < _INLIER_DISTANCE_PX]


def _is_black_outside(circle: ImageCircle, levels: Array, bright_mask: Mask) -> bool:
    """Check that the surround is black, and that the level rises at the circle more steeply than in a vignette."""
    y, x = np.indices(levels.shape)
    radii = np.hypot(x - circle.x, y - circle.y) / circle.radius
    is_outside = radii > 1
    if (
        is_outside.mean() < _MIN_SURROUND_AREA_FRACTION
        or bright_mask[is_outside].mean() > _MAX_BRIGHT_SURROUND_FRACTION
    ):
        return False
    inner_levels = levels[(radii < 1) & (radii > 1 - _EDGE_WIDTH_FRACTION)]
    outer_levels = levels[is_outside & (radii < 1 + _EDGE_WIDTH_FRACTION)]
    return bool(np.median(outer_levels) < _MIN_EDGE_CONTRAST_FRACTION * np.median(inner_levels))
