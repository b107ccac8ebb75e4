"""The photo behind the viewport camera: the first background, inpainted and undistorted."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from ....common.arrays import Points2D, RgbImage
from ....common.categories import CATEGORY_IDS
from ....common.footage import Footage
from ....common.images import ImageSize, get_image_size, limit_size
from ..calibration.result import compute_image_centre
from ..config import conversion
from ..geometry.camera import Camera, build_pixel_grid
from ..site.backgrounds.loader import load_backgrounds
from ..site.backgrounds.removal import AreaRemover
from ..site.site import Site
from .document import Document
from .partial_scene import PartialScene, build_partial_config, memoize

MAX_PHOTO_SIDE_PX = 2560
_MAX_PLACEHOLDER_SIDE_PX = 960
_MAX_UNDISTORT_SCALE = 1.6
"""Maximum size of the undistorted image, relative to the distorted one."""
_SAMPLES_PER_IMAGE_EDGE = 17


@dataclass(frozen=True, eq=False)
class Undistorter:
    """The mapping between a real camera and a square-pixel pinhole camera that covers the same view.

    Blender's camera has no lens distortion, so the viewport uses `pinhole`. It is the same object as `camera` if
    that has no distortion and square pixels. No pinhole camera covers a fisheye's view, so its photo stays as it is,
    and `pinhole` only frames it.
    """

    camera: Camera
    pinhole: Camera

    @classmethod
    def from_partial_scene(cls, partial_scene: PartialScene) -> "Undistorter":
        """Build the mapping for the solved camera, or for a placeholder camera until it is solved."""
        camera = partial_scene.solved_camera
        if camera is None:
            placeholder_config = build_partial_config(limit_size(partial_scene.size, MAX_PHOTO_SIDE_PX))
            camera = conversion.build_camera(placeholder_config.camera)
        camera = camera.resize(partial_scene.size)
        if camera.fisheye:
            focal, centre = max(camera.size), compute_image_centre(camera.size)
            return cls(camera, Camera(camera.size, (focal, focal), centre, camera.rotation, camera.position))
        if camera.lens is None and np.isclose(*camera.focal):
            return cls(camera, camera)
        return cls(camera, _build_covering_pinhole(camera))

    @property
    def is_identity(self) -> bool:
        return self.camera is self.pinhole or bool(self.camera.fisheye)

    @property
    def cache_key(self) -> object:
        """JSON-serializable parameters that determine the result of `undistort_image`."""
        if self.is_identity:
            return None
        return [self.camera.focal, self.camera.principal_point, self.camera.distortion]

    def undistort_pixels(self, pixels: Points2D) -> Points2D:
        if self.is_identity:
            return np.asarray(pixels, float)
        return self.pinhole.normalized_to_pixels(self.camera.pixels_to_normalized(pixels))

    def distort_pixels(self, pixels: Points2D) -> Points2D:
        if self.is_identity:
            return np.asarray(pixels, float)
        return self.camera.normalized_to_pixels(self.pinhole.pixels_to_normalized(pixels))

    def undistort_image(self, image: RgbImage) -> RgbImage:
        """Remap an image of the real camera, at any resolution, to the pinhole camera."""
        if self.is_identity:
            return image
        source_camera = self.camera.resize(get_image_size(image))
        target_camera = self.pinhole.resize(limit_size(self.pinhole.size, max(image.shape)))
        normalized_points = target_camera.pixels_to_normalized(build_pixel_grid(target_camera.size))
        source_pixels = source_camera.normalized_to_pixels(normalized_points).astype(np.float32)
        return cv2.remap(image, source_pixels[..., 0], source_pixels[..., 1], cv2.INTER_LINEAR)


def get_photo_tables(partial_scene: PartialScene) -> Document:
    """Return the tables of the document that `build_photo` depends on."""
    document = partial_scene.document
    if document.get("backgrounds"):
        area_names = ("remove", "ignore") if document.get("remove") else ()
        return {"backgrounds": document["backgrounds"][:1]} | {name: document.get(name, []) for name in area_names}
    return {name: document[name] for name in ("camera", "layout", "regions") if name in document}


def _remove_custom_categories(region_table: Document) -> Document:
    """Keep only the built-in categories of a region, since a placeholder is drawn without the imported models."""
    if "categories" not in region_table:
        return region_table
    return region_table | {"categories": [name for name in region_table["categories"] if name in CATEGORY_IDS]}


def build_photo(partial_scene: PartialScene) -> RgbImage:
    """Return the first background with its `remove` areas inpainted, or else a placeholder drawn from the layout."""
    tables = get_photo_tables(partial_scene)
    if "backgrounds" not in tables:
        output_table = {"size": limit_size(partial_scene.size, _MAX_PLACEHOLDER_SIDE_PX)}
        tables["regions"] = [_remove_custom_categories(region) for region in tables.get("regions", ())]
        scene_config = build_partial_config(**tables, output=output_table)
        return next(load_backgrounds(Site(scene_config, calibrated_camera=partial_scene.camera)))

    image = _load_first_background(tables["backgrounds"], limit_size(partial_scene.size, MAX_PHOTO_SIDE_PX))
    document_camera = Undistorter.from_partial_scene(partial_scene).camera
    image_camera = document_camera.resize(get_image_size(image))
    remover = AreaRemover(build_partial_config(**tables), document_camera, image_camera)
    return remover.remove_areas(image, _find_first_source_path(tables["backgrounds"][0]))


def _build_covering_pinhole(camera: Camera) -> Camera:
    """Return a pinhole camera with the pose and horizontal focal length of `camera` that contains its image."""
    corners = camera.image_corners
    border_pixels = np.linspace(corners, np.roll(corners, 1, axis=0), _SAMPLES_PER_IMAGE_EDGE).reshape(-1, 2)
    normalized_bounds = _MAX_UNDISTORT_SCALE * (corners[[0, 2]] - camera.principal_point) / camera.focal
    focal = camera.focal[0]
    border_offsets = camera.pixels_to_normalized(border_pixels).clip(*normalized_bounds) * focal
    principal_x, principal_y = -border_offsets.min(axis=0) - 0.5
    width, height = np.ptp(border_offsets, axis=0).round().astype(int).tolist()
    return replace(
        camera, size=(width, height), focal=(focal, focal), principal_point=(principal_x, principal_y), distortion=()
    )


def _find_first_source_path(background_table: Document) -> Path:
    """Return the path that the file patterns of `remove` are matched against for the first background."""
    path = Path(background_table["path"])
    if path.is_dir() and background_table.get("each"):
        return Footage(path).files[0]
    return path


@memoize
def _load_first_background(background_tables: list[Document], size: ImageSize) -> RgbImage:
    """Load the first background without inpainting. It is cached separately because a median takes seconds."""
    return next(load_backgrounds(Site(build_partial_config(size, backgrounds=background_tables))))
