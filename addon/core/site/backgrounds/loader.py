"""Background images, as specified by the scene file's `[[backgrounds]]` and `[[remove]]` tables."""

from collections.abc import Iterator
from pathlib import Path

from .....common.arrays import RgbImage
from .....common.cli import logger
from .....common.errors import SitesynthError
from .....common.footage import Footage, is_image_file
from .....common.images import ImageSize
from ...config.schema import MAX_BACKGROUNDS, BackgroundConfig
from ..site import Site
from .footage import iter_camera_frames, iter_median_backgrounds
from .procedural import render_placeholder_background
from .removal import AreaRemover

_PLACEHOLDER_BRIGHTNESS_EXPONENT = 0.7


def load_backgrounds(site: Site) -> Iterator[RgbImage]:
    """Yield each background at the output size, with the `[[remove]]` areas inpainted.

    A scene without backgrounds yields one placeholder. Undecodable frames are skipped, and counted in a warning.
    """
    scene = site.scene
    if not scene.backgrounds:
        brightness = min(1.0, (scene.light.sun + scene.light.sky) ** _PLACEHOLDER_BRIGHTNESS_EXPONENT)
        yield render_placeholder_background(site.gbuffer, site.regions, brightness)
    remover = AreaRemover(scene, site.calibrated_camera, site.camera)
    for background in scene.backgrounds:
        for source_path, image in _iter_source_images(background, site.camera.size):
            yield remover.remove_areas(image, source_path)


def is_still_image(background: BackgroundConfig) -> bool:
    """Check whether a background is used without a temporal median, so that it retains any real objects."""
    return background.use_each_image or (background.path.is_file() and is_image_file(background.path))


def _iter_source_images(background: BackgroundConfig, size: ImageSize) -> Iterator[tuple[Path, RgbImage]]:
    """Yield each image, with the path that the `only` pattern of a `[[remove]]` table is matched against."""
    footage = Footage(background.path)
    if is_still_image(background):
        if footage.frame_count > MAX_BACKGROUNDS:
            raise SitesynthError(
                f"{footage.path}: each = true takes at most {MAX_BACKGROUNDS} images, got {footage.frame_count}"
            )
        for frame in iter_camera_frames(footage, size):
            yield frame.path, frame.image
    else:
        for median in iter_median_backgrounds(footage, size, background.count):
            yield footage.path, median
    if footage.failures:
        logger.warning("%s", footage.failures)
