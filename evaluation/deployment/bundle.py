"""The files that `export-model` writes for each format: models, labels and a configuration."""

from dataclasses import dataclass
from pathlib import Path

from ...common.categories import list_exported_names
from ...common.cli import logger
from ...common.errors import SitesynthError
from ...common.files import write_atomic
from ...common.images import ImageSize
from ..inference.predictor import SIGMOID_CONFIDENT_SCORE
from ..models.checkpoint import ModelCheckpoint
from ..models.metadata import DenseLayout
from ..models.onnx_export import check_output_path
from ..preprocessing import compute_input_size
from . import deepstream, frigate
from .layouts import DenseExporter
from .text_files import encode_digests, format_label, select_files_to_write

DEFAULT_FRAME_SIZE = (1920, 1080)


@dataclass(frozen=True)
class ModelBundle:
    """The files of an export.

    Attributes:
        model_path: The model for whole frames.
        input_size: Its (width, height) in pixels.
        labels_path: One category per line, by class index.
        config_path: The configuration for Frigate or DeepStream.
        frigate_model_path: The model for Frigate's square crops, or None for DeepStream.
    """

    model_path: Path
    input_size: ImageSize
    labels_path: Path
    config_path: Path
    frigate_model_path: Path | None


def write_model_bundle(
    checkpoint: ModelCheckpoint,
    layout: DenseLayout,
    model_path: Path,
    frame_size: ImageSize | None = None,
    input_size: ImageSize | None = None,
) -> ModelBundle:
    """Export a one-stage detector. If any file cannot be replaced, SitesynthError is raised and none is written.

    Args:
        checkpoint: The detector.
        layout: "yolo" also writes a model and a configuration for Frigate.
        model_path: The .onnx file. The other files are named after it.
        frame_size: The camera's (width, height). Defaults to that of the training frames.
        input_size: The model's (width, height). Defaults to `frame_size` at the training resolution.
    """
    check_output_path(model_path, layout)
    if not model_path.name.isprintable():
        raise SitesynthError(f"--out must have no control characters, got {model_path.name!r}")
    exporter = DenseExporter(checkpoint)
    frame_size = frame_size or checkpoint.deployment.frame_size
    if frame_size is None:
        logger.warning("warning: the model does not record its frame size; set --frame-size unless it is 16:9")
    training_size = compute_input_size(frame_size or DEFAULT_FRAME_SIZE, checkpoint.model_config.image_size)

    is_yolo = layout == "yolo"
    bundle = ModelBundle(
        model_path=model_path,
        input_size=input_size or training_size,
        labels_path=model_path.with_suffix(".labels.txt"),
        config_path=model_path.with_suffix(".frigate.yml" if is_yolo else ".deepstream.txt"),
        frigate_model_path=model_path.with_suffix(".frigate.onnx") if is_yolo else None,
    )
    texts = _format_text_files(checkpoint, bundle, training_size)
    text_paths = select_files_to_write(texts, model_path)

    if bundle.frigate_model_path:
        exporter.write_model(layout, (frigate.INPUT_SIDE_PX, frigate.INPUT_SIDE_PX), bundle.frigate_model_path)
    elif (engine_path := model_path.with_name(deepstream.format_engine_filename(model_path.name))).exists():
        logger.warning("warning: delete %s, or DeepStream will keep running the previous model", engine_path)
    # The digests are replaced last, so that an interrupted export can be repeated.
    for path in text_paths:
        write_atomic(path, texts[path].encode())
    exporter.write_model(layout, bundle.input_size, model_path, encode_digests(texts))
    return bundle


def _format_text_files(checkpoint: ModelCheckpoint, bundle: ModelBundle, training_size: ImageSize) -> dict[Path, str]:
    labels = [format_label(category) for category in list_exported_names(checkpoint.model_config.categories)]
    threshold = checkpoint.deployment.threshold or SIGMOID_CONFIDENT_SCORE
    labels_filename = bundle.labels_path.name
    if bundle.frigate_model_path:
        model_filename = bundle.frigate_model_path.name
        config = frigate.format_frigate_config(model_filename, labels_filename, labels, training_size, threshold)
    else:
        config = deepstream.format_deepstream_config(bundle.model_path.name, labels_filename, len(labels), threshold)
    return {bundle.labels_path: "".join(f"{label}\n" for label in labels), bundle.config_path: config}
