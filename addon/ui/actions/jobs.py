"""Running slow actions without blocking the window.

One job that writes files, such as Generate, can run at a time. A timer resumes it, and its panel shows the progress.
One job that edits the scene, such as Spawn, can run beside it. Its modal operator resumes it.
"""

import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import bpy

from ....common.cli import format_os_error, logger
from ....common.errors import SitesynthError
from ..startup import redraw_viewports
from .steps import MAX_BLOCK_SECONDS, CancelledError, ProcessStep, Progress, Step, Steps

_POLL_INTERVAL_SECONDS = 0.25
_TERMINATE_TIMEOUT_SECONDS = 10.0


class JobResult(NamedTuple):
    message: str
    output_directory: Path | None = None
    """The panel has a button that opens it."""


class Job:
    """A slow action that is running or has ended.

    Attributes:
        operator_name: The operator that started it. The panel shows the progress in place of its button.
        result: What the action has returned, or the message of its error. None while it is running.
        error: The exception that has ended it, if any.
        is_result_current: False once the scene has been edited after the job's end.
    """

    def __init__(self, operator_name: str, scene: Any, steps: Steps[Any]) -> None:
        self.operator_name = operator_name
        self.progress = Progress("Starting")
        self.completed_count = 0
        self.result: JobResult | None = None
        self.error: Exception | None = None
        self.is_result_current = True
        self._scene_uid = scene.session_uid
        self._steps = steps
        self._step: Step | None = None
        self._is_cancelled = False

    @property
    def is_running(self) -> bool:
        return self.result is None

    @property
    def result_message(self) -> str:
        return self.result.message if self.result else ""

    @property
    def has_failed(self) -> bool:
        return self.error is not None and not isinstance(self.error, CancelledError)

    def advance(self, timeout_seconds: float | None) -> None:
        """Resume the action after each step, until it ends or `timeout_seconds` have passed."""
        deadline = None if timeout_seconds is None else time.monotonic() + timeout_seconds
        while self.is_running:
            if self._step:
                try:
                    has_ended = self._step.wait(None if deadline is None else max(deadline - time.monotonic(), 0))
                except KeyboardInterrupt:
                    self.terminate()
                    raise
                self._update_progress(self._step)
                if not has_ended:
                    return
            self._resume()

    def poll(self) -> None:
        """Advance without waiting, in the context of the job's scene, which may no longer be the active one."""
        if not (scene := find_scene(self._scene_uid)):
            self.terminate()
            return
        with _override_scene(scene):
            self.advance(0)

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._step:
            self._step.cancel()

    def terminate(self) -> None:
        """End the action without resuming it, since its scene is about to be freed."""
        if not self.is_running:
            return
        self.cancel()
        if self._step:
            self._step.wait(_TERMINATE_TIMEOUT_SECONDS)
        self._steps.close()
        self.error, self.result = CancelledError("Canceled"), JobResult("Canceled")

    def _resume(self) -> None:
        try:
            self._step = next(self._steps)
        except StopIteration as stop:
            self.result = stop.value if isinstance(stop.value, JobResult) else JobResult(stop.value or "")
        except Exception as error:
            self.error, self.result = error, JobResult(describe_error(error))
        else:
            if self._is_cancelled:
                self._step.cancel()

    def _update_progress(self, step: Step) -> None:
        self.progress = step.measure_progress()
        if self._is_cancelled:
            self.progress = Progress("Canceling", self.progress.fraction)
        if isinstance(step, ProcessStep):
            self.completed_count = step.process.status.get("count", 0)


current_job: Job | None = None
"""The running job that writes files, or else the last one."""
current_edit: Job | None = None
"""The running job that edits the scene, or else the last one."""


def is_job_running() -> bool:
    return current_job is not None and current_job.is_running


def get_job(operator_name: str) -> Job | None:
    """Return the operator's job if it is running, or if its result is current."""
    if current_job and current_job.operator_name == operator_name and current_job.is_result_current:
        return current_job
    return None


def is_idle() -> bool:
    return not any(job and job.is_running for job in (current_job, current_edit))


def start_job(job: Job, is_blocking: bool) -> None:
    """Start a job that writes files. Unless `is_blocking`, a timer continues it from its first slow step."""
    global current_job
    if is_job_running():
        raise SitesynthError("another job is running; wait for it to finish, or cancel it")
    current_job = job
    job.advance(None if is_blocking else MAX_BLOCK_SECONDS)
    if not (is_blocking or bpy.app.timers.is_registered(_poll_job)):
        bpy.app.timers.register(_poll_job)
    redraw_viewports()


def start_edit(job: Job, timeout_seconds: float | None) -> None:
    """Start a job that edits the scene. If it is still running after `timeout_seconds`, the caller must poll it."""
    global current_edit
    if current_edit and current_edit.is_running:
        raise SitesynthError(f"{current_edit.progress.label} has not finished; wait, or press Esc to cancel it")
    current_edit = job
    job.advance(timeout_seconds)


def cancel_job() -> None:
    if not (current_job and current_job.is_running):
        raise SitesynthError("no job is running")
    current_job.cancel()


def expire_result() -> None:
    """Hide the message of the last job, which no longer describes the scene."""
    if current_job and not current_job.is_running:
        current_job.is_result_current = False


def terminate_edit() -> None:
    if current_edit:
        current_edit.terminate()


def terminate_jobs() -> None:
    """End and discard all jobs, before their .blend file is closed."""
    global current_job
    if bpy.app.timers.is_registered(_poll_job):
        bpy.app.timers.unregister(_poll_job)
    terminate_edit()
    if current_job:
        current_job.terminate()
    current_job = None


def find_scene(session_uid: int) -> Any:
    """Return the scene, or None if it was deleted. Unlike a reference or a name, the UID survives undo and renaming."""
    return next((scene for scene in bpy.data.scenes if scene.session_uid == session_uid), None)


def describe_error(error: Exception) -> str:
    """Return the message of `error` for the user. An unexpected exception is also logged, with its traceback."""
    if isinstance(error, SitesynthError):
        return str(error)
    if isinstance(error, OSError):
        return format_os_error(error)
    logger.error("Unexpected exception", exc_info=error)
    return f"Internal error in sitesynth ({error}). See the system console for details"


def _override_scene(scene: Any) -> AbstractContextManager[None]:
    context = bpy.context
    members = {"scene": scene}
    windows = [window for window in context.window_manager.windows if window.scene == scene]
    if windows and context.window not in windows:
        members["window"] = windows[0]
    return context.temp_override(**members)


def _poll_job() -> float | None:
    """Poll the current job, and return the seconds until the next call, or None to stop the timer."""
    assert current_job
    if not current_job.is_running:
        # Blender positions panels by their heights in the previous redraw, so the result needs a second one.
        redraw_viewports(sidebar_only=True)
        return None
    previous_progress = current_job.progress
    current_job.poll()
    if not current_job.is_running:
        redraw_viewports()
    elif current_job.progress != previous_progress:
        redraw_viewports(sidebar_only=True)
    return _POLL_INTERVAL_SECONDS
