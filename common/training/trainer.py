"""The training loop, for a single process or for each process that `accelerate launch` starts."""

import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from ..cli import create_progress_bar, logger
from ..errors import SitesynthError
from ..run_directory import RunManifest, open_run_directory
from .checkpoint import CHECKPOINT_FILENAME
from .device import RuntimeOptions, select_device, select_precision

BatchT = TypeVar("BatchT")

LOG_DIRECTORY_NAME = "logs"
LOSS_TAG_PREFIX = "loss/"


@dataclass(frozen=True)
class TrainingBudget:
    """Training ends at the first limit that is reached. At least one must be set."""

    max_steps: int | None = None
    max_seconds: float | None = None
    min_steps: int | None = None
    """`max_seconds` does not end training before this step."""

    def __post_init__(self) -> None:
        if not self.max_steps and not self.max_seconds:
            raise ValueError(f"max_steps or max_seconds must be > 0, got {self.max_steps} and {self.max_seconds}")

    def compute_progress(self, step: int, seconds: float) -> float:
        """Return the fraction of the budget that is used. Training ends at 1."""
        step_fraction = step / self.max_steps if self.max_steps else 0.0
        time_fraction = seconds / self.max_seconds if self.max_seconds else 0.0
        if self.min_steps:
            time_fraction = min(time_fraction, step / self.min_steps)
        return max(step_fraction, time_fraction)


@dataclass(frozen=True)
class TrainerState:
    """The state of the loop that a checkpoint stores as JSON. The field names are part of the file format."""

    step: int = 0
    seconds: float = 0.0
    scaler: dict[str, Any] | None = None
    """The state of the fp16 gradient scaler."""


class Trainer(ABC, Generic[BatchT]):
    """A resumable training loop with a step or time budget, checkpoints and TensorBoard logging.

    A subclass builds its model and optimizer in `__init__`. If `checkpoint_path` exists, it loads them from there and
    calls `restore_state`. A run resumes exactly if batches and random numbers depend only on the step.

    Attributes:
        step: The number of completed steps.
        seconds: The duration of the completed steps, including those before a resume.
        progress: The fraction of the budget that was used when the current step started.
        summary_writer: Set in the main process while `train` runs.
    """

    non_finite_hint: str = "Try --precision fp32, or a lower learning rate in a new output directory"

    def __init__(self, accelerator: Accelerator, output_directory: Path, budget: TrainingBudget) -> None:
        self.accelerator = accelerator
        self.output_directory = output_directory
        self.checkpoint_path = output_directory / CHECKPOINT_FILENAME
        self.budget = budget
        self.step = 0
        self.seconds = 0.0
        self.progress = 0.0
        self.summary_writer: SummaryWriter | None = None

    @abstractmethod
    def iter_batches(self, start_step: int) -> Generator[BatchT, None, None]:
        """Yield this process's batch for each step from `start_step`, without end. It is closed after training."""

    @abstractmethod
    def train_step(self, batch: BatchT) -> Mapping[str, float]:
        """Update the model once, and return scalars by TensorBoard tag. The progress bar sums those under "loss/"."""

    @abstractmethod
    def save_checkpoint(self, path: Path) -> None:
        """Write the model, the optimizer state and `get_state()`. Called in the main process only."""

    @abstractmethod
    def save_model(self, path: Path) -> None:
        """Write the trained model. Called in the main process only."""

    def train(self, model_path: Path, checkpoint_interval_seconds: float) -> None:
        """Train until the budget is used, then save the model to `model_path` and remove the checkpoint.

        On SIGINT or SIGTERM, complete the step, save a checkpoint and raise KeyboardInterrupt. A second signal raises
        it immediately, and leaves the previous checkpoint.
        """
        with ExitStack() as stack:
            if self.accelerator.is_main_process:
                self.summary_writer = stack.enter_context(self._create_summary_writer())
            self._run_steps(checkpoint_interval_seconds)
            if self.accelerator.is_main_process:
                self.save_model(model_path)
                self.checkpoint_path.unlink(missing_ok=True)

    def get_state(self) -> TrainerState:
        scaler = self.accelerator.scaler
        return TrainerState(self.step, self.seconds, scaler.state_dict() if scaler else None)

    def restore_state(self, state: TrainerState) -> None:
        self.step, self.seconds = state.step, state.seconds
        if self.accelerator.scaler and state.scaler:
            self.accelerator.scaler.load_state_dict(state.scaler)
        logger.info("Resuming after step %d.", self.step)

    def seed_step(self, seed: int, stream_index: int) -> None:
        """Seed torch from `seed`, the step and `stream_index`, which distinguishes processes or micro-batches."""
        torch.manual_seed(np.random.default_rng([seed, self.step, stream_index]).integers(2**63))

    def check_finite(self, losses: Tensor, gradient_norm: Tensor) -> None:
        """Raise SitesynthError if training has diverged. Call this before the optimizer step.

        `losses` must be reduced over all processes, so that they raise together.
        """
        # With fp16, gradient overflows are expected, and the scaler skips those steps.
        if losses.isfinite().all() and (self.accelerator.scaler or gradient_norm.isfinite()):
            return
        message = f"{self.output_directory}: the loss or its gradient is not finite at step {self.step + 1}."
        if self.checkpoint_path.exists():
            message += f" {self.checkpoint_path} is from an earlier step."
        raise SitesynthError(f"{message} {self.non_finite_hint}")

    def _run_steps(self, checkpoint_interval_seconds: float) -> None:
        total = None if self.budget.max_seconds else self.budget.max_steps
        is_hidden = not self.accelerator.is_main_process
        with (
            create_progress_bar(total=total, initial=self.step, unit="step", disable=is_hidden) as progress_bar,
            closing(self.iter_batches(self.step)) as batches,
            _defer_interrupts() as interrupt_event,
        ):
            start_time = time.monotonic() - self.seconds
            last_checkpoint_seconds = self.seconds
            while (progress := self._compute_progress()) < 1:
                self.progress = progress
                scalars = self.train_step(next(batches))
                self.step += 1
                self.seconds = time.monotonic() - start_time
                if losses := [value for tag, value in scalars.items() if tag.startswith(LOSS_TAG_PREFIX)]:
                    progress_bar.set_postfix(loss=sum(losses), refresh=False)
                progress_bar.update()

                is_interrupted = self._is_set_in_any_process(interrupt_event)
                if self.summary_writer is not None:
                    for tag, value in scalars.items():
                        self.summary_writer.add_scalar(tag, value, self.step)
                    if is_interrupted or self.seconds - last_checkpoint_seconds >= checkpoint_interval_seconds:
                        self.summary_writer.flush()
                        self.save_checkpoint(self.checkpoint_path)
                        last_checkpoint_seconds = self.seconds
                if is_interrupted:
                    # The launcher kills the remaining processes when one exits, so wait for the checkpoint.
                    self.accelerator.wait_for_everyone()
                    raise KeyboardInterrupt

    def _compute_progress(self) -> float:
        # All processes use the main process's clock, so that they stop at the same step.
        seconds = broadcast_object_list([self.seconds])[0] if self.budget.max_seconds else self.seconds
        return self.budget.compute_progress(self.step, seconds)

    def _is_set_in_any_process(self, event: threading.Event) -> bool:
        flag = torch.tensor(float(event.is_set()), device=self.accelerator.device)
        return bool(self.accelerator.reduce(flag, "sum"))

    def _create_summary_writer(self) -> SummaryWriter:
        if self.step:  # TensorBoard orders event files by the second in their names, and this one must be the last
            time.sleep(1 - time.time() % 1)
        return SummaryWriter(self.output_directory / LOG_DIRECTORY_NAME, purge_step=self.step + 1)


