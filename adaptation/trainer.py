"""The GAN's training step and checkpoints, on the shared training loop."""

import itertools
import math
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import torch
from accelerate import Accelerator

from ..common.cli import logger
from ..common.errors import prefix_errors
from ..common.images import write_image
from ..common.training.checkpoint import flatten_optimizer_state, load_optimizer_state
from ..common.training.trainer import Trainer, TrainerState, TrainingBudget
from ..common.visualization import build_comparison_sheet
from .config import GanConfig
from .data.domains import TrainingData
from .data.patch_sampler import PairSampler, Sample, SamplePair
from .models.checkpoint import CheckpointMetadata, GanCheckpoint, read_gan_checkpoint, write_gan_checkpoint
from .models.cyclegan import DomainBatch, MaskedCycleGan
from .models.discriminators import FrozenFeatureExtractor
from .models.layers import convert_to_tensor, convert_to_uint8, dilate_masks
from .models.losses import compute_class_weights

SHEET_DIRECTORY_NAME = "sheets"
MAX_SHEET_COUNT = 100
SHEET_CROP_COUNT = 8
SHEET_FRAME_COUNT = 3
CALIBRATION_CROP_COUNT = 32
CALIBRATION_FRAME_COUNT = 4
LIGHT_WARMUP_STEPS = 20
ADAM_BETAS = {"light": (0.5, 0.99), "paper": (0.5, 0.999)}


def compute_learning_rate(config: GanConfig, step: int, progress: float) -> float:
    """Return the learning rate after `step` completed steps, with the fraction `progress` of the budget used."""
    warmup_factor = min((step + 1) / LIGHT_WARMUP_STEPS, 1) if config.architecture == "light" else 1
    decay_factor = min((1 - progress) / (1 - config.lr_decay_start), 1)
    return warmup_factor * (config.learning_rate * decay_factor)


def _build_budget(config: GanConfig, epoch_length: int, process_count: int) -> TrainingBudget:
    if config.minutes:
        return TrainingBudget(max_seconds=60 * config.minutes)
    if config.epochs:
        return TrainingBudget(max_steps=math.ceil(config.epochs * epoch_length / (config.batch_size * process_count)))
    return TrainingBudget(max_steps=config.steps)


