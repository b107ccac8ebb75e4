"""The commands, on datasets whose indexes were edited by hand or whose shards are incomplete."""

import pytest
from support.commands import run_cli
from support.files import read_json
from support.stored_datasets import (
    AUGMENT_OPTIONS,
    SCENE_PATH,
    SOURCE_DIRECTORY,
    copy_dataset,
    delete_image,
    edit_index,
    read_labels,
)

pytestmark = pytest.mark.blender

COMMANDS = {
    "finished": ("generate", "--scene", SCENE_PATH, "--frames", 6, "--workers", 1),
    "augmented": ("augment", SOURCE_DIRECTORY, *AUGMENT_OPTIONS),
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "new_frame_count"), [("finished", 2), ("augmented", 1)])
def test_commands_keep_edits(name, new_frame_count, tmp_path):
    root = copy_dataset(name, tmp_path / "dataset")
    with edit_index(root / "train.json") as content:
        deleted_file = delete_image(content, 1)
        del content["annotations"][0]
    edited_labels = read_labels(root)
    run_cli(*COMMANDS[name], "--out", root)
    labels = read_labels(root)
    assert len(labels) == len(edited_labels) + new_frame_count
    assert labels.items() >= edited_labels.items()
    assert deleted_file not in (root / "train.json").read_text()
    assert read_json(root / "train.json")["annotations"][0] == content["annotations"][0]

    run_cli("merge", root, "--out", tmp_path / "merged")
    run_cli("export", tmp_path / "merged", "--format", "kitti", "--out", tmp_path / "kitti")
    assert read_labels(tmp_path / "merged") == labels
    assert len(list((tmp_path / "kitti" / "training" / "label_2").iterdir())) == len(labels)


@pytest.mark.parametrize("name", COMMANDS)
def test_invalid_index_stops_the_command_before_rendering(name, tmp_path):
    root = copy_dataset(name, tmp_path / "dataset")
    record_paths = set(root.rglob("*.jsonl"))
    content = (root / "train.json").read_bytes()[:-20]
    (root / "train.json").write_bytes(content)
    result = run_cli(*COMMANDS[name], "--out", root, status=1)
    assert "train.json: not valid JSON" in result.stderr
    assert (root / "train.json").read_bytes() == content
    assert set(root.rglob("*.jsonl")) == record_paths


@pytest.mark.parametrize(("name", "missing_frames"), [("finished", "0000001, 0000002"), ("augmented", "town/town_1")])
def test_merge_names_frames_of_other_shards(name, missing_frames, tmp_path):
    run_cli(*COMMANDS[name], "--shard", "0/6", "--out", tmp_path / "shard")
    result = run_cli("merge", tmp_path / "shard", "--out", tmp_path / "merged", status=1)
    assert f"are missing: {missing_frames}" in result.stderr
