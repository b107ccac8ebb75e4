import json
import signal
from dataclasses import asdict
from itertools import count

import pytest

pytest.importorskip("torch")

import torch
from accelerate.state import AcceleratorState
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sitesynth.common.errors import SitesynthError
from sitesynth.common.run_directory import RunManifest
from sitesynth.common.training.checkpoint import (
    CHECKPOINT_FILENAME,
    Checkpoint,
    add_key_prefix,
    flatten_optimizer_state,
    load_optimizer_state,
    read_checkpoint,
    select_by_prefix,
    write_checkpoint,
)
from sitesynth.common.training.device import RuntimeOptions
from sitesynth.common.training.trainer import Trainer, TrainerState, TrainingBudget, launch_training

pytestmark = pytest.mark.torch

MODEL_FILENAME = "model.safetensors"
SIX_STEPS = TrainingBudget(max_steps=6)


class RegressionTrainer(Trainer):
    """Has every kind of state that an exact resume needs: batch norm, dropout, Adam and a schedule."""

    def __init__(self, accelerator, output_directory, budget, after_forward):
        super().__init__(accelerator, output_directory, budget)
        torch.manual_seed(0)
        layers = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.2), torch.nn.Linear(4, 1)
        self.model = torch.nn.Sequential(*layers)
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.after_forward = after_forward
        if self.checkpoint_path.exists():
            checkpoint = read_checkpoint(self.checkpoint_path)
            self.model.load_state_dict(select_by_prefix(checkpoint.tensors, "weights/"))
            load_optimizer_state(self.optimizer, select_by_prefix(checkpoint.tensors, "moments/"))
            self.restore_state(TrainerState(**json.loads(checkpoint.metadata["state"])))

    def iter_batches(self, start_step):
        for step in count(start_step):
            yield torch.randn(8, 3, generator=torch.Generator().manual_seed(step))

    def train_step(self, batch):
        self.seed_step(0, self.accelerator.process_index)
        self.optimizer.param_groups[0]["lr"] = 0.1 * (1 - self.progress)
        self.optimizer.zero_grad()
        loss = self.after_forward(self.step, self.model(batch).square().mean())
        loss.backward()
        self.check_finite(loss, torch.nn.utils.clip_grad_norm_(self.model.parameters(), 10))
        self.optimizer.step()
        return {"loss/l2": loss.item()}

    def save_checkpoint(self, path):
        tensors = add_key_prefix(self.model.state_dict(), "weights/")
        tensors |= add_key_prefix(flatten_optimizer_state(self.optimizer), "moments/")
        write_checkpoint(Checkpoint(tensors, {"state": json.dumps(asdict(self.get_state()))}), path)

    save_model = save_checkpoint


@pytest.fixture(autouse=True)
def isolated_process_state():
    """Accelerate's precision is global, and the test runner may have been started with SIGINT ignored."""
    AcceleratorState._reset_state(reset_partial_state=True)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)
    AcceleratorState._reset_state(reset_partial_state=True)


def run_training(directory, after_forward=lambda step, loss: loss, budget=SIX_STEPS, interval_seconds=60, seed=0):
    return launch_training(
        lambda accelerator: RegressionTrainer(accelerator, directory, budget, after_forward),
        RunManifest(directory / "training.json", {"seed": seed}),
        RuntimeOptions("cpu", "fp32", interval_seconds),
        model_filename=MODEL_FILENAME,
        memory_hint="reduce batch_size",
    )


def read_state(path):
    return TrainerState(**json.loads(read_checkpoint(path).metadata["state"]))


def send_interrupts(at_step, signal_count):
    def raise_signals(step, loss):
        if step == at_step:
            for _ in range(signal_count):
                signal.raise_signal(signal.SIGINT)
        return loss

    return raise_signals


@pytest.mark.parametrize(("signal_count", "interval_seconds", "saved_step"), [(1, 60, 4), (2, 0, 3)])
def test_trainer_resumes_exactly_after_interrupt(tmp_path, signal_count, interval_seconds, saved_step):
    expected_directory, resumed_directory = tmp_path / "expected", tmp_path / "resumed"
    run_training(expected_directory)
    with pytest.raises(KeyboardInterrupt):
        run_training(resumed_directory, send_interrupts(3, signal_count), interval_seconds=interval_seconds)
    assert read_state(resumed_directory / CHECKPOINT_FILENAME).step == saved_step
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    run_training(resumed_directory)

    actual = read_checkpoint(resumed_directory / MODEL_FILENAME).tensors
    expected = read_checkpoint(expected_directory / MODEL_FILENAME).tensors
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert not (resumed_directory / CHECKPOINT_FILENAME).exists()
    events = EventAccumulator(str(resumed_directory / "logs")).Reload().Scalars("loss/l2")
    assert [event.step for event in events] == [1, 2, 3, 4, 5, 6]


def test_trainer_stops_at_time_budget(tmp_path):
    run_training(tmp_path, budget=TrainingBudget(max_seconds=0.05))
    assert read_state(tmp_path / MODEL_FILENAME).seconds >= 0.05


def test_trainer_stops_at_step_limit_before_time_budget(tmp_path):
    run_training(tmp_path, budget=TrainingBudget(max_steps=2, max_seconds=600))
    assert read_state(tmp_path / MODEL_FILENAME).step == 2


def test_trainer_keeps_last_checkpoint_on_non_finite_loss(tmp_path):
    with pytest.raises(SitesynthError, match=r"not finite at step 3\. .*checkpoint.safetensors is from an earlier"):
        run_training(tmp_path, lambda step, loss: loss * torch.nan if step == 2 else loss, interval_seconds=0)
    assert read_state(tmp_path / CHECKPOINT_FILENAME).step == 2
    assert not (tmp_path / MODEL_FILENAME).exists()


def test_launch_training_skips_complete_run(tmp_path):
    assert run_training(tmp_path)
    assert not run_training(tmp_path, lambda step, loss: pytest.fail("the model was trained again"))


def test_launch_training_rejects_changed_settings(tmp_path):
    run_training(tmp_path)
    with pytest.raises(SitesynthError, match="seed is 1, but the saved run used 0"):
        run_training(tmp_path, seed=1)


def test_launch_training_reports_out_of_memory(tmp_path):
    def raise_out_of_memory(step, loss):
        raise torch.OutOfMemoryError

    with pytest.raises(SitesynthError, match="out of memory; reduce batch_size"):
        run_training(tmp_path, raise_out_of_memory)


def test_launch_training_propagates_other_runtime_errors(tmp_path):
    with pytest.raises(RuntimeError, match="shape"):
        run_training(tmp_path, lambda step, loss: loss.view(2))


def test_training_budget_requires_a_limit():
    with pytest.raises(ValueError, match="max_steps or max_seconds"):
        TrainingBudget()


@pytest.mark.parametrize(("step", "seconds", "expected"), [(5, 99, 0.5), (10, 99, 1), (15, 3, 0.75), (20, 0, 1)])
def test_training_budget_outlasts_its_time_until_min_steps(step, seconds, expected):
    assert TrainingBudget(max_steps=20, max_seconds=6, min_steps=10).compute_progress(step, seconds) == expected
