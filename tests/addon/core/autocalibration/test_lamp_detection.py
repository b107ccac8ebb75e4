import cv2
import numpy as np
import pytest

from sitesynth.addon.core.autocalibration.lamp_detection import detect_lamp_pairs


def draw_lamps(image, centres, intensity):
    image = image.copy()
    for centre in centres:
        cv2.circle(image, centre, 3, (intensity, intensity, intensity), cv2.FILLED)
    return image


def test_detect_lamp_pairs_skips_street_lights_reflections_and_single_lamps():
    background = draw_lamps(np.full((200, 300, 3), 30, np.uint8), [(20, 20), (40, 20)], 255)
    head_lamps = [(100, 100), (126, 101)]
    frame = draw_lamps(background, [*head_lamps, (250, 150)], 255)
    frame = draw_lamps(frame, [(100, 118), (126, 119)], 130)
    assert np.array(detect_lamp_pairs(frame, background)) == pytest.approx(np.array([head_lamps]), abs=0.5)
