"""Measure the speeds, distances and positions of `track` against ground truth, without and with a known length.

    python benchmarks/metric_accuracy.py simulated CLIPS
    python benchmarks/metric_accuracy.py clips CLIPS --out DIR
    python benchmarks/metric_accuracy.py campus CAMERA FIT VIDEO --out DIR [--detection-rate HZ]
    python benchmarks/metric_accuracy.py rope3d CAMERA FIT --out DIR

simulated: CLIPS is from `random_clips.py --no-render`. No detector runs: its true boxes get noise and padding, its
    camera gets errors like those of `setup`, and the size of its vehicles varies between sites.
clips: CLIPS is from random_clips.py, with a fit of each clip.mp4 in CLIPS/N/fit.
campus: CAMERA has gt.txt and View_001.xml of PETS 2009 S2L1, and VIDEO is OpenCV's vtest.avi.
rope3d: CAMERA has calibration.json, and test/ and test.json with Rope3D's 3D labels.

`track` runs once, and its tracks are kept in DIR. Its boxes are then measured again for each source of scale. The known
length runs along the road or the view, and its pixels have an error.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sitesynth import api
from sitesynth.addon.core.config.camera import CameraConfig
from sitesynth.addon.core.config.conversion import build_camera
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.geometry.camera import Camera, rotation_from_up_vector, rotation_to_angles
from sitesynth.addon.core.geometry.ground_plane import backproject_points, backproject_shape
from sitesynth.common.arrays import Array, RgbImage
from sitesynth.common.datasets.boxes import compute_pairwise_coverage, compute_pairwise_iou
from sitesynth.common.files import read_json
from sitesynth.common.images import read_image, resize_image
from sitesynth.headless.pipelines.fit.layout import FitLayout
from sitesynth.headless.pipelines.fit.references import read_reference_images
from sitesynth.tracking.analytics.analysis import analyze_tracks
from sitesynth.tracking.analytics.zones import Zones
from sitesynth.tracking.calibration.camera_offsets import CameraOffsets
from sitesynth.tracking.calibration.known_scale import KnownHeight, KnownLength, KnownScale
from sitesynth.tracking.calibration.observations import find_hidden_edges
from sitesynth.tracking.calibration.posterior import CameraPosterior
from sitesynth.tracking.calibration.refinement import refine_camera
from sitesynth.tracking.measurement import FINAL_WINDOW, RegisteredFrame, TrackSampler, iter_measured_frames
from sitesynth.tracking.records import TRACKS_FILENAME, TrackedFrame, TrackPoint, group_by_frame, iter_track_points

MIN_MATCH_IOU = 0.5
CLICK_STD_PX = 0.7
MIN_SPEED_KMH = 5
"""The relative error of slower objects is not scored. Their coverage is."""
COUNTING_LINE_M = np.array([(-9.0, 0), (9.0, 0)])
"""It crosses the main road of a clip at the centre of the image."""
CLIP_LENGTH_ENDS_M = np.array([(0, -5.0), (0, 7.0)])
CAMPUS_LENGTH_PIXELS = np.array([(430.0, 400), (480, 220)])
CAMPUS_FRAME_RATE = 7
CAMPUS_SAMPLE_STRIDE = 7
MIN_WALKED_DISTANCE_M = 5
ROPE3D_LENGTH_PIXELS = np.array([(960.0, 790), (960, 420)])
ROPE3D_MAX_DISTANCE_M = 60
STILLS_FRAME_RATE = 0.001

SIMULATED_FRAME_STRIDE = 2
MIN_BOX_SIDE_PX = 12
MAX_HIDDEN_FRACTION = 0.6
FLEET_SIZE_STD = 0.025
PADDING_STD_PX = 1.0
EDGE_NOISE_PX = 0.6
EDGE_NOISE_FRACTION = 0.02
NOISE_CORRELATION = 0.6
SETUP_ERROR_STDS = CameraOffsets(log_focal=0.2, log_height=0.1, tilt_deg=2, bank_deg=1)


@dataclass(frozen=True)
class Recording:
    """Tracked boxes, and what `track` knows about their site."""

    points: Sequence[TrackPoint]
    camera: Camera
    background: RgbImage

    def measure_points(
        self, known_scale: KnownScale | None, is_calibrated: bool = False
    ) -> tuple[CameraPosterior, list[TrackPoint]]:
        """Refine the camera and measure the points, as `track` does for a camera that does not move."""
        frames = []
        for points in group_by_frame(self.points):
            boxes = np.array([point.box for point in points])
            frame = TrackedFrame(points[0].frame_index, points[0].time_s, points)
            frames.append(RegisteredFrame(frame, True, boxes, find_hidden_edges(boxes, self.camera)))
        interval_s = float(np.median(np.diff([frame.frame.time_s for frame in frames])))
        sampler = TrackSampler(interval_s)
        frames = list(sampler.sample_frames(frames))
        posterior = refine_camera(self.camera, sampler.list_tracks(), is_calibrated, known_scale, self.background)
        measured_frames = iter_measured_frames(frames, lambda: posterior, FINAL_WINDOW.extend_to_interval(interval_s))
        return posterior, [point for frame in measured_frames for point in frame.points]

    def iter_variants(
        self, true_camera: Camera, length_pixels: Array, names: Sequence[str], seed: int = 0
    ) -> Iterator[tuple[str, CameraPosterior, list[TrackPoint]]]:
        """Yield the name, the posterior and the measured points of each source of scale."""
        start, end = backproject_points(true_camera, length_pixels)
        first, second = (length_pixels + np.random.default_rng(seed).normal(0, CLICK_STD_PX, (2, 2))).tolist()
        known_scales: dict[str, KnownScale] = {
            "length": KnownLength((tuple(first), tuple(second)), float(np.linalg.norm(end - start))),
            "height": KnownHeight(true_camera.position[2]),
        }
        for name in names:
            recording = replace(self, camera=true_camera) if name == "calibrated" else self
            yield name, *recording.measure_points(known_scales.get(name), is_calibrated=name == "calibrated")


def track_footage(fit: Path, footage: Path, output_directory: Path, **options: Any) -> Recording:
    if not (output_directory / "track.json").exists():
        api.track(fit, footage, output_directory, overwrite=True, **options)
    layout = FitLayout(fit)
    camera = build_camera(read_scene_config(layout.scene_path).camera)
    background = resize_image(read_reference_images(layout)[0], camera.size)
    return Recording(list(iter_track_points(output_directory / TRACKS_FILENAME)), camera, background)


def match_points(points: Sequence[TrackPoint], truth: Sequence[TrackPoint]) -> list[tuple[TrackPoint, TrackPoint]]:
    """Pair the estimated and the true points of each frame whose boxes are each other's best match."""
    truth_by_frame = {frame[0].frame_index: frame for frame in group_by_frame(truth)}
    pairs = []
    for frame in group_by_frame(points):
        if true_frame := truth_by_frame.get(frame[0].frame_index):
            ious = compute_pairwise_iou([point.box for point in frame], [point.box for point in true_frame])
            is_best = (ious == ious.max(axis=0)) & (ious == ious.max(axis=1, keepdims=True)) & (ious > MIN_MATCH_IOU)
            pairs += [(frame[row], true_frame[column]) for row, column in np.argwhere(is_best)]
    return pairs


