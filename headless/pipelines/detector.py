"""`Detector`: inference on numpy images with ONNX Runtime, without torch or Blender."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, overload

import cv2
import numpy as np
import shapely

from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array, Boxes, Points2D, RgbImage
from ...common.categories import list_exported_names
from ...common.cli import convert_import_errors
from ...common.datasets.masks import decode_mask
from ...common.errors import SitesynthError
from ...common.images import ImageSize, get_image_size, has_same_aspect_ratio
from .detections import Detections

CHANNEL_ORDERS = ("rgb", "bgr")


class Detector:
    """A trained detector. It gives the results of `predict` on the same ONNX file, and may be shared by threads.

    Args:
        path: A fit, a run directory with model.onnx, or an ONNX file that sitesynth exported.
        threshold: The minimum score. Defaults to the one that the fit recommends, or else to the model type's.
        channel_order: "rgb", or "bgr" for images from OpenCV.
        thread_count: Defaults to OMP_NUM_THREADS, or else to the number of cores.

    Attributes:
        categories: The names, by class id.
        threshold: It can be changed between calls.
        camera: The scene's camera, or None if the model is not from a fit.
        region_of_interest: The outlines of the scene's ground map, as (N, 2) polygons in pixels at `camera.size`.
            Empty if the model is not from a fit.

    Raises:
        SitesynthError: If an argument is invalid, or the model is not a detector.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        threshold: float | None = None,
        channel_order: Literal["rgb", "bgr"] = "rgb",
        thread_count: int | None = None,
    ) -> None:
        if threshold is not None and not 0 <= threshold <= 1:
            raise SitesynthError(f"threshold must be from 0 to 1, got {threshold}")
        if channel_order.lower() not in CHANNEL_ORDERS:
            raise SitesynthError(f"channel_order must be 'rgb' or 'bgr', got {channel_order!r}")
        if thread_count is not None and thread_count < 1:
            raise SitesynthError(f"thread_count must be >= 1, got {thread_count}")
        with convert_import_errors("detect"):
            from ...evaluation.inference.onnx_backend import load_onnx_predictor
        from .fit.export import complete_deployment_info

        onnx_path = _find_onnx_file(Path(path))
        self._predictor = load_onnx_predictor(onnx_path, thread_count)
        if not self._predictor.can_detect:
            model_name = self._predictor.model_config.train_config.model
            raise SitesynthError(f"{onnx_path}: the model must be a detector, got {model_name}")
        self._is_bgr = channel_order.lower() == "bgr"
        self.categories = tuple(list_exported_names(self._predictor.categories))

        deployment = complete_deployment_info(self._predictor.deployment, onnx_path)
        recommended_threshold = deployment.threshold or self._predictor.confident_score
        self.threshold = recommended_threshold if threshold is None else threshold
        self.camera = Camera.from_json(deployment.camera.model_dump()) if deployment.camera else None
        self.region_of_interest: list[Points2D] = [np.array(outline) for outline in deployment.region_of_interest or ()]

    @overload
    def detect(self, image: Array) -> Detections: ...

    @overload
    def detect(self, image: list[Array] | tuple[Array, ...]) -> list[Detections]: ...

    def detect(self, image: Array | Sequence[Array]) -> Detections | list[Detections]:
        """Detect the objects in a whole frame of any resolution.

        Args:
            image: A uint8 array of shape (H, W, 3), or (H, W) for greyscale. A list of those, or an (N, H, W, 3)
                array, is a batch, and gives a list.
        """
        if isinstance(image, list | tuple) or np.ndim(image) == 4:
            return [self._detect_image(item) for item in image]
        return self._detect_image(np.asarray(image))

    def _detect_image(self, image: Array) -> Detections:
        rgb_image = _convert_to_rgb(np.asarray(image), self._is_bgr)
        detections = [item for item in self._predictor.detect(rgb_image, image_id=0) if item.score >= self.threshold]
        boxes = np.array([item.box for item in detections], np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        class_ids = np.array([self._predictor.categories.index(item.category) for item in detections], int)
        yaws = masks = None
        if "yaws" in self._predictor.output_names:
            yaws = np.array([item.yaw for item in detections], np.float32)
        if "masks" in self._predictor.output_names:
            masks = np.array([decode_mask(item.mask) for item in detections if item.mask], bool)
            masks = masks.reshape(-1, *rgb_image.shape[:2])
        return Detections(
            boxes=boxes,
            scores=np.array([item.score for item in detections], np.float32),
            class_ids=class_ids,
            categories=np.array(self.categories)[class_ids],
            yaws=yaws,
            masks=masks,
            in_region=self._compute_region_overlaps(boxes, get_image_size(rgb_image)),
        )

    def _compute_region_overlaps(self, boxes: Boxes, image_size: ImageSize) -> Array | None:
        """Check whether the lower half of each (x1, y1, x2, y2) box, which has the footprint, overlaps the region."""
        if not (self.camera and self.region_of_interest and has_same_aspect_ratio(image_size, self.camera.size)):
            return None
        left, top, right, bottom = (boxes * np.tile(np.divide(self.camera.size, image_size), 2)).T
        # In a fisheye image, objects stand in every direction.
        lower_halves = shapely.box(left, top if self.camera.fisheye else (top + bottom) / 2, right, bottom)
        overlaps = [shapely.intersects(shapely.Polygon(outline), lower_halves) for outline in self.region_of_interest]
        return np.any(overlaps, axis=0)


def _find_onnx_file(path: Path) -> Path:
    from ...evaluation.models.metadata import ONNX_FILENAME

    if not path.exists():
        raise SitesynthError(f"{path}: no such file or directory")
    onnx_path = path / ONNX_FILENAME if path.is_dir() else path
    if onnx_path.suffix.lower() != ".onnx" or not onnx_path.exists():
        raise SitesynthError(
            f"{path}: not an .onnx file or a directory with {ONNX_FILENAME}; "
            "to export a training run, use: python -m sitesynth.evaluation.export RUN"
        )
    return onnx_path


def _convert_to_rgb(image: Array, is_bgr: bool) -> RgbImage:
    has_image_shape = image.ndim >= 2 and image.shape[2:] in ((), (1,), (3,)) and image.size > 0
    if image.dtype != np.uint8 or not has_image_shape:
        raise SitesynthError(
            f"image must be a uint8 array of shape (H, W, 3) or (H, W), got {image.dtype} of shape {image.shape}"
        )
    image = np.ascontiguousarray(image)
    if image.shape[2:] != (3,):
        return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if is_bgr else image
