"""Completion of a scene's `[camera]` table with the image circle of its first background."""

from contextlib import suppress
from pathlib import Path

from ....common.errors import SitesynthError
from ....common.footage import Footage
from ....common.images import ImageSize, get_image_size
from ..calibration.image_circle import ImageCircle, detect_image_circle
from .schema import SceneConfig


def add_image_circle(scene: SceneConfig) -> SceneConfig:
    """Set `camera.image_circle` if the camera may be a fisheye, and its first background has black corners."""
    camera = scene.camera
    with suppress(SitesynthError):  # an invalid file is reported when the camera or the backgrounds are built
        if scene.backgrounds and camera.needs_image_circle:
            circle = read_image_circle(scene.backgrounds[0].path, camera.size)
            return scene.model_copy(update={"camera": camera.model_copy(update={"image_circle": circle})})
    return scene


def read_image_circle(footage_path: Path, size: ImageSize) -> ImageCircle | None:
    """Detect the image circle in the first frame of an image, a video or a directory, in pixels of `size`."""
    for frame in Footage(footage_path).sample_frames(1):
        if circle := detect_image_circle(frame.image):
            return circle.resize(get_image_size(frame.image), size)
    return None
