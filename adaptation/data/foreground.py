"""Instance masks for unlabelled footage from a fixed camera, by background subtraction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from ...common.arrays import Array, GrayImage, Mask, RgbImage
from ...common.cli import logger
from ...common.errors import SitesynthError
from ...common.footage import Footage, FootageFrame, sample_evenly
from ...common.images import ImageSize, build_disc_kernel, check_image_size, get_image_size
from .instances import AnnotatedImage, DomainName, Frame, Instance, check_frame_size

MIN_FRAME_COUNT = 5
MAX_FRAME_COUNT = 300
MAX_FOOTAGE_BYTES = 1_000_000_000
ASPECT_RATIO_TOLERANCE = 0.02

FRAMES_PER_BACKGROUND = 40
"""Consecutive groups of this many frames have separate backgrounds, so that the illumination may drift."""
BACKGROUND_SAMPLE_COUNT = 21
NOISE_SAMPLE_COUNT = 11
NOISE_THRESHOLD_FACTOR = 4
MIN_DIFFERENCE_LEVELS = 14
INTENSITY_OFFSET_LEVELS = 4
"""It keeps intensity ratios stable in dark pixels."""
MAX_SHADOW_CHANNEL_SPREAD = 0.08
SHADOW_INTENSITY_RATIO = 0.8
SHADOW_INTENSITY_TOLERANCE = 0.2
MIN_BLOB_AREA_PX = 40

MAX_TEXTURE_LEVELS = 4
MIN_TEXTURE_CORRELATION = 0.4
"""The camera is considered fixed if the median correlation of frames with their backgrounds is at least this."""

NEIGHBOUR_COUNT = 5
MAX_FEATURE_DISTANCE = 0.5


class CategoryPrior:
    """A nearest-neighbour classifier of foreground blobs, built from synthetic instances.

    Args:
        image_size: The (width, height) of the synthetic frames.
        instances: At least one synthetic instance.
    """

    def __init__(self, image_size: ImageSize, instances: Sequence[Instance]) -> None:
        self.image_size = image_size
        self.categories = [instance.category for instance in instances]
        _, image_height = image_size
        self._features = np.array([_compute_shape_features(instance, image_height) for instance in instances])

    def classify_blob(self, blob: Instance, image_height: int) -> Instance:
        """Assign the category by k-NN over shape features.

        A blob whose nearest distance is >= `MAX_FEATURE_DISTANCE`, such as several touching objects, becomes an
        ignore region.
        """
        distances = np.linalg.norm(self._features - _compute_shape_features(blob, image_height), axis=1)
        neighbour_indices = np.argsort(distances, kind="stable")[:NEIGHBOUR_COUNT]
        [(category, _)] = Counter(self.categories[index] for index in neighbour_indices).most_common(1)
        domains: tuple[DomainName, ...] = ("real",) if distances.min() < MAX_FEATURE_DISTANCE else ()
        return replace(blob, category=category, domains=domains)


def _compute_shape_features(instance: Instance, image_height: int) -> Array:
    """Return (log height, log width, 2 * box fill ratio, bottom row), with lengths relative to `image_height`."""
    log_height, log_width = np.log(np.divide(instance.mask.shape, image_height))
    rows, _ = instance.roi
    return np.array([log_height, log_width, 2 * instance.mask.mean(), rows.stop / image_height])


def read_footage_frames(path: Path, prior: CategoryPrior) -> list[Frame]:
    """Read evenly spaced frames of footage into memory, with their foreground blobs as instances.

    Raises:
        SitesynthError: If too few frames can be decoded, or the camera moves.
    """
    footage_frames = _sample_footage(path, prior.image_size)
    if len(footage_frames) < MIN_FRAME_COUNT:
        raise SitesynthError(
            f"{path}: background subtraction needs at least {MIN_FRAME_COUNT} frames, got {len(footage_frames)}"
        )
    frames, correlations = [], []
    group_count = max(len(footage_frames) // FRAMES_PER_BACKGROUND, 1)
    for frame_indices in np.array_split(np.arange(len(footage_frames)), group_count):
        group = [footage_frames[index] for index in frame_indices]
        images = [frame.image for frame in group]
        background = np.median(sample_evenly(images, BACKGROUND_SAMPLE_COUNT), 0).astype(np.uint8)
        background_texture = _compute_texture(background)
        correlations += [np.vdot(background_texture, _compute_texture(image)) for image in images]
        for frame, foreground_mask in zip(group, _compute_foreground_masks(images, background), strict=True):
            instances = [prior.classify_blob(blob, len(frame.image)) for blob in _iter_blobs(foreground_mask)]
            frames.append(Frame(frame.path, partial(AnnotatedImage, frame.image, instances)))
    if (correlation := np.median(correlations)) < MIN_TEXTURE_CORRELATION:
        raise SitesynthError(
            f"{path}: the camera moves: the frames' median correlation with the background must be >= "
            f"{MIN_TEXTURE_CORRELATION}, got {correlation:.2f}; use a dataset with annotations for --real"
        )
    return frames


def _sample_footage(path: Path, synthetic_size: ImageSize) -> list[FootageFrame]:
    """Decode evenly spaced frames, and resize them to `synthetic_size` if they have its aspect ratio."""
    synthetic_width, synthetic_height = synthetic_size
    frame_bytes = 3 * synthetic_width * synthetic_height
    max_count = int(np.clip(MAX_FOOTAGE_BYTES // frame_bytes, MIN_FRAME_COUNT, MAX_FRAME_COUNT))
    footage = Footage(path)
    frames: list[FootageFrame] = []
    for frame in footage.sample_frames(max_count):
        width, height = get_image_size(frame.image)
        if abs(height * synthetic_width / (width * synthetic_height) - 1) < ASPECT_RATIO_TOLERANCE:
            frame = replace(frame, image=cv2.resize(frame.image, synthetic_size, interpolation=cv2.INTER_AREA))
        frames.append(frame)
        check_frame_size(get_image_size(frame.image), frame.path)
        check_image_size(get_image_size(frame.image), get_image_size(frames[0].image), frame.path)
        if len(frames) >= MIN_FRAME_COUNT and len(frames) * frame.image.nbytes > MAX_FOOTAGE_BYTES:
            break
    if footage.failures:
        logger.warning("%s: %s", path, footage.failures)
    return frames


def _compute_foreground_masks(images: Sequence[RgbImage], background: RgbImage) -> list[Mask]:
    differences = [_compute_difference(image, background) for image in images]
    # The threshold adapts to each pixel's temporal noise, which is high on foliage and water.
    noise = np.median(sample_evenly(differences, NOISE_SAMPLE_COUNT), 0)
    thresholds = np.maximum(NOISE_THRESHOLD_FACTOR * noise, MIN_DIFFERENCE_LEVELS)
    return [difference > thresholds for difference in differences]


def _compute_difference(image: RgbImage, background: RgbImage) -> GrayImage:
    """Return the largest channel difference in 8-bit levels, after exposure compensation. It is 0 in soft shadows."""
    image_channels, background_channels = _blur_channels(image), _blur_channels(background)
    exposure_gains = np.median(image_channels[:, ::8, ::8] / background_channels[:, ::8, ::8], (1, 2), keepdims=True)
    background_channels *= exposure_gains
    ratios = image_channels / background_channels
    green = 1
    is_shadow = (
        (np.ptp(ratios, axis=0) < MAX_SHADOW_CHANNEL_SPREAD)
        & (np.abs(ratios[green] - SHADOW_INTENSITY_RATIO) < SHADOW_INTENSITY_TOLERANCE)
        & (background_channels[green] - image_channels[green] > MIN_DIFFERENCE_LEVELS)
    )
    difference = np.abs(image_channels - background_channels).max(0)
    return np.where(is_shadow, 0, difference).clip(0, 255).astype(np.uint8)


def _blur_channels(image: RgbImage) -> Array:
    """Return (3, H, W) float32."""
    return np.array(cv2.split(cv2.GaussianBlur(image, (0, 0), 1)), np.float32) + INTENSITY_OFFSET_LEVELS


def _compute_texture(image: RgbImage) -> Array:
    """Return the high-pass image at half resolution with unit norm, clipped so that headlights do not dominate."""
    grey = cv2.pyrDown(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32))
    texture = (grey - cv2.GaussianBlur(grey, (0, 0), 2)).clip(-MAX_TEXTURE_LEVELS, MAX_TEXTURE_LEVELS)
    return texture / max(float(np.linalg.norm(texture)), 1e-6)


def _iter_blobs(foreground_mask: Mask) -> Iterator[Instance]:
    """Yield the connected components after morphological opening and closing, without a category."""
    opened = cv2.morphologyEx(foreground_mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    closed = cv2.morphologyEx(opened, cv2.MORPH_CLOSE, build_disc_kernel(3))
    labels, _ = ndimage.label(closed)
    for label, roi in enumerate(ndimage.find_objects(labels), 1):
        mask = labels[roi] == label
        if mask.sum() >= MIN_BLOB_AREA_PX:
            yield Instance(category="", roi=roi, mask=ndimage.binary_fill_holes(mask), domains=())
