"""Measure the counts of `track` against ground truth, and the cost of its analytics.

    python benchmarks/counting.py simulated [--seeds 1 2 3 4 5] [--duration 60]
    python benchmarks/counting.py stills CAMERA FIT --out DIR
    python benchmarks/counting.py memory [--hours 2]

simulated: the exact trajectories of random_clips.py, and the same with position noise, with half of the tracks broken
    for up to 2 s, and with all broken where hidden. No detector runs. The first and last yaw give the true movement.
stills: the cars per image of CAMERA/test/, against CAMERA/test.json.
memory: a road with a vehicle every 2 seconds and 20 parked cars, at 5 frames per second.
"""

import argparse
import csv
import itertools
import resource
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import random_clips

from sitesynth import api
from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles
from sitesynth.addon.core.site.site import Site
from sitesynth.common.datasets.boxes import compute_pairwise_coverage
from sitesynth.common.files import read_json
from sitesynth.tracking.analytics.analysis import analyze_tracks
from sitesynth.tracking.analytics.outputs import write_analytics
from sitesynth.tracking.analytics.zones import Zones
from sitesynth.tracking.records import TrackPoint, group_by_frame

MIN_BOX_SIDE_PX = 12
MIN_TRUE_TRAVEL_M = 5
MAX_HIDDEN_FRACTION = 0.7
BREAK_PROBABILITY = 0.5
BREAK_DURATION_RANGE_S = (0.3, 2.0)
BOX_NOISE_FRACTION = 0.03
LINE_Y_M = -4.0
LINE_HALF_LENGTH_M = 9.0
MEMORY_FRAME_RATE = 5

Track = list[TrackPoint]


def simulate_points(seed: int, duration_s: float) -> tuple[Camera, list[TrackPoint]]:
    """Return the vehicles that are large enough to detect, and whose centre is in view."""
    overrides = {"backgrounds": [], "output": {"duration": duration_s}, "randomize": {"geometry": {"models": 4}}}
    site = Site(build_scene_config([random_clips.sample_scene(seed)[0] | {"backgrounds": []}, overrides]))
    points = []
    for row in random_clips.iter_truth_rows(site, seed):
        box = row["left"], row["top"], row["width"], row["height"]
        pixel = site.camera.project_points((row["x_m"], row["y_m"], 0))
        if np.sqrt(box[2] * box[3]) >= MIN_BOX_SIDE_PX and ((pixel >= 0) & (pixel < site.camera.size)).all():
            identity = row["frame"], row["time_s"], row["track_id"], row["category"]
            points.append(TrackPoint(*identity, box, 1, row["x_m"], row["y_m"], row["yaw_deg"], row["speed_kmh"]))
    return site.camera, points


def group_by_track(points: Sequence[TrackPoint]) -> list[Track]:
    tracks = defaultdict(list)
    for point in points:
        tracks[point.track_id].append(point)
    return list(tracks.values())


def degrade_points(points: Sequence[TrackPoint], camera: Camera, rng: np.random.Generator) -> list[TrackPoint]:
    visible_points: list[TrackPoint] = []
    for frame_points in group_by_frame(points):
        boxes = np.array([point.box for point in frame_points])
        bottoms = boxes[:, 1] + boxes[:, 3]
        coverages = compute_pairwise_coverage(boxes, boxes) * (bottoms > bottoms[:, None])
        visible_points += itertools.compress(frame_points, coverages.max(axis=1) <= MAX_HIDDEN_FRACTION)

    degraded_points = []
    track_ids = itertools.count(1)
    for track in group_by_track(visible_points):
        gap_s = rng.uniform(*BREAK_DURATION_RANGE_S)
        is_broken = track[-1].time_s - track[0].time_s > gap_s and rng.random() < BREAK_PROBABILITY
        start_s = rng.uniform(track[0].time_s, track[-1].time_s - gap_s) if is_broken else np.inf
        end_s = start_s + gap_s
        track_id, previous_index = 0, -2
        for point in (point for point in track if not start_s < point.time_s < end_s):
            track_id = track_id if point.frame_index == previous_index + 1 else next(track_ids)
            previous_index = point.frame_index
            degraded_points.append(replace(add_noise(point, camera, rng), track_id=track_id))
    return sorted(degraded_points, key=attrgetter("frame_index"))


def add_noise(point: TrackPoint, camera: Camera, rng: np.random.Generator) -> TrackPoint:
    """Shift a point in the image, so that its error on the ground grows with its distance."""
    left, top, width, height = point.box
    shift_x, shift_y = rng.normal(0, BOX_NOISE_FRACTION * np.sqrt(width * height), 2)
    ray = camera.compute_rays(camera.project_points((point.x_m, point.y_m, 0)) + np.array([shift_x, shift_y]))
    x_m, y_m, _ = camera.position - ray * camera.position[2] / ray[2]
    return replace(point, box=(left + shift_x, top + shift_y, width, height), x_m=x_m, y_m=y_m)


def classify_track(track: Track) -> tuple[int, int]:
    return round(track[0].yaw_deg / 90) % 4, round(track[-1].yaw_deg / 90) % 4


