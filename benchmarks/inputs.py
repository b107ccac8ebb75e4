"""Benchmark inputs of any size, derived from generated frames and cached in a directory."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from measure import SITESYNTH_COMMAND, Command, measure_commands

from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.site.site import Site
from sitesynth.common.files import write_json
from sitesynth.common.images import read_image
from sitesynth.common.video import open_video_writer

SCENE_NAME = "virat1"
FRAME_SIZE = (640, 360)
FRAME_RATE = 25
SOURCE_FRAME_COUNT = 40
GENERATE_COMMAND = [*SITESYNTH_COMMAND, "generate", "--scene", SCENE_NAME]

_SMALL_GENERATE_COMMAND = [*GENERATE_COMMAND, "--size", "{}x{}".format(*FRAME_SIZE), "--preset", "natural"]
_UNSPLIT_GENERATE_COMMAND = [*_SMALL_GENERATE_COMMAND, "--set", "output.val_share=0"]
_FRAME_FILE_SUFFIXES = {"images": ".jpg", "instances": ".png", "semantic": ".png"}
_FIRST_FRAME_STEM = "0000000"


class BenchmarkInputs:
    """Each method returns the path of an input, and creates it if `directory` does not have it yet."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)

    def ensure_source_dataset(self) -> Path:
        """Return a generated dataset of SOURCE_FRAME_COUNT small frames."""
        return self._ensure_command_output("frames", [*_SMALL_GENERATE_COMMAND, "--frames", SOURCE_FRAME_COUNT])

    def ensure_detector(self) -> Path:
        command = [
            *SITESYNTH_COMMAND,
            "train",
            "--data",
            self.ensure_source_dataset(),
            "--model",
            "one-stage",
            "--steps",
            200,
        ]
        return self._ensure_command_output("detector", command)

    def ensure_adapter(self) -> Path:
        command = [
            *SITESYNTH_COMMAND,
            "adapt",
            "train",
            "--synthetic",
            self.ensure_source_dataset(),
            "--real",
            self.ensure_source_dataset(),
            "--steps",
            20,
        ]
        return self._ensure_command_output("adapter", command)

    def ensure_video(self, duration_seconds: int) -> Path:
        """Return an MP4 file that shows another generated frame every second."""
        path = self.directory / f"{duration_seconds}.mp4"
        if not path.exists():
            images = [read_image(image_path) for image_path in sorted(self.ensure_source_dataset().glob("images/*"))]
            with open_video_writer(path, FRAME_RATE) as writer:
                for frame_index in range(FRAME_RATE * duration_seconds):
                    writer.write(images[frame_index // FRAME_RATE % len(images)])
        return path

    def prepare_indexing_command(self, frame_count: int) -> Command:
        """Return a `generate` command whose frames all exist, as copies of one, so that it only indexes them."""
        path = self._get_dataset_path(frame_count)
        if not path.exists():
            with _open_resumable_output(path) as partial_path:
                measure_commands([*_UNSPLIT_GENERATE_COMMAND, "--frames", 1, "--out", partial_path])
                _replicate_first_frame(partial_path, frame_count)
        return [*_UNSPLIT_GENERATE_COMMAND, "--frames", frame_count, "--out", path]

    def ensure_dataset(self, frame_count: int) -> Path:
        """Return an indexed dataset of `frame_count` copies of one frame."""
        path = self._get_dataset_path(frame_count)
        marker_path = path / "frames" / ".indexed"
        if not marker_path.exists():
            measure_commands(self.prepare_indexing_command(frame_count))
            marker_path.touch()
        return path

    def ensure_results(self, frame_count: int) -> Path:
        """Return a COCO results file with a slightly shifted box for each object of `ensure_dataset(frame_count)`."""
        path = self.directory / f"results-{frame_count}.json"
        if not path.exists():
            record_path = self.ensure_dataset(frame_count) / "frames" / f"{_FIRST_FRAME_STEM}.jsonl"
            _, *annotations = map(json.loads, record_path.read_text().splitlines())
            rng = np.random.default_rng(0)
            entries = [
                {
                    "image_id": image_id,
                    "category_id": annotation["category_id"],
                    "image_size": FRAME_SIZE,
                    "bbox": (annotation["bbox"] + rng.random(4)).round(1).tolist(),
                    "score": round(rng.uniform(0.5, 1), 3),
                }
                for image_id in range(1, frame_count + 1)
                for annotation in annotations
            ]
            write_json(path, entries)
        return path

    def write_ground_points(self, point_count: int) -> Path:
        """Write a CSV file of noisy pixel-to-ground correspondences for the scene's camera, at 1440x810."""
        camera = Site(read_scene_config(SCENE_NAME)).camera
        rng = np.random.default_rng(0)
        pixels = rng.uniform((0, 300), camera.size, (point_count, 2))  # below the horizon
        rays = camera.compute_rays(pixels + rng.normal(0, 0.5, pixels.shape))
        world_points = camera.position - rays * camera.position[2] / rays[:, 2:]
        path = self.directory / f"{point_count}.csv"
        np.savetxt(path, np.c_[pixels, world_points], fmt="%.3f", delimiter=",", header="u,v,x,y,z", comments="")
        return path

    def _get_dataset_path(self, frame_count: int) -> Path:
        return self.directory / f"dataset-{frame_count}"

    def _ensure_command_output(self, name: str, command: Command) -> Path:
        path = self.directory / name
        if not path.exists():
            with _open_resumable_output(path) as partial_path:
                measure_commands([*command, "--out", partial_path])
        return path


def _replicate_first_frame(dataset_directory: Path, frame_count: int) -> None:
    """Add frames 1 to `frame_count - 1`, as links to the files of frame 0 with renumbered copies of its record."""
    first_record = (dataset_directory / "frames" / f"{_FIRST_FRAME_STEM}.jsonl").read_text()
    for frame_index in range(1, frame_count):
        stem, image_id = f"{frame_index:07d}", frame_index + 1
        for subdirectory, suffix in _FRAME_FILE_SUFFIXES.items():
            (dataset_directory / subdirectory / f"{stem}{suffix}").symlink_to(f"{_FIRST_FRAME_STEM}{suffix}")
        image, *annotations = map(json.loads, first_record.replace(f"/{_FIRST_FRAME_STEM}.", f"/{stem}.").splitlines())
        entries = [image | {"id": image_id}, *(annotation | {"image_id": image_id} for annotation in annotations)]
        record = "".join(f"{json.dumps(entry)}\n" for entry in entries)
        (dataset_directory / "frames" / f"{stem}.jsonl").write_text(record)


@contextmanager
def _open_resumable_output(path: Path) -> Iterator[Path]:
    """Yield a path that is renamed to `path` on success, and that is kept for resuming otherwise."""
    partial_path = path.with_stem(f"{path.stem}-partial")
    yield partial_path
    partial_path.rename(path)
