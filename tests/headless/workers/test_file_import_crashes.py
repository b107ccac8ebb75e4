"""Isolation of model files from each other when the import worker crashes or hangs."""

import sys

import pytest

from sitesynth.addon.core.model_import.source import ModelSource
from sitesynth.headless.workers import file_import
from sitesynth.headless.workers.messages import WorkerInfo
from sitesynth.headless.workers.protocol import REPLY_PREFIX

MOCK_BLENDER_SCRIPT = """#!/bin/sh
case "$*" in *worker)
    read job
    echo '{acknowledgement}'
    read task
    {task_command};;
esac
"""


@pytest.mark.skipif(sys.platform == "win32", reason="the mock Blender is a shell script")
@pytest.mark.parametrize(
    ("task_command", "expected_reason"),
    [("kill -SEGV $$", "was terminated by signal 11"), ("read next_task", "did not finish")],
)
def test_import_models_reports_crash_or_timeout_for_each_file(tmp_path, monkeypatch, task_command, expected_reason):
    acknowledgement = REPLY_PREFIX + WorkerInfo(blender_version="4.5.0", device="CPU").to_json()
    blender_path = tmp_path / "blender"
    blender_path.write_text(MOCK_BLENDER_SCRIPT.format(acknowledgement=acknowledgement, task_command=task_command))
    blender_path.chmod(0o755)
    file_names = ("a.obj", "b.obj")
    for name in file_names:
        (tmp_path / name).write_text(name)
    monkeypatch.setenv("SITESYNTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(file_import, "IMPORT_TIMEOUT_SECONDS", 0.5)
    errors = file_import.import_models([ModelSource(path=tmp_path)], str(blender_path)).errors
    for name, error in zip(file_names, errors, strict=True):
        assert f"{name}: Blender {expected_reason}" in str(error)