def measure_simulated(arguments: argparse.Namespace) -> None:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in arguments.seeds:
        camera, points = simulate_points(seed, arguments.duration)
        tracks = group_by_track(points)
        true_movements = Counter(
            classify_track(track)
            for track in tracks
            if np.hypot(track[-1].x_m - track[0].x_m, track[-1].y_m - track[0].y_m) >= MIN_TRUE_TRAVEL_M
        )
        true_crossings = [
            sum(sign * track[0].y_m < sign * LINE_Y_M < sign * track[-1].y_m for track in tracks) for sign in (1, -1)
        ]
        print(f"seed {seed}: movements {sorted(true_movements.values(), reverse=True)}, line {true_crossings}")
        zones = Zones({"line": np.array([(-LINE_HALF_LENGTH_M, LINE_Y_M), (LINE_HALF_LENGTH_M, LINE_Y_M)])})
        frame_times_s = np.arange(points[-1].frame_index + 1) / random_clips.FRAME_RATE
        for name, rows in (("exact", points), ("broken", degrade_points(points, camera, np.random.default_rng(seed)))):
            analysis = analyze_tracks(rows, camera, zones, frame_times_s)
            movements = {flow.label: len(flow.passages) for flow in analysis.movements}
            crossings = [len(flow.passages) for flow in analysis.line_flows]
            print(f"  {name}, {len(group_by_track(rows))} tracks: {movements}, line {crossings}")
            ranked_counts = (sorted(counts.values(), reverse=True) for counts in (true_movements, movements))
            totals[name].update(
                vehicles=true_movements.total(),
                vehicle_errors=abs(sum(movements.values()) - true_movements.total()),
                movement_errors=sum(abs(a - b) for a, b in itertools.zip_longest(*ranked_counts, fillvalue=0)),
                crossings=sum(true_crossings),
                crossing_errors=int(abs(np.subtract(crossings, true_crossings)).sum()),
            )
    for name, total in totals.items():
        print(
            f"{name}: absolute error of {total['vehicle_errors'] / total['vehicles']:.1%} in {total['vehicles']} "
            f"vehicles, {total['movement_errors'] / total['vehicles']:.1%} by movement, and "
            f"{total['crossing_errors'] / total['crossings']:.1%} in {total['crossings']} crossings by direction"
        )


def measure_stills(arguments: argparse.Namespace) -> None:
    api.track(arguments.fit, arguments.camera / "test", arguments.out, fps=0.001, overwrite=True)
    labels = read_json(arguments.camera / "test.json")
    counts_by_image = Counter(item["image_id"] for item in labels["annotations"] if not item["iscrowd"])
    images = sorted(labels["images"], key=lambda image: image["file_name"])
    expected = np.array([counts_by_image[image["id"]] for image in images])
    with (arguments.out / "presence.csv").open(newline="") as file:
        counts = np.array([int(row["count"]) for row in csv.DictReader(file)])
    errors = (counts - expected) / np.maximum(expected, 1)
    print("(true, counted):", sorted(zip(expected.tolist(), counts.tolist(), strict=True)))
    print(
        f"{len(images)} images: median absolute error {np.median(abs(errors)):.1%}, median error "
        f"{np.median(errors):+.1%}, mean absolute error {abs(counts - expected).mean():.1f} cars"
    )


def iter_road_points(frame_count: int) -> Iterator[TrackPoint]:
    for index in range(frame_count):
        time_s = index / MEMORY_FRAME_RATE
        for track_id in range(1, 21):
            yield TrackPoint(index, time_s, track_id, "car", (0, 0, 40, 30), 1, 10, 10 + 2.6 * track_id, 0, 0)
        for number in range(max(int(time_s / 2) - 2, 0), int(time_s / 2) + 1):
            y_m = 10 + 10 * (time_s - 2 * number)
            box = 400, 6000 / y_m, 1500 / y_m, 1200 / y_m
            yield TrackPoint(index, time_s, 21 + number, "car", box, 1, 0, y_m, 90, 36)


def measure_memory(arguments: argparse.Namespace) -> None:
    camera = Camera((960, 540), (600, 600), (480, 270), rotation_from_angles(0, 25, 0), np.array([0, 0, 10.0]))
    frame_count = round(arguments.hours * 3600 * MEMORY_FRAME_RATE)
    zones = Zones({"line": np.array([(-5.0, 25), (5, 25)])})
    start_kb, start_time = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    analysis = analyze_tracks(iter_road_points(frame_count), camera, zones, np.arange(frame_count) / MEMORY_FRAME_RATE)
    analysis_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start_kb
    with TemporaryDirectory() as directory:
        write_analytics(analysis, Path(directory), None, {})
        report_kb = (Path(directory) / "report.html").stat().st_size // 1000
    print(analysis.describe())
    print(f"{time.process_time() - start_time:.1f} CPU s, {analysis_kb / 1000:.0f} MB, and a report of {report_kb} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    subparsers = parser.add_subparsers(required=True)
    simulated = subparsers.add_parser("simulated")
    simulated.add_argument("--seeds", type=int, nargs="+", default=range(1, 6))
    simulated.add_argument("--duration", type=float, default=60)
    simulated.set_defaults(measure=measure_simulated)
    stills = subparsers.add_parser("stills")
    stills.add_argument("camera", type=Path)
    stills.add_argument("fit", type=Path)
    stills.add_argument("--out", type=Path, required=True)
    stills.set_defaults(measure=measure_stills)
    memory = subparsers.add_parser("memory")
    memory.add_argument("--hours", type=float, default=2)
    memory.set_defaults(measure=measure_memory)
    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
