"""Compare the speed of sitesynth and BlenderProc on 20 cars at 1440x810, each at its fastest settings above 30 dB PSNR.

    python benchmarks/versus_blenderproc.py --blenderproc-python PATH [--background IMAGE]

PATH is a Python with bpy 4.2, sitesynth and BlenderProc's dependencies, and PYTHONPATH names a checkout of its main
branch. It takes about 45 minutes on two cores. The speed of a shared machine drifts, so the two are timed alternately,
and the best round of each is compared.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from measure import SITESYNTH_COMMAND, ResourceUsage, measure_commands
from workload import BlenderProcTask, build_workload_arguments, build_workload_site, compute_psnr

from sitesynth.addon.blender.cycles.tracer import CyclesTracer
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.rendering.adaptive_sampling import QUALITY_PRESETS, QualityPreset
from sitesynth.addon.core.rendering.renderer import Renderer
from sitesynth.addon.core.site.backgrounds.loader import load_backgrounds
from sitesynth.addon.core.site.site import Site
from sitesynth.common.arrays import Array, Mask, RgbImage
from sitesynth.common.files import read_json
from sitesynth.common.images import write_image

MIN_PSNR_DB = 30.0
SCORED_FRAME_INDICES = (0, 1, 2, 3)
TIMED_FRAME_INDICES = (0, 0, 1, 2)
"""The first is a warm-up, and is not counted."""
REFERENCE_SAMPLE_COUNT = 192
DEFAULT_SAMPLE_COUNTS = (*range(1, 17), 20, 24, 32, 48)
DENOISERS = ("INTEL", None)
BORDER_MARGIN = 0.01
CORE_COUNT = len(os.sched_getaffinity(0))
JOB_SCRIPT_PATH = Path(__file__).with_name("blenderproc_job.py")


class BlenderProcSettings(NamedTuple):
    sample_count: int
    denoiser: str | None = None

    def __str__(self) -> str:
        return f"{self.sample_count} samples, denoiser {self.denoiser}"


class RenderedFrames(NamedTuple):
    images: list[Array]
    object_masks: list[Mask]


def measure_sitesynth_psnr(site: Site, background: RgbImage, seed: int) -> dict[str, float]:
    """Return the PSNR of each quality preset against a converged render, in decibels."""
    frame_specs = [sample_frame_spec(site, seed, frame_index) for frame_index in SCORED_FRAME_INDICES]
    with CyclesTracer(site.library, threads=CORE_COUNT) as tracer:

        def render_frames(quality: QualityPreset) -> RenderedFrames:
            renderer = Renderer(site, tracer, lambda _: background, quality)
            frames = [renderer.render_frame(spec) for spec in frame_specs]
            return RenderedFrames([frame.image for frame in frames], [frame.instance_id_map > 0 for frame in frames])

        reference = render_frames(QualityPreset(REFERENCE_SAMPLE_COUNT, REFERENCE_SAMPLE_COUNT, denoise_strengths=()))
        return {
            name: compute_psnr(render_frames(quality).images, reference.images, reference.object_masks)
            for name, quality in QUALITY_PRESETS.items()
        }


def measure_sitesynth_speed(arguments: argparse.Namespace, quality: str) -> ResourceUsage:
    """Return the seconds per frame of the whole command, including its start-up."""
    with tempfile.TemporaryDirectory() as output_directory:
        command = [
            *(*SITESYNTH_COMMAND, "generate", *build_workload_arguments(arguments.background), "--quality", quality),
            *("--device", "cpu", "--seed", arguments.seed, "--frames", arguments.frames, "--out", output_directory),
        ]
        usage = measure_commands(command)
        coco_paths = [Path(output_directory, f"{split}.json") for split in ("train", "val")]
        annotation_count = sum(len(read_json(path)["annotations"]) for path in coco_paths)
    print(f"  sitesynth, {quality} quality: {annotation_count / arguments.frames:.1f} cars per frame", flush=True)
    return ResourceUsage(usage.seconds / arguments.frames, usage.megabytes)


class BlenderProcRunner:
    """Renders the workload with BlenderProc, in subprocesses of `python_path`."""

    def __init__(self, python_path: str, working_directory: Path, background: RgbImage, scene_seed: int) -> None:
        self._python_path = python_path
        self._working_directory = working_directory
        self._scene_seed = scene_seed
        write_image(working_directory / "background.png", background)

    def find_fastest_settings(self, sample_counts: Sequence[int]) -> dict[BlenderProcSettings, float]:
        """For each denoiser, find the first of `sample_counts` that reaches MIN_PSNR_DB. Return their PSNRs."""
        masks = self._render_frames(BlenderProcSettings(sample_count=1)).object_masks
        reference = self._render_frames(
            BlenderProcSettings(REFERENCE_SAMPLE_COUNT),
            cycles_seed=1,
            borders=[compute_render_border(mask) for mask in masks],  # only to shorten this render
        )
        psnr_by_settings = {}
        for denoiser in DENOISERS:
            for sample_count in sample_counts:
                settings = BlenderProcSettings(sample_count, denoiser)
                psnr_db = compute_psnr(self._render_frames(settings).images, reference.images, masks)
                print(f"  BlenderProc, {settings}: {psnr_db:.1f} dB", flush=True)
                if psnr_db >= MIN_PSNR_DB:
                    psnr_by_settings[settings] = psnr_db
                    break
        return psnr_by_settings

    def measure_speed(self, settings: BlenderProcSettings, process_count: int) -> ResourceUsage:
        """Return the seconds per frame of concurrent processes, excluding their start-up and their first frames."""
        with tempfile.TemporaryDirectory() as output_directory:
            tasks = [
                BlenderProcTask(
                    output_prefix=f"{output_directory}/{process_index}",
                    scene_seed=self._scene_seed,
                    frame_indices=TIMED_FRAME_INDICES,
                    sample_count=settings.sample_count,
                    denoiser=settings.denoiser,
                    thread_count=CORE_COUNT // process_count,
                    is_timed=True,
                )
                for process_index in range(process_count)
            ]
            usage = self._run_tasks(tasks)
            mean_seconds = np.mean([read_json(Path(f"{task.output_prefix}.json"))[1:] for task in tasks])
        return ResourceUsage(float(mean_seconds) / process_count, usage.megabytes)

    def _render_frames(self, settings: BlenderProcSettings, **task_fields: Any) -> RenderedFrames:
        task = BlenderProcTask(
            output_prefix=str(self._working_directory / "scored"),
            scene_seed=self._scene_seed,
            frame_indices=SCORED_FRAME_INDICES,
            sample_count=settings.sample_count,
            denoiser=settings.denoiser,
            thread_count=CORE_COUNT,
            **task_fields,
        )
        self._run_tasks([task])
        frames = [dict(np.load(f"{task.output_prefix}-{frame_index}.npz")) for frame_index in task.frame_indices]
        return RenderedFrames([frame["image"][..., :3] for frame in frames], [frame["mask"] for frame in frames])

    def _run_tasks(self, tasks: Sequence[BlenderProcTask]) -> ResourceUsage:
        command = [self._python_path, JOB_SCRIPT_PATH, self._working_directory]
        commands = [[*command, json.dumps(asdict(task))] for task in tasks]
        return measure_commands(*commands, environment=os.environ | {"USE_EXTERNAL_BPY_MODULE": "1"})


def compute_render_border(mask: Mask) -> list[float]:
    """Return the (min x, min y, max x, max y) around `mask`, in [0, 1] from the bottom-left corner."""
    points = np.argwhere(mask[::-1])[:, ::-1] / mask.shape[::-1]
    return np.clip([*points.min(0) - BORDER_MARGIN, *points.max(0) + BORDER_MARGIN], 0, 1).tolist()


def print_results(usages_by_name: Mapping[str, Sequence[ResourceUsage]]) -> None:
    """Print the time of each round, and the speed-up of the best round over BlenderProc's best."""
    best_seconds = {name: min(usage.seconds for usage in usages) for name, usages in usages_by_name.items()}
    baseline_seconds = min(seconds for name, seconds in best_seconds.items() if name.startswith("BlenderProc"))
    for name, usages in usages_by_name.items():
        round_times = ", ".join(f"{usage.seconds:.2f}" for usage in usages)
        speed_up = baseline_seconds / best_seconds[name]
        print(f"{name:76} {round_times} s per frame {usages[0].megabytes:5.0f} MB {speed_up:5.1f}x")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--blenderproc-python", required=True, metavar="PATH")
    parser.add_argument("--background", type=Path, metavar="IMAGE")
    parser.add_argument("--frames", type=int, default=100, help="the number of frames that sitesynth is timed on")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument(
        "--samples", type=int, nargs="+", default=DEFAULT_SAMPLE_COUNTS, help="the sample counts to try in BlenderProc"
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    site = build_workload_site(arguments.background)
    background = next(load_backgrounds(site))
    psnr_by_quality = measure_sitesynth_psnr(site, background, arguments.seed)
    print("sitesynth's PSNR:", ", ".join(f"{name} {psnr_db:.1f} dB" for name, psnr_db in psnr_by_quality.items()))
    fastest_quality = next(name for name, psnr_db in psnr_by_quality.items() if psnr_db >= MIN_PSNR_DB)

    with tempfile.TemporaryDirectory(dir="/dev/shm") as working_directory:  # BlenderProc's default location
        runner = BlenderProcRunner(arguments.blenderproc_python, Path(working_directory), background, arguments.seed)
        measurements: dict[str, Callable[[], ResourceUsage]] = {}
        for settings, psnr_db in runner.find_fastest_settings(arguments.samples).items():
            for process_count in sorted({1, CORE_COUNT}):
                name = f"BlenderProc, {settings}, {process_count} process(es), {psnr_db:.1f} dB"
                measurements[name] = partial(runner.measure_speed, settings, process_count)
        for quality in dict.fromkeys((fastest_quality, "default")):
            name = f"sitesynth, {quality} quality, {psnr_by_quality[quality]:.1f} dB"
            measurements[name] = partial(measure_sitesynth_speed, arguments, quality)

        usages_by_name: dict[str, list[ResourceUsage]] = {name: [] for name in measurements}
        for _ in range(arguments.rounds):
            for name, run_measurement in measurements.items():
                usages_by_name[name].append(run_measurement())
    print_results(usages_by_name)


if __name__ == "__main__":
    main()
