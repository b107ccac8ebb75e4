"""The `train` entry script: resuming, multiple processes, precision and error reporting."""

import shutil
import socket
import subprocess
import sys
import time

import pytest

pytest.importorskip("torch")

import torch
from support.commands import run_cli
from support.files import ROOT
from support.training import (
    TINY_MODEL_OPTIONS,
    build_set_options,
    get_module_command,
    read_logged_scalars,
    run_entry_script,
    write_rectangle_dataset,
)

from sitesynth.common.errors import SitesynthError
from sitesynth.evaluation.models.checkpoint import read_model_checkpoint

pytestmark = pytest.mark.torch

STEP_COUNT = 8


@pytest.fixture(autouse=True)
def single_thread(monkeypatch):
    """Floating-point sums depend on the number of threads."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)


@pytest.fixture
def options(tmp_path):
    dataset_path = write_rectangle_dataset(tmp_path / "données")
    settings = build_set_options(crop_size=64, batch_size=4)
    return ["--data", dataset_path, *TINY_MODEL_OPTIONS, *settings, "--steps", STEP_COUNT, "--save-every", 0]


def read_logged_values(run_directory, tag):
    return [value for _, value in read_logged_scalars(run_directory, tag)]


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.mark.slow
def test_train_resumes_a_killed_run_to_identical_weights_and_curves(options, tmp_path):
    killed, uninterrupted = tmp_path / "killed", tmp_path / "uninterrupted"
    with subprocess.Popen([*get_module_command("train"), *map(str, options), "--out", killed]) as process:
        while not (killed / "checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert 0 < read_model_checkpoint(killed).trainer_state.step < STEP_COUNT
    with pytest.raises(SitesynthError, match="seed is 1, but the saved run used 0"):
        run_entry_script("train", *options, "--out", killed, "--seed", 1)

    run_entry_script("train", *options, "--out", killed)
    run_entry_script("train", *options, "--out", uninterrupted)
    expected_weights = read_model_checkpoint(uninterrupted).weights
    torch.testing.assert_close(read_model_checkpoint(killed).weights, expected_weights, rtol=0, atol=0)
    assert read_logged_scalars(killed, "loss/pose") == read_logged_scalars(uninterrupted, "loss/pose")
    assert [step for step, _ in read_logged_scalars(uninterrupted, "learning_rate")] == list(range(1, STEP_COUNT + 1))


@pytest.mark.slow
def test_train_with_two_processes_equals_gradient_accumulation(options, tmp_path):
    distributed, accumulated = tmp_path / "distributed", tmp_path / "accumulated"
    options += build_set_options(optimizer="sgd", micro_batch_size=2)
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    launcher += ["--main_process_ip", "127.0.0.1", "--main_process_port", find_free_port(), "-m", "evaluation.train"]
    result = run_cli(*options, "--out", distributed, program=launcher, cwd=ROOT)
    run_entry_script("train", *options, "--out", accumulated)

    expected_losses = read_logged_values(accumulated, "loss/class")
    bias = read_model_checkpoint(distributed).weights["rpn.head.cls_logits.bias"]
    expected_bias = read_model_checkpoint(accumulated).weights["rpn.head.cls_logits.bias"]
    assert "on cpu x 2" in result.stderr
    assert read_logged_values(distributed, "loss/class") == pytest.approx(expected_losses, rel=1e-4)
    assert expected_bias.abs().min() > 0
    assert bias.tolist() == pytest.approx(expected_bias.tolist(), rel=1e-3)


@pytest.mark.slow
def test_train_in_bfloat16_approximates_the_float32_loss(options, tmp_path):
    options += ["--steps", 1, *build_set_options(batch_size=2)]
    run_cli(*options, "--out", tmp_path / "bf16", "--precision", "bf16", program=get_module_command("train"))
    run_entry_script("train", *options, "--out", tmp_path / "fp32")
    (bf16_loss,) = read_logged_values(tmp_path / "bf16", "loss/proposal class")
    (fp32_loss,) = read_logged_values(tmp_path / "fp32", "loss/proposal class")
    assert bf16_loss != fp32_loss
    assert bf16_loss == pytest.approx(fp32_loss, rel=0.02)


@pytest.mark.parametrize(
    ("invalid_options", "message"),
    [
        (["--categories", "tram"], "no category 'tram', only car"),
        (["--set", "windows=3"], "unknown key 'windows'; the nearest is 'window'"),
        (["--backbone", "resnet19"], "resnet19"),
        (["--init", "coco"], "no coco weights.*imagenet.*scratch"),
        (["--init", __file__], "not a safetensors file"),
        (["--shares", 1, 2], r"--shares must be .* 1 dataset\(s\), got \[1.0, 2.0\]"),
        (["--fraction", 0], "--fraction must be > 0 and <= 1, got 0"),
    ],
)
def test_train_rejects_invalid_options(options, tmp_path, invalid_options, message):
    with pytest.raises(SitesynthError, match=message):
        run_entry_script("train", *options, *invalid_options, "--out", tmp_path / "run")
    assert not list(tmp_path.glob("run/*.safetensors"))


def test_train_in_a_renamed_checkout_reports_invalid_input_without_importing_torch(tmp_path):
    checkout = tmp_path / "my clone-2"
    for package in ("common", "evaluation"):
        shutil.copytree(ROOT / package, checkout / package)
    shutil.copy(ROOT / "__init__.py", checkout)
    program = [sys.executable, "-E", "-X", "importtime", "-m", "evaluation.train"]
    dataset_path = tmp_path / "missing.json"
    result = run_cli("--data", dataset_path, "--out", tmp_path / "run", program=program, cwd=checkout, status=1)
    assert result.stderr.splitlines()[-1].startswith(f"sitesynth: error: {dataset_path}")
    assert {"torch", "bpy"}.isdisjoint(result.stderr.split())


def test_entry_scripts_import_no_third_party_library():
    modules = ", ".join(f"sitesynth.evaluation.{name}" for name in ("train", "predict", "score", "export"))
    code = f"import sys, {modules}; print(*sys.modules)"
    imported_modules = run_cli("-P", "-c", code, program=[sys.executable]).stdout.split()
    assert {"numpy", "cv2", "pydantic", "torch", "tqdm"}.isdisjoint(imported_modules)