@contextmanager
def _defer_interrupts() -> Iterator[threading.Event]:
    """Make the first SIGINT or SIGTERM set an event instead of raising KeyboardInterrupt.

    In the middle of a step, the weights, the batch norm statistics and the optimizer state are inconsistent, so no
    checkpoint can be saved. Handlers that do not raise KeyboardInterrupt are left installed.
    """
    event = threading.Event()
    signal_numbers = []
    if threading.current_thread() is threading.main_thread():
        candidates = (signal.SIGINT, signal.SIGTERM)
        signal_numbers = [number for number in candidates if signal.getsignal(number) is signal.default_int_handler]

    def handle_signal(*_: object) -> None:
        if event.is_set():
            raise KeyboardInterrupt
        event.set()

    for signal_number in signal_numbers:
        signal.signal(signal_number, handle_signal)
    try:
        yield event
    except RuntimeError:
        if not event.is_set():  # otherwise the signal has also terminated the data loader's workers
            raise
    finally:
        for signal_number in signal_numbers:
            signal.signal(signal_number, signal.default_int_handler)
    if event.is_set():
        raise KeyboardInterrupt


def launch_training(
    build_trainer: Callable[[Accelerator], Trainer[Any]],
    manifest: RunManifest,
    runtime: RuntimeOptions,
    *,
    model_filename: str,
    memory_hint: str,
    details: Mapping[str, Any] | None = None,
    resume_hint: str = "",
) -> bool:
    """Lock the directory of `manifest`, and start or resume training in it.

    Args:
        build_trainer: Called under the lock, and only if the model does not exist yet.
        manifest: The identity of the run.
        runtime: The device, precision and checkpoint interval.
        model_filename: The name of the trained model's file.
        memory_hint: Names the settings to reduce if the GPU runs out of memory.
        details: See `RunManifest.write`.
        resume_hint: See `RunManifest.check_resumable`.

    Returns:
        False if the run was already complete.
    """
    output_directory = manifest.path.parent
    model_path = output_directory / model_filename
    device = select_device(runtime.device)
    accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision=select_precision(runtime.precision, device))

    def has_results() -> bool:
        return model_path.exists() or (output_directory / CHECKPOINT_FILENAME).exists()

    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(open_run_directory(manifest, has_results, details=details, hint=resume_hint))
        accelerator.wait_for_everyone()
        is_complete = model_path.exists()
        if is_complete:
            logger.info("%s is already trained.", output_directory)
        else:
            try:
                build_trainer(accelerator).train(model_path, runtime.checkpoint_interval_seconds)
            except torch.OutOfMemoryError as error:
                raise SitesynthError(f"{output_directory}: the GPU is out of memory; {memory_hint}") from error
            accelerator.wait_for_everyone()  # the callers in all processes may read the model
    accelerator.end_training()
    return not is_complete
