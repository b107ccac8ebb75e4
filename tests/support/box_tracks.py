"""Simulated traffic, as the boxes that a detector would give. It shares no shape or projection with the product."""

from typing import NamedTuple

import cv2
import numpy as np

from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles
from sitesynth.tracking.calibration.observations import BoxTrack, find_hidden_edges

IMAGE_SIZE = (960, 540)
FRAME_RATE = 10
MIN_BOX_SIDE_PX = 10

# The length, width and height in metres of a small hatchback, a hatchback, a saloon, an estate and two SUVs, and the
# distance from the tail to the end of the roof.
CAR_TYPES = (
    (4.05, 1.75, 1.45, 0.55),
    (4.28, 1.79, 1.46, 0.55),
    (4.75, 1.82, 1.45, 1.2),
    (4.7, 1.82, 1.48, 0.5),
    (4.35, 1.8, 1.62, 0.5),
    (4.65, 1.86, 1.69, 0.45),
)


class TrueTrack(NamedTuple):
    track: BoxTrack
    positions: np.ndarray
    yaws_deg: np.ndarray
    speeds_kmh: np.ndarray


def build_camera(focal=1100, height=9, tilt=18, roll=1, distortion=()):
    centre = (IMAGE_SIZE[0] - 1) / 2, (IMAGE_SIZE[1] - 1) / 2
    rotation = rotation_from_angles(0, tilt, roll)
    return Camera(IMAGE_SIZE, (focal, focal), centre, rotation, np.array([0, 0, height], float), distortion)


def sample_car(rng):
    length, width, height, roof_end = CAR_TYPES[rng.integers(len(CAR_TYPES))]
    nose, tail, side = length / 2, -length / 2, width / 2
    left_half = [
        *((x, side, 0) for x in (nose - 0.85, tail + 0.85)),
        *((x, 0.6 * side, z) for x in (nose - 0.05, tail + 0.05) for z in (0.27, 0.5 * height)),
        *((x, side, 0.55) for x in (nose - 0.45, tail + 0.4)),
        (nose - 1.7, side + 0.1, 0.67 * height),
        (tail + 0.2, 0.7 * side, 0.7 * height),
        (nose - 2.1, 0.58 * side, 0.97 * height),
        (tail + roof_end + 0.6, 0.5 * side, height),
        (tail + roof_end + 0.1, 0.58 * side, 0.95 * height),
    ]
    return np.vstack([left_half, np.multiply(left_half, (1, -1, 1))]) * rng.normal(1, 0.015, 3)


def sample_person(rng):
    left_half = [(0.25, 0.12, 0), (-0.25, 0.12, 0.05), (0.15, 0.28, 0.9), (-0.15, 0.28, 0.9), (0, 0.06, 1.72)]
    return np.vstack([left_half, np.multiply(left_half, (1, -1, 1))]) * rng.normal(1, 0.05)


def project_boxes(camera, vertices, positions, yaws_rad):
    """Return the (N, 4) untruncated boxes of an object, by OpenCV's projection."""
    ground = (vertices[:, 0] + 1j * vertices[:, 1]) * np.exp(1j * yaws_rad)[:, None] + (positions @ (1, 1j))[:, None]
    points = np.stack(np.broadcast_arrays(ground.real, ground.imag, vertices[:, 2]), axis=-1)
    pixels, _ = cv2.projectPoints(
        points.reshape(-1, 3),
        cv2.Rodrigues(camera.rotation)[0],
        -camera.rotation @ camera.position,
        camera.intrinsic_matrix,
        np.array(camera.distortion or [0.0] * 4),
    )
    pixels = pixels.reshape(len(positions), -1, 2) + 0.5
    return np.hstack([pixels.min(axis=1), np.ptp(pixels, axis=1)])


