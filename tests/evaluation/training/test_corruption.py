import numpy as np
import pytest

from sitesynth.common.datasets.masks import encode_mask
from sitesynth.common.datasets.records import Annotation
from sitesynth.evaluation.training.corruption import apply_instance_corruption


@pytest.mark.parametrize("seed", range(5))
def test_apply_instance_corruption_changes_only_masked_objects_and_their_margin(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 160, (60, 80, 3), np.uint8)
    mask = np.zeros((60, 80), np.uint8)
    mask[20:40, 30:60] = 1
    annotations = [Annotation("car", (30, 20, 30, 20), mask=encode_mask(mask)), Annotation("car", (0, 0, 9, 9))]

    is_changed = (apply_instance_corruption(image, annotations, 1, rng) != image).any(2)
    assert is_changed[20:40, 30:60].mean() > 0.9
    assert is_changed[10:50, 15:75].sum() == is_changed.sum()
    assert np.array_equal(apply_instance_corruption(image, annotations, 0, rng), image)
