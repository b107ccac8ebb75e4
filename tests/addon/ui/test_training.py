"""Fit and Detect in the panel. A script stands in for the fit, whose own tests take minutes."""

import json
import sys
from pathlib import Path

import bpy
import pytest
from support.panel import capture_operator_error, ops
from support.tiny_fit import extract_archive

from sitesynth.addon.ui.actions import detection_view, jobs, training
from sitesynth.headless.cli.main import build_parser

pytestmark = pytest.mark.blender

FAKE_PYTHON = """#!{python}
import json, sys
from pathlib import Path
from sitesynth.common.status import report_status

arguments = sys.argv[sys.argv.index("--") + 1 :]
Path({arguments_path!r}).write_text(json.dumps(arguments))
report_status(verdict="The verdict.", score_threshold=0.25)
sys.exit({exit_status})
"""


def use_fake_python(directory, monkeypatch, exit_status):
    """Return the file to which the fake interpreter writes the arguments of its command."""
    python_path, arguments_path = directory / "python", directory / "arguments.json"
    script = FAKE_PYTHON.format(python=sys.executable, arguments_path=str(arguments_path), exit_status=exit_status)
    python_path.write_text(script)
    python_path.chmod(0o755)
    monkeypatch.setattr(training, "find_training_python", lambda: python_path)
    return arguments_path


def test_fit_passes_the_scene_and_the_settings_to_the_command(project_directory, tmp_path, monkeypatch):
    arguments_path = use_fake_python(tmp_path, monkeypatch, exit_status=0)
    settings = bpy.context.scene.sitesynth_training
    assert "select the footage" in capture_operator_error(ops.fit)
    settings.footage, settings.minutes, settings.overrides = str(project_directory), 2.3, "max_steps=3 crop_size=64"
    ops.fit()
    arguments = build_parser(command_names=["fit"]).parse_args(json.loads(arguments_path.read_text()))
    assert (arguments.minutes, arguments.train_set) == (2.3, ["max_steps=3", "crop_size=64"])
    assert arguments.scene
    assert arguments.out == Path(settings.run_directory) == tmp_path / "project-detector"
    assert (jobs.current_job.result_message, settings.score_threshold) == ("The verdict.", 0.25)


def test_fit_that_fails_validation_reports_its_verdict_as_an_error(loaded_photo, tmp_path, monkeypatch):
    arguments_path = use_fake_python(tmp_path, monkeypatch, exit_status=1)
    settings = bpy.context.scene.sitesynth_training
    settings.footage, settings.categories = str(loaded_photo.parent), "person"
    assert "The verdict." in capture_operator_error(ops.fit)
    assert "--category=person" in json.loads(arguments_path.read_text())


def test_detect_requires_the_training_libraries(monkeypatch):
    monkeypatch.setattr(training, "find_training_python", lambda: None)
    assert "install them in the add-on's preferences" in capture_operator_error(ops.detect)


@pytest.mark.torch
def test_detect_shows_the_drawn_images_and_keeps_other_results(loaded_photo, tmp_path):
    pytest.importorskip("torch")
    extract_archive("fit/fits.tar.xz", tmp_path)
    earlier_results = tmp_path / "finished-detections" / "footage" / "detections.jsonl"
    earlier_results.parent.mkdir(parents=True)
    earlier_results.write_text("{}\n")
    settings = bpy.context.scene.sitesynth_training
    settings.run_directory, settings.detection_input = str(tmp_path / "finished"), str(tmp_path / "footage")
    ops.detect()
    output_directory = tmp_path / "finished-detections" / "footage-2"
    assert earlier_results.read_text() == "{}\n"
    assert len((output_directory / "detections.jsonl").read_text().splitlines()) == 12
    assert jobs.current_job.result_message.endswith("in 12 frames")
    settings.result_number = 10
    image = bpy.data.images[detection_view.IMAGE_NAME]
    assert (Path(image.filepath), tuple(image.size)) == (output_directory / "drawn" / "10.jpg", (96, 64))
