"""`run_fit` in this process, on tiny footage."""

import shutil
from pathlib import Path

import pytest

pytest.importorskip("torch")

from support.files import read_directory_contents, read_json, save_image
from support.media import write_clip_directory
from support.tiny_fit import TRAIN_OVERRIDES, extract_fit_inputs, run_tiny_fit

from sitesynth import api
from sitesynth.common.errors import SitesynthError
from sitesynth.common.images import read_image
from sitesynth.headless.pipelines.fit import data_stages, model_stages
from sitesynth.headless.pipelines.fit.verdict import read_validation

pytestmark = pytest.mark.torch


@pytest.fixture(autouse=True)
def fit_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extract_fit_inputs()


def read_stage_outcome(stage_name):
    return read_json(Path("out/fit.json"))["stages"][stage_name]["outcome"]


def run_footage_only_fit(**options):
    """Run a fit that needs no Blender. Its stages end long before their time budgets, even on a slow machine."""
    return run_tiny_fit("out", learn_from="footage", minutes=30, **options)


def run_fit_until(module, function_name, monkeypatch, **options):
    """Run a fit on footage only, and interrupt it when it calls `function_name`."""

    def raise_interrupt(*arguments):
        raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(module, function_name, raise_interrupt)
        run_footage_only_fit(**options)


def test_run_fit_skips_and_counts_an_empty_image_and_resumes(monkeypatch):
    for number in range(13, 101):
        shutil.copy(f"footage/{number % 12 + 1}.jpg", f"footage/{number}.jpg")
    Path("footage/7.jpg").write_bytes(b"")  # frame 6, which the teacher stage samples in its first pass
    run_fit_until(model_stages, "write_pseudo_labels", monkeypatch)
    assert "skipped 1 unreadable" in read_stage_outcome("teacher inference")

    result = run_footage_only_fit()
    assert result.onnx_path.exists()
    assert "skipped 1 unreadable" in result.report_path.read_text()


def test_run_fit_accepts_a_directory_of_clips():
    frames = [read_image(Path(f"footage/{number}.jpg")) for number in range(1, 13)]
    result = run_footage_only_fit(footage=write_clip_directory(Path("clips"), frames, clip_count=3))
    assert read_stage_outcome("teacher inference") == "12 frames"
    assert result.onnx_path.exists()


def test_run_fit_rejects_footage_with_equal_file_sizes_and_other_pixels(monkeypatch):
    image = read_image(Path("footage/1.jpg"))
    Path("bitmaps").mkdir()
    paths = [save_image(Path(f"bitmaps/{number}.bmp"), image) for number in range(8)]
    run_fit_until(model_stages, "write_pseudo_labels", monkeypatch, footage="bitmaps")

    original_size = paths[3].stat().st_size
    save_image(paths[3], 255 - image)
    assert paths[3].stat().st_size == original_size
    with pytest.raises(SitesynthError, match=r"cannot resume .*footage_digest"):
        run_footage_only_fit(footage="bitmaps")


def test_run_fit_resumes_with_moved_footage(monkeypatch):
    run_fit_until(data_stages, "write_clean_backgrounds", monkeypatch)
    run_fit_until(model_stages, "write_pseudo_labels", monkeypatch, footage=Path("footage").rename("moved"))
    assert read_stage_outcome("teacher inference") == "12 frames"


def test_run_fit_validates_on_frames_that_it_did_not_train_on():
    result = run_footage_only_fit()
    labelled_count = len(read_json(Path("out/footage/train.json"))["images"])
    validation = read_validation(Path("out/validation.json"))
    report = result.report_path.read_text()
    assert labelled_count == 10  # of 12
    assert report.index("Passed validation") < report.index("Categories")
    assert f"threshold is {validation.threshold:g}" in report


def test_run_fit_fails_with_an_untrained_detector_and_keeps_its_report():
    train_overrides = TRAIN_OVERRIDES | {"init": "scratch", "max_steps": 1}
    for _ in range(2):  # repeating the command does not turn it into a success
        with pytest.raises(
            SitesynthError, match=r"Failed validation: its agreement with the teacher .* more --minutes"
        ):
            run_footage_only_fit(train_overrides=train_overrides)
    assert "Failed validation" in Path("out/report.html").read_text()


def test_run_fit_with_more_minutes_continues_from_its_detector():
    run_footage_only_fit()
    first_run = read_directory_contents(Path("out/runs/last"))
    first_labels = Path("out/footage/train.json").read_bytes()
    run_tiny_fit("out", learn_from="footage", minutes=50)
    assert read_json(Path("out/fit.json"))["round_minutes"] == [30, 20]
    assert read_directory_contents(Path("out/runs/round-1")) == first_run
    assert read_json(Path("out/runs/last/training.json"))["settings"]["init"].endswith("round-1")
    assert Path("out/footage/train.json").read_bytes() == first_labels

    second_run = read_directory_contents(Path("out/runs"))
    run_tiny_fit("out", learn_from="footage", minutes=50)
    assert read_directory_contents(Path("out/runs")) == second_run


def test_run_fit_takes_the_minimum_number_of_steps_without_time():
    run_tiny_fit(
        "out",
        learn_from="footage",
        minutes=0.001,
        train_overrides=TRAIN_OVERRIDES | {"min_steps": 30, "learning_rate": 1e-5},
    )
    assert int(read_stage_outcome("detector training").split()[0]) >= 30
    assert int(read_stage_outcome("teacher inference").split()[0]) >= 8


def test_run_fit_uses_a_still_without_its_objects_as_the_background_of_a_scene_that_has_none(monkeypatch):
    run_fit_until(model_stages, "write_pseudo_labels", monkeypatch, footage="footage/1.jpg")
    still = read_image(Path("footage/1.jpg")).astype(int)
    background = read_image(Path("out/scene-files/clean-background-0001.png")).astype(int)

    def count_red_pixels(image):
        return (image[..., 0] - image[..., 1] > 80).sum()

    assert count_red_pixels(background) < 0.1 * count_red_pixels(still)
    assert (background == still).all(axis=2).mean() > 0.4


@pytest.mark.blender
@pytest.mark.slow
def test_run_fit_recovers_from_a_failed_student(monkeypatch):
    """The student is replaced by an untrained one, which is what a wrong scene amounts to."""
    build_config = model_stages.build_stage_train_config

    def build_config_with_untrained_student(*arguments):
        is_student = not Path("out/runs/first").exists()
        return build_config(*arguments).model_copy(update={"init": "scratch"} if is_student else {})

    monkeypatch.setattr(model_stages, "build_stage_train_config", build_config_with_untrained_student)
    monkeypatch.setattr(data_stages, "MAX_SYNTHETIC_FRAMES", 2)
    run_tiny_fit("out")
    training = read_json(Path("out/runs/last/training.json"))
    assert "the student was rejected" in read_stage_outcome("pseudo-labelling")
    assert training["settings"]["init"] == TRAIN_OVERRIDES["init"]
    assert len(training["data"]) == 1


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"minutes": 0}, "minutes.*got 0"),
        ({"teacher": "none", "learn_from": "footage"}, "needs a --teacher"),
        ({"train_set": {"stpes": 3}}, "--train-set: unknown key 'stpes'"),
        ({"scene": "virat1", "category": "car"}, "--category cannot be combined with --scene"),
        ({"scene": "virat1", "teacher": "none"}, "aspect ratio"),
    ],
)
def test_fit_rejects_invalid_options_before_generating_frames(options, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        api.fit("footage", "out", **options)
    assert not Path("out/generated").exists()
