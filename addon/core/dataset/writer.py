"""The files of a generated dataset. docs/reference/dataset.md describes the format."""

import os
from dataclasses import asdict, dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from ....common.arrays import RgbImage
from ....common.files import write_atomic
from ....common.images import encode_image, read_image
from ..config.schema import OutputConfig
from ..rendering.renderer import RenderedFrame
from .annotations import FrameLabels
from .directory import BACKGROUND_DIRECTORY_NAME, RECORD_DIRECTORY_NAME, format_background_name
from .indexing.group import IndexGroup, StoredFrame
from .records import format_frame_name, write_record

MAX_FRAMES = 5_000_000
SPLITS = ("train", "val")

_INDEX_DESCRIPTION = "Synthetic images, rendered and labelled by sitesynth"
_MAX_SPLIT_DENOMINATOR = 10_000


@dataclass(frozen=True)
class DatasetWriter:
    """Writes generated frames to a dataset directory, and lists those that it has.

    Attributes:
        root: The dataset directory.
        output: The `[output]` table of the scene.
        temporary_directory: Where files are written before they are renamed.
    """

    root: Path
    output: OutputConfig
    temporary_directory: Path

    def get_frame_files(self, frame_index: int) -> dict[str, str]:
        """Return the image files of a frame, relative to the root, by their keys in its COCO image entry."""
        return _get_frame_files(frame_index, self.output)

    def get_record_path(self, frame_index: int) -> Path:
        return self.root / _get_record_file(frame_index)

    def get_split(self, frame_index: int) -> str:
        return _get_frame_split(frame_index, self.output)

    def list_complete_frames(self) -> list[int]:
        """List the indices of the frames whose files all exist. It only lists directories, so it can be polled."""
        frame_indices = _list_frame_indices(self.get_record_path(0))
        for file_name in self.get_frame_files(0).values():
            frame_indices &= _list_frame_indices(self.root / file_name)
        return sorted(frame_indices)

    def write_frame(self, frame_index: int, frame: RenderedFrame, labels: FrameLabels) -> None:
        """Write the images of a frame and then its record, so that a frame with a record is complete."""
        spec, files = frame.spec, self.get_frame_files(frame_index)
        images = {
            "file_name": frame.image,
            "instances_file": labels.instance_mask,
            "semantic_file": labels.semantic_mask,
            "depth_file": frame.depth,
        }
        for key, file_name in files.items():
            jpeg_quality = spec.effects.jpeg_quality if key == "file_name" else None
            content = encode_image(images[key], Path(file_name).suffix, jpeg_quality)
            write_atomic(self.root / file_name, content, self.temporary_directory)

        image_id = frame_index + 1
        image_entry: dict[str, Any] = {
            "id": image_id,
            "width": spec.camera.size[0],
            "height": spec.camera.size[1],
            **files,
            "camera": spec.camera.to_json(),
            "background": None if spec.has_random_background else spec.background_index,
            "placement": [asdict(placement_count) for placement_count in spec.placement_counts],
        }
        if clip_frame := spec.clip_frame:
            image_entry |= {
                "clip": clip_frame.clip_index,
                "clip_frame": clip_frame.frame_index,
                "time_s": round(clip_frame.time_s, 6),
                "fps": clip_frame.frame_rate,
                "conflicts": [asdict(conflict) for conflict in clip_frame.conflicts],
            }
        annotations = [{"image_id": image_id} | annotation for annotation in labels.annotations]
        write_record(
            self.get_record_path(frame_index),
            image_entry,
            annotations,
            self.temporary_directory,
            custom_categories=labels.custom_categories,
        )

    def read_background(self, background_index: int) -> RgbImage:
        return read_image(self.root / BACKGROUND_DIRECTORY_NAME / format_background_name(background_index))


def read_generated_group(root: Path, output: OutputConfig) -> IndexGroup:
    """List the records of a generated dataset."""
    frames = []
    for frame_index in sorted(_list_frame_indices(root / _get_record_file(0))):
        files = _get_frame_files(frame_index, output)
        frames.append(
            StoredFrame(
                name=format_frame_name(frame_index),
                record_file=_get_record_file(frame_index),
                file_name=files["file_name"],
                files=tuple(files.values()),
                index_name=f"{_get_frame_split(frame_index, output)}.json",
            )
        )
    return IndexGroup(root, None, {f"{split}.json": _INDEX_DESCRIPTION for split in SPLITS}, frames)


def assign_split(frame_index: int, val_fraction: float) -> str:
    """Return "train" or "val". Validation frames are evenly spaced, so extending a run changes no frame's split."""
    fraction = _convert_to_fraction(val_fraction)
    numerator, denominator = fraction.numerator, fraction.denominator
    return "val" if (frame_index + 1) * numerator // denominator > frame_index * numerator // denominator else "train"


def _get_frame_split(frame_index: int, output: OutputConfig) -> str:
    """Assign whole clips, since a clip's frames are near-duplicates of each other."""
    return assign_split(frame_index // output.frames_per_clip, output.val_fraction)


@cache
def _convert_to_fraction(value: float) -> Fraction:
    return Fraction(value).limit_denominator(_MAX_SPLIT_DENOMINATOR)


def _get_frame_files(frame_index: int, output: OutputConfig) -> dict[str, str]:
    name = format_frame_name(frame_index)
    files = {
        "file_name": f"images/{name}.{output.images}",
        "instances_file": f"instances/{name}.png",
        "semantic_file": f"semantic/{name}.png",
    }
    if output.depth:
        files["depth_file"] = f"depth/{name}.tif"
    return files


def _get_record_file(frame_index: int) -> str:
    return f"{RECORD_DIRECTORY_NAME}/{format_frame_name(frame_index)}.jsonl"


def _list_frame_indices(example_path: Path) -> set[int]:
    """Return the frame indices of the files that have the directory and the suffix of `example_path`."""
    directory, suffix = example_path.parent, example_path.suffix
    names = os.listdir(directory) if directory.is_dir() else []  # noqa: PTH208 (a Path per file is slow)
    stems = (name.removesuffix(suffix) for name in names if name.endswith(suffix))
    return {int(stem) for stem in stems if stem.isdecimal() and stem == format_frame_name(int(stem))}
