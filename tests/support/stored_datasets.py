"""Small datasets written by release 0.5.0, and helpers that edit and extend them without rendering."""

import json
import shutil
from contextlib import contextmanager

import numpy as np

from sitesynth.addon.core.dataset.directory import lock_dataset_shard
from sitesynth.addon.core.dataset.export import export_dataset
from sitesynth.addon.core.dataset.exporters.source import open_dataset_source
from sitesynth.addon.core.dataset.merge import merge_datasets
from sitesynth.addon.core.dataset.reader import DatasetReader
from sitesynth.addon.core.dataset.records import read_record, write_record
from sitesynth.addon.core.dataset.run import GenerateRun
from sitesynth.addon.core.dataset.split_records import SplitRecords
from sitesynth.addon.core.dataset.writer import DatasetWriter
from sitesynth.common.images import read_label_image
from support.files import RELEASE_0_5_0_DATA, save_image

DATA_DIRECTORY = RELEASE_0_5_0_DATA / "dataset"
SCENE_PATH = DATA_DIRECTORY / "scene.toml"
SOURCE_DIRECTORY = DATA_DIRECTORY / "streets"
AUGMENT_OPTIONS = ("--place", "person-3,9,0,90", "--workers", 1)
"""With `SOURCE_DIRECTORY`, those that wrote "augmented"."""


def copy_dataset(name, target):
    """Copy "finished" (4 frames, the last in val), "stopped" (2 frames, no index) or "augmented" (2 of 3 frames)."""
    return shutil.copytree(DATA_DIRECTORY / name, target, copy_function=shutil.copyfile)


def export_directory(root, *arguments, **options):
    return export_dataset(open_dataset_source(root), *arguments, **options)


def is_augmented(root):
    return (root / "frames" / "train").is_dir()


@contextmanager
def open_generate_run(root):
    dataset = DatasetReader(root)
    with lock_dataset_shard(root, "test") as temporary_directory:
        yield GenerateRun(
            DatasetWriter(root, dataset.output, temporary_directory),
            ["car", *(dataset.custom_categories or ["person"])],
            1,
        )


def finalize_indexes(root, expected_count=0):
    """Do what `generate` or `augment` does after rendering. `expected_count` is the size of a sharded run."""
    if is_augmented(root):
        with lock_dataset_shard(root, "test") as temporary_directory:
            names = [f"town/town_{index}" for index in range(expected_count)]
            return SplitRecords(root, "train").finalize_split(temporary_directory, names)
    with open_generate_run(root) as run:
        return run.finalize(range(expected_count))


def remove_indexes(root):
    for path in {*root.glob("train*"), *root.glob("val.json"), *root.glob("*.html"), *root.glob("*.jsonl")}:
        path.unlink()


def get_frame_stem(root, frame_index):
    return f"town_{frame_index}" if is_augmented(root) else f"{frame_index:07d}"


def list_frame_files(root, frame_index):
    return [path for path in root.rglob(f"{get_frame_stem(root, frame_index)}*") if path.is_file()]


def remove_frame(root, frame_index):
    for path in list_frame_files(root, frame_index):
        path.unlink()


def add_frame(root, frame_index):
    """Copy frame 0 as if a worker had rendered it under another index."""
    old_stem, new_stem = get_frame_stem(root, 0), get_frame_stem(root, frame_index)
    for path in list_frame_files(root, 0):
        content = path.read_bytes()
        if path.suffix == ".jsonl":
            content = content.replace(f"/{old_stem}".encode(), f"/{new_stem}".encode())
            for key in (b'{"id": %d,', b'{"image_id": %d,'):
                content = content.replace(key % 1, key % (frame_index + 1))
        path.with_name(path.name.replace(old_stem, new_stem)).write_bytes(content)


@contextmanager
def edit_index(path):
    """Yield the content of an index file, and write it back as an annotation tool would."""
    content = json.loads(path.read_bytes())
    yield content
    path.write_text(json.dumps(content, indent=2))


def delete_image(content, position):
    """Delete an image and its annotations from the content of an index, and return its file name."""
    image = content["images"].pop(position)
    content["annotations"] = [entry for entry in content["annotations"] if entry["image_id"] != image["id"]]
    return image["file_name"]


def read_labels(root):
    """Return the split and the (category, box) pairs of each image, by file name, as `api.read` gives them."""
    return {
        frame.image["file_name"]: (
            frame.split,
            [(frame.get_category(entry), entry["bbox"]) for entry in frame.annotations],
        )
        for frame in DatasetReader(root)
    }


def merge_single_category_runs(directory):
    """Merge two runs of 4 frames that show both cars and people. The first labels only cars, the second only people."""
    for category_id, name in enumerate(("car", "person"), 1):
        root = copy_dataset("finished", directory / f"{name} run")
        (root / "adaptation.json").write_text(name)  # makes the runs differ
        for index_name in ("train.json", "val.json"):
            with edit_index(root / index_name) as content:
                content["categories"] = [entry for entry in content["categories"] if entry["id"] == category_id]
                content["annotations"] = [
                    entry for entry in content["annotations"] if entry["category_id"] == category_id
                ]
    merge_datasets([directory / "car run", directory / "person run"], directory / "merged")
    return directory / "merged"


def write_custom_dataset(root, category):
    """Write "finished" as a run of its own, in which the people are objects of the custom `category`."""
    copy_dataset("finished", root)
    manifest = json.loads((root / "run.json").read_text())
    manifest["digests"]["models"] = category
    (root / "run.json").write_text(json.dumps(manifest))
    for path in (root / "frames").iterdir():
        entries = read_record(path)
        annotations = [
            entry | {"category_id": 8} if entry["category_id"] == 2 else entry for entry in entries.annotations
        ]
        write_record(path, entries.image, annotations, root, custom_categories=[category])
        mask = read_label_image(root / entries.image["semantic_file"])
        save_image(root / entries.image["semantic_file"], np.where(mask == 2, 8, mask).astype(np.uint8))
    remove_indexes(root)
    finalize_indexes(root)
    return root
