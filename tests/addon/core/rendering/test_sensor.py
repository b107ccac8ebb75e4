import cv2
import numpy as np
import pytest

from sitesynth.addon.core.rendering.sensor import SensorModel, estimate_blur_sigma


@pytest.mark.parametrize(("blur_sigma", "noise_sigma"), [(0.9, 1), (1.6, 3)])
def test_sensor_model_measures_blur_and_noise(blur_sigma, noise_sigma):
    rng = np.random.default_rng(0)
    squares = np.kron(rng.integers(2, size=(4, 8)) * 130.0 + 50, np.ones((64, 64)))
    blurred_squares = cv2.GaussianBlur(squares, (0, 0), blur_sigma)
    image = (blurred_squares[..., None] + rng.normal(0, noise_sigma, (256, 512, 3))).astype(np.uint8)
    assert estimate_blur_sigma(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)) == pytest.approx(blur_sigma, rel=0.2)
    assert SensorModel(image).sample_noise((64, 64), rng).std() == pytest.approx(noise_sigma, rel=0.2)
