"""Measure the speed of `track` on a 15 fps video, or its memory over a long one. Requires Linux.

    PYTHONPATH=tests taskset -c 0,1 python benchmarks/tracking_throughput.py speed FIT FRAMES [--seconds S]
    PYTHONPATH=tests python benchmarks/tracking_throughput.py memory [--minutes M]

`speed` plays the consecutive images in FRAMES forwards and backwards at 960 pixels of width, and times the whole
command. `memory` tracks drawn traffic and parked cars with a detector that costs nothing, and samples its own memory.
"""

import argparse
import itertools
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import SITESYNTH_COMMAND, measure_commands, read_resident_megabytes
from support.tracking import SMALL_SCENE, BlobDetector, draw_cars

from sitesynth.common.arrays import RgbImage
from sitesynth.common.datasets.records import Detection
from sitesynth.common.footage import Footage
from sitesynth.common.video import open_video_writer
from sitesynth.headless.pipelines.track.config import TrackConfig
from sitesynth.headless.pipelines.track.pipeline import run_track

FRAME_RATE = 15
FRAME_WIDTH_PX = 960
CLIP_SECONDS = 60
CAR_PERIOD_S = 6
CAR_SPEED_M_PER_S = 8
PARKED_POSES = [(-7, 22), (-9, 32), (8, 24), (10, 34)]
MEMORY_SAMPLE_COUNT = 6


class SamplingDetector(BlobDetector):
    """Records the resident memory after each part of the footage."""

    def __init__(self, frame_count: int) -> None:
        super().__init__()
        self.megabytes: dict[int, int] = {}
        self._frame_count = frame_count

    def detect(self, image: RgbImage, frame_index: int) -> list[Detection]:
        self.megabytes[frame_index * MEMORY_SAMPLE_COUNT // self._frame_count] = round(read_resident_megabytes())
        return super().detect(image, frame_index)


def measure_speed(fit: Path, frames_directory: Path, seconds: int, directory: Path) -> None:
    footage = Footage(frames_directory)
    size = FRAME_WIDTH_PX, round(FRAME_WIDTH_PX * footage.size[1] / footage.size[0])
    indices = itertools.cycle([*range(footage.frame_count), *range(footage.frame_count - 2, 0, -1)])
    frame_count = seconds * FRAME_RATE
    with open_video_writer(directory / "clip.mp4", FRAME_RATE) as writer:
        for frame in footage.iter_frames(itertools.islice(indices, frame_count), size):
            writer.write(frame.image)
    usage = measure_commands([*SITESYNTH_COMMAND, "track", fit, directory / "clip.mp4", "--out", directory / "out"])
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(
        f"{frame_count} frames of {size[0]}x{size[1]}, with start-up and all outputs: "
        f"{frame_count / usage.seconds:.1f} fps, {1000 * cpu_seconds / frame_count:.0f} CPU ms per frame, "
        f"{usage.megabytes:.0f} MB"
    )


def measure_memory(minutes: int, directory: Path) -> None:
    clip_path = directory / "clip.mp4"
    with open_video_writer(clip_path, FRAME_RATE) as writer:
        for time_s in np.arange(CLIP_SECONDS * FRAME_RATE) / FRAME_RATE:
            distance_m = CAR_SPEED_M_PER_S * (time_s % CAR_PERIOD_S)
            writer.write(draw_cars([(-2.5, 62 - distance_m), (2.5, 14 + distance_m), *PARKED_POSES]))
    (directory / "clips").mkdir()
    for index in range(minutes):
        (directory / "clips" / f"{index}.mp4").hardlink_to(clip_path)
    (directory / "scene.toml").write_text(SMALL_SCENE)

    detector = SamplingDetector(minutes * CLIP_SECONDS * FRAME_RATE)
    config = TrackConfig.from_options(
        model=directory, footage=directory / "clips", output_directory=directory / "out", scene=directory / "scene.toml"
    )
    start_cpu_s = time.process_time()
    result = run_track(config, detector)
    print(
        f"{result.frame_count} frames, {result.track_count} tracks of "
        f"{2 * minutes * CLIP_SECONDS // CAR_PERIOD_S + len(PARKED_POSES)} cars: "
        f"{1000 * (time.process_time() - start_cpu_s) / result.frame_count:.1f} CPU ms per frame\n"
        f"MB after each of {MEMORY_SAMPLE_COUNT} parts: {list(detector.megabytes.values())}; "
        f"peak with all outputs: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    subparsers = parser.add_subparsers(dest="measurement", required=True)
    speed_parser = subparsers.add_parser("speed")
    speed_parser.add_argument("fit", type=Path)
    speed_parser.add_argument("frames", type=Path)
    speed_parser.add_argument("--seconds", type=int, default=120)
    subparsers.add_parser("memory").add_argument("--minutes", type=int, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if arguments.measurement == "speed":
            measure_speed(arguments.fit, arguments.frames, arguments.seconds, Path(directory))
        else:
            measure_memory(arguments.minutes, Path(directory))


if __name__ == "__main__":
    main()
