import copy
from pathlib import Path

import pytest

pytest.importorskip("torch")

import torch

from sitesynth.common.errors import SitesynthError
from sitesynth.common.training.checkpoint import (
    CHECKPOINT_FILENAME,
    Checkpoint,
    find_weights_file,
    flatten_optimizer_state,
    load_optimizer_state,
    read_checkpoint,
    write_checkpoint,
)

pytestmark = pytest.mark.torch

MEMORY_MAPS_PATH = Path("/proc/self/maps")


@pytest.fixture
def checkpoint_path(tmp_path):
    path = tmp_path / CHECKPOINT_FILENAME
    write_checkpoint(Checkpoint({"weight": torch.arange(6.0).view(2, 3).T}, {"state": "{}"}), path)
    return path


def run_optimizer_step(model, optimizer):
    optimizer.zero_grad()
    model(torch.arange(32.0).view(1, 2, 4, 4)).square().mean().backward()
    optimizer.step()


def test_read_checkpoint_returns_written_content(checkpoint_path):
    checkpoint = read_checkpoint(checkpoint_path)
    assert checkpoint.tensors["weight"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert checkpoint.metadata == {"state": "{}"}


def test_write_checkpoint_uses_default_file_mode(checkpoint_path, tmp_path):
    (tmp_path / "reference").touch()
    assert checkpoint_path.stat().st_mode == (tmp_path / "reference").stat().st_mode


@pytest.mark.skipif(not MEMORY_MAPS_PATH.exists(), reason="needs Linux")
def test_read_checkpoint_unmaps_file(checkpoint_path):
    checkpoint = read_checkpoint(checkpoint_path)
    assert str(checkpoint_path) not in MEMORY_MAPS_PATH.read_text()
    assert checkpoint.tensors


def test_read_checkpoint_rejects_truncated_file(checkpoint_path):
    checkpoint_path.write_bytes(checkpoint_path.read_bytes()[:-4])
    with pytest.raises(SitesynthError, match="damaged, or not a safetensors file"):
        read_checkpoint(checkpoint_path)


def test_find_weights_file_prefers_final_model(checkpoint_path, tmp_path):
    assert find_weights_file(tmp_path, "model") == checkpoint_path
    (tmp_path / "model").touch()
    assert find_weights_file(tmp_path, "model") == tmp_path / "model"
    assert find_weights_file(checkpoint_path, "model") == checkpoint_path


@pytest.mark.parametrize(("name", "expected_message"), [(".", "has no model or"), ("absent", "no such file")])
def test_find_weights_file_reports_missing_weights(tmp_path, name, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        find_weights_file(tmp_path / name, "model")


@pytest.mark.parametrize(
    ("parameter_names", "separator", "expected_key"),
    [(None, "/", "1/exp_avg"), (["conv.weight", "conv.bias"], ".", "conv.bias.exp_avg")],
)
def test_load_optimizer_state_continues_fused_optimizer_exactly(tmp_path, parameter_names, separator, expected_key):
    torch.manual_seed(0)
    model = torch.nn.Conv2d(2, 3, 3).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    run_optimizer_step(model, optimizer)
    write_checkpoint(Checkpoint(flatten_optimizer_state(optimizer, parameter_names, separator), {}), tmp_path / "state")
    tensors = read_checkpoint(tmp_path / "state").tensors
    restored_model = copy.deepcopy(model)
    restored_optimizer = torch.optim.AdamW(restored_model.parameters(), fused=True)

    load_optimizer_state(restored_optimizer, tensors, parameter_names, separator)

    run_optimizer_step(model, optimizer)
    run_optimizer_step(restored_model, restored_optimizer)
    assert expected_key in tensors
    assert torch.equal(restored_model.weight, model.weight)


@pytest.mark.parametrize("key", ["0/exp_avg", "7/exp_avg"])
def test_load_optimizer_state_rejects_state_of_other_model(key):
    optimizer = torch.optim.Adam(torch.nn.Linear(2, 2).parameters())
    with pytest.raises(SitesynthError, match=f"'{key}' matches no parameter"):
        load_optimizer_state(optimizer, {key: torch.zeros(5)})
