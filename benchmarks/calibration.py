"""Measure the accuracy and speed of camera resection from noisy points, over random surveillance views.

python benchmarks/calibration.py [--views 100] [--points 8] [--noise 1]
"""

import argparse
import time
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sitesynth.addon.core.calibration.points import solve_points
from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles
from sitesynth.common.arrays import Points2D, Points3D
from sitesynth.common.errors import SitesynthError

IMAGE_SIZE = (1920, 1080)
PRINCIPAL_POINT = (959.5, 539.5)
MAX_POINT_DISTANCE_M = 100
OUTLIER_OFFSET_RANGE_PX = (30, 90)
CANDIDATES_PER_POINT = 200


class Condition(NamedTuple):
    name: str
    max_point_height_m: float
    outlier_count: int


CONDITIONS = (
    Condition("ground", max_point_height_m=0, outlier_count=0),
    Condition("up to 3 m", max_point_height_m=3, outlier_count=0),
    Condition("ground", max_point_height_m=0, outlier_count=1),
    Condition("ground", max_point_height_m=0, outlier_count=2),
)


class SyntheticView(NamedTuple):
    camera: Camera
    pixels: Points2D
    world_points: Points3D


class TrialResult(NamedTuple):
    """The errors are relative, and infinite if the solver raised an error."""

    focal_error: float
    height_error: float
    has_correct_outliers: bool
    seconds: float


def sample_view(rng: np.random.Generator, point_count: int, max_point_height_m: float) -> SyntheticView:
    """Sample a camera 4 to 20 m high, and exact correspondences of which every third is above the ground."""
    focal = IMAGE_SIZE[0] / 2 / np.tan(np.radians(rng.uniform(30, 90)) / 2)
    rotation = rotation_from_angles(rng.uniform(-180, 180), rng.uniform(10, 50), rng.uniform(-5, 5))
    camera_height = rng.uniform(4, 20)
    camera = Camera(IMAGE_SIZE, (focal, focal), PRINCIPAL_POINT, rotation, np.array([0, 0, camera_height]))

    rays = camera.compute_rays(rng.uniform((0, 0), IMAGE_SIZE, (CANDIDATES_PER_POINT * point_count, 2)))
    rays = rays[rays[:, 2] < -camera_height / MAX_POINT_DISTANCE_M][:point_count]
    is_elevated = np.arange(len(rays)) % 3 == 2
    heights = np.where(is_elevated, rng.uniform(0, max_point_height_m, len(rays)), 0)
    world_points = camera.position + rays * ((heights - camera_height) / rays[:, 2])[:, None]
    translation = -rotation @ camera.position
    pixels, _ = cv2.projectPoints(world_points, rotation, translation, camera.intrinsic_matrix, np.zeros(5))
    return SyntheticView(camera, np.reshape(pixels, (-1, 2)), world_points)


def run_trial(rng: np.random.Generator, condition: Condition, point_count: int, noise_px: float) -> TrialResult:
    camera, pixels, world_points = sample_view(rng, point_count, condition.max_point_height_m)
    pixels += rng.normal(0, noise_px, pixels.shape)
    outlier_count = condition.outlier_count
    angles = rng.uniform(0, 2 * np.pi, outlier_count)
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    pixels[:outlier_count] += rng.uniform(*OUTLIER_OFFSET_RANGE_PX, (outlier_count, 1)) * directions

    start_time = time.perf_counter()
    try:
        solution = solve_points(pixels, world_points, IMAGE_SIZE)
    except SitesynthError:
        return TrialResult(np.inf, np.inf, False, time.perf_counter() - start_time)
    return TrialResult(
        focal_error=abs(solution.camera.focal[0] / camera.focal[0] - 1),
        height_error=abs(solution.camera.position[2] / camera.position[2] - 1),
        has_correct_outliers=solution.outlier_indices == tuple(range(outlier_count)),
        seconds=time.perf_counter() - start_time,
    )


def format_table_row(condition: Condition, results: Sequence[TrialResult]) -> str:
    focal_errors, height_errors, has_correct_outliers, seconds = np.transpose(results)
    return (
        f"| {condition.name} | {condition.outlier_count} "
        f"| {np.median(focal_errors):.2%} | {np.median(height_errors):.2%} "
        f"| {has_correct_outliers.sum():.0f} | {np.isinf(focal_errors).sum()} "
        f"| {np.median(seconds):.3f} | {seconds.max():.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--views", type=int, default=100)
    parser.add_argument("--points", type=int, default=8)
    parser.add_argument("--noise", type=float, default=1, help="the standard deviation in pixels, on each axis")
    arguments = parser.parse_args()
    print("| Points | Outliers | Focal error | Height error | Outliers identified | Rejected | Median s | Max s |")
    print("|---" * 8 + "|")
    for condition in CONDITIONS:
        rng = np.random.default_rng(0)
        results = [run_trial(rng, condition, arguments.points, arguments.noise) for _ in range(arguments.views)]
        print(format_table_row(condition, results))


if __name__ == "__main__":
    main()
