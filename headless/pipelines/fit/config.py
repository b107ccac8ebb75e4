"""The configuration and the result of `run_fit`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ....common.config import CaseInsensitive, OneOrMany, Seed
from ..category_option import CategoryOption, CategorySelection
from ..defaults import DEFAULT_DETECTOR
from ..options import AnyPath, CommandConfig, Device, Overrides, PathOrName

MAX_MINUTES = 24 * 60

TrainingSource = Literal["both", "generated", "footage"]


class FitConfig(CommandConfig):
    """The options of `sitesynth fit`.

    Attributes:
        footage: Videos, or directories of frames or clips, from one fixed camera.
        output_directory: A new directory, or that of a fit to resume. Defaults to out/NAME-detector.
        category: The categories to label, with the models of the custom ones. Defaults to the common built-in ones.
        minutes: The time budget of all stages together. More than a finished fit had extends it.
        scene: A scene file or built-in scene to use instead of estimating one from the footage.
        learn_from: Train on "generated" frames, on pseudo-labelled "footage", or on "both".
        teacher: The pretrained detector, as `load_predictor` takes it, or "none".
        labels: Human labels of this camera: an export of CVAT or Label Studio, or any supported dataset.
        init: An earlier fit, whose detector and training data a new fit continues from.
        train_overrides: Training settings, by current or legacy name.
        blender: The Blender application to render with, instead of the bpy module.
    """

    footage: Annotated[OneOrMany[AnyPath], Field(min_length=1)]
    output_directory: Annotated[AnyPath | None, Field(alias="out")] = None
    category: CategoryOption = CategorySelection()
    minutes: Annotated[float, Field(gt=0, le=MAX_MINUTES)] = 30
    scene: PathOrName | None = None
    learn_from: CaseInsensitive[TrainingSource] = "both"
    teacher: PathOrName = DEFAULT_DETECTOR
    labels: AnyPath | None = None
    init: AnyPath | None = None
    train_overrides: Annotated[Overrides, Field(alias="train_set")] = ()
    seed: Seed = 0
    device: Device = "auto"
    blender: PathOrName | None = None

    @property
    def has_teacher(self) -> bool:
        return self.teacher.lower() != "none"

    @model_validator(mode="after")
    def _check_option_combination(self) -> Self:
        if self.learn_from == "footage" and not self.has_teacher:
            raise ValueError(f"--learn-from footage needs a --teacher for the pseudo-labels, got '{self.teacher}'")
        if self.init and self.learn_from == "generated":
            raise ValueError("--init learns the new conditions from the footage, so --learn-from cannot be 'generated'")
        if self.scene and self.category.names:
            raise ValueError("--category cannot be combined with --scene, whose populations define the categories")
        return self


@dataclass(frozen=True)
class FitResult:
    """The files of a finished fit. `model_path` is the safetensors file of the same detector as `onnx_path`."""

    output_directory: Path
    onnx_path: Path
    model_path: Path
    report_path: Path
