"""Synthetic footage from a known camera: the built-in models, projected by OpenCV and drawn in flat colours."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from sitesynth.assets.catalogue import build_builtin_library
from sitesynth.common.datasets.records import Detection
from support.files import save_image

FRAME_SIZE = (400, 260)
CAR_MODELS = ("sedan", "suv", "hatchback")
PERSON_MODELS = ("person-1", "person-2", "person-3", "person-4")
PAINT_COLOURS = [(235, 235, 235), (25, 25, 30), (190, 30, 30), (30, 60, 170), (225, 190, 40), (20, 120, 60)]
_SUBPIXEL_BITS = 3
_CAR_SPACING_M = 17
_CAR_STEP_M = 2.1


class SyntheticObject(NamedTuple):
    model: str
    x: float
    y: float
    yaw: float
    colour_index: int


class SyntheticCamera:
    """A pinhole camera above the origin that faces +Y, with a background of smooth grey noise."""

    def __init__(self, focal, height, tilt):
        self.focal = focal
        self.height = height
        self.tilt = tilt
        noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(*FRAME_SIZE[::-1], 1)), (0, 0), 2)
        self.background = np.clip(120 + 30 * noise[..., None] + np.zeros(3), 0, 255).astype(np.uint8)

    def project_points(self, points):
        rotation_vector = np.array([np.radians(90 + self.tilt), 0, 0])
        rotation, _ = cv2.Rodrigues(rotation_vector)
        translation = -rotation @ (0, 0, self.height)
        centre_x, centre_y = np.subtract(FRAME_SIZE, 1) / 2
        intrinsics = np.array([[self.focal, 0, centre_x], [0, self.focal, centre_y], [0, 0, 1]])
        pixels, _ = cv2.projectPoints(np.array(points, float), rotation_vector, translation, intrinsics, None)
        return pixels[:, 0]

    def project_outline(self, instance, part_index=0):
        """Return the convex silhouette of a SyntheticObject, or of its roof or head if `part_index` is 1."""
        vertices = _get_part_vertices(instance.model)[part_index]
        rotated = (vertices[:, 0] + 1j * vertices[:, 1]) * np.exp(1j * np.radians(instance.yaw))
        ground_points = rotated + complex(instance.x, instance.y)
        pixels = self.project_points(np.c_[ground_points.real, ground_points.imag, vertices[:, 2]])
        return cv2.convexHull(pixels.astype(np.float32))[:, 0]

    def render_frame(self, instances, rng, noise_sigma=2):
        """Draw SyntheticObjects from far to near, and add Gaussian noise."""
        image = self.background.copy()
        for instance in sorted(instances, key=lambda instance: -instance.y):
            for part_index in (0, 1):
                outline = (self.project_outline(instance, part_index) * 2**_SUBPIXEL_BITS).round().astype(np.int32)
                colour = PAINT_COLOURS[(instance.colour_index + part_index) % len(PAINT_COLOURS)]
                cv2.fillConvexPoly(image, outline, colour, cv2.LINE_8, _SUBPIXEL_BITS)
        return np.clip(image + noise_sigma * rng.standard_normal(image.shape, np.float32), 0, 255).astype(np.uint8)


@cache
def _get_part_vertices(model_name):
    """Return the hull vertices of the whole model, and those of its roof or head."""
    model = build_builtin_library()[model_name]
    return model.hull_vertices, model.hull_vertices[model.hull_vertices[:, 2] > 0.88 * model.size[2]]


def generate_traffic(frame_index):
    """Return the cars of a frame. They drive away from the camera at x = 3, and towards it at x = -3."""
    cars = []
    for lane_index, (x, direction) in enumerate(((3, 1), (-3, -1))):
        for car_index in range(-12, 12):
            y = 30 + direction * (_CAR_STEP_M * frame_index + _CAR_SPACING_M * car_index + 5 * lane_index)
            if 8 < y < 62:
                cars.append(SyntheticObject(CAR_MODELS[car_index % 3], x, y, 90 * direction, car_index + lane_index))
    return cars


def generate_crowd(rng):
    return [
        SyntheticObject(rng.choice(PERSON_MODELS), *rng.uniform((-5, 7), (5, 19)), rng.uniform(0, 360), index)
        for index in range(5)
    ]


def write_frame_directory(directory, frames):
    directory.mkdir()
    for index, frame in enumerate(frames):
        save_image(directory / f"{index:03}.jpg", frame, quality=92)
    return directory


def write_video(path, frames, fps=5):
    """Write RGB frames as Motion JPEG with OpenCV, which is independent of the reader under test."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return path


def build_oracle_detections(camera, instances, rng, score=0.9):
    """Return what a good detector reports for SyntheticObjects: their boxes within the image, with 0.5 px of noise."""
    detections = []
    for instance in instances:
        outline = camera.project_outline(instance) + 0.5
        corners = np.array([outline.min(axis=0), outline.max(axis=0)]) + rng.normal(0, 0.5, (2, 2))
        top_left, bottom_right = corners.clip(0, FRAME_SIZE)
        if (bottom_right - top_left > 3).all():
            category = "car" if instance.model in CAR_MODELS else "person"
            detections.append(Detection(0, category, (*top_left.tolist(), *(bottom_right - top_left).tolist()), score))
    return detections
