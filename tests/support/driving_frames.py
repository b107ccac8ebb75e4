"""Small synthetic driving frames of boxes on a road, in the Cityscapes and KITTI layouts.

They are computed from the datasets' own definitions, independently of sitesynth's code.
"""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from support.files import save_image

WIDTH = 512
HEIGHT = 256
INTRINSIC = {"fx": 565.0, "fy": 566.0, "u0": 262.0, "v0": 128.0}
EXTRINSIC = {"baseline": 0.22, "pitch": 0.04, "roll": 0.005, "yaw": -0.02, "x": 1.7, "y": 0.1, "z": 1.25}
KERB_HEIGHT = 0.12
KERB_Y = 3.5
SLOPE_START_X = 15

# Cityscapes class ids.
ROAD = 7
PAVEMENT = 8
SKY = 23


class LabelledBox(NamedTuple):
    """An axis-aligned box with a Cityscapes instance id."""

    instance_id: int
    min_corner: tuple
    max_corner: tuple
    colour: tuple


class StreetView(NamedTuple):
    image: np.ndarray
    depth: np.ndarray
    instance_ids: np.ndarray


class StreetHits(NamedTuple):
    """The nearest hit of each ray. `distances` are in units of the rays' lengths, and infinite for a miss."""

    distances: np.ndarray
    instance_ids: np.ndarray
    colours: np.ndarray


CAR = LabelledBox(26000, (12, -3.6, 0), (16.2, -1.8, 1.45), (150, 30, 30))
WALL = LabelledBox(11, (0, 7, 0), (90, 8, 8), (150, 140, 110))
END_WALL = LabelledBox(11, (70, -60, 0), (71, 60, 12), (110, 120, 140))
POLE = LabelledBox(17, (11, 1.5, 0), (11.2, 1.7, 4), (200, 200, 60))
PEOPLE = [
    LabelledBox(24000 + index, (20, 4.2 + 0.7 * index, 0), (20.3, 4.7 + 0.7 * index, 1.85), (30, 30, 90))
    for index in range(3)
]
GROUP = LabelledBox(24, (30, -1, 0), (30.5, 1, 1.7), (60, 40, 60))
BOXES = (CAR, WALL, END_WALL, POLE, *PEOPLE, GROUP)


def require_cityscapes_root():
    """Return the root of the real Cityscapes dataset, or skip the test."""
    if not (path := os.environ.get("SITESYNTH_TEST_CITYSCAPES")):
        pytest.skip("SITESYNTH_TEST_CITYSCAPES must be a Cityscapes root with disparity and gtFine for the train split")
    return Path(path)