def build_track(camera, category, vertices, positions, yaws_rad, rng=None, padding_px=0):
    """Observe a path that is sampled at FRAME_RATE. With `rng`, the edges get noise that is correlated in time."""
    speeds_kmh = 3.6 * FRAME_RATE * np.hypot(*np.gradient(positions, axis=0).T)
    camera_points = camera.world_to_camera(np.insert(positions, 2, 0.8, axis=1))
    is_in_view = (abs(camera_points[:, :2] * camera.focal) < camera_points[:, 2:] * IMAGE_SIZE / 2).all(axis=1)
    indices = np.flatnonzero(is_in_view & (camera_points[:, 2] > 5))
    if len(indices) < FRAME_RATE:
        return None
    boxes = project_boxes(camera, vertices, positions[indices], yaws_rad[indices])
    corners = np.hstack([boxes[:, :2] - padding_px / 2, boxes[:, :2] + boxes[:, 2:] + padding_px / 2])
    if rng is not None:
        noise = cv2.GaussianBlur(rng.normal(0, 2.2, corners.shape), (1, 11), 2) + rng.normal(0, 0.5, corners.shape)
        edge_stds = (0.08, 0.012, 0.08, 0.02) if category == "person" else 0.015
        corners += noise * np.hypot(0.5, edge_stds * np.tile(boxes[:, 2:], 2))
    corners = corners.clip(0, np.tile(IMAGE_SIZE, 2))
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    is_detected = (boxes[:, 2:].max(axis=1) > MIN_BOX_SIDE_PX) & (boxes[:, 2:].min(axis=1) > 2)
    boxes, indices = boxes[is_detected], indices[is_detected]
    if len(indices) < FRAME_RATE:
        return None
    is_edge_hidden = np.vstack([find_hidden_edges(box, camera) for box in boxes])
    track = BoxTrack(category, indices / FRAME_RATE, boxes, np.full(len(boxes), np.nan), is_edge_hidden)
    return TrueTrack(track, positions[indices], np.degrees(yaws_rad[indices]) % 360, speeds_kmh[indices])


def integrate_path(middle_position, speeds, yaws_rad):
    positions = np.cumsum(speeds[:, None] * np.c_[np.cos(yaws_rad), np.sin(yaws_rad)], axis=0) / FRAME_RATE
    return positions - positions[len(positions) // 2] + middle_position


def compute_view_centre(camera):
    """Return the point on the ground a little below the centre of the image."""
    ray = camera.compute_rays(np.multiply(IMAGE_SIZE, (0.5, 0.6)))
    return camera.position[:2] - ray[:2] * camera.position[2] / ray[2]


def simulate_cars(camera, rng, count, road_yaws_deg=(70,), scales=1, padding_px=0):
    """Drive in both directions along straight roads through the view, at slowly changing speeds."""
    tracks = []
    times = np.arange(-6, 6, 1 / FRAME_RATE)
    while len(tracks) < count:
        yaw = np.radians(rng.choice(road_yaws_deg) + rng.choice((0, 180)))
        middle = compute_view_centre(camera) + rng.choice((1.8, 5.3)) * np.array([np.sin(yaw), -np.cos(yaw)])
        speeds = rng.uniform(7, 16) + rng.normal(0, 0.7) * np.sin(times / 2 + rng.uniform(0, 7))
        yaws = yaw + rng.normal(0, 0.008) * np.sin(times / 1.5 + rng.uniform(0, 7))
        positions = integrate_path(middle, speeds, yaws)
        if true_track := build_track(camera, "car", sample_car(rng) * scales, positions, yaws, rng, padding_px):
            tracks.append(true_track)
    return tracks


def simulate_people(camera, rng, count, category="person", scales=1, padding_px=0):
    """Walk along curved paths in all directions."""
    tracks = []
    times = np.arange(-7, 7, 1 / FRAME_RATE)
    while len(tracks) < count:
        middle = compute_view_centre(camera) + rng.normal(0, 4, 2)
        speeds = rng.normal(1.3, 0.18) * (1 + rng.normal(0, 0.07) * np.sin(times / 1.5 + rng.uniform(0, 7)))
        yaws = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.5) * np.sin(times / 3 + rng.uniform(0, 7))
        positions = integrate_path(middle, speeds, yaws)
        if true_track := build_track(camera, category, sample_person(rng) * scales, positions, yaws, rng, padding_px):
            tracks.append(true_track)
    return tracks
