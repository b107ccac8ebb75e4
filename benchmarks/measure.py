"""Measurement of the duration and peak memory of commands. Requires Linux."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

Command: TypeAlias = Sequence[object]

SITESYNTH_COMMAND = [sys.executable, "-m", "sitesynth"]
MAX_REPORTED_OUTPUT_LENGTH = 3000
POLL_INTERVAL_SECONDS = 1


@dataclass(frozen=True)
class ResourceUsage:
    seconds: float
    megabytes: float
    """The peak resident memory of the largest single process, including workers."""


class _ProgressSample(NamedTuple):
    time_seconds: float
    frame_count: int
    parent_megabytes: float
    worker_megabytes: float


def build_argv(command: Command) -> list[str]:
    return [str(argument) for argument in command]


def read_resident_megabytes(process_id: int | str = "self") -> float:
    page_count = int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
    return page_count * resource.getpagesize() / 2**20


def measure_commands(*commands: Command, environment: Mapping[str, str] | None = None) -> ResourceUsage:
    """Run `commands` concurrently. If one fails, raise SystemExit with the end of their output."""
    with tempfile.TemporaryFile("w+") as log_file:
        start_time = time.perf_counter()
        processes = [
            subprocess.Popen(build_argv(command), stdout=log_file, stderr=log_file, env=environment)
            for command in commands
        ]
        wait_results = [os.wait4(process.pid, 0) for process in processes]
        seconds = time.perf_counter() - start_time
        if any(status for _, status, _ in wait_results):
            log_file.seek(0)
            sys.exit(f"{commands[0]} failed:\n{log_file.read()[-MAX_REPORTED_OUTPUT_LENGTH:]}")
    return ResourceUsage(seconds, max(usage.ru_maxrss for _, _, usage in wait_results) / 1024)


def profile_by_quarter(command: Command, records_directory: Path, frame_count: int) -> str:
    """Run a command that renders in workers, and describe its speed and memory in each quarter of its frames.

    Args:
        command: It must run for several seconds per quarter.
        records_directory: The directory in which the command writes one file per frame.
        frame_count: The number of frames that the command renders.
    """
    start_time = time.perf_counter()
    samples = _sample_progress(command, records_directory, frame_count)
    lines = [f"{frame_count} frames in {time.perf_counter() - start_time:.0f} s"]
    for quarter in range(4):
        quarter_samples = [sample for sample in samples if sample.frame_count * 4 // frame_count == quarter]
        lines.append(f"quarter {quarter + 1}: {_describe_samples(quarter_samples)}")
    return "\n".join(lines)


def _sample_progress(command: Command, records_directory: Path, frame_count: int) -> list[_ProgressSample]:
    samples = []
    with subprocess.Popen(build_argv(command), stderr=subprocess.DEVNULL) as process:
        children_path = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while process.poll() is None:
            finished_count = sum(len(filenames) for _, _, filenames in os.walk(records_directory))
            worker_ids = children_path.read_text().split()
            if 0 < finished_count < frame_count - len(worker_ids):  # all workers are busy
                parent_megabytes = read_resident_megabytes(process.pid)
                worker_megabytes = max(map(read_resident_megabytes, worker_ids))
                samples.append(_ProgressSample(time.perf_counter(), finished_count, parent_megabytes, worker_megabytes))
            time.sleep(POLL_INTERVAL_SECONDS)
    if process.returncode:
        sys.exit(f"{command} failed with exit status {process.returncode}")
    return samples


def _describe_samples(samples: Sequence[_ProgressSample]) -> str:
    if len({sample.frame_count for sample in samples}) < 2:
        return "too short to measure"
    times, frame_counts, parent_megabytes, worker_megabytes = np.array(samples).T
    return (
        f"{np.ptp(times) / np.ptp(frame_counts):.2f} s per frame, "
        f"largest worker {np.median(worker_megabytes):.0f} MB, parent {np.median(parent_megabytes):.0f} MB"
    )
