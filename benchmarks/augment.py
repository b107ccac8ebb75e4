"""Benchmark `sitesynth augment` on real frames: placement accuracy, apparent heights, changed pixels, time and memory.

    python benchmarks/augment.py CITYSCAPES [--kitti KITTI] [--only PART ...] > /dev/null

CITYSCAPES must have disparity, labelled frames in train, and any frames in test. Results go to standard error.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import bpy
import cv2
import numpy as np
from measure import SITESYNTH_COMMAND, measure_commands, profile_by_quarter
from workload import compute_psnr

from sitesynth.addon.blender.cycles.tracer import CyclesTracer
from sitesynth.addon.blender.viewport.camera import configure_camera
from sitesynth.addon.core.geometry import polygons
from sitesynth.addon.core.geometry.camera import Camera
from sitesynth.addon.core.insertion import class_groups
from sitesynth.addon.core.insertion.augmenter import ModelPool
from sitesynth.addon.core.insertion.compositor import Compositor
from sitesynth.addon.core.insertion.driving_frame import DrivingFrame
from sitesynth.addon.core.insertion.illumination import LightEstimator
from sitesynth.addon.core.insertion.label_depth import Segment, iter_segments
from sitesynth.addon.core.insertion.scenario import Scenario
from sitesynth.addon.core.insertion.sources.cityscapes import build_default_ego_mask
from sitesynth.addon.core.insertion.sources.discovery import open_source_dataset
from sitesynth.addon.core.insertion.spawn_map import SpawnMap, build_spawn_map
from sitesynth.addon.core.rendering.adaptive_sampling import QUALITY_PRESETS, QualityPreset, trace_objects
from sitesynth.addon.core.rendering.environment_maps import EnvironmentMap, select_environment_map
from sitesynth.addon.core.site.frame_spec import Instance, Lighting
from sitesynth.assets.colour import linear_to_srgb
from sitesynth.common.arrays import IdMap, Mask, Points2D, RgbImage
from sitesynth.common.categories import CITYSCAPES_CLASS_IDS, get_cityscapes_class_id
from sitesynth.common.datasets.cityscapes_layout import compute_class_map
from sitesynth.common.images import read_image, read_label_image

PARTS = ("placement", "speed", "long")
PLACEMENT_COUNT = 1000
GROUND_CLASS_IDS = [CITYSCAPES_CLASS_IDS[name] for name in ("road", "sidewalk", "parking", "ground", "terrain")]
SURFACE_TABLES = {"road": class_groups.IS_ROAD, "pavement": class_groups.IS_PAVEMENT}
MIN_PERSON_HEIGHT_PX = 50
MAX_FOOT_ERROR_PX = 6
SHADOW_BOX_SIZE_M = (13, 13, 2.4)
"""Encloses a person and their shadow under the lowest sun."""
SCORED_FRAME_COUNT = 2
REFERENCE_SAMPLE_COUNT = 128
CANDIDATE_SAMPLE_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24, 32)
RENDER_BORDER_MARGIN_PX = 4


class QualityScene(NamedTuple):
    """The people of one frame on level ground, under one lighting."""

    camera: Camera
    people: list[Instance]
    lighting: Lighting
    environment: EnvironmentMap
    outlines: list[Points2D]


def report_result(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def iter_frames(root: Path, split: str) -> Iterator[DrivingFrame]:
    dataset = open_source_dataset(root, split)
    return (dataset.read_frame(frame_name).frame for frame_name in dataset.list_frame_names())


def benchmark_placement(root: Path) -> None:
    """Place people with the labels withheld, and score their positions and heights against the labels."""
    model_pool = ModelPool(Scenario())
    frames = list(iter_frames(root, "train"))
    foot_class_ids = []
    predicted_counts: Counter[str] = Counter()
    correct_counts: Counter[str] = Counter()
    inserted_heights, real_heights, real_heights_by_map = [], [], []
    for frame in frames:
        camera, instance_ids = frame.camera, frame.instance_ids
        assert instance_ids is not None
        class_ids = compute_class_map(instance_ids)
        exclusion_mask = build_default_ego_mask(frame.image)
        unlabelled_frame = replace(frame, instance_ids=None, exclusion_mask=exclusion_mask, ego_vehicle_mask=None)
        spawn_map = build_spawn_map(unlabelled_frame)

        specs = (model_pool.sample_frame_spec(spawn_map, seed) for seed in range(10 * PLACEMENT_COUNT))
        people = (person for spec in specs for person in spec.instances)
        for person in islice(people, PLACEMENT_COUNT // len(frames)):
            x, y = camera.project_points(person.position).round().astype(int).clip(0, np.subtract(camera.size, 1))
            foot_class_ids.append(class_ids[y, x])
            cell = spawn_map.get_cell_indices(np.array(person.position[:2]))
            for surface, is_surface in SURFACE_TABLES.items():
                if spawn_map.surface_masks[surface][cell]:
                    predicted_counts[surface] += 1
                    correct_counts[surface] += int(is_surface[instance_ids[y, x]])
            if frame.depth[y, x] > 0 and "child" not in model_pool.library.entries[person.model].groups:
                pixels = camera.project_points(person.to_world(model_pool.library[person.model].hull_vertices))
                inserted_heights.append(np.ptp(pixels[:, 1]) * frame.depth[y, x] / camera.focal[1])

        for segment in iter_standing_people(instance_ids, class_ids):
            depths = frame.depth[segment.window][segment.mask]
            if depths.any():
                real_heights.append(len(segment.mask) * np.median(depths[depths > 0]) / camera.focal[1])
                if map_depth := find_foot_depth(spawn_map, segment):
                    real_heights_by_map.append(len(segment.mask) * map_depth / camera.focal[1])

    ground_count = np.isin(foot_class_ids, GROUND_CLASS_IDS).sum()
    report_result(f"Feet on labelled ground: {ground_count} of {len(foot_class_ids)}, in {len(frames)} frames")
    for surface in SURFACE_TABLES:
        precision = correct_counts[surface] / max(predicted_counts[surface], 1)
        report_result(f"  precision of '{surface}': {precision:.0%} of {predicted_counts[surface]}")
    report_result("Apparent height in metres at the stereo depth: median (quartiles)")
    report_quartiles("inserted adults", inserted_heights)
    report_quartiles("real people", real_heights)
    report_quartiles("real people, at the spawn map's depth", real_heights_by_map)


def iter_standing_people(instance_ids: IdMap, class_ids: IdMap) -> Iterator[Segment]:
    """Yield the real people who are large enough to measure and have ground below their feet."""
    for segment in iter_segments(instance_ids, class_groups.IS_INSTANCE):
        instance_id, (rows, columns), mask = segment
        if get_cityscapes_class_id(instance_id) == CITYSCAPES_CLASS_IDS["person"] and len(mask) >= MIN_PERSON_HEIGHT_PX:
            class_ids_below = class_ids[rows.stop : rows.stop + 2, columns][:, mask[-1]]
            if np.isin(class_ids_below, GROUND_CLASS_IDS).mean() > 0.5:
                yield segment


def find_foot_depth(spawn_map: SpawnMap, segment: Segment) -> float | None:
    """Return the depth of the visible cell that projects to the bottom of `segment`, or None if there is none."""
    camera, (rows, columns) = spawn_map.frame.camera, segment.window
    ground_points = spawn_map.points[spawn_map.visible_mask]
    foot_pixel = (columns.start + columns.stop) / 2, rows.stop
    errors = np.linalg.norm((camera.project_points(ground_points) - foot_pixel) * (0.1, 1), axis=1)
    if errors.min() < MAX_FOOT_ERROR_PX:
        return float(camera.world_to_camera(ground_points[errors.argmin()])[2])
    return None


def report_quartiles(label: str, values: Sequence[float]) -> None:
    lower_quartile, median, upper_quartile = np.percentile(values, (25, 50, 75))
    report_result(f"  {label}: {median:.2f} ({lower_quartile:.2f} to {upper_quartile:.2f}), of {len(values)}")


def time_augment(root: Path, split: str, output_directory: Path) -> tuple[int, float]:
    """Run `augment` with one worker. Return the frame count and the seconds, including start-up."""
    options = ["--split", split, "--out", output_directory, "--workers", 1, "--device", "cpu"]
    usage = measure_commands([*SITESYNTH_COMMAND, "augment", root, *options])
    return len(list((output_directory / "frames" / split).rglob("*.jsonl"))), usage.seconds


def report_changed_pixels(root: Path, output_directory: Path) -> None:
    """Count the unexpected changes: brighter pixels away from the people, and any change beyond their shadows."""
    person_count = unexpected_count = 0
    changed_fractions = []
    for record_path in sorted((output_directory / "frames").rglob("*.jsonl")):
        image_entry, *annotations = map(json.loads, record_path.read_text().splitlines())
        original_image = read_image(root / image_entry["file_name"])
        augmented_image = read_image(output_directory / image_entry["file_name"])
        inserted_ids = read_label_image(output_directory / image_entry["inserted_file"])
        people = [annotation for annotation in annotations if annotation["inserted"]]

        is_near_person = cv2.dilate(inserted_ids, np.ones((25, 25))) > 0
        may_change = is_near_person | build_shadow_bounds_mask(image_entry, people)
        is_changed = (original_image != augmented_image).any(axis=2)
        is_brighter = (augmented_image > original_image).any(axis=2)
        unexpected_count += int((is_changed & ~may_change).sum() + (is_brighter & ~is_near_person).sum())
        person_count += len(people)
        changed_fractions.append(is_changed.mean())
    report_result(
        f"{root.name}: {len(changed_fractions)} frames, {person_count} people; "
        f"{np.mean(changed_fractions):.1%} of pixels changed, {unexpected_count} unexpectedly"
    )


def build_shadow_bounds_mask(image_entry: Mapping[str, Any], annotations: Sequence[Mapping[str, Any]]) -> Mask:
    rotation, translation, intrinsics = (np.array(image_entry["camera"][key]) for key in ("R", "t", "K"))
    mask = np.zeros((image_entry["height"], image_entry["width"]), np.uint8)
    centred_corners = (polygons.UNIT_BOX_CORNERS - (0, 0, 0.5)) * SHADOW_BOX_SIZE_M
    for annotation in annotations:
        camera_points = (centred_corners + annotation["box_3d"]["centre"]) @ rotation.T + translation
        pixels = camera_points[:, :2] / camera_points[:, 2:].clip(0.5) @ intrinsics[:2, :2].T + intrinsics[:2, 2]
        cv2.fillConvexPoly(mask, cv2.convexHull(pixels.astype(np.int32)), (1,))
    return mask > 0


class ShadowCatcherRenderer:
    """The baseline: the open tracer's objects and lights, rendered by a perspective camera over a shadow catcher."""

    def __init__(self, temporary_directory: Path) -> None:
        self._scene = scene = bpy.data.scenes["sitesynth render"].copy()
        scene.camera = bpy.data.objects.new("baseline", bpy.data.cameras.new("baseline"))
        scene.collection.objects.link(scene.camera)

        layout = scene.objects["sitesynth layout"]
        floor = layout.copy()
        floor.data = floor.data.copy()
        floor.data.materials.clear()
        floor.is_holdout = False
        floor.is_shadow_catcher = True
        scene.collection.objects.unlink(layout)
        scene.collection.objects.link(floor)

        for pass_name in ("object_index", "position", "normal", "diffuse_color", "glossy_color", "emit"):
            setattr(scene.view_layers[0], f"use_pass_{pass_name}", False)
        scene.cycles.denoising_quality = "FAST"
        scene.cycles.denoising_prefilter = "FAST"
        scene.view_settings.view_transform = "Standard"
        scene.render.dither_intensity = 0
        if hasattr(scene.render.image_settings, "media_type"):
            scene.render.image_settings.media_type = "IMAGE"
        scene.render.image_settings.file_format = "TARGA_RAW"
        scene.render.image_settings.color_mode = "RGBA"
        scene.render.filepath = str(temporary_directory / "baseline.tga")

    def render_image(
        self, camera: Camera, sample_count: int, use_denoising: bool, window: polygons.ImageSlices | None = None
    ) -> RgbImage:
        """Render a full-size image. If `window` is set, only its pixels are traced."""
        scene, settings = self._scene, self._scene.render
        width, height = camera.size
        settings.resolution_x, settings.resolution_y = width, height
        configure_camera(scene, scene.camera, camera)
        scene.cycles.samples = sample_count
        scene.cycles.use_denoising = use_denoising
        settings.use_border = window is not None
        if window:
            rows, columns = window
            settings.border_min_x, settings.border_max_x = columns.start / width, columns.stop / width
            settings.border_min_y, settings.border_max_y = 1 - rows.stop / height, 1 - rows.start / height
        bpy.ops.render.render(scene=scene.name, write_still=True)
        return read_image(Path(settings.filepath))

    def render_people(self, tracer: CyclesTracer, scene: QualityScene, sample_count: int, denoise: bool) -> RgbImage:
        """Render only the bounding boxes of the people. All other pixels are black."""
        tracer.update_scene(scene.people, scene.lighting, scene.environment)
        image = np.zeros((*scene.camera.size[::-1], 3), np.uint8)
        for outline in scene.outlines:
            bounds = np.array([outline.min(0) - RENDER_BORDER_MARGIN_PX, outline.max(0) + RENDER_BORDER_MARGIN_PX])
            window = polygons.compute_bounding_slices(scene.camera, bounds)
            image[window] = self.render_image(scene.camera, sample_count, denoise, window)[window]
        return image

    def close(self) -> None:
        bpy.data.batch_remove([self._scene])


