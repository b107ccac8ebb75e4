"""A synthetic photo of flat ground with a known camera, and a marker at each corner of a known rectangle."""

import cv2
import numpy as np

from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles
from support.files import read_directory_contents, read_json, save_image

CAMERA = Camera((480, 360), (520, 520), (239.5, 179.5), rotation_from_angles(20, 28, 0), np.array([9.0, -11, 8]))
RECTANGLE_SIDES = (8, 6)
RECTANGLE = [(0, 0), (8, 0), (8, 6), (0, 6)]
MARKER_COLOUR = (255, 0, 255)
_MARKER_RADIUS_PX = 3.5
_SUBPIXEL_BITS = 4


def project_ground_points(*points):
    """Return the pixels of world points (x, y) on the ground, or (x, y, z) above it."""
    return CAMERA.project_points([(*point, 0)[:3] for point in points]).round(2).tolist()


def write_photo(path):
    noise = np.random.default_rng(0).integers(90, 140, (360, 480, 1), np.uint8)
    photo = cv2.GaussianBlur(noise, (0, 0), 1)[..., None].repeat(3, axis=2)
    scale = 2**_SUBPIXEL_BITS
    for corner in project_ground_points(*RECTANGLE):
        centre = np.round(np.multiply(corner, scale)).astype(int)
        cv2.circle(photo, centre, int(_MARKER_RADIUS_PX * scale), MARKER_COLOUR, -1, cv2.LINE_AA, _SUBPIXEL_BITS)
    return save_image(path, photo)


def read_label_files(dataset_directory):
    """Return the instance maps and frame records of a dataset by path, after asserting that it has annotations."""
    assert read_json(dataset_directory / "train.json")["annotations"]
    return read_directory_contents(dataset_directory, "instances", "frames")
