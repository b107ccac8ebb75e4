"""The paths in a fit's output directory."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from ....common.files import open_atomic_directory

ANNOTATIONS_FILENAME = "train.json"
CONTACT_SHEET_FILENAME = "sheet.jpg"


@dataclass(frozen=True)
class FitLayout:
    root: Path
    round_number: int = 1

    @property
    def manifest_path(self) -> Path:
        return self.root / "fit.json"

    @property
    def scene_path(self) -> Path:
        return self.root / "scene.toml"

    @property
    def scene_directory(self) -> Path:
        return self.root / "scene-files"

    @property
    def synthetic_directory(self) -> Path:
        return self.root / "generated"

    @property
    def footage_directory(self) -> Path:
        """The sampled frames, the teacher's detections and the pseudo-labels."""
        return self.root / "footage"

    @property
    def pseudo_labels_path(self) -> Path:
        """Each round has its own file, since the user may have corrected an earlier one."""
        is_first_round = self.round_number == 1
        return self.footage_directory / (ANNOTATIONS_FILENAME if is_first_round else f"train-{self.round_number}.json")

    @property
    def student_directory(self) -> Path:
        """The training run on synthetic frames only."""
        return self.root / "runs" / "first"

    @property
    def detector_directory(self) -> Path:
        """The training run that includes the pseudo-labelled frames."""
        return self.root / "runs" / "last"

    @property
    def final_run_directory(self) -> Path:
        """The run that is exported. A first round on synthetic frames alone has only the student."""
        return self.detector_directory if self.detector_directory.exists() else self.student_directory

    @property
    def previous_run_directory(self) -> Path:
        """The run from which this round's detector continues."""
        directory = self._archive_directory
        return directory if directory.exists() else self.student_directory

    @property
    def student_validation_path(self) -> Path:
        """The gate's measurements of the model in `previous_run_directory`."""
        return self.root / "runs" / f"validation-{self.round_number}.json"

    @property
    def validation_path(self) -> Path:
        return self.root / "validation.json"

    @property
    def model_path(self) -> Path:
        return self.root / "model.safetensors"

    @property
    def onnx_path(self) -> Path:
        return self.root / "model.onnx"

    @property
    def yolo_path(self) -> Path:
        """The detector in the YOLO layout, for whole frames."""
        return self.root / "model-yolo.onnx"

    @property
    def report_path(self) -> Path:
        return self.root / "report.html"

    @property
    def review_directory(self) -> Path:
        """The frames to correct. Users work in it, so each round has its own, which is never rewritten."""
        return self.root / "review" / f"round-{self.round_number}"

    @property
    def corrected_image_directory(self) -> Path:
        return self.root / "corrections" / "images"

    @property
    def corrections_directory(self) -> Path:
        """All human labels so far. Only a round that adds some has it."""
        return self.root / "corrections" / f"round-{self.round_number}"

    @property
    def revised_labels_path(self) -> Path:
        """The pseudo-labels that a round with corrections trains on."""
        return self.footage_directory / f"revised-{self.round_number}.json"

    @property
    def comparison_path(self) -> Path:
        return self.root / "runs" / f"comparison-{self.round_number}.json"

    @property
    def rejected_run_directory(self) -> Path:
        """The round's training run, if it scored lower than the previous one on the held-out corrected frames."""
        return self.root / "runs" / f"rejected-{self.round_number}"

    @property
    def replay_directory(self) -> Path:
        """In a refit, a numbered subdirectory with the training data of each earlier fit."""
        return self.root / "replay"

    @property
    def _archive_directory(self) -> Path:
        return self.root / "runs" / f"round-{self.round_number - 1}"

    def list_rounds_backwards(self) -> list["FitLayout"]:
        """Return the layouts of this round and of all earlier ones."""
        return [replace(self, round_number=number) for number in range(self.round_number, 0, -1)]

    def archive_previous_run(self) -> None:
        """Free `detector_directory` for this round, by moving the previous round's run. It is idempotent."""
        if self.round_number > 1 and not self._archive_directory.exists():
            if self.detector_directory.exists():
                self.detector_directory.rename(self._archive_directory)
                return
            with open_atomic_directory(self._archive_directory) as directory:
                if self.student_directory.exists():
                    shutil.copytree(self.student_directory, directory, dirs_exist_ok=True)
                else:  # the user has deleted the training runs
                    shutil.copyfile(self.model_path, directory / self.model_path.name)
