"""`sitesynth study` from data generation to the results table."""

import csv
import json
import shutil
from pathlib import Path

import pytest

pytest.importorskip("torch")

from support.commands import run_cli
from support.driving_frames import write_cityscapes
from support.files import read_directory_contents, read_json
from support.training import TINY_SCENE

from sitesynth.headless.pipelines.study.fixed_camera import EXPERIMENTS

pytestmark = [pytest.mark.blender, pytest.mark.slow, pytest.mark.torch]

TINY_TRAIN_OPTIONS = ["--train-set=backbone=test_resnet", "--train-set=init=scratch", "--train-set=window=64"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_split_dataset(annotations_path, directory):
    """Copy a dataset of six images, with four in train.json and two in val.json."""
    shutil.copytree(annotations_path.parent, directory)
    content = read_json(annotations_path)
    for split, image_ids in (("train", {1, 2, 3, 4}), ("val", {5, 6})):
        images = [entry for entry in content["images"] if entry["id"] in image_ids]
        annotations = [entry for entry in content["annotations"] if entry["image_id"] in image_ids]
        (directory / f"{split}.json").write_text(json.dumps(content | {"images": images, "annotations": annotations}))


def count_distinct_train_settings(manifests):
    return len({json.dumps(manifest["settings"] | {"label_digest": 0, "image_digest": 0}) for manifest in manifests})


def test_comparison_study_checks_splits_trains_all_variants_and_resumes(tiny_data):
    write_split_dataset(tiny_data, Path("real"))
    exact_results = [entry | {"score": 1} for entry in read_json(Path("real/val.json"))["annotations"]]
    Path("exact.json").write_text(json.dumps(exact_results))
    Path("scene.toml").write_text(TINY_SCENE)
    arguments = ["study", "comparison", "--scene", "scene.toml", "--frames", 2, "--seeds", 1, "--jobs", 1, "--steps", 2]
    arguments += [*TINY_TRAIN_OPTIONS, "--baseline", "exact.json", "--out", "study"]

    assert "disjoint training and test splits" in run_cli(*arguments, "--real", tiny_data, status=1).stderr

    first_run = run_cli(*arguments, "--real", "real")
    rows = list(csv.DictReader(Path("study/results.csv").read_text(encoding="utf-8").splitlines()))
    assert [row["model"] for row in rows] == ["COCO", *(variant.name for variant in EXPERIMENTS["comparison"])]
    assert float(rows[0]["AP"]) == pytest.approx(100)
    assert all(row["MedErr"] for row in rows)
    manifests = {path.parent.name: read_json(path) for path in Path("study/runs").glob("*/training.json")}
    dataset_names = {name: Path(manifest["data"][0]).parent.name for name, manifest in manifests.items()}
    assert dataset_names["SS-finetune-0"] == "baseline"
    assert dataset_names["SS+DR-finetune-0"] == "full"
    assert dataset_names["Real-0"] == "real"
    assert manifests["Real-0"]["settings"]["label_digest"] != manifests["Real-0.5-0"]["settings"]["label_digest"]
    assert count_distinct_train_settings(manifests.values()) == 1

    original_outputs = read_directory_contents(Path("study"), "runs", "results")
    Path("study/scores/Real-0.json").unlink()
    second_run = run_cli(*arguments, "--real", "real")
    assert second_run.stdout == first_run.stdout
    assert "1 of 1: Real-0" in second_run.stderr
    assert read_directory_contents(Path("study"), "runs", "results") == original_outputs

    assert "steps is 3" in run_cli(*arguments, "--real", "real", "--steps", 3, status=1).stderr


def test_insertion_study_trains_all_rows_with_the_same_settings():
    pytest.importorskip("bpy")
    for split in ("train", "val"):
        write_cityscapes(Path("cityscapes"), split=split)
    arguments = ["study", "insertion", "--real", "cityscapes", "--seeds", 1, "--steps", 1, "--jobs", 1]
    arguments += [*TINY_TRAIN_OPTIONS, "--train-set=size=96", "--out", "study"]
    arguments += ["--adapt-set", "steps=2", "--adapt-set", "pretrained=false"]

    assert "--frames does not apply" in run_cli(*arguments, "--frames", 5, status=1).stderr
    assert "unknown key 'stpes'" in run_cli(*arguments, "--adapt-set", "stpes=2", status=1).stderr
    assert not Path("study").exists()

    lines = run_cli(*arguments).stdout.splitlines()
    assert lines[0] == "| Model | AP | AP50 | AP person | AP50 person | Accuracy | mIoU | IoU person |"
    assert [line.split(" | ")[0] for line in lines[2:5]] == ["| Real", "| Real+inserted", "| Real+adapted"]
    for model in ("mask-rcnn", "deeplab"):
        manifests = [read_json(path) for path in sorted(Path("study/runs").glob(f"*-{model}-0/training.json"))]
        assert [Path(manifest["data"][0]).parts[-3] for manifest in manifests] == ["adapted", "inserted", "cityscapes"]
        assert count_distinct_train_settings(manifests) == 1
    inserted_files = read_directory_contents(Path("study/data/inserted"))
    adapted_files = read_directory_contents(Path("study/data/adapted"))
    changed_names = [name for name in inserted_files if inserted_files[name] != adapted_files[name]]
    assert [name.split("/")[0] for name in changed_names] == ["leftImg8bit"]
