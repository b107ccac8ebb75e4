"""Fisheye cameras, and OpenCV's projection as their reference."""

import cv2
import numpy as np

from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles

SIZE = (640, 480)
FOCAL = (148.0, 149.0)
PRINCIPAL_POINT = (322.0, 238.0)
COEFFICIENTS = (-0.03, 0.008, -0.002, 0.0003)
MATRIX = [[FOCAL[0], 0, PRINCIPAL_POINT[0]], [0, FOCAL[1], PRINCIPAL_POINT[1]], [0, 0, 1]]


def build_fisheye_camera(tilt=90, field_of_view=190, height=4, pan=0, roll=0):
    rotation, position = rotation_from_angles(pan, tilt, roll), np.array([0, 0, height], float)
    return Camera(SIZE, FOCAL, PRINCIPAL_POINT, rotation, position, COEFFICIENTS, "fisheye", field_of_view)


def build_camera_table(tilt=90, field_of_view=190, height=4):
    lens = {"size": SIZE, "focal": FOCAL, "principal_point": PRINCIPAL_POINT, "distortion": COEFFICIENTS}
    return lens | {"model": "fisheye", "field_of_view": field_of_view, "height": height, "tilt": tilt}


def project_with_opencv(camera_record, points):
    """Project (N, 3) world points with `cv2.fisheye`, given a dataset's camera record."""
    matrix, distortion, rotation, translation = (
        np.array(camera_record[key], float) for key in ("K", "distortion", "R", "t")
    )
    camera_points = np.asarray(points, float) @ rotation.T + translation
    return cv2.fisheye.projectPoints(camera_points[None], np.zeros(3), np.zeros(3), matrix, distortion)[0][0]


def sample_rays(count, max_angle_deg, seed=0):
    """Sample (count, 3) unit rays in the camera frame, at uniform angles from the axis."""
    rng = np.random.default_rng(seed)
    angles, azimuths = np.radians(rng.uniform(0, max_angle_deg, count)), rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([np.sin(angles) * np.cos(azimuths), np.sin(angles) * np.sin(azimuths), np.cos(angles)])


def draw_circular_image(size, circle, surround_level=0, seed=0):
    """Draw a textured image that is `surround_level` outside the circle (x, y, radius)."""
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.uniform(40, 200, (12, 16, 3)), size, interpolation=cv2.INTER_LINEAR)
    y, x = np.indices(size[::-1])
    image[np.hypot(x - circle[0], y - circle[1]) > circle[2]] = surround_level
    return np.clip(image + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8)


def compute_opencv_box(camera, points):
    """Return the (left, top, width, height) around (N, 3) world points, from the corner of the image."""
    pixels = project_with_opencv(camera.to_json(), points) + 0.5
    return (*pixels.min(axis=0).tolist(), *np.ptp(pixels, axis=0).tolist())


def list_radial_positions(camera, angles_deg):
    """Return a ground point at each angle from the vertical below the camera, in different directions."""
    azimuths = 2.4 * np.arange(len(angles_deg))
    distances = camera.position[2] * np.tan(np.radians(angles_deg))
    return distances[:, None] * np.column_stack([np.cos(azimuths), np.sin(azimuths)])
