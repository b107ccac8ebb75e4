"""`sitesynth fit`: from the unlabelled footage of a fixed camera to a detector for that view."""

import time

from ....common.cli import configure_environment, logger
from ....common.errors import SitesynthError
from ....common.files import check_paths_disjoint
from ....common.status import report_status
from ...bootstrap import require_training_packages
from ..defaults import DEFAULT_OUTPUT_ROOT
from .config import FitConfig, FitResult
from .layout import FitLayout


def run_fit(config: FitConfig) -> FitResult:
    """Train a detector, resume a stopped fit, or extend a finished one. Otherwise, only the report is written again.

    A pretrained teacher labels frames of the footage, from which the scene is estimated. A student is trained on
    synthetic frames of that scene. If it passes the validation gate, its detections are fused with the teacher's into
    pseudo-labels, and it is fine-tuned on both datasets. Human labels add a round of fine-tuning, and a refit starts
    from the detector of an earlier fit instead of a student.

    Raises:
        SitesynthError: If an input is invalid, if the output directory has a fit with other settings or footage, or if
            the detector fails validation. In the last case, the model and the report are written first.
    """
    start_time = time.monotonic()
    require_training_packages("fit")
    configure_environment()
    from .rounds import run_rounds  # imports torch, which counts against the time budget

    layout = FitLayout(config.output_directory or DEFAULT_OUTPUT_ROOT / f"{config.footage[0].resolve().stem}-detector")
    if config.init:
        check_paths_disjoint(layout.root, config.init)
    validation = run_rounds(config, layout, start_time)
    logger.info("Wrote the detector to %s, and the report to %s", layout.onnx_path, layout.report_path)
    if validation:
        verdict = f"{validation.describe_verdict()} {validation.describe_teacher_comparison()}".strip()
        report_status(verdict=verdict, score_threshold=validation.threshold)
    if validation and validation.find_failure():
        raise SitesynthError(f"{layout.root}: {validation.describe_verdict()}")
    if validation:
        logger.info("%s", validation.describe_verdict())
    return FitResult(layout.root, layout.onnx_path, layout.model_path, layout.report_path)
