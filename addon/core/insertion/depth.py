"""Depth maps from disparity, LiDAR scans and depth images, and their back-projection to point clouds."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ....common.arrays import Array, DepthMap, Mask, Points3D
from ....common.errors import SitesynthError
from ....common.images import ImageSize, encode_image, read_label_image
from ..geometry.camera import Camera, build_pixel_grid
from .driving_frame import DrivingFrame

DEPTH_SCALE_HINT = "set --depth-scale, such as 1000 for millimetres"

_CLOUD_FOCAL_LENGTH_PX = 560
"""The approximate focal length of a frame after subsampling for its point cloud."""
_MAX_CLOUD_WIDTH_PX = 700
_LIDAR_BEAM_SPACING_RAD = np.radians(0.6)
"""The radius within which a LiDAR point's depth is used. It slightly exceeds the gap between beams."""
_MAX_LIDAR_DEPTH_RATIO = 1.2
"""A point that is further than this multiple of the depths above and below it is hidden from the camera."""
_DISPARITY_SCALE = 256
_MAX_UINT16 = 65535
_MAX_DEPTH_M = 1e4
_CAMERA_HEIGHT_RATIO_RANGE = (0.15, 1.7)
"""The plausible ratios of the camera height that the depths imply to the calibrated height."""


@dataclass(frozen=True, eq=False)
class PointCloud:
    """An organized point cloud.

    Attributes:
        stride: The subsampling factor from the frame's pixels to the (h, w) grid of the cloud.
        depth: (h, w) metres along the optical axis, or 0 where it is unknown.
        points: (h, w, 3) world coordinates.
    """

    stride: int
    depth: DepthMap
    points: Array

    def subsample_image(self, image: Array) -> Array:
        """Return a view of the full-resolution `image` at the pixels of the cloud."""
        return image[:: self.stride, :: self.stride]


def build_point_cloud(frame: DrivingFrame) -> PointCloud:
    camera = frame.camera
    stride = max(round(camera.focal[1] / _CLOUD_FOCAL_LENGTH_PX), int(np.ceil(camera.size[0] / _MAX_CLOUD_WIDTH_PX)))
    depth = np.ascontiguousarray(frame.depth[::stride, ::stride])
    rays = camera.compute_rays(build_pixel_grid((depth.shape[1], depth.shape[0])) * stride)
    return PointCloud(stride, depth, (camera.position + rays * depth[..., None]).astype(np.float32))


def disparity_to_depth(encoded_disparity: Array, focal_px: float, baseline_m: float) -> DepthMap:
    """Convert Cityscapes' 16-bit values, 256 * disparity + 1, to metres.

    The values 0 (no measurement) and 1 (zero disparity) give a depth of 0.
    """
    depth_table = np.zeros(_MAX_UINT16 + 1, np.float32)
    depth_table[2:] = baseline_m * focal_px * _DISPARITY_SCALE / np.arange(1, _MAX_UINT16)
    return depth_table.take(encoded_disparity)


def depth_to_disparity(depth: Array, focal_px: float, baseline_m: float) -> Array:
    """Invert `disparity_to_depth` for positive depths."""
    return np.clip(np.round(baseline_m * focal_px * _DISPARITY_SCALE / depth) + 1, 2, _MAX_UINT16).astype(np.uint16)


def rasterize_lidar_depth(points: Points3D, camera: Camera) -> tuple[DepthMap, int]:
    """Interpolate world `points` to a depth map by nearest neighbour. Also return its edge tolerance in pixels."""
    width, height = camera.size
    pixels = camera.project_points(points).round()
    depths = camera.world_to_camera(points)[:, 2]
    is_in_image = ((pixels >= 0) & (pixels < camera.size)).all(axis=1)
    x, y = pixels[is_in_image].astype(int).T
    sparse_depth = np.full((height, width), np.inf, np.float32)
    np.minimum.at(sparse_depth, (y, x), depths[is_in_image].astype(np.float32))

    # The LiDAR is above the camera, so it measures some points that are occluded in the image.
    beam_gap_px = max(round(_LIDAR_BEAM_SPACING_RAD * camera.focal[1]), 2)
    kernel = np.ones((beam_gap_px + 1, beam_gap_px // 2 | 1), np.uint8)
    min_depth_above, min_depth_below = (
        cv2.erode(sparse_depth, kernel, anchor=(beam_gap_px // 4, anchor_y), borderValue=(1e9,))
        for anchor_y in (beam_gap_px, 0)
    )
    max_visible_depth = _MAX_LIDAR_DEPTH_RATIO * np.maximum(min_depth_above, min_depth_below)
    is_measured = np.isfinite(sparse_depth) & (sparse_depth < max_visible_depth)
    if not is_measured.any():
        return np.zeros((height, width), np.float32), beam_gap_px

    distances, nearest_labels = cv2.distanceTransformWithLabels(
        (~is_measured).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return sparse_depth[is_measured].take(nearest_labels - 1) * (distances <= beam_gap_px), beam_gap_px // 2 + 1


class DepthImage:
    """A depth file of `expected_size`, with floats in metres or integers in metres times `depth_scale`.

    Attributes:
        depth: In metres. It is 0 where the file has no measurement, which it stores as 0 or NaN.
    """

    SUFFIXES = (".png", ".tif", ".tiff")

    def __init__(self, path: Path, depth_scale: float, expected_size: ImageSize) -> None:
        self._suffix = path.suffix.lower()
        self._raw_values = read_label_image(path, expected_size)
        if self._raw_values.dtype == np.uint8:
            raise SitesynthError(f"{path}: a depth image must have 16-bit or floating-point samples, got 8-bit")
        self._scale = 1 if self._raw_values.dtype.kind == "f" else depth_scale
        depth = self._raw_values.astype(np.float32) / self._scale
        self.depth = np.nan_to_num(depth, posinf=0, neginf=0).clip(0, _MAX_DEPTH_M)

    def encode_with_depths(self, mask: Mask, depth: DepthMap) -> bytes:
        """Encode the file in its original format, with the values within `mask` replaced by those of `depth`."""
        if self._raw_values.dtype.kind == "f":
            values = self._raw_values.copy()
            values[mask] = depth[mask]
        else:
            values = self._raw_values.astype(np.uint16)
            values[mask] = np.clip(np.round(depth[mask] * self._scale), 1, _MAX_UINT16)
        return encode_image(values, self._suffix)


def check_depth_scale(frame: DrivingFrame, hint: str) -> None:
    """Raise SitesynthError, ending in `hint`, if the depths of the road disagree with the camera's height.

    The bottom fifth of the image is assumed to be mostly road.
    """
    width, height = frame.camera.size
    rows = slice(int(0.8 * height), height)
    heights_below_camera = (frame.compute_ray_slopes(rows, slice(0, width)) * frame.depth[rows])[::4, ::4]
    heights_below_camera = heights_below_camera[heights_below_camera > 0]
    if not heights_below_camera.size:
        return
    measured_height = float(np.percentile(heights_below_camera, 75))
    calibrated_height = frame.camera.position[2]
    min_ratio, max_ratio = _CAMERA_HEIGHT_RATIO_RANGE
    if not min_ratio < measured_height / calibrated_height < max_ratio:
        raise SitesynthError(
            f"the depths imply a camera height of {measured_height:.2f} m, but the calibrated height is "
            f"{calibrated_height:.2f} m; {hint}"
        )
