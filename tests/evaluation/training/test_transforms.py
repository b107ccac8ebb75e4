import cv2
import numpy as np
import pytest

from sitesynth.evaluation.preprocessing import PADDING_VALUE
from sitesynth.evaluation.training.transforms import CropTransform


@pytest.mark.parametrize("seed", range(30))
def test_apply_to_image_matches_a_crop_of_the_image_that_opencv_resized(seed):
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.integers(0, 255, (20, 30, 3), np.uint8), (600, 400), interpolation=cv2.INTER_CUBIC)
    resized_size = tuple(np.round(rng.uniform(0.35, 1.5) * rng.uniform(0.9, 1.1, 2) * (600, 400)).astype(int).tolist())
    left, top = rng.integers(-20, np.subtract(resized_size, 44)).tolist()
    resized = cv2.resize(
        image, resized_size, interpolation=cv2.INTER_AREA if resized_size[0] < 600 else cv2.INTER_LINEAR
    )
    padded = np.pad(resized, ((20, 20), (20, 20), (0, 0)), constant_values=PADDING_VALUE)
    crop = CropTransform((600, 400), resized_size, (left, top), (64, 64), is_flipped=True).apply_to_image(
        image, partial_resize=True
    )
    assert abs(crop[:, ::-1].astype(int) - padded[top + 20 : top + 84, left + 20 : left + 84]).mean() < 1.2
