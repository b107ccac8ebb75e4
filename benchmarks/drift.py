"""Measure the registration of `check` and `track` on real frames, as they are and warped by known rotations.

    python benchmarks/drift.py CAMERAS FITS [--only false-alarms|rotations|speeds]

CAMERAS has NAME/test/ and NAME/test.json for each camera. FITS is the path of a camera's fit, with {} for NAME. The
rotations are about random axes, through a lens whose focal length is 20% longer than the fit's, and every second frame
is also halved in size, darkened, and given noise and a timestamp. Speeds are those of the labelled boxes, on the
cameras with tracks through consecutive frames, relative to their speeds without the bump.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from sitesynth.addon.core.config.conversion import build_camera
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.geometry.camera import Camera, build_pixel_grid
from sitesynth.common.arrays import Array, Boxes, Points2D, RgbImage
from sitesynth.common.files import read_json
from sitesynth.common.footage import Footage
from sitesynth.headless.pipelines.check.pipeline import SAMPLED_FRAME_COUNT
from sitesynth.headless.pipelines.fit.layout import FitLayout
from sitesynth.headless.pipelines.fit.references import read_reference_images
from sitesynth.tracking.drift.comparison import compare_views
from sitesynth.tracking.drift.monitor import DriftMonitor

ANGLES_DEG = (0.2, 0.5, 1, 2, 5)
TRUE_FOCAL_RATIO = 1.2
MAX_MONITORED_FRAME_COUNT = 30
MIN_CONSECUTIVE_FRAME_COUNT = 100
"""The splits with fewer frames have sparse ones."""
BUMP_DEG = 2
SPEED_WINDOW_FRAMES = 10
MIN_SPEED_M_PER_FRAME = 0.02


@dataclass(frozen=True)
class Site:
    directory: Path
    camera: Camera
    references: list[RgbImage]

    @property
    def footage(self) -> Footage:
        return Footage(self.directory / "test")


class Rotation:
    """A rotation of the true camera, computed from rays and so independently of `CameraMotion`."""

    def __init__(self, camera: Camera, rotation_vector_deg: Array) -> None:
        self._before = camera if camera.lens else camera.zoom(TRUE_FOCAL_RATIO)
        rotation = cv2.Rodrigues(np.radians(rotation_vector_deg))[0]
        self._after = replace(self._before, rotation=rotation @ camera.rotation)
        pixels = build_pixel_grid(camera.size)
        self._source_pixels = _transfer_pixels(pixels, self._after, self._before).astype(np.float32)

    def move_points(self, pixels: Points2D) -> Points2D:
        return _transfer_pixels(pixels, self._before, self._after)

    def move_boxes(self, boxes: Boxes) -> Boxes:
        top_left, bottom_right = self.move_points(boxes[:, :2]), self.move_points(boxes[:, :2] + boxes[:, 2:])
        return np.hstack([top_left, bottom_right - top_left])

    def move_image(self, image: RgbImage) -> RgbImage:
        return cv2.remap(image, self._source_pixels[..., 0], self._source_pixels[..., 1], cv2.INTER_LINEAR)


def _transfer_pixels(pixels: Points2D, source: Camera, target: Camera) -> Points2D:
    return target.project_points(source.position + source.compute_rays(pixels))


def degrade_image(image: RgbImage, rng: np.random.Generator) -> RgbImage:
    small = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    dark = (0.4 * small + rng.normal(0, 3, small.shape)).clip(0, 255).astype(np.uint8)
    return cv2.putText(dark, "2027-01-09 12:34:56 CAM 7", (4, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)


def measure_false_alarms(sites: list[Site]) -> None:
    for site in sites:
        comparison = compare_views(site.camera, site.references, site.footage.sample_frames(SAMPLED_FRAME_COUNT))
        monitor = DriftMonitor(site.camera, site.references)
        views = [monitor.update(frame.image, None) for frame in site.footage.sample_frames(MAX_MONITORED_FRAME_COUNT)]
        max_displacement_px = max(view.motion.displacement for view in views) * max(site.camera.size)
        print(f"{site.directory.name}: {comparison.describe()}")
        print(
            f"  track, on {len(views)} frames: {sum(not view.is_registered for view in views)} withheld, "
            f"{sum(not view.is_verified for view in views)} unverified, corrected by up to {max_displacement_px:.1f} px"
        )


def measure_rotations(sites: list[Site]) -> None:
    rng = np.random.default_rng(0)
    errors_px, statuses = defaultdict(list), defaultdict(list)
    for site in sites:
        camera = site.camera.resize((960, round(960 * site.camera.size[1] / site.camera.size[0])))
        pixels = rng.uniform(0.1, 0.9, (50, 2)) * camera.size
        frames = list(site.footage.sample_frames(2, camera.size))
        # A real camera has drifted a little even before the known rotation.
        baselines = [compare_views(camera, site.references, [frame]).motion for frame in frames]
        for angle_deg in ANGLES_DEG:
            axis = rng.normal(size=3)
            rotation = Rotation(camera, angle_deg * axis / np.linalg.norm(axis))
            for frame, baseline, is_degraded in zip(frames, baselines, (False, True), strict=True):
                image = rotation.move_image(frame.image)
                moved_frame = replace(frame, image=degrade_image(image, rng) if is_degraded else image)
                comparison = compare_views(camera, site.references, [moved_frame])
                statuses[angle_deg].append(comparison.status)
                if comparison.motion and baseline:
                    offsets = comparison.motion.map_points(rotation.move_points(pixels)) - baseline.map_points(pixels)
                    errors_px[angle_deg].append(np.linalg.norm(offsets, axis=1).mean())
                else:
                    print(f"{site.directory.name} at {angle_deg}°, degraded {is_degraded}: {comparison.status}")
    for angle_deg in ANGLES_DEG:
        errors, outcomes = errors_px[angle_deg], statuses[angle_deg]
        print(
            f"{angle_deg}°: {len(errors)} of {len(outcomes)} registered, {outcomes.count('moved')} "
            f"reported as moved; error at 960 px: median {np.median(errors):.2f} px, maximum {max(errors):.2f} px"
        )


def compute_speeds(camera: Camera, boxes_by_frame: list[dict[int, Array]]) -> Array:
    """Return the speed of the bottom of each box over SPEED_WINDOW_FRAMES, in metres per frame."""
    speeds = []
    for first, last in zip(boxes_by_frame, boxes_by_frame[SPEED_WINDOW_FRAMES:], strict=False):
        for track_id in sorted(first.keys() & last.keys()):
            boxes = np.array([first[track_id], last[track_id]])
            rays = camera.compute_rays(boxes[:, :2] + boxes[:, 2:] * (0.5, 1))
            positions = rays[:, :2] * camera.position[2] / -rays[:, 2:]
            speeds.append(np.linalg.norm(positions[1] - positions[0]) / SPEED_WINDOW_FRAMES)
    return np.array(speeds)


def measure_speeds(sites: list[Site]) -> None:
    for site in sites:
        labels = read_json(site.directory / "test.json")
        boxes_by_image: dict[int, dict[int, Array]] = {image["id"]: {} for image in labels["images"]}
        for item in labels["annotations"]:
            if "track_id" in item and not item["iscrowd"]:
                boxes_by_image[item["image_id"]][item["track_id"]] = np.array(item["bbox"], float)
        if all(boxes_by_image.values()) and len(boxes_by_image) >= MIN_CONSECUTIVE_FRAME_COUNT:
            measure_bump(site, list(boxes_by_image.values()), labels["fps"])


def measure_bump(site: Site, true_boxes: list[dict[int, Array]], frame_rate: float) -> None:
    """Tilt the camera after the first quarter of the frames, and compare the speeds from just before then."""
    rotation = Rotation(site.camera, np.array([BUMP_DEG, 0, 0]))
    monitor = DriftMonitor(site.camera, site.references)
    bump_index = len(true_boxes) // 4
    raw_boxes, corrected_boxes = [], []
    cpu_seconds = []
    for frame, boxes_by_id in zip(site.footage.iter_frames(), true_boxes, strict=True):
        image, boxes = frame.image, np.array(list(boxes_by_id.values()))
        if frame.index >= bump_index:
            image, boxes = rotation.move_image(image), rotation.move_boxes(boxes)
        start_time = time.process_time()
        view = monitor.update(image, frame.index / frame_rate)
        cpu_seconds.append(time.process_time() - start_time)
        raw_boxes.append(dict(zip(boxes_by_id, boxes, strict=True)))
        corrected_boxes.append(dict(zip(boxes_by_id, view.motion.map_boxes(boxes), strict=True)))

    print(f"{site.directory.name}: {' '.join(monitor.describe_events())}")
    print(f"  CPU per frame: mean {1000 * np.mean(cpu_seconds):.1f} ms, median {1000 * np.median(cpu_seconds):.1f} ms")
    scored_frames = slice(bump_index - SPEED_WINDOW_FRAMES, None)
    true_speeds = compute_speeds(site.camera, true_boxes[scored_frames])
    is_moving = true_speeds > MIN_SPEED_M_PER_FRAME
    for name, boxes_by_frame in (("without", raw_boxes), ("with", corrected_boxes)):
        errors = abs(compute_speeds(site.camera, boxes_by_frame[scored_frames])[is_moving] / true_speeds[is_moving] - 1)
        print(f"  speed error {name} registration: median {np.median(errors):.1%}, p95 {np.quantile(errors, 0.95):.1%}")


MEASUREMENTS = {
    "false-alarms": measure_false_alarms,
    "rotations": measure_rotations,
    "speeds": measure_speeds,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cameras", type=Path)
    parser.add_argument("fits")
    parser.add_argument("--only", choices=MEASUREMENTS, nargs="+", default=MEASUREMENTS)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    sites = []
    for directory in sorted(path.parent for path in arguments.cameras.glob("*/test.json")):
        layout = FitLayout(Path(arguments.fits.format(directory.name)))
        sites.append(
            Site(directory, build_camera(read_scene_config(layout.scene_path).camera), read_reference_images(layout))
        )
    for name in arguments.only:
        MEASUREMENTS[name](sites)


if __name__ == "__main__":
    main()
