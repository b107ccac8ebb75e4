"""Measure how long the panel's operators block the window, on typical and large inputs, in the bpy module.

    python benchmarks/panel.py DIRECTORY [--model FILE] [--streets CITYSCAPES]

Generated inputs are cached in DIRECTORY, as for scaling.py.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from inputs import BenchmarkInputs

import sitesynth
from sitesynth.addon.blender.viewport import objects, state
from sitesynth.addon.ui.actions import preload
from sitesynth.common.images import read_image, resize_image, write_image

SPAWN_REPEAT_COUNT = 10


def measure_cpu_seconds() -> np.ndarray:
    """Return the CPU time of this process with its finished children, and that of the main thread alone."""
    return np.array([sum(os.times()[:4]), time.thread_time()])


def time_operator(label: str, operator: Callable[..., object], repeat_count: int = 1, **properties: Any) -> None:
    """Print the median CPU time of `operator`, including the depsgraph update that precedes a redraw.

    Only the main thread's part blocks the window. It is the sum of the operator's blocks, so it bounds the longest.
    """
    durations = []
    for _ in range(repeat_count):
        start_seconds = measure_cpu_seconds()
        operator(**properties)
        bpy.context.view_layer.update()
        durations.append(measure_cpu_seconds() - start_seconds)
    total_seconds, main_thread_seconds = np.median(durations, axis=0)
    print(f"{label:44} {total_seconds:6.2f} s, of which main thread {main_thread_seconds:5.2f} s", flush=True)


def set_object_counts(scene: Any, counts: tuple[int, int]) -> None:
    """Set a fixed count for each of the two populations, and no distractors."""
    scene.sitesynth.randomize.distractors.count = 0, 0
    for population, count in zip(scene.sitesynth.populations, counts, strict=True):
        population.count = count, count


def benchmark_spawning(ops: Any, scene: Any) -> None:
    time_operator("Load Scene", ops.load_scene, filepath="virat2")
    typical_counts, large_counts = (20, 10), (200, 100)
    set_object_counts(scene, typical_counts)
    time_operator("Spawn, with no model built", ops.spawn)
    list(preload.build_models(state.get_partial_scene(scene)))  # a window does this in a thread, while it is idle
    ops.clear()
    bpy.data.orphans_purge(do_recursive=True)
    time_operator("First Spawn after preloading", ops.spawn)
    for counts in (typical_counts, large_counts):
        set_object_counts(scene, counts)
        time_operator(f"Spawn, {sum(counts)} objects", ops.spawn, SPAWN_REPEAT_COUNT)
        time_operator(f"Reroll, {sum(counts)} objects", ops.reroll, SPAWN_REPEAT_COUNT)
        print(f"  {len(objects.list_spawned_objects(scene))} placed")


def benchmark_imports(ops: Any, inputs: BenchmarkInputs, model_path: Path | None) -> None:
    ops.load_scene(filepath="virat1")
    for frame_count in (2000, 100_000):
        time_operator(
            f"Import Detections, {frame_count:,} frames", ops.lift, filepath=str(inputs.ensure_results(frame_count))
        )
    if model_path:
        time_operator("Import Models", ops.import_models, filepath=str(model_path.absolute()))


def benchmark_backgrounds(ops: Any, inputs: BenchmarkInputs, temporary_directory: Path) -> None:
    image = read_image(inputs.ensure_source_dataset() / "images" / "0000000.jpg")
    for width, height in ((1280, 720), (3840, 2160)):
        photo_path = temporary_directory / f"{width}x{height}.jpg"
        write_image(photo_path, resize_image(image, (width, height)))
        ops.start_over()
        time_operator(f"Load Photo, {width}x{height}", ops.load_background, filepath=str(photo_path))
        ops.load_scene(filepath="virat1")
        ops.load_background(filepath=str(photo_path))
        time_operator(f"Texture Layout, {width}x{height}", ops.texture_layout)
    for minutes in (1, 60):
        ops.start_over()
        time_operator(
            f"Load Video, {minutes} min", ops.load_background, filepath=str(inputs.ensure_video(60 * minutes))
        )


def benchmark_driving_frame(ops: Any, cityscapes_root: Path) -> None:
    image_path = min(cityscapes_root.absolute().glob("leftImg8bit/train/*/*"))
    time_operator("Load Driving Frame", ops.load_frame, filepath=str(image_path))
    time_operator("Spawn in the driving frame", ops.spawn_in_frame)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", type=Path, help="a car model with about 200,000 triangles")
    parser.add_argument("--streets", type=Path, help="the root of a Cityscapes dataset")
    arguments = parser.parse_args()
    inputs = BenchmarkInputs(arguments.directory.absolute())
    sitesynth.register()
    ops = bpy.ops.sitesynth
    benchmark_spawning(ops, bpy.context.scene)
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["SITESYNTH_CACHE"] = temporary_directory
        benchmark_imports(ops, inputs, arguments.model)
        benchmark_backgrounds(ops, inputs, Path(temporary_directory))
        if arguments.streets:
            benchmark_driving_frame(ops, arguments.streets)
    sitesynth.unregister()


if __name__ == "__main__":
    main()
