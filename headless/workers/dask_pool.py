"""A pool on a Dask cluster. Each thread of a Dask worker controls one worker process through a LocalPool."""

import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Self, TypeVar

from distributed import Client, KilledWorker, as_completed
from distributed.client import FutureCancelledError

from ... import __version__
from ...common.cli import logger
from ...common.errors import SitesynthError
from .local_pool import LocalPool, ReplyT, WorkerCrashError
from .messages import FrameTask, Job, TaskFailure, WorkerInfo

FrameTaskT = TypeVar("FrameTaskT", bound=FrameTask)

_CONNECT_TIMEOUT_SECONDS = 10
_MAX_SUBMITTED_TASKS = 2000
_IDLE_TIMEOUT_SECONDS = 20.0
"""An idle worker process is stopped after this time, since its client may have been killed."""


@dataclass(frozen=True)
class _ClusterJob:
    id: str
    job: Job
    blender: str | None
    sitesynth_version: str = __version__


class DaskPool:
    """A context manager with the interface of LocalPool. The scheduler reassigns the tasks of a lost Dask worker."""

    def __init__(self, address: str, blender: str | None) -> None:
        self._address = address
        self._blender = blender
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SitesynthError(f"--cluster {address}: cannot connect to a Dask scheduler ({error})") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._client.close()

    def initialize_workers(self, job: Job) -> WorkerInfo:
        """Initialize one worker with `job` and return its acknowledgement. The others start with their first task."""
        self._job = _ClusterJob(uuid.uuid4().hex, job, self._blender)
        if not self._client.nthreads():
            logger.info("Waiting for a Dask worker to join %s.", self._address)
        with _convert_cluster_errors():
            self._worker_info: WorkerInfo = self._client.submit(_get_worker_info, self._job, pure=False).result()
        return self._worker_info

    def map_unordered(
        self, tasks: Iterable[FrameTaskT], reply_type: type[ReplyT]
    ) -> Iterator[tuple[FrameTaskT, ReplyT | TaskFailure]]:
        """Submit `tasks` to the scheduler, and yield (task, reply) in order of completion."""
        pending_tasks = iter(tasks)
        tasks_by_future: dict[object, FrameTaskT] = {}
        completed_futures = as_completed(loop=self._client.loop)
        blender_version = self._worker_info.blender_version
        while True:
            for task in islice(pending_tasks, _MAX_SUBMITTED_TASKS - len(tasks_by_future)):
                future = self._client.submit(_run_task, self._job, task, reply_type, blender_version, pure=False)
                tasks_by_future[future] = task
                completed_futures.add(future)
            if not tasks_by_future:
                return
            future = next(completed_futures)
            with _convert_cluster_errors():
                reply = future.result()
            yield tasks_by_future.pop(future), reply


@contextmanager
def _convert_cluster_errors() -> Iterator[None]:
    try:
        yield
    except (KilledWorker, FutureCancelledError) as error:
        raise WorkerCrashError("or the scheduler was lost", str(error)) from error


# The remainder of this module runs on the cluster.


class _WorkerProcess:
    """A worker process that is initialized with a job, and is reused between the tasks of that job."""

    def __init__(self, cluster_job: _ClusterJob) -> None:
        self.job_id = cluster_job.id
        self.idle_timer: threading.Timer | None = None
        self.pool = LocalPool(1, cluster_job.blender)
        try:
            self.worker_info = self.pool.initialize_workers(cluster_job.job)
        except BaseException:
            self.pool.close()
            raise


_idle_processes: set[_WorkerProcess] = set()
_idle_processes_lock = threading.Lock()


def _get_worker_info(cluster_job: _ClusterJob) -> WorkerInfo:
    with _acquire_process(cluster_job) as process:
        return process.worker_info


def _run_task(
    cluster_job: _ClusterJob, task: FrameTask, reply_type: type[ReplyT], expected_blender_version: str
) -> ReplyT | TaskFailure:
    if not task.temporary_directory.is_dir():
        raise SitesynthError(f"{task.output_directory}: not accessible from a Dask worker; use a shared file system")
    with _acquire_process(cluster_job) as process:
        if (blender_version := process.worker_info.blender_version) != expected_blender_version:
            raise SitesynthError(
                f"all workers must have the same Blender version, got {expected_blender_version} and {blender_version}"
            )
        ((_, reply),) = process.pool.map_unordered([task], reply_type)
    return reply


@contextmanager
def _acquire_process(cluster_job: _ClusterJob) -> Iterator[_WorkerProcess]:
    """Yield an idle or new process of the job. It becomes idle after the block, or is stopped after an exception."""
    if cluster_job.sitesynth_version != __version__:
        raise SitesynthError(
            f"a Dask worker has sitesynth {__version__}, but the client has {cluster_job.sitesynth_version}"
        )
    process = _pop_idle_process(cluster_job.id) or _WorkerProcess(cluster_job)
    try:
        yield process
    except BaseException:
        process.pool.close()
        raise
    process.idle_timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, _stop_idle_process, [process])
    process.idle_timer.daemon = True
    with _idle_processes_lock:
        process.idle_timer.start()
        _idle_processes.add(process)


def _pop_idle_process(job_id: str) -> _WorkerProcess | None:
    with _idle_processes_lock:
        for process in _idle_processes:
            if process.job_id == job_id:
                assert process.idle_timer is not None
                process.idle_timer.cancel()
                _idle_processes.remove(process)
                return process
    return None


def _stop_idle_process(process: _WorkerProcess) -> None:
    with _idle_processes_lock:
        if process not in _idle_processes:
            return
        _idle_processes.remove(process)
    process.pool.close()
