import cv2
import numpy as np
import pytest

from sitesynth.addon.core.autocalibration.motion import estimate_box_velocity

BOX = (80, 60, 40, 30)


def draw_patch(offset, seed=0):
    image = np.full((160, 220, 3), 110, np.uint8)
    left, top = np.add(BOX[:2], offset)
    patch = np.random.default_rng(seed).integers(0, 255, (4, 5, 3), np.uint8)
    image[top : top + BOX[3], left : left + BOX[2]] = cv2.resize(patch, BOX[2:])
    return image


@pytest.mark.parametrize("offset", [(5, 0), (-21, 13), (3, -30)])
def test_estimate_box_velocity_recovers_the_displacement(offset):
    assert estimate_box_velocity(draw_patch((0, 0)), draw_patch(offset), BOX) == pytest.approx(offset, abs=1)


@pytest.mark.parametrize(
    "next_frame", [draw_patch((0, 0)), draw_patch((10, 0), seed=1)], ids=["static", "other object"]
)
def test_estimate_box_velocity_returns_none(next_frame):
    assert estimate_box_velocity(draw_patch((0, 0)), next_frame, BOX) is None
