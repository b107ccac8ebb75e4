from pathlib import Path

import cv2
import numpy as np
import pytest
from support.views import CAMERA, add_timestamp, darken_image, move_camera, render_view

from sitesynth.common.footage import FootageFrame
from sitesynth.tracking.drift.comparison import compare_views

VIEW = render_view()
BLACK = np.zeros_like(VIEW)


def add_crowd(image):
    return np.where(abs(np.arange(480)[:, None] - 240) < 144, render_view(9), image)


CONDITIONS = {
    "day": lambda image: image,
    "night": darken_image,
    "crowd": add_crowd,
    "substream": lambda image: cv2.resize(image, (320, 240), interpolation=cv2.INTER_AREA),
}


def compare_images(*images, reference=VIEW):
    frames = [FootageFrame(index, image, Path(f"{index}.jpg")) for index, image in enumerate(images)]
    return compare_views(CAMERA, [reference], frames)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_compare_views_finds_only_real_moves_in_any_condition(condition):
    assert compare_images(CONDITIONS[condition](VIEW), BLACK).status == "unchanged"
    comparison = compare_images(CONDITIONS[condition](move_camera(VIEW, pan=2, tilt=-1, roll=0.5)), BLACK)
    assert comparison.status == "moved"
    assert comparison.motion.rotation_deg == pytest.approx((2, -1, 0.5), abs=0.15)
    assert comparison.undecided_count == 1


@pytest.mark.parametrize("motion", [{"zoom": 1.6}, {"roll": 30}, {"pan": -18}])
def test_compare_views_measures_large_moves(motion):
    estimate = compare_images(move_camera(VIEW, **motion)).motion
    expected = {"pan": 0, "tilt": 0, "roll": 0, "zoom": 1} | motion
    assert (*estimate.rotation_deg, estimate.zoom) == pytest.approx(tuple(expected.values()), abs=0.1)


def test_compare_views_is_not_misled_by_burnt_in_text():
    reference = add_timestamp(VIEW)
    assert compare_images(add_timestamp(add_crowd(move_camera(VIEW, tilt=1))), reference=reference).status == "moved"
    assert compare_images(add_timestamp(BLACK), reference=reference).status == "unknown"


def test_compare_views_locates_a_move_and_ignores_one_gust():
    moved = move_camera(VIEW, pan=0.4)
    assert compare_images(VIEW, moved, VIEW).status == "unchanged"
    assert "in 2 of 3 sampled frame(s), from 1.jpg" in compare_images(VIEW, moved, moved).describe()


def test_compare_views_distinguishes_another_view_from_passing_obstructions():
    assert compare_images(VIEW, render_view(1), render_view(1)).status == "different"
    assert compare_images(VIEW, render_view(1), render_view(2)).status == "unchanged"
