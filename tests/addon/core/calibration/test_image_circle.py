"""Tests of the detection of a fisheye's image circle."""

import cv2
import numpy as np
import pytest
from support.fisheye import draw_circular_image

from sitesynth.addon.core.calibration.image_circle import detect_image_circle


@pytest.mark.parametrize(
    ("size", "circle", "surround_level"),
    [
        ((640, 640), (319.5, 319.5, 318), 0),
        ((1280, 720), (655, 350, 340), 16),
        ((640, 360), (322, 178, 300), 3),
        ((480, 640), (236, 330, 230), 0),
    ],
)
def test_circle_is_detected_despite_captions_and_dark_objects(size, circle, surround_level):
    image = draw_circular_image(size, circle, surround_level)
    cv2.putText(image, "2026-01-05 12:00:00", (4, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)
    cv2.circle(image, (int(circle[0] + circle[2]), int(circle[1])), 50, (0, 0, 0), -1)
    assert detect_image_circle(image) == pytest.approx(circle, abs=1.5)


def test_images_without_a_circle_give_none():
    image = draw_circular_image((640, 480), (0, 0, 1000))
    y, x = np.indices((480, 640))
    vignette = np.clip(1.1 - (np.hypot(x - 320, y - 240) / 370) ** 2, 0, 1)[..., None]
    letterboxed = np.pad(image[60:-60], ((60, 60), (0, 0), (0, 0)))
    for candidate in (image, image // 8, image * 0, (image * vignette).astype(np.uint8), letterboxed):
        assert detect_image_circle(candidate) is None
