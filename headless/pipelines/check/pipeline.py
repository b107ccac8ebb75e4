"""The configuration, the steps and the result of `sitesynth check`."""

import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from ....addon.core.geometry.camera import Camera
from ....common.cli import configure_environment, convert_import_errors, logger
from ....common.config import OneOrMany
from ....common.errors import SitesynthError
from ....common.footage import Footage
from ....common.run_directory import read_manifest
from ....tracking.drift.comparison import ViewComparison, compare_views
from ...bootstrap import list_missing_training_packages
from ..fit.export import complete_deployment_info
from ..fit.layout import FitLayout
from ..fit.manifest import MANIFEST_FORMAT
from ..fit.references import read_reference_images
from ..fit.verdict import read_validation
from ..options import AnyPath, CommandConfig, Device, PathOrName
from ..teacher import load_teacher
from .agreement import AgreementComparison, compare_agreement, validate_on_footage

if TYPE_CHECKING:
    from ....evaluation.inference.trained import TrainedPredictor

SAMPLED_FRAME_COUNT = 16
MAX_MINUTES = 60


class CheckConfig(CommandConfig):
    """See `api.check`."""

    run: AnyPath
    footage: Annotated[OneOrMany[AnyPath], Field(min_length=1)]
    teacher: PathOrName | None = None
    minutes: Annotated[float, Field(gt=0, le=MAX_MINUTES)] = 1
    device: Device = "auto"


@dataclass(frozen=True)
class CheckResult:
    """The comparison of footage with a fit.

    Attributes:
        advice: Why the check did not pass and what to do, or empty if it passed.
    """

    view: ViewComparison
    agreement: AgreementComparison
    advice: str

    @property
    def has_changed(self) -> bool:
        """Whether the camera has moved, or the agreement with the teacher has dropped."""
        return self.view.status in ("moved", "different") or self.agreement.status == "dropped"

    @property
    def has_passed(self) -> bool:
        """Whether the view is known to be the fit's, and no drop in agreement was found."""
        return self.view.status == "unchanged" and not self.has_changed

    def describe_findings(self) -> str:
        return f"Camera: {self.view.describe()}.\nAgreement with the teacher: {self.agreement.describe()}."


def run_check(config: CheckConfig) -> CheckResult:
    configure_environment()
    layout = FitLayout(config.run)
    manifest = read_manifest(layout.manifest_path, MANIFEST_FORMAT) if config.run.is_dir() else None
    if manifest is None:
        raise SitesynthError(f"{config.run}: not the directory of a fit: it has no {layout.manifest_path.name}")
    predictor = _load_fit_predictor(layout)
    camera_parameters = complete_deployment_info(predictor.deployment, layout.root).camera
    reference_images = read_reference_images(layout)
    if camera_parameters is None or not reference_images:
        raise SitesynthError(
            f"{config.run}: the fit's view is unknown: its scene, or the images in {layout.scene_directory.name} and "
            f"{layout.footage_directory.name}, are missing"
        )
    camera = Camera.from_json(camera_parameters.model_dump())

    footage = Footage(config.footage)
    view = compare_views(camera, reference_images, footage.sample_frames(SAMPLED_FRAME_COUNT))
    if not view.frame_count:
        raise SitesynthError(f"{footage.path}: none of the sampled frames can be decoded: {footage.failures}")
    fit_teacher = str(manifest.get("settings", {}).get("teacher", "none"))
    agreement = _check_agreement(config, fit_teacher, predictor, footage, camera)
    if footage.failures:
        logger.warning("%s", footage.failures)
    return CheckResult(view, agreement, _build_advice(config, view, agreement))


def _load_fit_predictor(layout: FitLayout) -> "TrainedPredictor":
    if not layout.onnx_path.exists():
        raise SitesynthError(f"{layout.root}: the fit is unfinished: it has no {layout.onnx_path.name}")
    with convert_import_errors("detect"):
        from ....evaluation.inference.onnx_backend import load_onnx_predictor
    return load_onnx_predictor(layout.onnx_path)


def _check_agreement(
    config: CheckConfig, fit_teacher: str, predictor: "TrainedPredictor", footage: Footage, camera: Camera
) -> AgreementComparison:
    teacher_name = config.teacher or fit_teacher
    if teacher_name.lower() == "none":
        reason = "--teacher is none" if config.teacher else "the fit had no teacher; name one with --teacher"
        return AgreementComparison("unchecked", reason)
    if not teacher_name.lower().endswith(".onnx") and (missing_names := list_missing_training_packages()):
        reason = f"the teacher requires {missing_names[0]}; in the sitesynth directory, run: pip install '.[train]'"
        return AgreementComparison("unchecked", reason)
    try:
        teacher = load_teacher(teacher_name, config.device)
    except SitesynthError as error:
        if config.teacher:
            raise
        return AgreementComparison("unchecked", f"the fit's teacher cannot be loaded: {error}")
    if set(teacher.categories).isdisjoint(predictor.categories):
        return AgreementComparison("unchecked", f"{teacher_name} detects no {' or '.join(predictor.categories)}")
    fit_validation = read_validation(FitLayout(config.run).validation_path) if teacher_name == fit_teacher else None
    validation = validate_on_footage(predictor, teacher, footage, camera, 60 * config.minutes)
    return compare_agreement(validation, fit_validation)


def _build_advice(config: CheckConfig, view: ViewComparison, agreement: AgreementComparison) -> str:
    command = shlex.join(["sitesynth", "fit", *map(str, config.footage), "--init", str(config.run), "--out", "NEW_RUN"])
    if view.status in ("moved", "different"):
        return f"the camera has moved; restore its view, or fit again on footage from after the move: {command}"
    if agreement.status == "dropped":
        return f"the detector agrees less with the teacher; train it on the new conditions: {command}"
    if view.status == "unknown":
        return "the check is inconclusive; repeat it on footage with a clear view, in lighting that the fit has seen"
    return ""
