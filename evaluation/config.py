"""Training hyperparameters and their presets, and the configuration of each command. Does not import torch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from ..common.config import ConfigModel, Seed, UnitInterval, parse_override
from ..common.errors import SitesynthError, format_unknown_name
from .pyramid import MAX_COARSE_LEVEL_COUNT

SideLength = Annotated[int, Field(ge=32, le=4096)]

LEGACY_SETTING_NAMES = {
    "light": "light_heads",
    "frozen": "freeze_stride",
    "size": "image_size",
    "window": "crop_size",
    "zoom": "scale_jitter",
    "stretch": "aspect_jitter",
    "wear": "corruption_probability",
    "slack": "box_padding",
    "colour": "colour_jitter",
    "most_steps": "max_steps",
    "batch": "batch_size",
    "at_once": "micro_batch_size",
    "rate": "learning_rate",
    "backbone_rate": "backbone_lr_factor",
    "decay": "weight_decay",
    "warm_up": "warmup_fraction",
    "drops": "lr_milestones",
    "yaw_spread": "yaw_sigma",
}
"""Maps the setting names of release 0.5.0 to the fields of TrainConfig, for `--set` and for stored files."""


class TrainConfig(ConfigModel):
    """The architecture and hyperparameters of a model. They are stored with its weights."""

    legacy_keys: ClassVar[Mapping[str, str]] = LEGACY_SETTING_NAMES

    model: Literal["faster-rcnn", "mask-rcnn", "one-stage", "deeplab", "pose"] = "faster-rcnn"
    backbone: Annotated[str, Field(pattern=r"^\w+(\.\w+)?$")] = "resnet18"
    """A timm model name."""
    light_heads: bool = True
    """Use narrow heads and few proposals instead of the published sizes."""
    init: str = "imagenet"
    """The initial weights: "imagenet", "synthetic", "coco", "coco-backbone", "scratch", or an earlier run's path."""
    freeze_stride: Annotated[int, Field(ge=0, le=32)] = 4
    """Freeze the backbone up to this stride, unless it is trained from scratch."""
    freeze_depthwise: bool = False
    """Also freeze the backbone's depthwise convolutions, whose weight gradients are slow on a CPU."""
    image_size: SideLength | None = None
    """The length in pixels to which the shorter image side is scaled. None derives it from the object sizes."""
    crop_size: SideLength | Literal["whole"] | None = None
    """The side in pixels of the square training crop. None derives it from the object sizes."""
    coarse_level_count: Annotated[int, Field(ge=0, le=MAX_COARSE_LEVEL_COUNT)] = 0
    """The additional passes of the one-stage model, each at half the resolution, for objects too large for a crop."""
    scale_jitter: tuple[PositiveFloat, PositiveFloat] = (0.75, 1.33)
    """The range of a random factor on `image_size`."""
    downscale_probability: UnitInterval = 0
    """The probability of a factor of 0.4 to 0.75 instead, as when a video recorder feeds the model a large crop."""
    balance_categories: bool = False
    """Position the crops so that each category's share is the square root of its share of the objects."""
    aspect_jitter: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    """The range of an additional random factor on the height only."""
    partial_resize: bool = False
    """Resize only the part of an image that is cropped. It is faster, and gives slightly different pixels."""
    corruption_probability: UnitInterval = 0
    """The probability that an object with a mask is faded, and that it is blurred. Occlusion is half as likely."""
    box_padding: Annotated[float, Field(ge=0, le=32)] = 0
    """Pixels added on each side of the box of an object with a mask, since human annotators draw looser boxes."""
    colour_jitter: UnitInterval = 1.0
    """The strength of the random changes of colour, contrast and sharpness."""
    steps: PositiveInt = 1000
    minutes: PositiveFloat | None = None
    """A time budget. If it is set, `steps` is not used."""
    min_steps: PositiveInt | None = None
    """With `minutes`, the steps to take even if the time is exceeded. `max_steps` takes precedence."""
    max_steps: PositiveInt | None = None
    """With `minutes`, an upper limit on the number of steps."""
    batch_size: Annotated[int, Field(ge=1, le=4096)] | None = None
    """Samples per step over all processes. None derives it from `crop_size`."""
    micro_batch_size: Annotated[int, Field(ge=2)] = 32
    """The maximum number of samples per forward pass. Gradients are accumulated over the batch."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    backbone_lr_factor: UnitInterval = 0.3
    """The backbone's learning rate relative to `learning_rate`, unless it is trained from scratch."""
    weight_decay: UnitInterval = 0.01
    warmup_fraction: UnitInterval = 0.05
    lr_milestones: tuple[UnitInterval, ...] | Literal["cosine"] = "cosine"
    """The fractions of the run at which the learning rate is divided by 10, or "cosine" for cosine annealing."""
    yaw_sigma: Annotated[float, Field(ge=0, le=45)] = 6.0
    """The standard deviation in degrees of the Gaussian label smoothing over the yaw bins."""
    seed: Seed = 0


