"""Detection of erased instances."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sitesynth.adaptation.data.instances import Instance
from sitesynth.adaptation.inference.preservation_check import is_instance_preserved


@given(seed=st.integers(0, 2**32 - 1), height=st.integers(12, 90))
def test_preservation_check_distinguishes_restyled_from_erased_instances(seed, height):
    rng = np.random.default_rng(seed)
    background, foreground = (cv2.resize(rng.uniform(low, low + 50, (30, 30, 3)), (120, 120)) for low in (110, 20))
    mask = cv2.ellipse(np.zeros((120, 120), np.uint8), (60, 60), (height // 5 + 1, height // 2), 0, 0, 360, 1, -1) > 0
    instance = Instance.from_frame_mask("person", mask, ("synthetic",))
    original = np.where(mask[..., None], foreground, background)
    restyled = {
        "blurred": cv2.GaussianBlur(original, (0, 0), 0.8),
        "noisy": original + rng.normal(0, 5, original.shape),
        "darkened": original * 0.75,
        "recoloured": np.where(mask[..., None], foreground + 185, background),
    }
    erased = {
        "removed": background,
        "translucent": 0.75 * background + 0.25 * original,
        "shifted": np.roll(original, height // 2 + 8, axis=1),
        "uniform": np.full_like(original, 90),
        "white noise": rng.uniform(0, 255, original.shape),
    }
    preserved = [
        name for name, image in (restyled | erased).items() if is_instance_preserved(original, image, instance)
    ]
    assert preserved == list(restyled)