def describe_camera(camera: Camera) -> str:
    _, tilt, _ = rotation_to_angles(camera.rotation)
    return f"{camera.position[2]:.2f} m, {tilt:.1f} deg, focal {camera.focal[1]:.0f}"


def read_clip_truth(directory: Path, scale: float = 1) -> tuple[Camera, list[TrackPoint]]:
    """Read the true camera and points, in a world that is `scale` times as large."""
    camera = build_camera(read_scene_config(directory / "scene.toml").camera)
    points = []
    with (directory / "truth.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            left, top, width, height = (float(row[key]) for key in ("left", "top", "width", "height"))
            x_m, y_m, speed_kmh = (scale * float(row[key]) for key in ("x_m", "y_m", "speed_kmh"))
            identity = int(row["frame"]), float(row["time_s"]), int(row["track_id"]), row["category"]
            points.append(TrackPoint(*identity, (left, top, width, height), 1, x_m, y_m, speed_kmh=speed_kmh))
    return replace(camera, position=scale * camera.position), points


def simulate_recording(
    directory: Path, camera: Camera, truth: Sequence[TrackPoint], rng: np.random.Generator
) -> Recording:
    """Detect the vehicles that are large and mostly visible. All are labelled as cars, as by a fit of cars."""
    padding = np.tile(rng.normal(0, PADDING_STD_PX, 2), 2) * (-0.5, -0.5, 0.5, 0.5)
    noise_by_id: dict[int, Array] = defaultdict(lambda: rng.normal(size=4))
    points = []
    for frame in list(group_by_frame(truth))[::SIMULATED_FRAME_STRIDE]:
        boxes = np.array([point.box for point in frame])
        bottoms = boxes[:, 1] + boxes[:, 3]
        hidden_fractions = (compute_pairwise_coverage(boxes, boxes) * (bottoms > bottoms[:, None])).max(axis=1)
        for index in np.flatnonzero(
            (hidden_fractions < MAX_HIDDEN_FRACTION) & (boxes[:, 2:].min(axis=1) > MIN_BOX_SIDE_PX)
        ):
            point, box = frame[index], boxes[index]
            innovation = np.sqrt(1 - NOISE_CORRELATION**2) * rng.normal(size=4)
            noise = noise_by_id[point.track_id] = NOISE_CORRELATION * noise_by_id[point.track_id] + innovation
            offsets = padding + noise * np.hypot(EDGE_NOISE_PX, EDGE_NOISE_FRACTION * np.tile(box[2:], 2))
            left, top, right, bottom = (np.r_[box[:2], box[:2] + box[2:]] + offsets).clip(0, camera.size * 2).tolist()
            noisy_box = left, top, right - left, bottom - top
            points.append(TrackPoint(point.frame_index, point.time_s, point.track_id, "car", noisy_box, 1))

    errors = CameraOffsets(*rng.normal(0, SETUP_ERROR_STDS))
    _, tilt, _ = rotation_to_angles(camera.rotation)
    horizon_tilt = np.degrees(np.arctan(np.tan(np.radians(tilt)) / np.exp(errors.log_focal)))
    errors = errors._replace(tilt_deg=errors.tilt_deg + horizon_tilt - tilt)
    return Recording(points, errors.apply_to_camera(camera), read_image(directory / "background.png"))


def count_true_crossings(truth: Sequence[TrackPoint]) -> list[int]:
    ys_by_id = defaultdict(list)
    for point in truth:
        if abs(point.x_m) < COUNTING_LINE_M[1, 0]:
            ys_by_id[point.track_id].append(point.y_m)
    return [sum(sign * ys[0] < 0 < sign * ys[-1] for ys in ys_by_id.values()) for sign in (1, -1)]


def count_crossings(points: Sequence[TrackPoint], camera: Camera, true_camera: Camera) -> list[int]:
    pixels = true_camera.project_points(np.pad(COUNTING_LINE_M, ((0, 0), (0, 1))))
    zones = Zones({"line": shapely.get_coordinates(backproject_shape(camera, shapely.LineString(pixels)))})
    frame_times_s = np.full(points[-1].frame_index + 1, np.nan)
    frame_times_s[[point.frame_index for point in points]] = [point.time_s for point in points]
    return [len(flow.passages) for flow in analyze_tracks(points, camera, zones, frame_times_s).line_flows]


def summarize_speeds(rows: Array) -> str:
    """Describe (N, 4) true speeds, estimates, lower limits and upper limits."""
    is_known = np.isfinite(rows[:, 1])
    expected, speeds, lows, highs = rows[is_known].T
    is_moving = expected > MIN_SPEED_KMH
    errors = (speeds - expected)[is_moving]
    relative_errors = errors / expected[is_moving]
    half_widths = (highs - lows)[is_moving] / expected[is_moving] / 2
    return (
        f"median error {np.median(abs(relative_errors)):.1%} ({np.median(abs(errors)):.2f} km/h), bias "
        f"{np.median(relative_errors):+.1%}, interval +-{np.median(half_widths):.1%}, coverage "
        f"{np.mean((lows <= expected) & (expected <= highs)):.0%}, with a speed {is_known.mean():.0%}"
    )


def measure_clips(arguments: argparse.Namespace) -> None:
    speed_rows: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    count_rows = defaultdict(list)
    pattern = "*/truth.csv" if arguments.is_simulated else "*/fit/model.onnx"
    for seed in sorted(int(path.relative_to(arguments.clips).parts[0]) for path in arguments.clips.glob(pattern)):
        directory, rng = arguments.clips / str(seed), np.random.default_rng(seed)
        scale = float(np.exp(rng.normal(0, FLEET_SIZE_STD))) if arguments.is_simulated else 1
        true_camera, truth = read_clip_truth(directory, scale)
        if arguments.is_simulated:
            recording = simulate_recording(directory, true_camera, truth, rng)
        else:
            recording = track_footage(directory / "fit", directory / "clip.mp4", arguments.out / str(seed))
        print(f"{seed}: true {describe_camera(true_camera)}; initial {describe_camera(recording.camera)}")
        length_pixels = true_camera.project_points(np.pad(CLIP_LENGTH_ENDS_M, ((0, 0), (0, 1))))
        for name, posterior, points in recording.iter_variants(true_camera, length_pixels, arguments.scales, seed):
            rows = [
                (expected.speed_kmh, point.speed_kmh, point.speed_low_kmh, point.speed_high_kmh)
                for point, expected in match_points(points, truth)
            ]
            counts = count_crossings(points, posterior.camera, true_camera), count_true_crossings(truth)
            speed_rows[name] += rows
            count_rows[name].append(counts)
            print(f"  {name}: {describe_camera(posterior.camera)}; {summarize_speeds(np.array(rows))}; counts {counts}")
    for name, all_rows in speed_rows.items():
        counted, expected_counts = np.array(count_rows[name]).swapaxes(0, 1)
        print(
            f"all, {name}: {summarize_speeds(np.array(all_rows))}; absolute error of "
            f"{abs(counted - expected_counts).sum()} in {expected_counts.sum()} crossings by direction"
        )


def measure_campus(arguments: argparse.Namespace) -> None:
    """Compare the distances that each person walks, in steps of a second in which one track follows them."""
    true_camera = build_camera(CameraConfig.model_validate({"file": arguments.camera / "View_001.xml"}))
    rows = np.loadtxt(arguments.camera / "gt.txt", delimiter=",")
    rows = rows[(rows[:, 0] - 1) % CAMPUS_SAMPLE_STRIDE == 0]
    feet = backproject_points(true_camera, rows[:, 2:4] + rows[:, 4:6] * (0.5, 1) - 0.5)
    truth = [
        TrackPoint(int(row[0]) - 1, 0, int(row[1]), "person", tuple(row[2:6]), 1, *position)
        for row, position in zip(rows, feet.tolist(), strict=True)
    ]
    recording = track_footage(
        arguments.fit, arguments.video, arguments.out, fps=CAMPUS_FRAME_RATE, detection_rate=arguments.detection_rate
    )
    print(f"true {describe_camera(true_camera)}; initial {describe_camera(recording.camera)}")
    for name, posterior, points in recording.iter_variants(true_camera, CAMPUS_LENGTH_PIXELS, arguments.scales):
        pairs = {
            (pair[0].track_id, pair[1].track_id, pair[1].frame_index): pair for pair in match_points(points, truth)
        }
        distances_by_id: dict[int, Array] = defaultdict(lambda: np.zeros(2))
        for (track_id, true_id, frame_index), starts in pairs.items():
            if ends := pairs.get((track_id, true_id, frame_index + CAMPUS_SAMPLE_STRIDE)):
                offsets = [(end.x_m - start.x_m, end.y_m - start.y_m) for start, end in zip(starts, ends, strict=True)]
                distances_by_id[true_id] += np.nan_to_num(np.linalg.norm(offsets, axis=1))
        estimated, expected = np.array([pair for pair in distances_by_id.values() if pair[1] > MIN_WALKED_DISTANCE_M]).T
        errors = abs(estimated / expected - 1)
        print(
            f"{name}: {describe_camera(posterior.camera)}; {estimated.sum():.0f} m for {expected.sum():.0f} m "
            f"({estimated.sum() / expected.sum() - 1:+.1%}); of {len(errors)} people, median error "
            f"{np.median(errors):.1%}, maximum {errors.max():.1%}, and {np.sum(errors < 0.05)} within 5%"
        )


def measure_rope3d(arguments: argparse.Namespace) -> None:
    """Compare the positions of cars, from the point below the camera, and after the best rigid alignment."""
    calibration = read_json(arguments.camera / "calibration.json")
    (focal_x, _, centre_x), (_, focal_y, centre_y), _ = calibration["K"]
    *up, height = calibration["ground_plane"]
    rotation, position = rotation_from_up_vector(np.array(up)), np.array([0, 0, height])
    true_camera = Camera(tuple(calibration["image_size"]), (focal_x, focal_y), (centre_x, centre_y), rotation, position)
    labels = read_json(arguments.camera / "test.json")
    images = sorted(labels["images"], key=lambda image: image["file_name"])
    car_id = next(category["id"] for category in labels["categories"] if category["name"] == "car")
    truth = [
        TrackPoint(frame_index, 0, item["id"], "car", item["bbox"], 1, *(item["bbox_3d"][3:] @ rotation)[:2])
        for frame_index, image in enumerate(images)
        for item in labels["annotations"]
        if item["image_id"] == image["id"] and item["category_id"] == car_id and "bbox_3d" in item
    ]
    truth = [point for point in truth if np.hypot(point.x_m, point.y_m) < ROPE3D_MAX_DISTANCE_M]
    recording = track_footage(arguments.fit, arguments.camera / "test", arguments.out, fps=STILLS_FRAME_RATE)
    print(f"true {describe_camera(true_camera)}; initial {describe_camera(recording.camera)}")
    for name, posterior, points in recording.iter_variants(true_camera, ROPE3D_LENGTH_PIXELS, arguments.scales):
        positions = np.array([[point.x_m + 1j * point.y_m for point in pair] for pair in match_points(points, truth)])
        estimated, expected = (positions - positions.mean(axis=0)).T
        aligned = estimated * np.exp(1j * np.angle(np.vdot(estimated, expected)))
        print(
            f"{name}: {describe_camera(posterior.camera)}; {len(positions)} of {len(truth)} cars, median error "
            f"{np.median(abs(np.diff(positions))):.2f} m, and {np.median(abs(aligned - expected)):.2f} m when aligned"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    subparsers = parser.add_subparsers(required=True)
    scales = ("footage", "length", "height", "calibrated")
    for name, inputs, measure in (
        ("simulated", ["clips"], measure_clips),
        ("clips", ["clips"], measure_clips),
        ("campus", ["camera", "fit", "video"], measure_campus),
        ("rope3d", ["camera", "fit"], measure_rope3d),
    ):
        subparser = subparsers.add_parser(name)
        subparser.set_defaults(measure=measure, is_simulated=name == "simulated")
        for input_name in inputs:
            subparser.add_argument(input_name, type=Path)
        if name != "simulated":
            subparser.add_argument("--out", type=Path, required=True)
        if name == "campus":
            subparser.add_argument("--detection-rate", type=float)
        subparser.add_argument("--scales", nargs="+", choices=scales, default=scales)
    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
