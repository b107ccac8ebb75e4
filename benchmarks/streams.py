"""Measure `predict` on a live stream that is cut and restored, and its resumption on a video after SIGKILL.

    PYTHONPATH=tests python benchmarks/streams.py MODEL VIDEO [--seconds S]

It needs Linux, and mediamtx for RTSP. MODEL should be slower than the simulated camera, to measure the latency.
"""

import argparse
import json
import signal
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from measure import SITESYNTH_COMMAND, build_argv, read_resident_megabytes
from support.stream_servers import HttpCamera, RtspCamera, wait_until

from sitesynth.common.video import open_video

FRAME_SIZE = (1280, 720)
CUT_COUNT = 8
OUTAGE_SECONDS = 2
KILL_COUNT = 3
SECONDS_PER_HOUR = 3600


def start_prediction(model: str, source: str | Path, output_path: Path, *options: str) -> subprocess.Popen[bytes]:
    command = [*SITESYNTH_COMMAND, "predict", model, source, "--out", output_path, *options]
    return subprocess.Popen(build_argv(command), stderr=subprocess.DEVNULL)


def count_lines(path: Path) -> int:
    return path.read_bytes().count(b"\n") if path.exists() else 0


def wait_for_lines(path: Path, added_count: int) -> None:
    expected_count = count_lines(path) + added_count
    wait_until(lambda: count_lines(path) >= expected_count)


def measure_stream(model: str, camera: HttpCamera | RtspCamera, output_path: Path, seconds: float) -> str:
    megabytes, latencies_s = [], []
    with camera, start_prediction(model, camera.get_url(), output_path) as process:
        try:
            for _ in range(CUT_COUNT):
                wait_for_lines(output_path, 1)
                time.sleep(seconds / CUT_COUNT)
                wait_for_lines(output_path, 1)
                received_at = json.loads(output_path.read_bytes().split(b"\n")[-2])["received_at"]
                latencies_s.append((datetime.now(UTC) - datetime.fromisoformat(received_at)).total_seconds())
                megabytes.append(round(read_resident_megabytes(process.pid)))
                camera.cut()
                time.sleep(OUTAGE_SECONDS)
                camera.restore()
        finally:
            process.send_signal(signal.SIGTERM)
    return (
        f"{count_lines(output_path)} frames; MB before each cut: {megabytes}; "
        f"latency up to {max(latencies_s):.1f} s; exit status {process.returncode} after SIGTERM"
    )


def measure_video(model: str, video_path: Path, directory: Path) -> str:
    paths = {name: directory / name for name in ("all.json", "default.json", "default.jsonl", "killed.jsonl")}
    start_prediction(model, video_path, paths["all.json"], "--min-score=0").wait()
    for _ in range(KILL_COUNT):
        with start_prediction(model, video_path, paths["killed.jsonl"]) as process:
            wait_for_lines(paths["killed.jsonl"], 5)
            process.kill()
    for name in ("default.json", "default.jsonl", "killed.jsonl"):
        start_prediction(model, video_path, paths[name]).wait()

    hours = open_video(video_path).duration_s / SECONDS_PER_HOUR
    sizes = ", ".join(f"{name} {path.stat().st_size / hours / 1e6:.0f}" for name, path in paths.items())
    is_identical = paths["killed.jsonl"].read_bytes() == paths["default.jsonl"].read_bytes()
    return f"MB per hour: {sizes}; identical after {KILL_COUNT} kills: {is_identical}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("video", type=Path)
    parser.add_argument("--seconds", type=float, default=600, help="for each protocol")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        print("video:", measure_video(arguments.model, arguments.video, directory), flush=True)
        cameras = {"http": HttpCamera(size=FRAME_SIZE), "rtsp": RtspCamera(directory, size=FRAME_SIZE)}
        for protocol, camera in cameras.items():
            summary = measure_stream(arguments.model, camera, directory / f"{protocol}.jsonl", arguments.seconds)
            print(f"{protocol}:", summary, flush=True)


if __name__ == "__main__":
    main()
