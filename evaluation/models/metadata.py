"""The metadata of a safetensors or ONNX file: the model configuration, and what is known of its camera."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from ...common.errors import SitesynthError
from ...common.files import remove_path_directories
from ..config import LEGACY_SETTING_NAMES, ModelConfig

MODEL_FORMAT = 2
"""Format 1, of release 0.5.0, has other weight keys."""
FORMAT_KEY = "sitesynth_format"
CONFIG_KEY = "blueprint"
DEPLOYMENT_KEY = "deployment"
LAYOUT_KEY = "layout"
"""Only an ONNX file with a DenseLayout has it."""
ONNX_FILENAME = "model.onnx"
ONNX_INPUT_NAME = "pixels"
NEWER_SETTING_NAMES = (
    "freeze_depthwise",
    "partial_resize",
    "min_steps",
    "downscale_probability",
    "coarse_level_count",
    "balance_categories",
)
"""Format 1 lacks them. They are omitted while unset, so that exporting an older model again keeps its metadata."""

DenseLayout: TypeAlias = Literal["yolo", "deepstream"]
"""The ONNX layouts of other tools, which have static shapes and one candidate per cell."""
Triple: TypeAlias = tuple[float, float, float]


class CameraParameters(BaseModel):
    """A camera in OpenCV's convention, with the keys of an image's `camera` in a generated dataset."""

    width: PositiveInt
    height: PositiveInt
    K: tuple[Triple, Triple, Triple]
    distortion: tuple[float, ...]
    R: tuple[Triple, Triple, Triple]
    t: Triple
    model: Literal["pinhole", "fisheye"] = Field("pinhole", exclude_if=lambda model: model == "pinhole")
    field_of_view: float | None = Field(None, exclude_if=lambda degrees: degrees is None)


class DeploymentInfo(BaseModel):
    """What a model's users need besides its weights. Unknown values are None.

    Attributes:
        frame_size: The (width, height) in pixels of the training frames, to which the other values refer.
        camera: The scene's camera.
        region_of_interest: The outlines of the scene's ground map, as polygons of (x, y) pixels.
        threshold: The recommended score threshold.
    """

    frame_size: tuple[PositiveInt, PositiveInt] | None = None
    camera: CameraParameters | None = None
    region_of_interest: list[Annotated[list[tuple[float, float]], Field(min_length=3)]] | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None


def encode_metadata(config: ModelConfig, deployment: DeploymentInfo) -> dict[str, str]:
    """Serialize `config` with the keys of format 1, since other programs read them from ONNX files.

    An absolute path in `init` is reduced to its last component, because users share these files.
    """
    stored_names = {name: legacy_name for legacy_name, name in LEGACY_SETTING_NAMES.items()}
    unset_names = {name for name in NEWER_SETTING_NAMES if not getattr(config.train_config, name)}
    settings = remove_path_directories(config.train_config.model_dump(mode="json", exclude=unset_names))
    content = {
        "recipe": {stored_names.get(name, name): value for name, value in settings.items()},
        "categories": config.categories,
        "has_yaw": config.has_yaw,
    }
    return {
        FORMAT_KEY: str(MODEL_FORMAT),
        CONFIG_KEY: json.dumps(content),
        DEPLOYMENT_KEY: deployment.model_dump_json(exclude_none=True),
    }


def decode_metadata(metadata: Mapping[str, str], path: Path) -> ModelConfig:
    """Parse the metadata of the model file `path`, in any format up to MODEL_FORMAT."""
    try:
        format_version = int(metadata[FORMAT_KEY])
        if format_version > MODEL_FORMAT:
            raise SitesynthError(f"{path}: written by a newer sitesynth, in format {format_version}; upgrade sitesynth")
        return ModelConfig.model_validate(json.loads(metadata[CONFIG_KEY]))
    except (KeyError, ValueError) as error:
        raise SitesynthError(f"{path}: not a sitesynth model: its metadata has no valid '{CONFIG_KEY}'") from error


def decode_deployment_info(metadata: Mapping[str, str], path: Path) -> DeploymentInfo:
    """Parse the metadata of the model file `path`. For a file of release 0.5.0, every value is None."""
    try:
        return DeploymentInfo.model_validate_json(metadata.get(DEPLOYMENT_KEY, "{}"))
    except ValidationError as error:
        raise SitesynthError(f"{path}: damaged: its metadata has no valid '{DEPLOYMENT_KEY}'") from error