@dataclass(frozen=True)
class SyntheticStreet:
    """A street with x forward, y left and z up. The pavement is at y > KERB_Y.

    Attributes:
        boxes: The obstacles.
        slope: The rise of the ground per metre beyond SLOPE_START_X.
        sun: (azimuth, elevation) in degrees, or None for no shadows.
    """

    boxes: tuple = BOXES
    slope: float = 0.0
    sun: tuple | None = None

    def compute_ground_height(self, x, y):
        return self.slope * np.maximum(x - SLOPE_START_X, 0) + KERB_HEIGHT * (y > KERB_Y)

    def cast_rays(self, origin, rays, include_ground=True):
        distances = np.full(rays.shape[:-1], np.inf)
        instance_ids = np.full(rays.shape[:-1], SKY)
        colours = np.broadcast_to((200, 215, 235), rays.shape).copy()

        def record_hits(is_hit, hit_distances, instance_id, colour):
            is_nearest = is_hit & (hit_distances > 0) & (hit_distances < distances)
            distances[is_nearest] = hit_distances[is_nearest]
            instance_ids[is_nearest] = instance_id
            colours[is_nearest] = colour

        origin_x, _, origin_z = np.moveaxis(np.broadcast_to(origin, rays.shape), -1, 0)
        ground_slopes = {0, self.slope} if include_ground else ()
        with np.errstate(divide="ignore", invalid="ignore"):
            for slope in ground_slopes:
                for plane_height, class_id in ((0, ROAD), (KERB_HEIGHT, PAVEMENT)):
                    plane_z = plane_height + slope * (origin_x - SLOPE_START_X)
                    plane_distances = (plane_z - origin_z) / (rays[..., 2] - slope * rays[..., 0])
                    x, y, z = np.moveaxis(origin + rays * plane_distances[..., None], -1, 0)
                    is_on_ground = z < self.compute_ground_height(x, y) + 1e-6
                    record_hits(is_on_ground, plane_distances, class_id, 112 + 100 * plane_height)
            for instance_id, *corners, colour in self.boxes:
                slab_entries, slab_exits = np.sort([(np.array(corner) - origin) / rays for corner in corners], axis=0)
                entry_distances = slab_entries.max(axis=-1)
                record_hits(entry_distances < slab_exits.min(axis=-1), entry_distances, instance_id, colour)
        return StreetHits(distances, instance_ids, colours)

    def render_rays(self, origin, rays):
        """Render (H, W, 3) rays of unit depth, with shadows, blur and noise."""
        depth, instance_ids, colours = self.cast_rays(origin, rays)
        if self.sun:
            azimuth, elevation = np.radians(self.sun)
            shadow_rays = np.broadcast_to([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], rays.shape)
            points = origin + rays * np.minimum(depth, 1e3)[..., None]
            is_shadowed = np.isfinite(self.cast_rays(points, shadow_rays, include_ground=False).distances)
            colours = np.where((is_shadowed & (instance_ids <= PAVEMENT))[..., None], colours // 2, colours)
        noise = np.random.default_rng(0).normal(0, 1.5, colours.shape)
        image = np.clip(cv2.GaussianBlur(colours.astype(float), (0, 0), 0.7) + noise, 0, 255).round()
        depth = np.where(np.isfinite(depth), depth, 0)
        return StreetView(image.astype(np.uint8), depth, instance_ids.astype(np.uint16))

    @cached_property
    def camera_view(self):
        """The view of the Cityscapes camera."""
        v, u = np.indices((HEIGHT, WIDTH))
        left, up = (INTRINSIC["u0"] - u) / INTRINSIC["fx"], (INTRINSIC["v0"] - v) / INTRINSIC["fy"]
        return self.render_rays(CAMERA_POSITION, np.dstack([np.ones_like(left), left, up]) @ CAMERA_ROTATION.T)


def _build_rotation(axis_index, angle):
    return cv2.Rodrigues(np.eye(3)[axis_index] * angle)[0]


CAMERA_POSITION = np.array([EXTRINSIC[key] for key in "xyz"])
CAMERA_ROTATION = (
    _build_rotation(2, EXTRINSIC["yaw"])
    @ _build_rotation(1, EXTRINSIC["pitch"])
    @ _build_rotation(0, EXTRINSIC["roll"])
)
STREET = SyntheticStreet()
BLOCKED_STREET = SyntheticStreet((LabelledBox(11, (5, -30, 0), (6, 30, 9), (150, 140, 110)),))


def project_point(point):
    """Project a world point to (x, y) pixels of the Cityscapes camera."""
    forward, left, up = (np.asarray(point) - CAMERA_POSITION) @ CAMERA_ROTATION
    return INTRINSIC["u0"] - INTRINSIC["fx"] * left / forward, INTRINSIC["v0"] - INTRINSIC["fy"] * up / forward


def encode_disparity(depth, noisy=False):
    """Encode `depth` as Cityscapes disparities.

    If `noisy`, add the artefacts of stereo matching: widened objects, a hole to the left of each, and dropouts.
    """
    disparity = INTRINSIC["fx"] * EXTRINSIC["baseline"] / np.where(depth > 0, depth, np.inf)
    if not noisy:
        return (disparity * 256 + 1).round().astype(np.uint16)
    rng = np.random.default_rng(1)
    widened_disparity = cv2.dilate(disparity, np.ones((1, 7)))
    is_hole = (np.roll(widened_disparity, -4, axis=1) > widened_disparity + 1.5) | (rng.random(depth.shape) < 0.03)
    noisy_disparity = (widened_disparity + rng.normal(0, 0.02, depth.shape)).clip(0)
    return (noisy_disparity * 256 + 1).round().astype(np.uint16) * ~is_hole


def make_cityscapes_path(root, kind, name, ending=".png", split="train"):
    """Return the path of a frame's file, after creating its directory."""
    path = root / kind / split / "town" / f"town_{name}_{kind}{ending}"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_cityscapes(
    root, name="0", street=STREET, split="train", modalities=("disparity", "gtFine"), noisy_disparity=False
):
    """Write the frame "town/town_NAME" and return `root`. A "depth" image is in millimetres."""

    def make_path(kind, ending=".png"):
        return make_cityscapes_path(root, kind, name, ending, split)

    image, depth, instance_ids = street.camera_view
    save_image(make_path("leftImg8bit"), image)
    make_path("camera", ".json").write_text(json.dumps({"extrinsic": EXTRINSIC, "intrinsic": INTRINSIC}, indent=4))
    if "disparity" in modalities:
        save_image(make_path("disparity"), encode_disparity(depth, noisy_disparity))
    if "depth" in modalities:
        save_image(make_path("depth"), (depth.clip(0, 65) * 1000).round().astype(np.uint16))
    if "gtFine" in modalities:
        class_ids = np.where(instance_ids >= 1000, instance_ids // 1000, instance_ids).astype(np.uint8)
        save_image(make_path("gtFine", "_instanceIds.png"), instance_ids)
        save_image(make_path("gtFine", "_labelIds.png"), class_ids)
    return root


P2 = np.array([[360.0, 0, 305, 22.4], [0, 360, 88, 0.1], [0, 0, 1, 0.003]])
RECTIFICATION = _build_rotation(0, 0.008) @ _build_rotation(2, -0.01)
LIDAR_TO_CAMERA = np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27]])
KITTI_CAMERA_POSITION = np.array([0, 0, 1.65])
KITTI_LABELS = """Car 0.00 0 -1.38 345.00 92.00 415.00 137.00 1.45 1.80 4.20 2.70 1.65 14.10 -1.57
DontCare -1 -1 -10 292.00 86.00 318.00 108.00 -1 -1 -1 -1000 -1000 -1000 -10
"""


