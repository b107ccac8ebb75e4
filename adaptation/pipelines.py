"""The library functions behind the `train` and `apply` commands.

Modules that import torch are imported only after the inputs are validated, so that errors are reported promptly.
"""

from collections.abc import Sequence
from pathlib import Path

from ..common.cli import logger
from ..common.run_directory import RunManifest, open_run_directory
from .config import (
    ADAPTER_FILENAME,
    ApplyAdapterConfig,
    ApplyAdapterResult,
    GanConfig,
    TrainAdapterConfig,
    TrainAdapterResult,
)
from .data.demonstration import write_demonstration_dataset
from .data.domains import read_training_data
from .data.instances import DOMAIN_NAMES
from .inference.dataset_writer import AdaptedDatasetWriter


def train_adapter(config: TrainAdapterConfig) -> TrainAdapterResult:
    """Train an adapter, or resume its training. If the run is already complete, only return its result.

    Raises:
        SitesynthError: If an input is invalid, training diverges, or the output directory holds a different run.
    """
    gan_config, output_directory = config.gan_config, config.output_directory
    data = read_training_data(config.synthetic, config.real, config.categories, gan_config.crop_size)

    from ..common.training.device import RuntimeOptions
    from ..common.training.trainer import launch_training
    from .manifest import build_training_manifest
    from .models.checkpoint import read_gan_checkpoint
    from .trainer import SHEET_DIRECTORY_NAME, GanTrainer

    has_trained = launch_training(
        lambda accelerator: GanTrainer(accelerator, data, gan_config, output_directory),
        build_training_manifest(data, gan_config, output_directory),
        RuntimeOptions(config.device, config.precision, config.checkpoint_interval_seconds),
        model_filename=ADAPTER_FILENAME,
        memory_hint="reduce batch_size, crop_size or image_size",
        resume_hint="a digest changes with the images or annotations of its domain",
    )
    adapter_path = output_directory / ADAPTER_FILENAME
    if has_trained:
        logger.info("Wrote %s. Contact sheets are in %s", adapter_path, output_directory / SHEET_DIRECTORY_NAME)
    metadata = read_gan_checkpoint(adapter_path).metadata
    return TrainAdapterResult(adapter_path, metadata.categories, metadata.step, metadata.seconds)


def apply_adapter(config: ApplyAdapterConfig) -> ApplyAdapterResult:
    """Write an adapted copy of a dataset, or complete an interrupted copy.

    Raises:
        SitesynthError: If an input is invalid, or the output directory overlaps it or holds a different copy.
    """
    writer = AdaptedDatasetWriter(config.dataset, config.output_directory)

    from .inference.translator import Translator

    result = writer.write(Translator(config.adapter, config.device, config.whole_frame), config.check_preservation)
    logger.info(
        "%s has %d frames with %d instances.", result.output_directory, result.frame_count, result.instance_count
    )
    if config.check_preservation:
        logger.info("The preservation check restored %d instances.", result.restored_count)
    else:
        logger.info("The preservation check was disabled.")
    logger.info("Contact sheet: %s", result.contact_sheet_path)
    return result


def run_demonstration(
    output_directory: Path,
    gan_config: GanConfig,
    *,
    categories: Sequence[str] = (),
    device: str = "auto",
    precision: str = "auto",
    checkpoint_interval_seconds: float = 60,
) -> ApplyAdapterResult:
    """Generate two toy datasets in `output_directory`, train an adapter on them, and apply it."""
    logger.info(
        "This is a DEMONSTRATION on generated data: both domains are stick figures, so the adapter has no other use. "
        "To train on your own data, specify --synthetic, --real and --out."
    )
    manifest = RunManifest(output_directory / "demonstration.json", {}, settings_key="job")
    with open_run_directory(manifest, has_results=lambda: False):
        for domain in DOMAIN_NAMES:
            if not (output_directory / domain / "train.json").exists():
                write_demonstration_dataset(output_directory / domain, domain)
        train_config = TrainAdapterConfig(
            synthetic=output_directory / "synthetic",
            real=output_directory / "real",
            output_directory=output_directory / "run",
            gan_config=gan_config,
            categories=categories,
            device=device,
            precision=precision,
            checkpoint_interval_seconds=checkpoint_interval_seconds,
        )
        adapter_path = train_adapter(train_config).adapter_path
        result = apply_adapter(
            ApplyAdapterConfig(adapter_path, train_config.synthetic, output_directory / "adapted", device=device)
        )
    logger.info("The demonstration on generated data is complete.")
    return result
