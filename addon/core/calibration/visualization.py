"""Drawing of control points and line segments with their reprojection errors."""

import numpy as np

from ....common.arrays import Array, RgbImage
from ....common.visualization import RgbColour, draw_polyline, draw_text
from .result import Calibration

_INLIER_COLOUR: RgbColour = (60, 255, 90)
_OUTLIER_COLOUR: RgbColour = (255, 70, 70)
_SHADOW_COLOUR: RgbColour = (0, 0, 0)
_CROSS_POLYLINE_PX = np.array([(-6, 0), (6, 0), (0, 0), (0, -6), (0, 6)])
_LABEL_OFFSET_PX = (8, -6)
_MIN_FONT_SCALE = 0.45
_IMAGE_HEIGHT_PER_FONT_SCALE_PX = 1600


def draw_reprojection_errors(image: RgbImage, calibration: Calibration, control_pixels: Array) -> None:
    """Draw the (N, 2) points or (N, 2, 2) segments of `control_pixels` in place: inliers green, outliers red."""
    font_scale = max(_MIN_FONT_SCALE, len(image) / _IMAGE_HEIGHT_PER_FONT_SCALE_PX)
    for index, (pixels, error) in enumerate(zip(control_pixels, calibration.errors, strict=True)):
        colour = _OUTLIER_COLOUR if index in calibration.outlier_indices else _INLIER_COLOUR
        is_segment = pixels.ndim == 2
        draw_polyline(image, pixels if is_segment else pixels + _CROSS_POLYLINE_PX, colour)

        midpoint = pixels.reshape(-1, 2).mean(axis=0).round().astype(int)
        x, y = (midpoint + _LABEL_OFFSET_PX).tolist()
        label = f"{index + 1}: {error:.1f} px"
        draw_text(image, label, (x + 1, y + 1), _SHADOW_COLOUR, font_scale)
        draw_text(image, label, (x, y), colour, font_scale)
