"""Studies that release 0.5.0 wrote.

ablation.tar.xz has the inputs and a finished ablation study, with the finished run of the detector archive as its
initial weights. Images of reports, and all training runs but T+LA+G+D-0, are omitted for size.
"""

import json
from pathlib import Path

import pytest

pytest.importorskip("torch")

from support.files import read_directory_contents, read_json
from support.tiny_fit import LEGACY_TRAIN_OVERRIDES, TRAIN_OVERRIDES, extract_archive, extract_tiny_model

from sitesynth.common.errors import SitesynthError
from sitesynth.evaluation.config import TrainConfig
from sitesynth.headless.pipelines.options import SceneOptions
from sitesynth.headless.pipelines.study.config import StudyConfig
from sitesynth.headless.pipelines.study.directory import StudyManifest
from sitesynth.headless.pipelines.study.pipeline import run_study

pytestmark = pytest.mark.torch

MANIFEST_PATH = Path("study/study.json")


@pytest.fixture(autouse=True)
def extracted_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_tiny_model()
    extract_archive("study/ablation.tar.xz")
    content = read_json(MANIFEST_PATH)
    content["settings"]["real"] = str(Path("real").resolve())  # a study is tied to the location of its real dataset
    MANIFEST_PATH.write_text(json.dumps(content))


def run_ablation(train_overrides=TRAIN_OVERRIDES):
    config = StudyConfig(
        experiment="ablation",
        scene=SceneOptions(scene="scene.toml"),
        real_dataset="real",
        output_directory="study",
        frame_count=2,
        seed_count=1,
        job_count=1,
        steps=2,
        model="one-stage",
        train_overrides=train_overrides,
        device="cpu",
    )
    return run_study(config)


@pytest.mark.parametrize(
    "train_overrides", [LEGACY_TRAIN_OVERRIDES, TRAIN_OVERRIDES], ids=["legacy names", "current names"]
)
def test_finished_study_gives_the_same_results_without_training(train_overrides):
    prefixes = ("runs", "scores", "results.csv")
    original_contents = read_directory_contents(Path("study"), *prefixes)
    run_ablation(train_overrides)
    assert read_directory_contents(Path("study"), *prefixes) == original_contents


@pytest.mark.slow
def test_stopped_study_scores_its_trained_run_and_trains_the_missing_one():
    trained_model_path = Path("study/runs/T+LA+G+D-0/model.safetensors")
    original_model = trained_model_path.read_bytes()
    for run_name in ("T+LA+G+D-0", "T+LA+G-0"):
        Path(f"study/scores/{run_name}.json").unlink()
    result = run_ablation()
    assert trained_model_path.read_bytes() == original_model
    assert Path("study/runs/T+LA+G-0/model.safetensors").exists()
    assert len(list(Path("study/scores").iterdir())) == 5
    assert "| T+LA+G+D | " in result.markdown


def test_study_rejects_a_changed_setting_that_was_renamed():
    with pytest.raises(SitesynthError, match="batch_size is 4, but the saved run used 2"):
        run_ablation(TRAIN_OVERRIDES | {"batch_size": 4})


def test_insertion_manifest_compares_nested_legacy_settings():
    """The insertion study stores one table of training settings for each model."""
    saved_settings = read_json(MANIFEST_PATH)["settings"]
    legacy_table = {
        key: value for key, value in saved_settings.items() if key not in ("experiment", "real", "frames", "baseline")
    }
    current_table = TrainConfig.from_layers(legacy_table).model_dump(mode="json")
    content = {"format": 1, "settings": {"deeplab": legacy_table}}
    changed_manifest = StudyManifest(MANIFEST_PATH, {"deeplab": current_table | {"crop_size": 96}})
    assert StudyManifest(MANIFEST_PATH, {"deeplab": current_table}).find_differences(content) == []
    assert changed_manifest.find_differences(content) == ["deeplab.crop_size is 96, but the saved run used 64"]
