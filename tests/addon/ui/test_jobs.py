"""Jobs as the window runs them: polled, cancelled and terminated."""

import sys
import threading

import bpy
import pytest
from support.blender_window import wait_until
from support.panel import capture_operator_error, get_partial_scene, get_settings, ops

from sitesynth.addon.core.dataset.run import build_run_manifest
from sitesynth.addon.ui.actions import files, jobs, steps
from sitesynth.common.errors import OutputConflictError

pytestmark = pytest.mark.blender

REPORT_AND_SLEEP = """
import time
from sitesynth.common.status import report_status
report_status(count=3, total=12, unit="frame", remaining_seconds=600)
time.sleep(600)
"""


def start_sleeping_job():
    """Start a job, and return it with its step once that has reported its progress."""
    step = steps.ProcessStep("Rendering", [sys.executable, "-P", "-c", REPORT_AND_SLEEP])
    job = jobs.Job("generate", bpy.context.scene, step.run())
    jobs.start_job(job, is_blocking=False)
    wait_until(lambda: job.poll() or job.completed_count, "the progress")
    return job, step


def test_job_shows_progress_excludes_others_and_is_cancelled(project_directory):
    job, _ = start_sleeping_job()
    assert job.progress == ("Rendering", 0.25, "3 of 12, 10 min left")
    assert "another job is running" in capture_operator_error(ops.preview)
    assert ops.cancel() == {"FINISHED"}
    job.advance(None)
    assert job.result_message == "Canceled after 3 frames. Start again to resume"
    assert not job.has_failed

    assert jobs.get_job("generate") is job
    get_settings().panel.seed += 1
    assert jobs.get_job("generate") is None


def test_opening_another_file_ends_the_job(loaded_photo):
    job, step = start_sleeping_job()
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    assert step.process.exit_status is not None
    assert not job.is_running
    assert jobs.current_job is None


def test_cancelled_thread_step_does_not_resume_its_action():
    release_event = threading.Event()
    edits = []

    def edit_after_thread():
        edits.append((yield from steps.run_in_thread("Loading", release_event.wait)))

    job = jobs.Job("spawn", bpy.context.scene, edit_after_thread())
    job.poll()
    assert job.is_running
    job.cancel()
    job.poll()
    release_event.set()
    assert (job.result_message, edits) == ("Canceled", [])


def test_sliced_work_returns_to_the_event_loop_between_items(monkeypatch):
    monkeypatch.setattr(steps, "MAX_BLOCK_SECONDS", -1)
    items = []
    job = jobs.Job("spawn", bpy.context.scene, steps.run_in_slices("Creating meshes", items.append, range(3)))
    job.poll()
    job.poll()
    assert items == [0, 1]
    job.advance(None)
    assert (items, job.is_running) == ([0, 1, 2], False)


def test_edit_during_the_loading_of_a_background_is_kept(loaded_photo):
    loading_steps = files.load_backgrounds(bpy.context, [str(loaded_photo)], keep_existing=True)
    next(loading_steps).wait(None)
    get_settings().panel.seed = 7
    steps.run_blocking(loading_steps)
    assert get_settings().panel.seed == 7
    assert len(get_settings().backgrounds) == 2


def test_generate_refuses_the_directory_of_another_seed_without_starting_a_process(project_directory, monkeypatch):
    output_directory = project_directory / "dataset"
    output_directory.mkdir()
    get_settings().panel.out = str(output_directory)
    build_run_manifest(output_directory, get_partial_scene().site.scene, seed=5).write()
    monkeypatch.delattr(steps, "SupervisedProcess")
    assert "seed is 0, but the saved run used 5" in capture_operator_error(ops.generate)
    assert isinstance(jobs.current_job.error, OutputConflictError)
