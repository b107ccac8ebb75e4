"""The slow steps of an action, which run outside Blender's main thread.

A slow action is a generator. Its own code runs on the main thread and may use bpy. It delegates slow work with
`yield from run_in_thread(...)` or `yield from run_command(...)`, and is resumed when that has ended. The user can edit
the scene in the meantime, so it must read the scene again afterwards. `jobs.Job` runs such a generator.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent import futures
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ....common.errors import OutputConflictError, SitesynthError
from ..cli_process import SupervisedProcess, build_command, extract_error_message
from ..formatting import format_count

T = TypeVar("T")

MAX_BLOCK_SECONDS = 0.1
"""How long the main thread works or waits at a time, before Blender may redraw."""
_MAX_ESTIMATE_IN_SECONDS = 90
"""A longer remaining time is shown in minutes."""

thread_pool = futures.ThreadPoolExecutor(thread_name_prefix="sitesynth")
"""For functions that do not use bpy, which is not thread-safe."""


class CancelledError(SitesynthError):
    """The user has cancelled a step."""


class Progress(NamedTuple):
    """The state of a step. `fraction` is in [0, 1], and `detail` is text such as "3 of 10"."""

    label: str
    fraction: float = 0
    detail: str = ""


class Step(ABC):
    """Work that has been started in the background."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.is_cancelled = False

    @abstractmethod
    def wait(self, timeout_seconds: float | None) -> bool:
        """Wait until the step has ended, and return whether it has."""

    def cancel(self) -> None:
        self.is_cancelled = True

    def measure_progress(self) -> Progress:
        return Progress(self.label)


Steps: TypeAlias = Generator[Step, None, T]
"""A slow action that returns T."""


class _PauseStep(Step):
    """Returns to Blender's event loop once, unless the action is run blocking."""

    _has_paused = False

    def wait(self, timeout_seconds: float | None) -> bool:
        has_ended = self._has_paused or timeout_seconds is None
        self._has_paused = True
        return has_ended


class ThreadStep(Step):
    """A function call in a worker thread. A thread cannot be interrupted, so cancelling discards its result."""

    def __init__(self, label: str, function: Callable[[], Any]) -> None:
        super().__init__(label)
        self.future = thread_pool.submit(function)

    def wait(self, timeout_seconds: float | None) -> bool:
        return self.is_cancelled or bool(futures.wait([self.future], timeout_seconds).done)


class ProcessStep(Step):
    """A command in a subprocess, with the progress that it reports through `common.status`."""

    def __init__(self, label: str, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        super().__init__(label)
        self.process = SupervisedProcess(command, environment)
        self._stage_start_times: dict[str, float] = {}

    def wait(self, timeout_seconds: float | None) -> bool:
        return self.process.wait(timeout_seconds)

    def cancel(self) -> None:
        super().cancel()
        self.process.stop()

    def measure_progress(self) -> Progress:
        status = self.process.status
        count, total = status.get("count", 0), status.get("total") or 0
        counted_fraction = count / total if total else 0
        if stage := status.get("stage"):
            return self._measure_stage_progress(stage, counted_fraction)
        if total <= 1:
            return Progress(self.label)
        detail = f"{count} of {total}"
        if remaining_seconds := status.get("remaining_seconds"):
            detail += f", {_format_duration(remaining_seconds)} left"
        return Progress(self.label, counted_fraction, detail)

    def run(self) -> Steps[dict[str, Any]]:
        """Wait for the command, and return its last status.

        Raises:
            SitesynthError: If it has failed or was cancelled.
        """
        yield self
        status = self.process.status
        if self.process.exit_status == 0:
            return status
        if self.is_cancelled:
            raise CancelledError(self._describe_cancellation())
        error_type = OutputConflictError if status.get("is_output_conflict") else SitesynthError
        raise error_type(extract_error_message(self.process.log))

    def _measure_stage_progress(self, stage: Mapping[str, Any], counted_fraction: float) -> Progress:
        """Return the progress in a stage, which ends when its items are done or its time budget is spent."""
        start_time = self._stage_start_times.setdefault(stage["label"], time.monotonic())
        stage_fraction = min(max(counted_fraction, (time.monotonic() - start_time) / stage["budget_seconds"]), 1)
        start_fraction, end_fraction = stage["fractions"]
        fraction = start_fraction + stage_fraction * (end_fraction - start_fraction)
        return Progress(stage["label"], fraction, f"{fraction:.0%}")

    def _describe_cancellation(self) -> str:
        status = self.process.status
        if "stage" in status:
            return "Canceled. Start again to resume"
        if (status.get("total") or 0) > 1:
            return f"Canceled after {format_count(status['count'], status['unit'])}. Start again to resume"
        return "Canceled"


def run_in_thread(label: str, function: Callable[[], T]) -> Steps[T]:
    """Return the result of `function`, which must not use bpy. After a cancellation, it still runs to its end."""
    step = ThreadStep(label, function)
    yield step
    if step.is_cancelled:
        raise CancelledError("Canceled")
    return step.future.result()


def run_in_slices(label: str, function: Callable[[T], object], items: Iterable[T]) -> Steps[None]:
    """Call `function`, which may use bpy, for each of `items`, and pause after every `MAX_BLOCK_SECONDS`."""
    start_time = time.monotonic()
    for item in items:
        function(item)
        if time.monotonic() - start_time > MAX_BLOCK_SECONDS:
            step = _PauseStep(label)
            yield step
            if step.is_cancelled:
                raise CancelledError("Canceled")
            start_time = time.monotonic()


def run_command(label: str, *arguments: object) -> Steps[dict[str, Any]]:
    """Run `sitesynth ARGUMENTS`. See `ProcessStep.run`."""
    return (yield from ProcessStep(label, build_command(*arguments)).run())


def run_blocking(steps: Steps[T]) -> T:
    """Run a slow action to its end, and return its result."""
    while True:
        try:
            step = next(steps)
        except StopIteration as stop:
            return stop.value
        step.wait(None)


def _format_duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds > _MAX_ESTIMATE_IN_SECONDS else f"{seconds:.0f} s"
