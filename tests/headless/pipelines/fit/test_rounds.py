"""The rounds that `--labels` adds, on tiny footage. The teacher's pseudo-labels stand in for human labels."""

import json
import shutil
from pathlib import Path

import pytest

pytest.importorskip("torch")

import torch
from support.files import read_directory_contents, read_json
from support.tiny_fit import extract_fit_inputs, run_tiny_fit

from sitesynth.evaluation.models.checkpoint import read_model_checkpoint, write_model_checkpoint
from sitesynth.headless.pipelines.fit import model_stages
from sitesynth.headless.pipelines.fit.verdict import read_validation

pytestmark = pytest.mark.torch


def run_footage_only_fit(**options):
    return run_tiny_fit("out", learn_from="footage", minutes=30, **options)


@pytest.fixture(scope="module")
def corrected_fit(tmp_path_factory):
    """A directory with a new fit that was given the first two of the frames in labelled/train.json."""
    directory = tmp_path_factory.mktemp("corrected")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        extract_fit_inputs()
        shutil.copytree("finished/footage", "labelled")
        run_footage_only_fit(labels=write_labels(frame_count=2))
    return directory


@pytest.fixture(autouse=True)
def fit_copy(corrected_fit, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(corrected_fit, tmp_path / "copy"))


def write_labels(frame_count):
    content = read_json(Path("labelled/train.json"))
    image_ids = sorted({entry["image_id"] for entry in content["annotations"] if not entry["iscrowd"]})[:frame_count]
    content["annotations"] = [entry for entry in content["annotations"] if entry["image_id"] in image_ids]
    Path("labelled/labels.json").write_text(json.dumps(content))
    return Path("labelled/labels.json")


def test_new_fit_with_labels_reports_before_and_after_within_its_minutes():
    comparison = read_validation(Path("out/validation.json")).label_comparison
    assert read_json(Path("out/fit.json"))["round_minutes"] == [18, 12]
    assert (comparison.training_frame_count, comparison.frame_count) == (1, 1)
    assert f"<td>AP50</td><td>{comparison.before.ap50}</td>" in Path("out/report.html").read_text()


def test_corrected_frames_are_neither_pseudo_labelled_nor_offered_for_review():
    """The footage repeats after four frames."""
    revised_indices = {image["id"] - 1 for image in read_json(Path("out/footage/revised-2.json"))["images"]}
    review_indices = [int(path.name.split("-")[2]) for path in Path("out/review/round-2/images").iterdir()]
    assert {index % 4 for index in revised_indices} == {2, 3}
    assert sorted(index % 4 for index in review_indices) == [2, 3]


def test_repeated_labels_add_no_round():
    expected_contents = read_directory_contents(Path("out/runs"))
    run_footage_only_fit(labels="labelled/labels.json")
    assert read_directory_contents(Path("out/runs")) == expected_contents


def test_round_that_lowers_the_score_keeps_the_earlier_detector(monkeypatch):
    expected_weights = read_model_checkpoint(Path("out")).weights
    train_detector = model_stages.train_detector

    def train_blind_detector(*arguments):
        result = train_detector(*arguments)
        checkpoint = read_model_checkpoint(result.model_path)
        checkpoint.weights["classifier.bias"].fill_(-100)
        write_model_checkpoint(checkpoint, result.model_path)
        return result

    def raise_interrupt(*arguments):
        raise InterruptedError

    labels_path = write_labels(frame_count=3)
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):  # just after the rollback
        patch.setattr(model_stages, "train_detector", train_blind_detector)
        patch.setattr(model_stages, "write_validation", raise_interrupt)
        run_footage_only_fit(labels=labels_path)
    result = run_footage_only_fit(labels=labels_path)
    torch.testing.assert_close(read_model_checkpoint(result.model_path).weights, expected_weights, rtol=0, atol=0)
    assert read_json(Path("out/fit.json"))["round_minutes"] == [18, 12, 0]
    assert "the earlier detector is kept" in result.report_path.read_text()


def test_detector_that_follows_the_labels_passes_whatever_the_teacher_says():
    validation = read_validation(Path("out/validation.json"))
    validation.agreement = 0
    assert validation.find_failure() is None
