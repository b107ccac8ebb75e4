"""A camera with OpenCV's axes and its pinhole or fisheye model, in a Z-up world whose ground is the plane z = 0.

Pixel coordinates are (x, y), with the centre of the top-left pixel at (0, 0). World coordinates are in metres.

A fisheye may see 90 degrees or more from its axis, where there is no image plane. Its depth is therefore the distance
from the optical centre, and a pinhole camera's is z. Normalized coordinates, which are undistorted points on the plane
z = 1 of the camera frame, exist for pinhole cameras only.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ....common.arrays import Array, Mask, Points2D, Points3D
from ....common.images import ImageSize
from .distortion import LensDistortion
from .fisheye import FISHEYE_COEFFICIENT_COUNT, FisheyeLens

MIN_PROJECTION_DEPTH_M = 1e-6

CameraModel = Literal["pinhole", "fisheye"]


@dataclass(frozen=True, eq=False)
class Camera:
    """Intrinsics and pose of a camera.

    Attributes:
        size: (width, height) of the image in pixels.
        focal: (fx, fy) in pixels.
        principal_point: (cx, cy) in pixels.
        rotation: (3, 3) rotation from world axes to camera axes (x right, y down, z forward).
        position: (3,) optical centre in world coordinates.
        distortion: OpenCV's coefficients, or empty for none: (k1, k2, p1, p2, k3, ...), or k1 to k4 for a fisheye.
        model: The projection.
        field_of_view: The angle in degrees across a fisheye's image circle, or None if it is unknown.
    """

    size: ImageSize
    focal: tuple[float, float]
    principal_point: tuple[float, float]
    rotation: Array
    position: Array
    distortion: tuple[float, ...] = ()
    model: CameraModel = "pinhole"
    field_of_view: float | None = None

    @cached_property
    def lens(self) -> LensDistortion | FisheyeLens | None:
        """The lens model, or None if it keeps straight lines straight. Raises if it is not invertible in the image."""
        return self.fisheye or self._pinhole_distortion

    @cached_property
    def fisheye(self) -> FisheyeLens | None:
        """The fisheye lens, or None for a pinhole camera."""
        return FisheyeLens(self.distortion, self.field_of_view) if self.model == "fisheye" else None

    @cached_property
    def _pinhole_distortion(self) -> LensDistortion | None:
        if self.fisheye:
            raise ValueError("a fisheye camera has no normalized coordinates; use its rays")
        return LensDistortion(self.distortion, self.corner_radius) if any(self.distortion) else None

    @cached_property
    def outside_circle_mask(self) -> Mask | None:
        """The (H, W) mask of the pixels outside a fisheye's image circle, or None if there are none."""
        if not self.fisheye or self.fisheye.circle_radius >= self.corner_radius:
            return None
        return ~self.contains_pixels(build_pixel_grid(self.size))

    @property
    def corner_radius(self) -> float:
        """The distance from the principal point to the farthest image corner, in focal lengths."""
        return float(np.hypot(*((self.image_corners - self.principal_point) / self.focal).T).max())

    @property
    def intrinsic_matrix(self) -> Array:
        """The (3, 3) matrix K."""
        (fx, fy), (cx, cy) = self.focal, self.principal_point
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)

    @property
    def image_corners(self) -> Points2D:
        """The (4, 2) outer corners of the image in pixels, clockwise from the top left."""
        return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * self.size - 0.5

    @property
    def horizontal_field_of_view(self) -> float:
        """The approximate angle in degrees across the image's width, or across a narrower image circle."""
        half_width = self.size[0] / 2 / self.focal[0]
        if self.fisheye:
            return float(2 * np.degrees(min(self.fisheye.radii_to_angles(half_width).item(), self.fisheye.max_angle)))
        return float(2 * np.degrees(np.arctan(half_width)))

    @property
    def heading(self) -> float:
        """The yaw of the optical axis in degrees, or of the image's up direction if the axis is vertical."""
        forward = self.rotation[2] if np.hypot(*self.rotation[2, :2]) > 1e-6 else -self.rotation[1]
        return float(np.degrees(np.arctan2(forward[1], forward[0])))

    def resize(self, size: ImageSize) -> "Camera":
        """Return the camera with the same field of view at the resolution `size`."""
        focal, principal_point = resize_intrinsics(self.focal, self.principal_point, self.size, size)
        return replace(self, size=size, focal=focal, principal_point=principal_point)

    def crop(self, rows: slice, columns: slice) -> "Camera":
        """Return the camera of `image[rows, columns]`."""
        size = int(columns.stop - columns.start), int(rows.stop - rows.start)
        cx, cy = self.principal_point
        return replace(self, size=size, principal_point=(cx - columns.start, cy - rows.start))

    def zoom(self, factor: float) -> "Camera":
        """Return the camera with its focal length multiplied by `factor`. An image circle keeps its pixels."""
        camera = replace(self, focal=(self.focal[0] * factor, self.focal[1] * factor))
        if not (self.fisheye and self.field_of_view):
            return camera
        max_angle = self.fisheye.radii_to_angles(self.fisheye.circle_radius / factor)
        return replace(camera, field_of_view=float(2 * np.degrees(max_angle)))

    def world_to_camera(self, points: ArrayLike) -> Points3D:
        """Transform (..., 3) world points to the camera frame."""
        return (np.asarray(points) - self.position) @ self.rotation.T

    def normalized_to_pixels(self, normalized_points: Points2D) -> Points2D:
        """Distort (..., 2) normalized points and convert them to pixels."""
        distortion = self._pinhole_distortion
        distorted_points = distortion.distort(normalized_points) if distortion else normalized_points
        return distorted_points * self.focal + self.principal_point

    def pixels_to_normalized(self, pixels: ArrayLike) -> Points2D:
        """Convert (..., 2) pixels to undistorted normalized points."""
        points, distortion = self.pixels_to_distorted(pixels), self._pinhole_distortion
        return distortion.undistort(points) if distortion else points

    def pixels_to_distorted(self, pixels: ArrayLike) -> Points2D:
        """Convert (..., 2) pixels to offsets from the principal point in focal lengths."""
        points = np.array(pixels, float)
        for axis in (0, 1):  # numpy broadcasts slowly along a short last axis
            points[..., axis] = (points[..., axis] - self.principal_point[axis]) / self.focal[axis]
        return points

    def contains_pixels(self, pixels: ArrayLike) -> Mask:
        """Check which of (..., 2) pixels are in the image, and in the image circle of a fisheye. NaN is not."""
        pixels = np.asarray(pixels)
        x, y = pixels[..., 0], pixels[..., 1]
        is_inside: Mask = (x >= -0.5) & (x < self.size[0] - 0.5) & (y >= -0.5) & (y < self.size[1] - 0.5)
        if self.fisheye:
            points = self.pixels_to_distorted(pixels)
            is_inside &= np.hypot(points[..., 0], points[..., 1]) <= self.fisheye.circle_radius
        return is_inside

    def fill_outside_circle(self, image: Array, values: Array | int = 0) -> Array:
        """Set the pixels of `image` outside the image circle to `values`, a scalar or an image, and return it."""
        if (mask := self.outside_circle_mask) is not None:
            image[mask] = values[mask] if isinstance(values, np.ndarray) else values
        return image

    def compute_depths(self, points: ArrayLike) -> Array:
        """Compute the depths of (..., 3) world points. A point is at `position` + depth * the ray of its pixel."""
        if self.fisheye:
            return np.asarray(np.linalg.norm(np.asarray(points) - self.position, axis=-1))
        return np.asarray(np.asarray(points) @ self.rotation[2] - self.position @ self.rotation[2])

    def project_points(self, points: ArrayLike) -> Points2D:
        """Project (..., 3) world points to (..., 2) pixels. Points behind a pinhole camera give NaN."""
        return self.project_camera_points(self.world_to_camera(points))

    def project_camera_points(self, camera_points: Points3D) -> Points2D:
        """Project (..., 3) points or rays in the camera frame, like `project_points`."""
        if self.fisheye:
            return self.fisheye.project_rays(camera_points) * self.focal + self.principal_point
        depths = camera_points[..., 2:]
        valid_depths = np.where(depths > MIN_PROJECTION_DEPTH_M, depths, np.nan)
        return self.normalized_to_pixels(camera_points[..., :2] / valid_depths)

    def compute_rays(self, pixels: ArrayLike) -> Points3D:
        """Compute (..., 3) world directions through (..., 2) pixels, scaled to unit depth."""
        if self.fisheye:
            return self.compute_camera_rays(pixels) @ self.rotation
        return self.normalized_to_rays(self.pixels_to_normalized(pixels))

    def compute_camera_rays(self, pixels: ArrayLike) -> Points3D:
        """Compute the rays of `compute_rays` in the camera frame."""
        if self.fisheye:
            return self.fisheye.compute_rays(self.pixels_to_distorted(pixels))
        return np.insert(self.pixels_to_normalized(pixels), 2, 1, axis=-1)

    def normalized_to_rays(self, normalized_points: Points2D) -> Points3D:
        """Convert (..., 2) normalized points to (..., 3) world directions of unit depth."""
        return normalized_points @ self.rotation[:2] + self.rotation[2]

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Camera":
        """Invert `to_json`."""
        (fx, _, cx), (_, fy, cy), _ = content["K"]
        rotation = np.array(content["R"], float)
        distortion = tuple(content["distortion"]) if any(content["distortion"]) else ()
        size = content["width"], content["height"]
        position = -rotation.T @ content["t"]
        model, field_of_view = content.get("model", "pinhole"), content.get("field_of_view")
        return cls(size, (fx, fy), (cx, cy), rotation, position, distortion, model, field_of_view)

    def to_json(self) -> dict[str, Any]:
        """Serialize in OpenCV's convention: a world point X is at R X + t in the camera frame.

        Only a fisheye has the keys `model` and `field_of_view`.
        """
        content = {
            "width": self.size[0],
            "height": self.size[1],
            "K": self.intrinsic_matrix.tolist(),
            "distortion": list(self.distortion) or [0.0] * 5,
            "R": self.rotation.tolist(),
            "t": (-self.rotation @ self.position).tolist(),
        }
        if self.model == "pinhole":
            return content
        distortion = list(self.distortion) or [0.0] * FISHEYE_COEFFICIENT_COUNT
        return content | {"distortion": distortion, "model": self.model, "field_of_view": self.field_of_view}