class GanTrainer(Trainer[SamplePair]):
    """Trains the generators and the discriminators simultaneously, with one forward and backward pass per step."""

    non_finite_hint = "Try --precision fp32, or a lower learning_rate in a new output directory"

    def __init__(self, accelerator: Accelerator, data: TrainingData, config: GanConfig, output_directory: Path) -> None:
        self._sampler = PairSampler(data, config)
        budget = _build_budget(config, self._sampler.epoch_length, accelerator.num_processes)
        super().__init__(accelerator, output_directory, budget)
        self._config = config
        self._categories = data.categories
        self._last_sheet_progress = -math.inf

        class_weights = compute_class_weights(self._sampler.count_class_pixels(), config.background_loss_weight)
        self._class_names = ["all"]
        if config.discriminators == "masked":
            self._class_names = ["background", *data.categories]
            named_weights = zip(self._class_names, class_weights, strict=True)
            logger.info("Class weights: %s.", ", ".join(f"{name} {weight:.3g}" for name, weight in named_weights))

        torch.manual_seed(config.seed)
        self.model = MaskedCycleGan(config, class_weights)
        self.model.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._parameters = {name: tensor for name, tensor in self.model.named_parameters() if tensor.requires_grad}
        # Each loss term has gradients for either the generators or the discriminators, so they share one optimizer.
        self._optimizer = torch.optim.Adam(
            self._parameters.values(), config.learning_rate, ADAM_BETAS[config.architecture], foreach=True
        )
        if self.checkpoint_path.exists():
            self._load_checkpoint()
        elif self.model.feature_extractor:
            self._initialize_feature_extractor(self.model.feature_extractor)
        self._prepared_model, self._prepared_optimizer = accelerator.prepare(self.model, self._optimizer)
        logger.info(
            "Training on %s x %d, with %d synthetic and %d real instances.",
            accelerator.device.type,
            accelerator.num_processes,
            len(data.synthetic.patches),
            len(data.real.patches),
        )

    def train(self, model_path: Path, checkpoint_interval_seconds: float) -> None:
        super().train(model_path, checkpoint_interval_seconds)
        self.accelerator.wait_for_everyone()  # every process may read `model_path` afterwards

    def iter_batches(self, start_step: int) -> Generator[SamplePair, None, None]:
        with ThreadPoolExecutor(1) as executor:
            prefetched = executor.submit(self._sample_step_batch, start_step)
            for next_step in itertools.count(start_step + 1):
                batch = prefetched.result()
                prefetched = executor.submit(self._sample_step_batch, next_step)
                yield batch

    def train_step(self, batch: SamplePair) -> dict[str, float]:
        learning_rate = compute_learning_rate(self._config, self.step, self.progress)
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self.seed_step(self._config.seed, self.accelerator.process_index)
        self._prepared_optimizer.zero_grad()
        losses = self._prepared_model({domain: self._move_to_device(samples) for domain, samples in batch.items()})
        loss_values = torch.stack(list(losses.values()))
        self.accelerator.backward(loss_values.sum())

        mean_losses = self.accelerator.reduce(loss_values.detach(), "mean")
        gradients = [parameter.grad for parameter in self._parameters.values() if parameter.grad is not None]
        self.check_finite(mean_losses, torch.nn.utils.get_total_norm(gradients))
        self._prepared_optimizer.step()
        scalars = {self._format_tag(key): value for key, value in zip(losses, mean_losses.tolist(), strict=True)}
        return scalars | {"learning_rate": learning_rate}

    def save_checkpoint(self, path: Path) -> None:
        if self.progress - self._last_sheet_progress >= 1 / MAX_SHEET_COUNT:
            self._write_contact_sheet()
        optimizer_state = flatten_optimizer_state(self._optimizer, list(self._parameters), separator=".")
        write_gan_checkpoint(GanCheckpoint(self._build_metadata(), self.model.state_dict(), optimizer_state), path)

    def save_model(self, path: Path) -> None:
        self._write_contact_sheet()
        generator_weights = self.model.generators.state_dict(prefix="generators.")
        write_gan_checkpoint(GanCheckpoint(self._build_metadata(), generator_weights), path)

    def _build_metadata(self) -> CheckpointMetadata:
        return CheckpointMetadata(gan_config=self._config, categories=self._categories, **asdict(self.get_state()))

    def _load_checkpoint(self) -> None:
        checkpoint = read_gan_checkpoint(self.checkpoint_path)
        with prefix_errors(self.checkpoint_path, RuntimeError):
            self.model.load_state_dict(checkpoint.weights)
            load_optimizer_state(self._optimizer, checkpoint.optimizer_state, list(self._parameters), separator=".")
        metadata = checkpoint.metadata
        self.restore_state(TrainerState(metadata.step, metadata.seconds, metadata.scaler))

    def _initialize_feature_extractor(self, feature_extractor: FrozenFeatureExtractor) -> None:
        with self.accelerator.local_main_process_first():  # the other processes read the Hub's cache
            feature_extractor.load_pretrained_weights()
        sample_count = CALIBRATION_FRAME_COUNT if self._config.image_size else CALIBRATION_CROP_COUNT
        batch = self._move_to_device(self._sampler.sample_batch(range(sample_count))["real"])
        feature_extractor.calibrate_norms(batch.images, dilate_masks(batch.instance_masks, self._config.mask_dilation))

    def _sample_step_batch(self, step: int) -> SamplePair:
        batch_size = self._config.batch_size
        start_index = (step * self.accelerator.num_processes + self.accelerator.process_index) * batch_size
        return self._sampler.sample_batch(range(start_index, start_index + batch_size))

    def _move_to_device(self, samples: Sample) -> DomainBatch:
        device = self.accelerator.device
        class_maps = torch.tensor(samples.class_map, device=device)[:, None]
        return DomainBatch(convert_to_tensor(samples.image, device), class_maps)

    def _format_tag(self, loss_key: str) -> str:
        """Replace a trailing class index with the class name: "generator/real/1" becomes "generator/real person"."""
        prefix, _, suffix = loss_key.rpartition("/")
        return f"{prefix} {self._class_names[int(suffix)]}" if suffix.isdigit() else loss_key

    @torch.no_grad()
    def _write_contact_sheet(self) -> None:
        """Write a fixed set of synthetic samples, their translations, and real samples to a file and TensorBoard."""
        assert self.summary_writer is not None
        samples = self._sampler.sample_batch(range(SHEET_FRAME_COUNT if self._config.image_size else SHEET_CROP_COUNT))
        batch = self._move_to_device(samples["synthetic"])
        translated = convert_to_uint8(self.model.generators["real"](batch.images, batch.instance_masks))
        rows = {"before": samples["synthetic"].image, "after": translated, "real": samples["real"].image}
        sheet = build_comparison_sheet({title: list(images) for title, images in rows.items()})
        write_image(self.output_directory / SHEET_DIRECTORY_NAME / f"{self.step:07}.png", sheet)
        self.summary_writer.add_image("sheet", sheet, self.step, dataformats="HWC")
        self.summary_writer.flush()
        self._last_sheet_progress = self.progress
