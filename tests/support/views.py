"""Images of a textured view, before and after a known motion of the camera."""

import cv2
import numpy as np

from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles

SIZE = (480, 270)
CAMERA = Camera(SIZE, (400, 400), (239.5, 134.5), rotation_from_angles(0, 25, 0), np.array([0, 0, 10.0]))


def render_view(seed=0, size=SIZE):
    """Render random rectangles."""
    rng = np.random.default_rng(seed)
    image = np.full((size[1], size[0], 3), 110, np.uint8)
    for _ in range(250):
        corners = cv2.boxPoints((rng.uniform(0, size), rng.uniform(8, 45, 2), rng.uniform(0, 90)))
        cv2.fillConvexPoly(image, corners.astype(np.int32), rng.uniform(30, 220, 3).tolist(), cv2.LINE_AA)
    return image


def build_homography(pan=0, tilt=0, roll=0, zoom=1, camera=CAMERA):
    """Map pixels of the original view to those of a camera that pans right, tilts down and rolls clockwise."""
    rotation = cv2.Rodrigues(np.radians([-tilt, pan, roll]))[0]
    return camera.zoom(zoom).intrinsic_matrix @ rotation.T @ np.linalg.inv(camera.intrinsic_matrix)


def move_camera(image, **motion):
    height, width = image.shape[:2]
    camera = CAMERA.resize((width, height))
    return cv2.warpPerspective(image, build_homography(camera=camera, **motion), (width, height))


def darken_image(image):
    """Simulate an infrared night image: dim, noisy, and with other surfaces bright."""
    grey = 255 - image[..., :1].repeat(3, axis=2)
    return (0.2 * grey + np.random.default_rng(0).normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


def add_timestamp(image):
    image = image.copy()
    for y in (16, 34, len(image) - 24, len(image) - 6):
        cv2.putText(image, "2027-01-09 12:34:56 CAMERA 7 NORTH GATE", (2, y), 0, 0.65, (255, 255, 255), 2)
    return image