def build_quality_scene(frame: DrivingFrame, model_pool: ModelPool) -> QualityScene:
    spawn_map = build_spawn_map(frame)
    spec = model_pool.sample_frame_spec(spawn_map, 0)
    people = [replace(person, position=(*person.position[:2], 0.0)) for person in spec.instances]
    lighting, _ = LightEstimator(spawn_map).estimate_lighting(np.array(people[0].position), np.random.default_rng(0))
    outlines = [
        polygons.project_convex_hull(frame.camera, person.to_world(model_pool.library[person.model].hull_vertices))
        for person in people
    ]
    return QualityScene(frame.camera, people, lighting, select_environment_map(lighting, frame.image), outlines)


def trace_people(tracer: CyclesTracer, scene: QualityScene, quality: QualityPreset) -> tuple[RgbImage, Mask]:
    """Return sitesynth's image of the people with straight alpha, and their mask."""
    tracer.update_scene(scene.people, scene.lighting, scene.environment)
    layer = trace_objects(tracer, scene.camera, scene.outlines, quality, 0)
    x, y = layer.pixels.T
    image = np.zeros((*scene.camera.size[::-1], 3), np.uint8)
    image[y, x] = linear_to_srgb(layer.colour[:, :3] / layer.colour[:, 3:].clip(1e-3))
    mask = np.zeros(scene.camera.size[::-1], bool)
    mask[y, x] = layer.instance_number > 0
    return image, mask


