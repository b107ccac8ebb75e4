import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("torch")

import torch

from sitesynth.evaluation.models.yaw import YAW_BIN_COUNT, compute_yaw_loss, decode_yaws, flip_yaw_bins

pytestmark = pytest.mark.torch


def compute_angular_error(first_degrees, second_degrees):
    return abs((float(first_degrees) - second_degrees + 180) % 360 - 180)


@given(st.floats(0, 360, exclude_max=True))
def test_decode_yaws_inverts_the_smoothed_target_and_its_flip(yaw):
    logits = torch.zeros(1, YAW_BIN_COUNT, requires_grad=True)
    compute_yaw_loss(logits, torch.tensor([yaw]), sigma_degrees=6).backward()
    target = 1 / YAW_BIN_COUNT - logits.grad  # the gradient of the cross-entropy is softmax(logits) - target
    assert compute_angular_error(decode_yaws(target), yaw) < 0.1
    assert compute_angular_error(decode_yaws(flip_yaw_bins(target)), -yaw) < 0.1


def test_compute_yaw_loss_without_smoothing_is_cross_entropy_over_known_yaws():
    logits = torch.randn(4, YAW_BIN_COUNT, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.cross_entropy(logits[:3], torch.tensor([0, 1, 18]))
    loss = compute_yaw_loss(logits, torch.tensor([356, 14, 180, math.nan]), sigma_degrees=0)
    assert float(loss) == pytest.approx(float(expected))