def resize_intrinsics(
    focal: tuple[float, float], principal_point: tuple[float, float], source_size: ImageSize, target_size: ImageSize
) -> tuple[tuple[float, float], tuple[float, float]]:
    """Return the focal length and principal point after resizing the image from `source_size` to `target_size`."""
    scale_x, scale_y = target_size[0] / source_size[0], target_size[1] / source_size[1]
    (fx, fy), (cx, cy) = focal, principal_point
    return (fx * scale_x, fy * scale_y), ((cx + 0.5) * scale_x - 0.5, (cy + 0.5) * scale_y - 0.5)


def rotation_from_angles(pan: float, tilt: float, roll: float) -> Array:
    """Build the world-to-camera rotation from angles in degrees. At (0, 0, 0) the camera is level and faces +Y."""
    pan, tilt, roll = np.radians([pan, tilt, roll])
    return (
        rotation_from_rotvec((0, 0, -roll))
        @ rotation_from_rotvec((np.pi / 2 + tilt, 0, 0))
        @ rotation_from_rotvec((0, 0, -pan))
    )


def rotation_to_angles(rotation: Array) -> tuple[float, float, float]:
    """Invert `rotation_from_angles`, giving (pan, tilt, roll) in degrees. For a vertical optical axis, roll is 0."""
    right, down, forward = rotation
    horizontal_norm = np.hypot(forward[0], forward[1])
    if horizontal_norm > 1e-8:
        pan, roll = np.arctan2(-forward[0], forward[1]), np.arctan2(-right[2], -down[2])
    else:
        pan, roll = np.arctan2(right[1], right[0]), 0
    pan, tilt, roll = np.degrees([pan, np.arctan2(-forward[2], horizontal_norm), roll]).tolist()
    return pan, tilt, roll