def time_shadow_catcher(root: Path, temporary_directory: Path) -> float:
    """Return the seconds of the cheapest full-frame shadow catcher render that matches sitesynth's quality.

    Quality is the PSNR of the people's pixels, for each renderer against its own converged render. The sample count is
    found with render borders. The time excludes denoising, reading, placement, compositing and labelling.
    """
    model_pool = ModelPool(Scenario(people=(3, 3)))
    frames = islice(iter_frames(root, "train"), SCORED_FRAME_COUNT)
    scenes = [build_quality_scene(frame, model_pool) for frame in frames]
    default_quality = QUALITY_PRESETS["default"]
    reference_quality = QualityPreset(REFERENCE_SAMPLE_COUNT, REFERENCE_SAMPLE_COUNT, ())
    with CyclesTracer(model_pool.library) as tracer:
        Compositor(model_pool.library, tracer, default_quality)  # sets the tracer's ground plane and environment
        images, masks = zip(*(trace_people(tracer, scene, default_quality) for scene in scenes), strict=True)
        references, _ = zip(*(trace_people(tracer, scene, reference_quality) for scene in scenes), strict=True)
        target_psnr = compute_psnr(images, references, masks)
        report_result(f"sitesynth: {target_psnr:.1f} dB")

        baseline = ShadowCatcherRenderer(temporary_directory)
        baseline_references = [baseline.render_people(tracer, scene, REFERENCE_SAMPLE_COUNT, False) for scene in scenes]

        @cache
        def measure_baseline_psnr(sample_count: int) -> float:
            baseline_images = [baseline.render_people(tracer, scene, sample_count, True) for scene in scenes]
            return compute_psnr(baseline_images, baseline_references, masks)

        max_index = len(CANDIDATE_SAMPLE_COUNTS) - 1
        index = bisect_left(CANDIDATE_SAMPLE_COUNTS, target_psnr, hi=max_index, key=measure_baseline_psnr)
        sample_count = CANDIDATE_SAMPLE_COUNTS[index]
        report_result(f"Shadow catcher: {measure_baseline_psnr(sample_count):.1f} dB, {sample_count} samples, denoised")
        start_time = time.perf_counter()
        baseline.render_image(scenes[-1].camera, sample_count, use_denoising=False)
        seconds = time.perf_counter() - start_time
        report_result(f"  a full frame, without denoising: {seconds:.1f} s")
        baseline.close()
    return seconds


