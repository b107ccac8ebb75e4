"""The motion of a detected object between two frames, by template matching."""

import cv2
import numpy as np

from ....common.arrays import Array, Points2D, RgbImage
from ....common.datasets.records import Box
from ..geometry.camera import Camera

_TEMPLATE_SIDE_PX = 28
_TEMPLATE_FRACTION = 0.75
"""The central part of the box that is matched. The rest is partly ground, which does not move."""
_SEARCH_RADIUS = 1.0
_MIN_DISPLACEMENT = 0.06
"""These two are relative to the longer side of the box."""
_MIN_CORRELATION = 0.85
_MIN_CORRELATION_GAIN = 0.05
"""Over the correlation without motion."""
_MIN_BOX_SIDE_PX = 10


def estimate_box_velocity(frame: RgbImage, next_frame: RgbImage, box: Box) -> Array | None:
    """Return the (x, y) displacement in pixels, or None if the object is stationary or cannot be found again."""
    size = np.array(box[2:])
    if size.min() < _MIN_BOX_SIDE_PX:
        return None
    centre = (box[:2] + size / 2).tolist()
    scale = _TEMPLATE_SIDE_PX / size.max()
    template_size = np.maximum(np.round(size * scale * _TEMPLATE_FRACTION), 3).astype(int)
    radius = round(_SEARCH_RADIUS * _TEMPLATE_SIDE_PX)

    def crop_scaled(image: RgbImage, scaled_size: Array) -> RgbImage:
        crop = cv2.getRectSubPix(image, np.round(scaled_size / scale).astype(int).tolist(), centre)
        return cv2.resize(crop, scaled_size.tolist(), interpolation=cv2.INTER_AREA)

    template, search_area = crop_scaled(frame, template_size), crop_scaled(next_frame, template_size + 2 * radius)
    correlations = cv2.matchTemplate(search_area, template, cv2.TM_CCOEFF_NORMED)
    _, max_correlation, _, (x, y) = cv2.minMaxLoc(correlations)
    if max_correlation < max(_MIN_CORRELATION, correlations[radius, radius] + _MIN_CORRELATION_GAIN):
        return None
    if not (0 < x < 2 * radius and 0 < y < 2 * radius):
        return None
    offsets = _interpolate_peak(correlations[y, x - 1 : x + 2]), _interpolate_peak(correlations[y - 1 : y + 2, x])
    displacement = (np.add((x, y), offsets) - radius) / scale
    return displacement if np.linalg.norm(displacement) >= _MIN_DISPLACEMENT * size.max() else None


def compute_motion_yaws(camera: Camera, pixels: Points2D, velocities: Points2D) -> Array:
    """Convert image velocities at (N, 2) `pixels` to (N,) world yaws in radians, assuming horizontal motion."""
    rays = camera.compute_rays(pixels)
    next_rays = camera.compute_rays(pixels + 0.1 * velocities)
    x, y = (rays[:, :2] * next_rays[:, 2:] - next_rays[:, :2] * rays[:, 2:]).T
    return np.arctan2(y, x)


def _interpolate_peak(values: Array) -> float:
    """Return the offset of the vertex of the parabola through three values, from the middle one."""
    previous, peak, following = values.tolist()
    return (following - previous) / max(2 * (2 * peak - previous - following), 1e-6)
