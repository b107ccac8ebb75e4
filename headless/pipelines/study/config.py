"""The configuration and the result of `run_study`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ....common.config import CaseInsensitive, OneOrMany
from ..options import AnyPath, CommandConfig, Device, Overrides, PathOrName, RenderOptions, SceneOptions

MAX_SEED_COUNT = 100
MAX_JOB_COUNT = 100

_FIXED_CAMERA_FIELDS = ("scene", "frame_count", "baseline", "model")
_INSERTION_FIELDS = ("categories", "adapter", "adapt_overrides")


class StudyConfig(CommandConfig):
    """The options of `sitesynth study`.

    Attributes:
        experiment: "comparison" and "ablation" are on a fixed camera, and "insertion" is on Cityscapes.
        real_dataset: Labelled real frames, with a training split and a validation or test split.
        output_directory: A new directory, or that of a study to resume.
        seed_count: The number of training runs of each model.
        preset: The preset of the training settings, and of the GAN's.
        steps: The number of steps of each training run. Defaults to the preset's.
        train_overrides: Training settings, by current or legacy name.
        job_count: The number of concurrent training runs or rendering workers.
        blender: The Blender application to render with, instead of the bpy module.
        scene: Fixed camera only, and required there.
        frame_count: Fixed camera only. The size of each synthetic dataset.
        baseline: Fixed camera only. A pretrained detector or a results file for the first row, or "none".
        model: Fixed camera only. The architecture to train.
        categories: Insertion only. The categories of Mask R-CNN. Defaults to all.
        adapter: Insertion only. A trained adapter to use instead of training one.
        adapt_overrides: Insertion only. The GAN's settings, by current or legacy name.
    """

    experiment: CaseInsensitive[Literal["comparison", "ablation", "insertion"]]
    real_dataset: Annotated[AnyPath, Field(alias="real")]
    output_directory: Annotated[AnyPath, Field(alias="out")]
    seed_count: Annotated[int, Field(ge=1, le=MAX_SEED_COUNT, alias="seeds")] = 3
    preset: CaseInsensitive[Literal["default", "paper"]] = "default"
    steps: int | None = None
    train_overrides: Annotated[Overrides, Field(alias="train_set")] = ()
    job_count: Annotated[int | None, Field(ge=1, le=MAX_JOB_COUNT, alias="jobs")] = None
    device: Device = "auto"
    blender: PathOrName | None = None

    scene: SceneOptions | None = None
    frame_count: Annotated[int | None, Field(alias="frames")] = None
    baseline: PathOrName | None = None
    model: CaseInsensitive[Literal["faster-rcnn", "mask-rcnn", "one-stage", "pose"] | None] = None

    categories: OneOrMany[str] = ()
    adapter: AnyPath | None = None
    adapt_overrides: Annotated[Overrides, Field(alias="adapt_set")] = ()

    @property
    def render_options(self) -> RenderOptions:
        return RenderOptions(device=self.device, blender=self.blender, worker_count=self.job_count)

    @model_validator(mode="after")
    def _check_option_combination(self) -> Self:
        is_insertion = self.experiment == "insertion"
        for name in _FIXED_CAMERA_FIELDS if is_insertion else _INSERTION_FIELDS:
            if getattr(self, name) not in (None, ()):
                option = (type(self).model_fields[name].alias or name).replace("_", "-")
                raise ValueError(f"--{option} does not apply to the {self.experiment} study")
        if not is_insertion and self.scene is None:
            raise ValueError(f"the {self.experiment} study requires --scene")
        if self.adapter and self.adapt_overrides:
            raise ValueError("--adapt-set cannot be combined with --adapter, which is already trained")
        return self


@dataclass(frozen=True)
class StudyResult:
    output_directory: Path
    markdown: str
    """The content of results.md: the table of metrics, and a description of the method."""
