"""The GAN's hyperparameters and presets, and the configuration and result of each command. No torch is imported."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from ..common.config import ConfigModel, Seed, parse_override
from ..common.errors import SitesynthError, format_unknown_name

ADAPTER_FILENAME = "adapter.safetensors"

SideLength = Annotated[int, Field(ge=32, le=4096, multiple_of=4)]
Radius = Annotated[int, Field(ge=0, le=32)]


class GanConfig(ConfigModel):
    """The networks and training hyperparameters. It is stored in every checkpoint.

    The default of a new field must reproduce the previous behaviour, because older runs resume with that default.
    """

    legacy_keys: ClassVar[Mapping[str, str]] = {
        "networks": "architecture",
        "window": "crop_size",
        "size": "image_size",
        "edge": "blend_radius",
        "margin": "mask_dilation",
        "most_change": "max_pixel_delta",
        "cycle": "cycle_loss_weight",
        "fidelity": "l2_loss_weight",
        "outline": "contour_loss_weight",
        "rest": "background_loss_weight",
        "rate": "learning_rate",
        "steady": "lr_decay_start",
        "batch": "batch_size",
        "side_batch": "auxiliary_batch_size",
    }

    architecture: Literal["light", "paper"] = "light"
    discriminators: Literal["masked", "single"] = "masked"
    """One discriminator per class and domain, or one per domain for the whole image, as in the original CycleGAN."""
    pretrained: bool = True
    """Also give the discriminators of real objects the early features of an ImageNet ResNet-18."""
    crop_size: SideLength = 64
    """The side length of the training crops, in pixels. Crops are not resized."""
    image_size: tuple[SideLength, SideLength] | None = None
    """If set, train on whole frames resized to this (width, height) instead of crops."""
    blend_radius: Radius = 10
    """The distance from an instance mask, in pixels, within which the translation is applied."""
    mask_dilation: Radius = 12
    """The dilation of each category's discriminator mask, in pixels."""
    max_pixel_delta: Annotated[float, Field(gt=0, le=255)] = 24
    """The light generator's largest change to a pixel, in 8-bit levels."""
    cycle_loss_weight: NonNegativeFloat = 0.5
    l2_loss_weight: NonNegativeFloat = 6
    """The weight of the mean squared difference between a generator's input and output."""
    contour_loss_weight: NonNegativeFloat = 0.12
    """The weight of the change in image gradient on instance contours, relative to their contrast."""
    background_loss_weight: NonNegativeFloat | None = None
    """The weight of the background class (the paper's lambda). If None, it is computed from class pixel counts."""
    learning_rate: PositiveFloat = 1e-3
    lr_decay_start: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """The fraction of training after which the learning rate decays linearly to 0."""
    batch_size: Annotated[int, Field(ge=1, le=1024)] = 4
    """Samples per domain and process."""
    auxiliary_batch_size: PositiveInt | None = 1
    """The samples of a batch used for the cycle, real-to-synthetic and background losses. If None, all are used."""
    steps: PositiveInt = 4000
    epochs: PositiveInt | None = None
    """If set, it overrides `steps`."""
    minutes: PositiveFloat | None = None
    """If set, it overrides `steps` and `epochs`."""
    seed: Seed = 0

    @field_validator("image_size", mode="before")
    @classmethod
    def _parse_image_size(cls, value: Any) -> Any:
        """Accept "WIDTHxHEIGHT"."""
        return [side.strip() for side in value.split("x")] if isinstance(value, str) else value


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "architecture": "paper",
        "pretrained": False,
        "image_size": (1024, 512),
        "blend_radius": 2,
        "mask_dilation": 0,
        "cycle_loss_weight": 10,
        "l2_loss_weight": 0,
        "contour_loss_weight": 0,
        "background_loss_weight": 0.2,
        "learning_rate": 2e-4,
        "batch_size": 1,
        "auxiliary_batch_size": None,
        "epochs": 200,
    },
}


def parse_settings(texts: Iterable[str]) -> dict[str, Any]:
    """Parse case-insensitive "KEY=VALUE" texts into overrides with current keys. The last value of a key is kept."""
    overrides: dict[str, Any] = {}
    for text in texts:
        overrides |= GanConfig.normalize_keys(parse_override(text.lower()))
    return overrides


def build_gan_config(preset: str = "default", overrides: Mapping[str, Any] | None = None) -> GanConfig:
    """Apply `overrides`, which may use legacy keys, to a preset. Overriding `steps` clears the preset's `epochs`."""
    if preset not in PRESETS:
        raise SitesynthError(format_unknown_name("preset", preset, PRESETS))
    overrides = overrides or {}
    budget = {"epochs": None} if "steps" in overrides else {}
    return GanConfig.from_layers(PRESETS[preset], budget, overrides)


@dataclass(frozen=True)
class TrainAdapterConfig:
    """The input of `train_adapter`.

    Attributes:
        synthetic: The output of `generate` or `augment`, or a COCO file with masks.
        real: Cityscapes, a COCO dataset, the output of `augment`, or footage from a fixed camera.
        output_directory: A new directory, or that of a run to resume.
        gan_config: The networks and hyperparameters.
        categories: The categories to adapt. If empty, all that have synthetic instances.
        device: "auto", "cpu" or "gpu".
        precision: "auto", "fp32", "bf16" or "fp16".
        checkpoint_interval_seconds: The training time between checkpoints.
    """

    synthetic: Path
    real: Path
    output_directory: Path
    gan_config: GanConfig = field(default_factory=GanConfig)
    categories: Sequence[str] = ()
    device: str = "auto"
    precision: str = "auto"
    checkpoint_interval_seconds: float = 60


@dataclass(frozen=True)
class TrainAdapterResult:
    adapter_path: Path
    categories: tuple[str, ...]
    step_count: int
    training_seconds: float


@dataclass(frozen=True)
class ApplyAdapterConfig:
    """The input of `apply_adapter`.

    Attributes:
        adapter: The output directory of `train_adapter`, or a weights file in it.
        dataset: The output of `generate` or `augment`. All its splits are adapted.
        output_directory: A new directory outside `dataset`, or that of an incomplete copy to resume.
        whole_frame: Translate all pixels, not only those within `blend_radius` of a synthetic instance.
        check_preservation: Restore the original pixels of instances that the generator erased.
        device: "auto", "cpu" or "gpu".
    """

    adapter: Path
    dataset: Path
    output_directory: Path
    whole_frame: bool = False
    check_preservation: bool = True
    device: str = "auto"


@dataclass(frozen=True)
class ApplyAdapterResult:
    output_directory: Path
    frame_count: int
    instance_count: int
    """The number of synthetic instances of the adapter's categories."""
    restored_count: int
    """The number of instances that failed the preservation check, and keep their original pixels."""
    contact_sheet_path: Path