def benchmark_speed(cityscapes_root: Path, kitti_root: Path | None, temporary_directory: Path) -> None:
    """Compare `augment` with the shadow catcher baseline, both on one core."""
    available_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(available_cores)})
    cityscapes_output, kitti_output = temporary_directory / "cityscapes", temporary_directory / "kitti"
    timings = [time_augment(cityscapes_root, split, cityscapes_output) for split in ("train", "test")]
    frame_count, seconds = np.sum(timings, axis=0)
    report_changed_pixels(cityscapes_root, cityscapes_output)
    if kitti_root:
        time_augment(kitti_root, "train", kitti_output)
        report_changed_pixels(kitti_root, kitti_output)
    seconds_per_frame = seconds / frame_count
    report_result(f"augment: {seconds_per_frame:.2f} s per frame")
    baseline_seconds = time_shadow_catcher(cityscapes_root, temporary_directory)
    report_result(f"Speed-up: {baseline_seconds / seconds_per_frame:.1f}x")
    os.sched_setaffinity(0, available_cores)


def benchmark_long_run(cityscapes_root: Path, frame_count: int, temporary_directory: Path) -> None:
    """Measure time and memory on all cores, with the labelled frames repeated under new names."""
    dataset = open_source_dataset(cityscapes_root.absolute(), "train")
    repeated_root, output_directory = temporary_directory / "repeated", temporary_directory / "long"
    frame_names = dataset.list_frame_names()
    for frame_index in range(frame_count):
        frame_name = frame_names[frame_index % len(frame_names)]
        for file in dataset.get_frame_files(frame_name).values():
            link_path = repeated_root / file.replace(frame_name, f"{frame_name}_{frame_index}")
            link_path.parent.mkdir(parents=True, exist_ok=True)
            link_path.symlink_to(dataset.root / file)
    command = [*SITESYNTH_COMMAND, "augment", str(repeated_root), "--out", str(output_directory), "--device", "cpu"]
    report_result(profile_by_quarter(command, output_directory / "frames", frame_count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cityscapes", type=Path)
    parser.add_argument("--kitti", type=Path)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--frames", type=int, default=96, help="frame count of the long run (default: %(default)s)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        if "placement" in arguments.only:
            benchmark_placement(arguments.cityscapes)
        if "speed" in arguments.only:
            benchmark_speed(arguments.cityscapes, arguments.kitti, Path(temporary_directory))
        if "long" in arguments.only:
            benchmark_long_run(arguments.cityscapes, arguments.frames, Path(temporary_directory))


if __name__ == "__main__":
    main()
