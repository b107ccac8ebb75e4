"""Check that each long command resumes to the same output after SIGKILL at random times, and after a full disk.

    python benchmarks/kills.py CITYSCAPES FOOTAGE [--kills N] [KEYWORD ...]

With keywords, only the commands whose name contains one are checked. Three frames of CITYSCAPES are used, and FOOTAGE
is from a fixed camera. It needs Linux, and permission to mount a tmpfs.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy
from measure import MAX_REPORTED_OUTPUT_LENGTH, SITESYNTH_COMMAND, Command, build_argv, measure_commands

TIME_DEPENDENT_DIRECTORIES = ("logs", "sheets")
FINAL_RUN_TIMEOUT_SECONDS = 3600
CITYSCAPES_FRAME_COUNT = 3
PREREQUISITE_CASES = ("generate", "adaptation.train")
"""Later cases read their outputs."""


@dataclass(frozen=True)
class ResumeCase:
    """A command without its `--out` option.

    Attributes:
        is_deterministic: If false, the output depends on timing or contains its own path, so only the top-level names
            and results.csv are compared.
        output_filename: For a command that writes one file instead of a directory. It is finished once that exists.
    """

    command: Command
    is_deterministic: bool = True
    output_filename: str = ""

    def build_argv(self, output_directory: Path) -> list[str]:
        return build_argv([*self.command, "--out", output_directory / self.output_filename])

    def read_output(self, output_directory: Path) -> object:
        """Return the part of the output that must be equal after resuming."""
        contents = read_file_contents(output_directory)
        if self.is_deterministic:
            return contents
        return {relative_path.parts[0] for relative_path in contents}, contents.get(Path("results.csv"))


def read_file_contents(directory: Path) -> dict[Path, object]:
    """Read all visible files. Of safetensors files only the tensors are read, since the metadata has durations."""
    contents: dict[Path, object] = {}
    for path in filter(Path.is_file, directory.rglob("*")):
        relative_path = path.relative_to(directory)
        if any(part.startswith(".") or part in TIME_DEPENDENT_DIRECTORIES for part in relative_path.parts):
            continue
        if path.suffix == ".safetensors":
            tensors = safetensors.numpy.load(path.read_bytes())
            contents[relative_path] = {key: tensor.tobytes() for key, tensor in tensors.items()}
        else:
            contents[relative_path] = path.read_bytes()
    return contents


def run_with_timeout(argv: list[str], timeout_seconds: float) -> bool:
    """Return whether the command finished in time. Otherwise it is killed, with its workers."""
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            _, stderr = process.communicate(timeout=timeout_seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return False
    if process.returncode:
        sys.exit(f"{argv} failed after a kill:\n{stderr.decode()[-MAX_REPORTED_OUTPUT_LENGTH:]}")
    return True


class ResumeChecker:
    """Runs a case without interruption into `reference_directory`, and compares interrupted runs with that output."""

    def __init__(self, case: ResumeCase, reference_directory: Path) -> None:
        self._case = case
        self._reference_seconds = measure_commands(case.build_argv(reference_directory)).seconds
        self._reference_output = case.read_output(reference_directory)
        self._reference_bytes = sum(path.stat().st_size for path in reference_directory.rglob("*"))

    def check_kills(self, output_directory: Path, kill_count: int) -> str:
        """Kill the command `kill_count` times, then let it finish. Each finished run is compared and deleted."""
        rng = random.Random(0)
        matches = []
        for _ in range(kill_count):
            while self._run_once(output_directory, rng.uniform(0, self._reference_seconds)):
                matches.append(self._compare_and_delete(output_directory))
        if self._run_once(output_directory, FINAL_RUN_TIMEOUT_SECONDS):
            matches.append(self._compare_and_delete(output_directory))
        return f"{sum(matches)} of {len(matches)} identical"

    def check_full_disk(self, mount_point: Path) -> str:
        """Run the command on a file system of half the required size, then enlarge that and resume."""
        mount_point.mkdir(exist_ok=True)
        size_option = f"size={self._reference_bytes // 2}"
        if subprocess.run(["mount", "-t", "tmpfs", "-o", size_option, "none", mount_point]).returncode:
            return "skipped: cannot mount"
        try:
            output_directory = mount_point / "out"
            argv = self._case.build_argv(output_directory)
            result = subprocess.run(argv, capture_output=True, text=True)
            if result.returncode != 1 or "No space left" not in result.stderr or "Traceback" in result.stderr:
                return f"UNEXPECTED ERROR REPORT: {result.stderr[-MAX_REPORTED_OUTPUT_LENGTH:]}"
            subprocess.run(["mount", "-o", "remount,size=2g", mount_point], check=True)
            measure_commands(argv)
            return "identical" if self._compare_and_delete(output_directory) else "DIFFERENT"
        finally:
            subprocess.run(["umount", mount_point], check=True)

    def _run_once(self, output_directory: Path, timeout_seconds: float) -> bool:
        """Return whether the output is complete."""
        has_exited = run_with_timeout(self._case.build_argv(output_directory), timeout_seconds)
        return has_exited or (output_directory / self._case.output_filename).is_file()

    def _compare_and_delete(self, output_directory: Path) -> bool:
        is_identical = self._case.read_output(output_directory) == self._reference_output
        shutil.rmtree(output_directory)
        return is_identical


def build_cases(cityscapes_directory: Path, footage_path: Path, working_directory: Path) -> dict[str, ResumeCase]:
    """Return the cases by name. The reference output of each one is in `working_directory / name`."""
    dataset, adapter = (working_directory / name for name in PREREQUISITE_CASES)
    image_paths = sorted(cityscapes_directory.glob("leftImg8bit/train/*/*"))[:CITYSCAPES_FRAME_COUNT]
    frame_options = [f"--only={path.name.rpartition('_')[0]}" for path in image_paths]
    checkpoint_options = ["--steps=20", "--save-every=0"]
    tiny_model_options = ["--model=one-stage", "--backbone=test_resnet", "--init=scratch"]
    study_options = [
        *("--scene=epfl", "--real", dataset, "--baseline=none", "--frames=4", "--seeds=1", "--steps=2"),
        *("--model=one-stage", "--train-set=backbone=test_resnet", "--train-set=init=scratch"),
    ]
    return {
        "generate": ResumeCase(
            [*SITESYNTH_COMMAND, "generate", "--scene=epfl", "--frames=12", "--set=populations.1.models=sedan"]
        ),
        "augment": ResumeCase([*SITESYNTH_COMMAND, "augment", cityscapes_directory, *frame_options, "--pose=running"]),
        "export": ResumeCase([*SITESYNTH_COMMAND, "export", dataset, "--format=kitti"]),
        "merge": ResumeCase([*SITESYNTH_COMMAND, "merge", dataset]),
        "evaluation.train": ResumeCase(
            [*SITESYNTH_COMMAND, "train", "--data", dataset, *checkpoint_options, *tiny_model_options]
        ),
        "adaptation.train": ResumeCase(
            [*SITESYNTH_COMMAND, "adapt", "train", "--synthetic", dataset, "--real", dataset, *checkpoint_options]
        ),
        "adaptation.apply": ResumeCase([*SITESYNTH_COMMAND, "adapt", "apply", adapter, dataset]),
        "setup": ResumeCase([*SITESYNTH_COMMAND, "setup", footage_path, "--no-detector"], output_filename="scene.toml"),
        "study": ResumeCase([*SITESYNTH_COMMAND, "study", "comparison", *study_options], is_deterministic=False),
        "fit": ResumeCase([*SITESYNTH_COMMAND, "fit", footage_path, "--minutes=0.5"], is_deterministic=False),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cityscapes", type=Path, metavar="CITYSCAPES")
    parser.add_argument("footage", type=Path, metavar="FOOTAGE")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("keywords", nargs="*", metavar="KEYWORD")
    arguments = parser.parse_intermixed_args()

    print(f"| Command | After {arguments.kills} kills | After a full disk |")
    with tempfile.TemporaryDirectory() as temporary_directory:
        working_directory = Path(temporary_directory)
        for name, case in build_cases(arguments.cityscapes, arguments.footage, working_directory).items():
            if not arguments.keywords or any(keyword in name for keyword in arguments.keywords):
                checker = ResumeChecker(case, working_directory / name)
                kill_outcome = checker.check_kills(working_directory / "out", arguments.kills)
                disk_outcome = checker.check_full_disk(working_directory / "disk")
                print(f"| {name} | {kill_outcome} | {disk_outcome} |", flush=True)
            elif name in PREREQUISITE_CASES:
                measure_commands(case.build_argv(working_directory / name))


if __name__ == "__main__":
    main()
