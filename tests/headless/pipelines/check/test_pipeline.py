import shutil
from pathlib import Path

import numpy as np
import pytest
from support.files import read_directory_contents
from support.media import write_image_directory
from support.teachers import build_constant_teacher
from support.tiny_fit import extract_archive
from support.views import move_camera, render_view

from sitesynth import api
from sitesynth.common.datasets.records import Detection
from sitesynth.common.images import write_image
from sitesynth.headless.cli.main import dispatch_command
from sitesynth.headless.pipelines.check import pipeline

pytest.importorskip("onnxruntime")

VIEW = render_view(size=(480, 320))


@pytest.fixture(autouse=True)
def legacy_fit(tmp_path, monkeypatch):
    """Extract a fit of release 0.5.0 as finished/, and give it a textured background."""
    monkeypatch.chdir(tmp_path)
    extract_archive("fit/fits.tar.xz")
    Path("finished/scene-files").mkdir(exist_ok=True)
    write_image(Path("finished/scene-files/background-1.png"), VIEW)


def write_footage(image):
    write_image_directory(Path("new day"), [image, image])
    return "new day"


def test_check_passes_without_torch_and_names_what_it_skipped(monkeypatch):
    monkeypatch.setattr(pipeline, "list_missing_training_packages", lambda: ["torch"])
    contents = read_directory_contents(Path("finished"))
    result = api.check("finished", write_footage(VIEW))
    assert result.has_passed
    assert "not checked: the teacher requires torch" in result.describe_findings()
    assert read_directory_contents(Path("finished")) == contents


@pytest.mark.parametrize(
    ("image", "expected_status", "message"),
    [
        (move_camera(VIEW, pan=2), 3, "moved.*sitesynth fit 'new day' --init finished"),
        (np.zeros_like(VIEW), 4, "inconclusive"),
    ],
)
def test_check_command_fails_with_advice(image, expected_status, message, capsys):
    with pytest.raises(api.SitesynthError, match=message) as exception_info:
        dispatch_command(["check", "finished", write_footage(image), "--teacher", "none"])
    assert exception_info.value.exit_status == expected_status
    assert capsys.readouterr().out.startswith("Camera: ")


def test_check_fails_if_the_detector_misses_the_teachers_objects(monkeypatch):
    teacher = build_constant_teacher([Detection(0, "car", (40 * index, 90, 30, 20), 0.9) for index in range(8)])
    teacher.predictor.categories = ["car"]
    monkeypatch.setattr(pipeline, "list_missing_training_packages", list)
    monkeypatch.setattr(pipeline, "load_teacher", lambda name, device: teacher)
    result = api.check("finished", write_footage(VIEW), minutes=0.001)
    assert (result.view.status, result.agreement.status) == ("unchanged", "dropped")
    assert result.has_changed
    assert "--init finished" in result.advice


def test_check_rejects_directories_that_are_no_usable_fit():
    with pytest.raises(api.SitesynthError, match="footage: not the directory of a fit"):
        api.check("footage", "footage")
    with pytest.raises(api.SitesynthError, match="stopped-in-training: the fit is unfinished"):
        api.check("stopped-in-training", "footage")
    for name in ("scene-files", "footage"):
        shutil.rmtree(Path("finished", name))
    with pytest.raises(api.SitesynthError, match="finished: the fit's view is unknown"):
        api.check("finished", "footage")
