"""`fit --init`, from a fit of release 0.5.0 on tiny footage."""

import shutil
from pathlib import Path

import pytest

pytest.importorskip("torch")

from support.files import read_directory_contents, read_json
from support.tiny_fit import TINY_MODEL_NAME, extract_fit_inputs, run_tiny_fit

from sitesynth.addon.core.autocalibration.detections import FootageDetections
from sitesynth.common.datasets.records import Detection
from sitesynth.common.errors import SitesynthError
from sitesynth.common.footage import Footage
from sitesynth.evaluation.models.checkpoint import read_model_checkpoint
from sitesynth.evaluation.training.pseudo_labels import fuse_detections
from sitesynth.headless.pipelines.fit import refit
from sitesynth.headless.pipelines.fit.config import FitConfig
from sitesynth.headless.pipelines.fit.layout import FitLayout

pytestmark = pytest.mark.torch


@pytest.fixture(autouse=True)
def fit_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_fit_inputs()


def import_fit(source_name, output_name):
    """Run only the import stage of a refit, and return its layout."""
    layout = FitLayout(Path(output_name))
    config = refit.inherit_fit_settings(FitConfig(footage="footage", init=source_name), layout, has_scene=False)
    refit.import_earlier_fit(config, layout, Footage(config.footage))
    return layout


def test_refit_replays_the_earlier_fit_and_outlives_it():
    expected_contents = read_directory_contents(Path("finished"))
    clips = [Path(f"footage/{number}.jpg") for number in range(1, 9)]
    options = {"footage": clips, "train_overrides": {"max_steps": 2, "learning_rate": 1e-5}, "minutes": 30}
    result = run_tiny_fit("out", init="finished", **options)
    training = read_json(Path("out/runs/last/training.json"))
    assert read_directory_contents(Path("finished")) == expected_contents
    assert [Path(path).parent.name for path in training["data"]] == ["footage", "pseudo_labelled", "synthetic"]
    assert read_model_checkpoint(result.model_path).model_config.train_config.backbone == "test_resnet"

    shutil.rmtree("finished")
    assert run_tiny_fit("out", **options) == result
    assert import_fit("out", "next").replay_directory.joinpath("2/pseudo_labelled/train.json").exists()
    assert Path("next/replay/1/synthetic/train.json").exists()


@pytest.mark.parametrize(("view_status", "is_scene_kept"), [("unchanged", True), ("moved", False), ("unknown", False)])
def test_import_keeps_the_scene_only_for_the_same_view(monkeypatch, view_status, is_scene_kept):
    shutil.copy("scene.toml", "finished")
    monkeypatch.setattr(refit, "_compare_view", lambda *arguments: view_status)
    layout = import_fit("finished", "out")
    assert layout.scene_path.exists() == is_scene_kept
    assert refit.read_refit_record(layout).category.names == ("car",)


def test_earlier_detector_does_not_turn_the_teacher_boxes_into_background():
    teacher_detections = [Detection(0, "car", (10, 10, 20, 20), 0.6), Detection(0, "car", (50, 10, 20, 20), 0.3)]
    student = refit.add_neutral_detections(lambda index: [], FootageDetections((96, 64), {0: teacher_detections}))
    expected_labels = fuse_detections(["car"], ["car"], teacher_detections, None)
    assert fuse_detections(["car"], ["car"], teacher_detections, student(0)) == expected_labels


@pytest.mark.parametrize(
    ("output_name", "init", "expected_message"),
    [
        ("out", TINY_MODEL_NAME, "not the directory of a fit"),
        ("out", "stopped-in-training", "the fit is unfinished"),
        ("finished/refit", "finished", "must not equal, contain or be inside"),
        ("stopped-in-training", "finished", "started without --init"),
    ],
)
def test_fit_rejects_an_invalid_init(output_name, init, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        run_tiny_fit(output_name, init=init)
