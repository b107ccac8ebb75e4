"""Distribute the frames of `generate` and `augment` over local or Dask workers, and report their progress."""

import importlib.util
import os
import platform
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from ... import __version__
from ...common.cli import create_progress_bar, logger
from ...common.cpu import count_cpu_cores
from ...common.errors import SitesynthError
from ..workers.local_pool import LocalPool, WorkerCrashError
from ..workers.messages import FrameReply, FrameTask, Job, TaskFailure, WorkerInfo
from .options import RenderOptions

if TYPE_CHECKING:
    from tqdm import tqdm

    from ..workers.dask_pool import DaskPool

MAX_DEFAULT_WORKER_COUNT = 16
"""Each worker loads its own Blender, so additional cores are used as threads within the workers."""
MAX_MEMORY_FRACTION = 0.75
MEMORY_BYTES_PER_WORKER = 1_000_000_000
MEMORY_BYTES_PER_PIXEL = 120
MAX_PLACEMENT_WARNINGS = 3


class TimeLimit(NamedTuple):
    """No frame is started after `seconds`, unless fewer than `min_frame_count` were."""

    seconds: float
    min_frame_count: int


@dataclass(frozen=True)
class WorkerAllocation:
    worker_count: int
    thread_count: int
    """Per worker."""


def allocate_workers(options: RenderOptions, frame_count: int, pixel_count: int) -> WorkerAllocation:
    """Divide the cores among the workers that render `frame_count` frames of `pixel_count` pixels each."""
    requested_count = options.worker_count or min(count_cpu_cores(), _estimate_max_worker_count(pixel_count))
    worker_count = max(min(requested_count, frame_count), 1)
    thread_count = 1 if options.cluster else max(count_cpu_cores() // worker_count, 1)
    return WorkerAllocation(worker_count, thread_count)


def _estimate_max_worker_count(pixel_count: int) -> int:
    """Estimate how many workers fit in memory, if the platform reports its size."""
    if not hasattr(os, "sysconf"):
        return MAX_DEFAULT_WORKER_COUNT
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    worker_bytes = MEMORY_BYTES_PER_WORKER + MEMORY_BYTES_PER_PIXEL * pixel_count
    return min(MAX_DEFAULT_WORKER_COUNT, int(MAX_MEMORY_FRACTION * memory_bytes / worker_bytes))


class _StartedWorkers(NamedTuple):
    pool: "LocalPool | DaskPool"
    info: WorkerInfo
    start_time: float


class RenderSession:
    """The workers of one job. They start on first use, so a run with no missing frames does not start Blender."""

    def __init__(self, job: Job, options: RenderOptions, worker_count: int, exit_stack: ExitStack) -> None:
        self._job = job
        self._options = options
        self._worker_count = worker_count
        self._exit_stack = exit_stack

    def query_versions(self) -> dict[str, str]:
        """Start the workers, and return the software versions to record in the run manifest."""
        return {
            "sitesynth": __version__,
            "blender": self._workers.info.blender_version,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "opencv": cv2.__version__,
        }

    def render_frames(
        self, tasks: Iterable[FrameTask], missing_count: int, total_count: int, time_limit: TimeLimit | None = None
    ) -> list[TaskFailure]:
        """Render frames, and return the failures of those whose input is invalid.

        Args:
            tasks: One for each missing frame. They are consumed lazily, since there may be millions.
            missing_count: The number of tasks.
            total_count: The number of frames of this shard, including those that exist.
            time_limit: It counts from the start of the workers.
        """
        existing_count = total_count - missing_count
        if not missing_count:
            logger.info("Nothing to render: all %d frames exist.", total_count)
            return []
        if existing_count:
            logger.info("Resuming: %d of %d frames exist.", existing_count, total_count)
        self._log_workers()

        replies = self._workers.pool.map_unordered(self._iter_until_deadline(tasks, time_limit), FrameReply)
        progress_total = None if time_limit else total_count
        with create_frame_progress_bar(total=progress_total, initial=existing_count) as progress_bar:
            monitor = _ReplyMonitor(progress_bar.clear)
            for task, reply in replies:
                progress_bar.update()
                monitor.record_reply(task, reply)
        monitor.log_summary()
        return monitor.failures

    @cached_property
    def _workers(self) -> _StartedWorkers:
        start_time = time.monotonic()
        pool: LocalPool | DaskPool
        if self._options.cluster:
            pool = self._exit_stack.enter_context(_connect_cluster(self._options.cluster, self._options.blender))
        else:
            pool = self._exit_stack.enter_context(LocalPool(self._worker_count, self._options.blender))
        return _StartedWorkers(pool, pool.initialize_workers(self._job), start_time)

    def _log_workers(self) -> None:
        cluster = self._options.cluster
        location = f"on the cluster {cluster}" if cluster else f"in {self._worker_count} process(es)"
        worker_info = self._workers.info
        logger.info("Rendering with Blender %s on %s, %s.", worker_info.blender_version, worker_info.device, location)

    def _iter_until_deadline(self, tasks: Iterable[FrameTask], time_limit: TimeLimit | None) -> Iterator[FrameTask]:
        for task_index, task in enumerate(tasks):
            elapsed_seconds = time.monotonic() - self._workers.start_time
            if time_limit and task_index >= time_limit.min_frame_count and elapsed_seconds > time_limit.seconds:
                return
            yield task


class _ReplyMonitor:
    """Collects failures, and warns about frames with fewer objects than requested."""

    def __init__(self, clear_progress_bar: Callable[[], object]) -> None:
        self.failures: list[TaskFailure] = []
        self._clear_progress_bar = clear_progress_bar
        self._shortfall_count = 0

    def record_reply(self, task: FrameTask, reply: FrameReply | TaskFailure) -> None:
        if isinstance(reply, TaskFailure):
            self.failures.append(reply)
            self._clear_progress_bar()
            logger.error("Skipped %s: %s", task, reply.message)
        elif shortfalls := [str(count) for count in reply.placement_counts if count.placed < count.asked]:
            self._shortfall_count += 1
            if self._shortfall_count <= MAX_PLACEMENT_WARNINGS:
                self._clear_progress_bar()
                logger.warning("Not enough free space in %s. %s", task, ", ".join(shortfalls))

    def log_summary(self) -> None:
        if self._shortfall_count > MAX_PLACEMENT_WARNINGS:
            logger.warning(
                "%d frames have fewer objects than requested; see the 'placement' entry of each image.",
                self._shortfall_count,
            )


@contextmanager
def open_render_session(job: Job, options: RenderOptions, worker_count: int) -> Iterator[RenderSession]:
    """Yield a session, and stop its workers after the block. A worker's crash raises SitesynthError."""
    try:
        with ExitStack() as exit_stack:
            yield RenderSession(job, options, worker_count, exit_stack)
    except WorkerCrashError as error:
        message = (
            f"a worker {error.exit_reason}. Finished frames are kept; repeat the command to resume. "
            "If the machine ran out of memory, reduce --workers"
        )
        raise SitesynthError(f"{message}\n{error.stderr_tail}".strip()) from error


def create_frame_progress_bar(*arguments: Any, **options: Any) -> "tqdm[Any]":
    """Call `create_progress_bar` with frames as the default unit."""
    return create_progress_bar(*arguments, smoothing=0.05, **({"unit": "frame"} | options))


def _connect_cluster(address: str, blender: str | None) -> "DaskPool":
    if not importlib.util.find_spec("distributed"):
        raise SitesynthError("--cluster requires Dask. In the sitesynth directory, run: pip install '.[cluster]'")
    from ..workers.dask_pool import DaskPool

    return DaskPool(address, blender)
