"""The scene file's `[[remove]]` tables, applied to backgrounds."""

from pathlib import Path

import numpy as np

from .....common.arrays import Mask, RgbImage
from .....common.errors import SitesynthError, prefix_errors
from ...config.conversion import build_image_mask
from ...config.schema import RemovalConfig, SceneConfig
from ...geometry.camera import Camera
from .source_photo import paste_source_photo, read_source_photo
from .texture_synthesis import synthesize_texture


class AreaRemover:
    """Fills the `[[remove]]` areas of a scene's backgrounds.

    Args:
        scene: Its `[[ignore]]` areas are never copied from, since they may contain real objects.
        scene_camera: The camera at the size that the scene's pixel coordinates refer to.
        image_camera: The camera at the size of the backgrounds.
    """

    def __init__(self, scene: SceneConfig, scene_camera: Camera, image_camera: Camera) -> None:
        self._removals: list[tuple[RemovalConfig, Mask]] = []
        for number, removal in enumerate(scene.remove, 1):
            with prefix_errors(f"remove.{number}"):
                self._removals.append((removal, build_image_mask(removal, scene_camera, image_camera)))
        self._ignore_mask = np.zeros(image_camera.size[::-1], bool)
        for area in scene.ignore if scene.remove else ():
            self._ignore_mask |= build_image_mask(area, scene_camera, image_camera)
        self._photos: dict[Path, RgbImage] = {}

    def remove_areas(self, image: RgbImage, image_path: Path) -> RgbImage:
        """Return `image` without the areas whose file pattern matches `image_path`."""
        masks_by_source = self._merge_masks(image_path)
        if not masks_by_source:
            return image
        removed_mask = np.any(list(masks_by_source.values()), axis=0)
        if removed_mask.all():
            raise SitesynthError(
                f"{image_path}: [[remove]] covers the whole image; a mask must be white only on the area to remove"
            )
        for source, mask in masks_by_source.items():
            if source:
                if source not in self._photos:  # all backgrounds have one camera, so one registration serves them
                    self._photos[source] = read_source_photo(source, image, mask)
                image = paste_source_photo(image, self._photos[source], mask, ~removed_mask)
        if None in masks_by_source:
            image = synthesize_texture(image, masks_by_source[None], self._ignore_mask)
        return image

    def _merge_masks(self, image_path: Path) -> dict[Path | None, Mask]:
        """Return the union of the areas of each source photo. The key of those without one is None."""
        masks: dict[Path | None, Mask] = {}
        for removal, mask in self._removals:
            if removal.applies_to(image_path):
                masks[removal.source] = masks.get(removal.source, False) | mask
        return masks