def rotation_from_up_vector(up: Array) -> Array:
    """Build the world-to-camera rotation with zero pan, from the world's up direction in the camera frame."""
    x, y, z = up
    tilt = np.degrees(np.arctan2(-z, np.hypot(x, y)))
    roll = np.degrees(np.arctan2(0.0 - x, 0.0 - y))  # subtraction avoids -0.0, for which arctan2 gives 180 degrees
    return rotation_from_angles(0, tilt, roll)


def rotation_from_euler_zyx(z: float, y: float, x: float) -> Array:
    """Build the matrix Rz Ry Rx from angles in radians."""
    return rotation_from_rotvec((0, 0, z)) @ rotation_from_rotvec((0, y, 0)) @ rotation_from_rotvec((x, 0, 0))


def rotation_from_rotvec(vector: ArrayLike) -> Array:
    """Convert a rotation vector (axis times angle in radians) to a (3, 3) matrix."""
    return cv2.Rodrigues(np.array(vector, dtype=float))[0]


def rotation_towards(direction: Array) -> Array:
    """Build the rotation of a camera without roll that looks along `direction`."""
    x, y, z = direction
    return rotation_from_angles(np.degrees(np.arctan2(-x, y)), np.degrees(np.arctan2(-z, np.hypot(x, y))), 0)


def build_look_at_camera(position: Array, target: Array, radius: float, side: int) -> Camera:
    """Build a pinhole camera of `side` x `side` pixels whose image just contains a sphere of `radius` at `target`."""
    distance = float(np.linalg.norm(target - position))
    half_field_of_view = np.arcsin(min(radius / distance, 0.95))
    focal = side / 2 / np.tan(half_field_of_view)
    centre = (side - 1) / 2
    return Camera((side, side), (focal, focal), (centre, centre), rotation_towards(target - position), position)


def build_pixel_grid(size: ImageSize) -> Array:
    """Return the (x, y) of every pixel centre, as a (height, width, 2) integer array."""
    return np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), axis=-1)