_PAPER_SETTINGS = {
    "light_heads": False,
    "colour_jitter": 0,
    "optimizer": "sgd",
    "backbone_lr_factor": 1,
    "weight_decay": 1e-4,
    "yaw_sigma": 0,
}
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "default": {
        "faster-rcnn": {},
        "mask-rcnn": {},
        "one-stage": {
            "backbone": "convnext_atto",
            "aspect_jitter": (0.9, 1.3),
            "corruption_probability": 0.3,
            "learning_rate": 2e-3,
        },
        "deeplab": {"crop_size": 192, "batch_size": 4},
        "pose": {"crop_size": 112, "batch_size": 16, "backbone_lr_factor": 0.6},
    },
    "paper": {
        "faster-rcnn": {
            **_PAPER_SETTINGS,
            "backbone": "resnet101",
            "init": "coco-backbone",
            "image_size": 800,
            "crop_size": "whole",
            "scale_jitter": (1, 1),
            "steps": 6000,
            "batch_size": 16,
            "micro_batch_size": 2,
            "learning_rate": 0.02,
            "lr_milestones": (0.67, 0.89),
        },
        "mask-rcnn": {
            **_PAPER_SETTINGS,
            "backbone": "resnet50",
            "init": "coco",
            "image_size": 1024,
            "crop_size": "whole",
            "scale_jitter": (800 / 1024, 1),
            "steps": 4000,
            "batch_size": 8,
            "micro_batch_size": 2,
            "learning_rate": 0.01,
            "lr_milestones": (0.75,),
        },
        "deeplab": {
            **_PAPER_SETTINGS,
            "backbone": "xception65",
            "freeze_stride": 0,
            "image_size": 512,
            "crop_size": 513,
            "scale_jitter": (0.5, 2),
            "steps": 90_000,
            "batch_size": 16,
            "learning_rate": 0.007,
            "weight_decay": 4e-5,
            "warmup_fraction": 0,
            "lr_milestones": (),
        },
    },
}
"""Settings by preset and model."""


def build_train_config(model: str, preset: str = "default", overrides: Mapping[str, Any] | None = None) -> TrainConfig:
    """Apply `overrides`, which may use current or legacy setting names, to the preset for `model`."""
    if preset not in PRESETS:
        raise SitesynthError(format_unknown_name("preset", preset, PRESETS))
    if model not in PRESETS[preset]:
        raise SitesynthError(
            f"with --preset {preset}, --model must be one of {', '.join(PRESETS[preset])}, got {model}"
        )
    return TrainConfig.from_layers({"model": model}, PRESETS[preset][model], overrides or {})


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse KEY=VALUE strings into settings by current name. The last assignment of a setting takes precedence."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        settings |= TrainConfig.normalize_keys(parse_override(assignment))
    return settings


class ModelConfig(ConfigModel):
    """Everything that is needed to build the network for a set of weights.

    Attributes:
        train_config: Its `image_size`, `crop_size` and `batch_size` are resolved.
        categories: The object categories or, for DeepLab, the semantic classes.
        has_yaw: Whether the network has a yaw head.
    """

    legacy_keys: ClassVar[Mapping[str, str]] = {"recipe": "train_config"}

    train_config: TrainConfig
    categories: tuple[str, ...]
    has_yaw: bool

    @property
    def image_size(self) -> int:
        assert self.train_config.image_size is not None
        return self.train_config.image_size

    @property
    def square_crop_size(self) -> int:
        """The side of a pose model's input, in pixels."""
        assert isinstance(self.train_config.crop_size, int)
        return self.train_config.crop_size


@dataclass(frozen=True)
class TrainRunConfig:
    """The configuration of `run_training`.

    Attributes:
        data: The datasets to mix, in any supported format.
        output_directory: A new directory, or that of a run to resume.
        train_config: See `build_train_config` for the presets.
        dataset_weights: The relative sampling frequency of each dataset. Defaults to their image counts.
        split: Defaults to "train".
        categories: The categories to train on. Defaults to all.
        fraction: Train on a random subset of each dataset with this fraction of its images.
        device: "auto", "cpu" or "gpu".
        precision: "auto", "fp32", "bf16" or "fp16".
    """

    data: Sequence[Path]
    output_directory: Path
    train_config: TrainConfig = field(default_factory=TrainConfig)
    dataset_weights: Sequence[float] = ()
    split: str | None = None
    categories: Sequence[str] = ()
    fraction: float = 1.0
    device: str = "auto"
    precision: str = "auto"
    checkpoint_interval_seconds: float = 60

    def __post_init__(self) -> None:
        if not self.data:
            raise SitesynthError("data must list at least one dataset, got none")


@dataclass(frozen=True)
class ScoreConfig:
    """The configuration of `run_scoring`.

    Attributes:
        model: A run directory, a model file, the name of a pretrained detector, or a file or directory of results.
        data: The labelled dataset.
        split: Defaults to "val", or else "test".
        output_path: Also write the metrics to this JSON file.
        category_ids: Whose ids results without category names use: "dataset", "ultralytics", "coco" or "sitesynth".
        device: "auto", "cpu" or "gpu".
    """

    model: str | Path
    data: Path
    split: str | None = None
    output_path: Path | None = None
    category_ids: str | None = None
    device: str = "auto"


@dataclass(frozen=True)
class ExportConfig:
    """The configuration of `run_onnx_export`.

    Attributes:
        model: A run directory or a .safetensors file.
        output_path: Defaults to model.onnx in the run directory, or to the file's path with the suffix .onnx.
    """

    model: Path
    output_path: Path | None = None
