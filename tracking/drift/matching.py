"""Point matches between two images of one view, which may differ in lighting, weather and traffic."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ...common.arrays import Array, GrayImage, Points2D
from ...common.images import get_image_size

PATCH_RADIUS_PX = 12
MIN_CORNER_DISTANCE_PX = 18
MIN_CORNER_QUALITY = 0.02
MAX_CORNER_COUNT = 150
MIN_CORRELATION = 0.2
SMOOTHING_SIGMA_PX = 0.8
MIN_GRADIENT = 1.0
"""In grey levels per pixel. Weaker gradients are attenuated as noise."""
NORMALIZATION_STD = 4.0
MIN_DETAIL_STD = 1.5
"""These two are in grey levels."""
MAX_KEYPOINT_COUNT = 1000
MAX_DESCRIPTOR_DISTANCE_RATIO = 0.8


class Matches(NamedTuple):
    """Corresponding (N, 2) pixels."""

    frame_points: Points2D
    reference_points: Points2D

    def select(self, selection: Array) -> "Matches":
        return Matches(self.frame_points[selection], self.reference_points[selection])


class FeatureImage:
    """A greyscale image with its features, each computed on first use."""

    def __init__(self, image: GrayImage) -> None:
        self.image = image

    @cached_property
    def orientations(self) -> Array:
        """(H, W, 2) vectors at twice the gradient's angle, whose length saturates at 1.

        They depend on neither the contrast of an edge nor its sign, both of which change at night and in rain.
        """
        smoothed = cv2.GaussianBlur(self.image.astype(np.float32), (0, 0), SMOOTHING_SIGMA_PX)
        gradient_x = cv2.Sobel(smoothed, cv2.CV_32F, 1, 0, scale=1 / 8)
        gradient_y = cv2.Sobel(smoothed, cv2.CV_32F, 0, 1, scale=1 / 8)
        square_x, square_y = gradient_x**2, gradient_y**2
        energy = square_x + square_y + MIN_GRADIENT**2
        return cv2.merge([(square_x - square_y) / energy, 2 * gradient_x * gradient_y / energy])

    @cached_property
    def corners(self) -> Array:
        """(N, 2) integer centres of the patches that have edges in two directions, and lie inside the image."""
        mask = np.zeros_like(self.image)
        mask[PATCH_RADIUS_PX:-PATCH_RADIUS_PX, PATCH_RADIUS_PX:-PATCH_RADIUS_PX] = 1
        # Local normalization spreads the corners over faint and strong texture alike.
        image = self.image.astype(np.float32)
        detail = cv2.GaussianBlur(image, (0, 0), SMOOTHING_SIGMA_PX) - cv2.blur(image, (PATCH_RADIUS_PX,) * 2)
        local_variance = cv2.blur(detail**2, (PATCH_RADIUS_PX,) * 2)
        normalized = detail / np.sqrt(local_variance + NORMALIZATION_STD**2)
        corners = cv2.goodFeaturesToTrack(
            normalized, MAX_CORNER_COUNT, MIN_CORNER_QUALITY, MIN_CORNER_DISTANCE_PX, mask=mask, blockSize=9
        )
        if corners is None:
            return np.empty((0, 2), int)
        x, y = corners[:, 0].astype(int).T
        return np.column_stack([x, y])[local_variance[y, x] > MIN_DETAIL_STD**2]

    @cached_property
    def half_scale(self) -> "FeatureImage":
        """Its pixel (x, y) is centred on this image's (2x, 2y)."""
        return FeatureImage(cv2.pyrDown(self.image))

    @cached_property
    def sift_features(self) -> tuple[Sequence[cv2.KeyPoint], Array | None]:
        detector = cv2.SIFT.create(MAX_KEYPOINT_COUNT, contrastThreshold=0.02)
        return detector.detectAndCompute(self.image, np.full_like(self.image, 255))


def match_patches(frame: FeatureImage, reference: FeatureImage, search_radius_px: int) -> Matches:
    """Find the patch at each corner of `reference` in `frame`, within a radius, by correlating edge orientations."""
    rows = []
    for x, y in reference.corners.tolist():
        patch = reference.orientations[_build_window(x, y, PATCH_RADIUS_PX)]
        window_rows, window_columns = window = _build_window(x, y, PATCH_RADIUS_PX + search_radius_px)
        correlations = cv2.matchTemplate(frame.orientations[window], patch, cv2.TM_CCOEFF_NORMED)
        if (peak := _find_peak(correlations)) is not None:
            rows.append((*(peak + PATCH_RADIUS_PX + (window_columns.start, window_rows.start)), x, y))
    return Matches(*np.hsplit(np.reshape(rows, (-1, 4)), 2))


def match_keypoints(frame: FeatureImage, reference: FeatureImage) -> Matches:
    """Match SIFT keypoints. Unlike patches, they are invariant to zoom and roll, but they need similar lighting."""
    frame_keypoints, frame_descriptors = frame.sift_features
    reference_keypoints, reference_descriptors = reference.sift_features
    rows = []
    if frame_descriptors is not None and reference_descriptors is not None and len(reference_descriptors) > 1:
        for best, second in cv2.BFMatcher().knnMatch(frame_descriptors, reference_descriptors, 2):
            if best.distance < MAX_DESCRIPTOR_DISTANCE_RATIO * second.distance:
                rows.append((*frame_keypoints[best.queryIdx].pt, *reference_keypoints[best.trainIdx].pt))
    return Matches(*np.hsplit(np.reshape(rows, (-1, 4)), 2))


def _build_window(x: int, y: int, radius_px: int) -> tuple[slice, slice]:
    return slice(max(y - radius_px, 0), y + radius_px + 1), slice(max(x - radius_px, 0), x + radius_px + 1)


def _find_peak(correlations: Array) -> Array | None:
    """Return the subpixel (x, y) of the maximum, or None if it is weak or on the border."""
    _, peak, _, (x, y) = cv2.minMaxLoc(correlations)
    width, height = get_image_size(correlations)
    if peak < MIN_CORRELATION or not (0 < x < width - 1 and 0 < y < height - 1):
        return None
    before, after = correlations[(y, y - 1), (x - 1, x)], correlations[(y, y + 1), (x + 1, x)]
    return (x, y) + (after - before) / np.maximum(2 * (2 * peak - before - after), 1e-6)
