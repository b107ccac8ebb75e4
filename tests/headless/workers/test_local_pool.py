"""Tests of LocalPool."""

import os

import pytest

from sitesynth.addon.core.model_import.cache import ImportRequest
from sitesynth.headless.workers.local_pool import LocalPool, WorkerCrashError
from sitesynth.headless.workers.messages import ImportJob, ImportReply, ImportTask, TaskFailure

pytestmark = pytest.mark.blender


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="requires Linux")
@pytest.mark.parametrize("worker_count", [1, 2, 3])
def test_local_pool_partitions_cores_without_changing_parent_affinity(worker_count):
    parent_cores = os.sched_getaffinity(0)
    with LocalPool(worker_count, None) as pool:
        worker_cores = [os.sched_getaffinity(worker.pid) for worker in pool._workers]
    assert os.sched_getaffinity(0) == parent_cores
    assert set().union(*worker_cores) == parent_cores
    assert sum(map(len, worker_cores)) == max(worker_count, len(parent_cores))


def test_map_unordered_continues_after_task_failure_and_raises_after_crash(tmp_path):
    tasks = []
    for name in ("première.glb", "second.glb"):
        (tmp_path / name).write_text("not a model")
        tasks.append(ImportTask(request=ImportRequest("model", tmp_path / name)))
    with LocalPool(1, None) as pool:
        assert pool.initialize_workers(ImportJob()).device == "CPU"
        replies = list(pool.map_unordered(tasks, ImportReply))
        assert [task for task, _ in replies] == tasks
        assert all(isinstance(reply, TaskFailure) for _, reply in replies)

        pool._workers[0].kill()
        with pytest.raises(WorkerCrashError):
            pool.run_task(tasks[0], ImportReply)
