"""The motion of a camera that rotates about its centre and zooms, and its estimation from point matches."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from scipy.optimize import least_squares

from ...addon.core.geometry.camera import Camera, build_pixel_grid, rotation_from_rotvec
from ...addon.core.geometry.image_boxes import EDGE_MIDPOINTS
from ...common.arrays import Array, Boxes, Points2D

FOCAL_PRIOR_WEIGHT_PX = 2.0
"""The residual that costs as much as a focal length that is wrong by a factor of e."""
DISPLACEMENT_GRID_SIZE = 5
WARP_GRID_STEP_PX = 4


@dataclass(frozen=True, eq=False)
class CameraMotion:
    """A mapping from the pixels of a frame to those of the reference view, both at `camera.size`.

    Attributes:
        camera: The camera of the reference view.
        homography: (3, 3), between rays in the camera frame.
        rotation_deg: About the camera's own axes: pan to the right, tilt downwards, and roll clockwise.
        zoom: The ratio of the frame's focal length to the reference view's.
    """

    camera: Camera
    homography: Array = field(default_factory=lambda: np.eye(3))
    rotation_deg: tuple[float, float, float] = (0, 0, 0)
    zoom: float = 1

    @cached_property
    def is_identity(self) -> bool:
        return np.array_equal(self.homography, np.eye(3))

    @cached_property
    def inverse(self) -> "CameraMotion":
        pan, tilt, roll = self.rotation_deg
        return CameraMotion(self.camera, np.linalg.inv(self.homography), (-pan, -tilt, -roll), 1 / self.zoom)

    @cached_property
    def displacement(self) -> float:
        """The root mean square displacement of the image, as a fraction of its longer side."""
        return self.compute_distance(CameraMotion(self.camera))

    def compute_distance(self, other: "CameraMotion") -> float:
        """Compute the root mean square distance between two mappings, as a fraction of the longer image side."""
        grid_size = (DISPLACEMENT_GRID_SIZE, DISPLACEMENT_GRID_SIZE)
        pixels = (build_pixel_grid(grid_size).reshape(-1, 2) + 0.5) / grid_size * self.camera.size
        distances = np.linalg.norm(self.map_points(pixels) - other.map_points(pixels), axis=1)
        return float(np.sqrt(np.mean(distances**2))) / max(self.camera.size)

    def map_points(self, pixels: Points2D) -> Points2D:
        """Map (..., 2) pixels of the frame to the reference view."""
        if self.is_identity:
            return pixels
        if self.camera.fisheye:
            return self.camera.project_camera_points(self.camera.compute_camera_rays(pixels) @ self.homography.T)
        normalized_points = _apply_homography(self.homography, self.camera.pixels_to_normalized(pixels))
        return self.camera.normalized_to_pixels(normalized_points)

    def map_boxes(self, boxes: Boxes) -> Boxes:
        """Map (N, 4) boxes, as (left, top, width, height), to the reference view.

        Objects touch their boxes nearer to the midpoints of the edges than to the corners, which would inflate a box
        under roll.
        """
        if self.is_identity:
            return boxes
        midpoints = self.map_points(boxes[:, None, :2] + boxes[:, None, 2:] * EDGE_MIDPOINTS - 0.5) + 0.5
        top_left = midpoints.min(axis=1)
        return np.hstack([top_left, midpoints.max(axis=1) - top_left])

    def warp_image(self, image: Array) -> Array:
        """Resample a frame of `camera.size` to the reference view. Pixels outside the frame repeat its border."""
        if self.is_identity:
            return image
        size = self.camera.size
        grid_size = size[0] // WARP_GRID_STEP_PX, size[1] // WARP_GRID_STEP_PX
        nodes = (build_pixel_grid(grid_size) + 0.5) / grid_size * size - 0.5
        offsets = cv2.resize((self.inverse.map_points(nodes) - nodes).astype(np.float32), size)
        source_pixels = offsets + build_pixel_grid(size).astype(np.float32)
        return cv2.remap(image, source_pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]

    def describe(self) -> str:
        """Return a text such as "pan +2.0°, tilt -0.3°, roll +0.0°, zoom 1.00"."""
        pan, tilt, roll = np.round(self.rotation_deg, 1) + 0.0  # adding 0.0 converts -0.0 to 0.0
        return f"pan {pan:+.1f}°, tilt {tilt:+.1f}°, roll {roll:+.1f}°, zoom {self.zoom:.2f}"


def build_motion(
    camera: Camera, rotation_deg: tuple[float, float, float], zoom: float = 1, focal_ratio: float = 1
) -> CameraMotion:
    """Build a motion. `focal_ratio` is the true focal length of the reference view divided by `camera`'s."""
    pan, tilt, roll = np.radians(rotation_deg)
    reference_scale = np.array([focal_ratio, focal_ratio, 1])
    frame_scale = np.array([focal_ratio * zoom, focal_ratio * zoom, 1])
    homography = reference_scale[:, None] * rotation_from_rotvec((-tilt, pan, roll)) / frame_scale
    return CameraMotion(camera, homography, rotation_deg, zoom)


def fit_motion(camera: Camera, frame_points: Points2D, reference_points: Points2D) -> CameraMotion:
    """Fit a motion to (N, 2) matched pixels. N must be at least 3.

    The focal length is fitted too: an estimated camera's may be wrong, and it determines the perspective change.
    """
    source, target = camera.compute_camera_rays(frame_points), camera.compute_camera_rays(reference_points)

    def build_from_parameters(parameters: Array) -> CameraMotion:
        pan, tilt, roll, log_zoom, log_focal_ratio = parameters.tolist()
        return build_motion(camera, (pan, tilt, roll), float(np.exp(log_zoom)), np.exp(log_focal_ratio))

    def compute_residuals(parameters: Array) -> Array:
        homography = build_from_parameters(parameters).homography
        if camera.fisheye:
            errors_px = camera.project_camera_points(source @ homography.T) - reference_points
        else:
            errors_px = (_apply_homography(homography, source[:, :2]) - target[:, :2]) * camera.focal
        return np.append(errors_px, FOCAL_PRIOR_WEIGHT_PX * parameters[-1])

    return build_from_parameters(least_squares(compute_residuals, np.zeros(5), method="lm", ftol=1e-4).x)


def _apply_homography(homography: Array, points: Points2D) -> Points2D:
    homogeneous_points = points @ homography[:, :2].T + homography[:, 2]
    return homogeneous_points[..., :2] / homogeneous_points[..., 2:]
