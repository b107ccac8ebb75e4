"""Fits that release 0.5.0 wrote.

fits.tar.xz has the inputs, a finished fit, and copies of its directory from three moments of the run: after rendering
three frames, after caching four teacher frames, and after the first step of the final training run. The teacher and
the initial weights are the finished run of the detector archive. Reports, contact sheets and the finished fit's
training runs are omitted for size.
"""

import shutil
from pathlib import Path

import pytest

pytest.importorskip("torch")

from support.files import read_directory_contents, read_json
from support.tiny_fit import LEGACY_TRAIN_OVERRIDES, TINY_MODEL_NAME, TRAIN_OVERRIDES, extract_fit_inputs, run_tiny_fit

from sitesynth.common.errors import SitesynthError
from sitesynth.evaluation.inference.loading import load_predictor
from sitesynth.evaluation.models.checkpoint import read_model_checkpoint
from sitesynth.headless.pipelines.fit.stages import Stage
from sitesynth.headless.pipelines.fit.teacher_inference import TeacherPredictionCache

pytestmark = pytest.mark.torch


@pytest.fixture(autouse=True)
def extracted_fits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_fit_inputs()


def list_annotation_rows(coco_content):
    return [(entry["image_id"], entry["iscrowd"], *entry["bbox"]) for entry in coco_content["annotations"]]


def assert_fit_finished(result):
    stages = read_json(result.output_directory / "fit.json")["stages"]
    assert set(stages) == set(Stage) - {Stage.REFIT_IMPORT}
    assert all(record["seconds"] is not None for record in stages.values())
    assert load_predictor(result.onnx_path).categories == ("car",)
    assert result.report_path.exists()


@pytest.mark.parametrize(
    "train_overrides",
    [[*LEGACY_TRAIN_OVERRIDES, "most_steps=3"], TRAIN_OVERRIDES | {"max_steps": 3}],
    ids=["legacy names", "current names"],
)
def test_finished_fit_only_writes_its_report_and_review_frames(train_overrides):
    original_contents = read_directory_contents(Path("finished"))
    result = run_tiny_fit("finished", train_overrides=train_overrides)
    contents = read_directory_contents(Path("finished"))
    changed_names = {Path(name).parts[0] for name in contents if contents[name] != original_contents.get(name)}
    assert changed_names == {"report.html", "review"}
    assert "Teacher inference" in result.report_path.read_text()


@pytest.mark.blender
@pytest.mark.slow
def test_fit_stopped_in_generation_keeps_its_frames_and_finishes():
    original_images = read_directory_contents(Path("stopped-in-generation/generated/images"))
    result = run_tiny_fit("stopped-in-generation")
    assert_fit_finished(result)
    assert read_directory_contents(Path("stopped-in-generation/generated/images")).items() >= original_images.items()


def test_fit_stopped_in_teacher_inference_keeps_its_cache_and_finishes():
    cache_directory = Path("stopped-in-teacher-inference/footage")
    original_cache = read_directory_contents(cache_directory)
    result = run_tiny_fit("stopped-in-teacher-inference")
    assert_fit_finished(result)
    assert read_directory_contents(cache_directory).items() >= original_cache.items()
    assert len(read_json(cache_directory / "train.json")["images"]) >= 8


def test_fit_stopped_in_training_resumes_from_its_checkpoint():
    """The fit was written in another directory, so the saved `init` path does not exist."""
    original_labels = Path("stopped-in-training/footage/train.json").read_bytes()
    result = run_tiny_fit("stopped-in-training")
    assert_fit_finished(result)
    assert read_model_checkpoint(result.model_path).trainer_state.step == 3
    assert Path("stopped-in-training/footage/train.json").read_bytes() == original_labels


@pytest.mark.blender
@pytest.mark.slow
def test_finished_fit_is_validated_when_it_is_extended():
    shutil.copytree(TINY_MODEL_NAME, "finished/runs/last")  # the archive omits the training runs
    original_labels = Path("finished/footage/train.json").read_bytes()
    result = run_tiny_fit("finished", minutes=0.45)
    assert "Passed validation" in result.report_path.read_text()
    assert Path("finished/footage/train.json").read_bytes() == original_labels


def test_teacher_cache_reads_the_legacy_image_key():
    cache = TeacherPredictionCache(Path("finished/footage"))
    stored_entries = read_json(Path("finished/footage/00000005.json"))
    detections = cache.read_detections(5)
    assert {entry["picture"] for entry in stored_entries} == {detection.image_id for detection in detections} == {5}
    assert [list(detection.box) for detection in detections] == [entry["box"] for entry in stored_entries]


def test_stopped_fit_rejects_a_changed_setting_that_was_renamed():
    train_overrides = TRAIN_OVERRIDES | {"max_steps": 4}
    with pytest.raises(SitesynthError, match=r"train_set\.max_steps is 4, but the saved run used 3"):
        run_tiny_fit("stopped-in-teacher-inference", train_overrides=train_overrides)


def test_stopped_fit_rejects_footage_with_other_file_sizes():
    Path("footage/3.jpg").unlink()
    with pytest.raises(SitesynthError, match="footage_digest"):
        run_tiny_fit("stopped-in-teacher-inference")


def test_stopped_fit_rejects_a_changed_scene():
    Path("scene.toml").write_text(Path("scene.toml").read_text().replace("tilt = 30", "tilt = 31"))
    with pytest.raises(SitesynthError, match="scene_digest"):
        run_tiny_fit("stopped-in-teacher-inference")
