"""Filling of holes from another photo of the same view."""

from pathlib import Path

import cv2
import numpy as np

from .....common.arrays import Array, GrayImage, Mask, RgbImage
from .....common.errors import SitesynthError
from .....common.images import get_image_size, limit_size, read_image, resize_image, shrink_mask
from .inpainting import blend_seam

_REGISTRATION_SIDE_PX = 960
_FEATURE_COUNT = 2000
_MAX_REPROJECTION_ERROR_PX = 1.5
_MIN_INLIER_COUNT = 20
_MIN_UNREGISTERED_CORRELATION = 0.8
"""A view without features is accepted as already aligned if its pixels correlate this well."""
_BORDER_TOLERANCE_KERNEL = np.ones((17, 17), np.uint8)
_GAIN_SIDE_PX = 128
_GAIN_KERNEL = np.ones((7, 7), np.uint8)
"""The gain is estimated this close to the hole, at the size above."""


def read_source_photo(path: Path, background: RgbImage, hole_mask: Mask) -> RgbImage:
    """Read the photo at `path`, registered to `background`.

    Raises:
        SitesynthError: If it shows another view, or does not cover `hole_mask`.
    """
    size = get_image_size(background)
    photo = read_image(path)
    photo = resize_image(photo, limit_size(get_image_size(photo), max(size)))
    homography = _estimate_homography(photo, background)
    if homography is None:
        photo = resize_image(photo, size)
        greys = [_shrink_to_grey(image)[0] for image in (photo, background)]
        if cv2.matchTemplate(greys[0], greys[1], cv2.TM_CCOEFF_NORMED).item() < _MIN_UNREGISTERED_CORRELATION:
            raise SitesynthError(
                f"{path}: fewer than {_MIN_INLIER_COUNT} features match the background; "
                "the source must show the same view in similar light"
            )
        return photo
    coverage = cv2.warpPerspective(np.ones(photo.shape[:2], np.uint8), homography, size, flags=cv2.INTER_NEAREST)
    # The tolerance is for an area that touches the image border, which a slight shift uncovers.
    if not cv2.dilate(coverage, _BORDER_TOLERANCE_KERNEL)[hole_mask].all():
        raise SitesynthError(f"{path}: a part of the area to remove is outside this photo")
    return cv2.warpPerspective(photo, homography, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def paste_source_photo(image: RgbImage, photo: RgbImage, hole_mask: Mask, context_mask: Mask) -> RgbImage:
    """Return `image` with `hole_mask` taken from the registered `photo`, at the exposure of `context_mask` near it."""
    size = limit_size(get_image_size(image), _GAIN_SIDE_PX)
    is_near = cv2.dilate(resize_image(hole_mask.astype(np.float32), size), _GAIN_KERNEL) > 0
    is_near &= shrink_mask(context_mask, size)
    if is_near.any():
        ratios = (resize_image(image, size)[is_near] + 1.0) / (resize_image(photo, size)[is_near] + 1.0)
        photo = cv2.transform(photo, np.diag(np.median(ratios, axis=0)))
    return np.where(hole_mask[..., None], blend_seam(image, photo, hole_mask, context_mask), image)


def _estimate_homography(photo: RgbImage, background: RgbImage) -> Array | None:
    """Estimate the (3, 3) map from the pixels of `photo` to those of `background`, or None without enough matches."""
    detector = cv2.SIFT.create(_FEATURE_COUNT, enable_precise_upscale=True)
    points, descriptors = [], []
    for image in (photo, background):
        grey, scale = _shrink_to_grey(image)
        keypoints, image_descriptors = detector.detectAndCompute(grey, np.full_like(grey, 255))
        if len(keypoints) < _MIN_INLIER_COUNT:
            return None
        points.append((np.array([keypoint.pt for keypoint in keypoints]) + 0.5) * scale - 0.5)
        descriptors.append(image_descriptors)
    matches = cv2.BFMatcher(crossCheck=True).match(descriptors[0], descriptors[1])
    if len(matches) < _MIN_INLIER_COUNT:
        return None
    photo_points = points[0][[match.queryIdx for match in matches]]
    background_points = points[1][[match.trainIdx for match in matches]]
    max_error_px = _MAX_REPROJECTION_ERROR_PX * scale[0]
    homography, inlier_flags = cv2.findHomography(photo_points, background_points, cv2.RANSAC, max_error_px)
    return homography if homography is not None and inlier_flags.sum() >= _MIN_INLIER_COUNT else None


def _shrink_to_grey(image: RgbImage) -> tuple[GrayImage, Array]:
    """Return the image at the registration size, and the (x, y) factors by which it was reduced."""
    size = limit_size(get_image_size(image), _REGISTRATION_SIDE_PX)
    return cv2.cvtColor(resize_image(image, size), cv2.COLOR_RGB2GRAY), np.divide(get_image_size(image), size)
