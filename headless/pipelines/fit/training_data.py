"""The datasets of a detector that continues from corrections or from an earlier fit, and their sampling weights."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from ....common.datasets.coco import read_coco_file
from ....common.files import sort_naturally
from .corrections.pseudo_labels import write_revised_pseudo_labels
from .corrections.store import find_corrections_directory
from .layout import ANNOTATIONS_FILENAME, FitLayout
from .training import DATASET_WEIGHTS
from .verdict import MIN_STUDENT_AGREEMENT, read_validation

CORRECTED_FRACTION_PER_FRAME = 0.1
MAX_CORRECTED_FRACTION = 0.7
"""Of a fit's samples. Few corrected frames get less, since they would be memorized."""
REPLAY_FRACTION = 0.4
"""Of all samples of a refit. It is divided equally among the earlier fits."""


@dataclass(frozen=True)
class FitDatasets:
    """The COCO files of one fit. Those that it lacks are None."""

    pseudo_labelled: Path | None = None
    synthetic: Path | None = None
    corrected: Path | None = None

    def get_paths(self) -> dict[str, Path]:
        """Return the files by field name."""
        return {field.name: path for field in fields(self) if (path := getattr(self, field.name))}

    def compute_weights(self, total_weight: float) -> dict[Path, float]:
        """Divide `total_weight` among the files."""
        model_labelled = zip((self.pseudo_labelled, self.synthetic), DATASET_WEIGHTS, strict=True)
        weights = {path: weight / sum(DATASET_WEIGHTS) for path, weight in model_labelled if path}
        if self.corrected:
            frame_count = len(read_coco_file(self.corrected).images)
            fraction = min(CORRECTED_FRACTION_PER_FRAME * frame_count, MAX_CORRECTED_FRACTION)
            weights = {self.corrected: fraction / (1 - fraction), **weights}
        return {path: total_weight * weight / sum(weights.values()) for path, weight in weights.items()}


def is_continued_training(layout: FitLayout) -> bool:
    """Check whether the previous model knows what the teacher does not, so that it must never be discarded."""
    return layout.replay_directory.exists() or find_corrections_directory(layout) is not None


def find_student_failure(layout: FitLayout) -> str | None:
    """Return why the round's student failed the gate. One that follows human labels may disagree with the teacher."""
    validation = read_validation(layout.student_validation_path)
    is_corrected = find_corrections_directory(replace(layout, round_number=layout.round_number - 1)) is not None
    if validation is None or not validation.is_comparable or is_corrected:
        return None
    return validation.find_failure(MIN_STUDENT_AGREEMENT)


def prepare_continued_datasets(layout: FitLayout, device: str) -> dict[Path, float]:
    """Revise the pseudo-labels if there are corrections, and return the sampling weight of each COCO file."""
    pseudo_labels_path = _find_latest_pseudo_labels(layout)
    if pseudo_labels_path and find_corrections_directory(layout) and not layout.revised_labels_path.exists():
        write_revised_pseudo_labels(layout, pseudo_labels_path, device)
    replays = list_replayed_datasets(layout)
    weights = find_fit_datasets(layout).compute_weights(1 - REPLAY_FRACTION)
    for replay in replays:
        weights |= replay.compute_weights(REPLAY_FRACTION / len(replays))
    return weights


def find_fit_datasets(layout: FitLayout) -> FitDatasets:
    """Return the fit's own datasets as of the layout's round."""
    pseudo_labels_path = _find_latest_pseudo_labels(layout)
    if layout.revised_labels_path.exists():
        is_empty = not read_coco_file(layout.revised_labels_path).list_labelled_categories()
        pseudo_labels_path = None if is_empty else layout.revised_labels_path
    synthetic_path = layout.synthetic_directory / ANNOTATIONS_FILENAME
    # Only a first fit's first student was trained on the synthetic frames alone, and so speaks for them.
    is_rejected = not layout.replay_directory.exists() and find_student_failure(replace(layout, round_number=1))
    corrections_directory = find_corrections_directory(layout)
    return FitDatasets(
        pseudo_labelled=pseudo_labels_path,
        synthetic=synthetic_path if synthetic_path.exists() and not is_rejected else None,
        corrected=corrections_directory / ANNOTATIONS_FILENAME if corrections_directory else None,
    )


def list_replayed_datasets(layout: FitLayout) -> list[FitDatasets]:
    """Return the copied datasets of each earlier fit, the oldest first."""
    return [
        FitDatasets(**{path.parent.name: path for path in directory.glob(f"*/{ANNOTATIONS_FILENAME}")})
        for directory in sort_naturally(layout.replay_directory.glob("[0-9]*"))
    ]


def _find_latest_pseudo_labels(layout: FitLayout) -> Path | None:
    paths = (item.pseudo_labels_path for item in layout.list_rounds_backwards())
    return next(filter(Path.exists, paths), None)