def convert_kitti_to_world(vectors):
    """Rotate (..., 3) vectors from the axes of the rectified camera to those of the world."""
    return np.asarray(vectors)[..., [2, 0, 1]] * (1, -1, -1)


def write_kitti(root, name="000000", modalities=("velodyne", "label_2")):
    """Write a frame of STREET and return `root`."""

    def make_path(kind, suffix):
        directory = root / "training" / kind
        directory.mkdir(parents=True, exist_ok=True)
        return directory / f"{name}{suffix}"

    save_image(make_path("image_2", ".png"), _render_kitti_image())
    make_path("calib", ".txt").write_text(_format_kitti_calibration())
    if "label_2" in modalities:
        make_path("label_2", ".txt").write_text(KITTI_LABELS)
    if "velodyne" in modalities:
        _simulate_lidar_scan().astype("<f4").tofile(make_path("velodyne", ".bin"))
    return root


def _render_kitti_image():
    inverse_intrinsics = np.linalg.inv(P2[:, :3])
    v, u = np.indices((188, 620))
    rays = convert_kitti_to_world(np.dstack([u, v, np.ones_like(u)]) @ inverse_intrinsics.T)
    origin = convert_kitti_to_world(-inverse_intrinsics @ P2[:, 3]) + KITTI_CAMERA_POSITION
    return STREET.render_rays(origin, rays).image


def _format_kitti_calibration():
    matrices = {f"P{index}": P2 for index in range(4)} | {"R0_rect": RECTIFICATION, "Tr_velo_to_cam": LIDAR_TO_CAMERA}
    return "".join(f"{key}: {' '.join(f'{value:.12e}' for value in matrix.flat)}\n" for key, matrix in matrices.items())


def _simulate_lidar_scan():
    """Return (N, 4) rows of (x, y, z, reflectance) in the LiDAR's frame."""
    azimuths, elevations = np.radians(np.mgrid[-50:50:0.2, -20:2:0.4]).reshape(2, -1)
    beams = np.c_[np.cos(azimuths), np.sin(azimuths), np.tan(elevations)]
    lidar_to_rectified = RECTIFICATION @ LIDAR_TO_CAMERA
    origin = convert_kitti_to_world(lidar_to_rectified[:, 3]) + KITTI_CAMERA_POSITION
    distances = STREET.cast_rays(origin, convert_kitti_to_world(beams @ lidar_to_rectified[:, :3].T)).distances
    is_in_range = distances < 80
    return np.c_[beams[is_in_range] * distances[is_in_range, None], np.full(is_in_range.sum(), 0.3)]
