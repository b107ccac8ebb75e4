"""Backgrounds that show no real object of a labelled category, since that would be taught as background."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from ....addon.core.autocalibration.object_removal import rasterize_boxes
from ....addon.core.site.backgrounds.footage import MIN_MEDIAN_FRAMES, iter_camera_frames, iter_median_backgrounds
from ....addon.core.site.backgrounds.inpainting import inpaint_image
from ....addon.core.site.backgrounds.loader import load_backgrounds
from ....addon.core.site.site import Site
from ....common.arrays import RgbImage
from ....common.datasets.scores import POSSIBLE_SCORE
from ....common.footage import Footage, sample_evenly
from ....common.images import get_image_size, read_cropped_image, write_image
from ..teacher import Teacher

BACKGROUND_PREFIX = "clean-background-"
RANDOM_BACKGROUND_PREFIX = "clean-random-"
ROTATED_BACKGROUND_PREFIX = "rotated-"
MAX_REMOVED_BOX_FRACTION = 0.3
"""Of the image area. A larger detection is the road or a building."""


def write_clean_backgrounds(
    site: Site, footage: Footage, teacher: Teacher | None, directory: Path, max_count: int
) -> None:
    """Write the backgrounds with the teacher's detections inpainted, since they would be taught as background.

    Args:
        site: The user's scene.
        footage: It supplies the background of a scene that has none.
        teacher: If it is None, the scene's own backgrounds are left as they are.
        directory: The output directory.
        max_count: The limit on the backgrounds, and on the `[randomize.background]` files. Each costs a teacher pass.
    """

    def write_images(prefix: str, images: Iterable[RgbImage]) -> None:
        for number, image in enumerate(islice(images, max_count), 1):
            cleaned_image = _remove_detections(image, teacher, site.categories) if teacher else image
            write_image(directory / f"{prefix}{number:04}.png", cleaned_image)

    if not site.scene.backgrounds:
        write_images(BACKGROUND_PREFIX, _iter_footage_backgrounds(footage, site))
    elif teacher:
        write_images(BACKGROUND_PREFIX, load_backgrounds(site))
    if teacher and site.scene.randomize.background.enabled:
        paths = sample_evenly(site.background_image_paths, max_count)
        write_images(RANDOM_BACKGROUND_PREFIX, (read_cropped_image(path, site.camera.size) for path in paths))


def write_rotated_backgrounds(site: Site, directory: Path) -> None:
    """Write the backgrounds turned by 90 degrees, for a category that no teacher can find and inpaint.

    They keep the colours and textures of the view, but its real objects no longer look like upright ones. Turning them
    upside down would not change a post or a barrel.
    """
    for number, image in enumerate(load_backgrounds(site), 1):
        write_image(directory / f"{ROTATED_BACKGROUND_PREFIX}{number:04}.png", _rotate_squares(image))


def build_rotated_background_settings(directory: Path) -> dict[str, Any]:
    """Return the scene settings that select the images of `write_rotated_backgrounds`, if there are any."""
    return _select_backgrounds(directory, ROTATED_BACKGROUND_PREFIX)


def build_background_settings(directory: Path) -> dict[str, Any]:
    """Return the scene settings that select the images of `write_clean_backgrounds`, if there are any."""
    settings = _select_backgrounds(directory, BACKGROUND_PREFIX)
    if paths := sorted(directory.absolute().glob(f"{RANDOM_BACKGROUND_PREFIX}*.png")):
        settings["randomize"] = {"background": {"files": paths}}
    return settings


def _rotate_squares(image: RgbImage) -> RgbImage:
    """Cover the image with squares of its shorter side, and rotate each, so that its size and its scale remain."""
    height, width = image.shape[:2]
    side = min(height, width)
    rotated = image.copy()
    for top, left in product(range(0, height, side), range(0, width, side)):
        top, left = min(top, height - side), min(left, width - side)
        window = np.s_[top : top + side, left : left + side]
        rotated[window] = np.rot90(image[window])
    return rotated


def _select_backgrounds(directory: Path, prefix: str) -> dict[str, Any]:
    paths = sorted(directory.absolute().glob(f"{prefix}*.png"))
    return {"backgrounds": [{"path": path} for path in paths], "remove": []} if paths else {}


def _iter_footage_backgrounds(footage: Footage, site: Site) -> Iterator[RgbImage]:
    if footage.frame_count >= MIN_MEDIAN_FRAMES:
        return iter_median_backgrounds(footage, site.camera.size, segment_count=1)
    return (frame.image for frame in iter_camera_frames(footage, site.camera.size))


def _remove_detections(image: RgbImage, teacher: Teacher, categories: Collection[str]) -> RgbImage:
    width, height = get_image_size(image)
    boxes = [
        detection.box
        for detection in teacher.detect(image)
        if detection.category in categories
        and detection.score >= POSSIBLE_SCORE
        and detection.box[2] * detection.box[3] <= MAX_REMOVED_BOX_FRACTION * width * height
    ]
    mask = rasterize_boxes(boxes, (width, height))
    return image if mask.all() else inpaint_image(image, mask)
