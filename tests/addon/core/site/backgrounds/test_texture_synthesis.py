import numpy as np
import pytest
from support.road_markings import MARKING_KINDS, compute_marking_dice, draw_marked_road

from sitesynth.addon.core.site.backgrounds.texture_synthesis import synthesize_texture

RED = (255, 0, 0)


@pytest.mark.parametrize("kind", MARKING_KINDS)
def test_synthesize_texture_continues_markings_and_grain(kind):
    expected, hole_mask = draw_marked_road(kind, seed=0)
    occupied = np.where(hole_mask[..., None], np.uint8(RED), expected)
    image = synthesize_texture(occupied, hole_mask, np.zeros_like(hole_mask))
    actual_grain, expected_grain = (
        np.median(abs(np.diff(pixels[..., 0] * 1.0, append=0))[hole_mask]) for pixels in (image, expected)
    )
    assert compute_marking_dice(image, expected, hole_mask) > 0.7
    assert actual_grain == pytest.approx(expected_grain, rel=0.35)
    assert np.array_equal(image[~hole_mask], expected[~hole_mask])


@pytest.mark.parametrize("seed", range(12))
def test_synthesize_texture_never_copies_holes_or_excluded_pixels(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(8, 90, 2)
    hole_mask, excluded_mask = np.zeros((2, height, width), bool)
    for mask in (hole_mask, hole_mask, excluded_mask):
        top, left, side = rng.integers(0, (height, width, 40))
        mask[top : top + side + 1, left : left + side + 1] = True
    hole_mask[:2, :2] = excluded_mask[:2, :2] = False
    grey = np.dstack([rng.integers(80, 120, (height, width), np.uint8)] * 3)
    image = synthesize_texture(
        np.where((hole_mask | excluded_mask)[..., None], np.uint8(RED), grey), hole_mask, excluded_mask
    )
    assert np.ptp(image[hole_mask], axis=1).max() <= 8
