"""The loss terms and class weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("torch")
import torch

from sitesynth.adaptation.models.losses import compute_class_weights, compute_contour_loss, compute_masked_lsgan_loss

pytestmark = pytest.mark.torch


def test_masked_lsgan_loss_is_normalized_by_whole_score_map():
    scores = torch.tensor([[[[0.5, 2.0], [-1.0, 7.0]]]])
    masks = torch.tensor([[[[1.0, 1.0], [1.0, 0.0]]]])
    assert compute_masked_lsgan_loss(scores, masks, 0).item() == (0.25 + 4 + 1) / 4
    assert compute_masked_lsgan_loss(scores, masks, 1).item() == (0.25 + 1 + 4) / 4
    assert compute_masked_lsgan_loss(scores, torch.zeros_like(masks), 1).item() == 0


def test_class_weights_are_inverse_pixel_frequencies():
    assert compute_class_weights([95, 5]) == pytest.approx([1 / 19, 1])
    assert compute_class_weights([95, 5], background_weight=0.2) == [0.2, 1]
    assert compute_class_weights([800, 160, 40]) == pytest.approx([0.05, 0.25, 1])


@given(st.lists(st.integers(1, 10**9), min_size=2, max_size=8))
def test_class_weights_equalize_weighted_pixel_counts(pixel_counts):
    weighted_counts = np.multiply(compute_class_weights(pixel_counts), pixel_counts)
    assert weighted_counts == pytest.approx(min(pixel_counts[1:]))


def test_contour_loss_is_relative_to_contrast():
    masks = torch.zeros(1, 1, 32, 32)
    masks[..., 8:24, 12:20] = 1
    assert compute_contour_loss(0.8 * masks, 0.7 * masks, masks) == pytest.approx((0.1 / 0.8) ** 2, rel=0.02)
    assert compute_contour_loss(0.1 * masks, 0 * masks, masks) > 0.8
    assert compute_contour_loss(masks, masks + 0.1, masks) == pytest.approx(0, abs=1e-9)
