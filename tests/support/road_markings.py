"""Perspective images of marked asphalt, each with a hole across the markings."""

import cv2
import numpy as np

MARKING_KINDS = ("solid", "dashed", "crossing", "bays")
MARKING_THRESHOLD = 160
_PERIODS_PX = {"solid": 110, "dashed": 110, "crossing": 50, "bays": 125}


def draw_marked_road(kind, seed):
    """Return an 800x600 image with a random direction and foreshortening, and an elliptic hole mask."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[:2000, :2000]
    phase = x % _PERIODS_PX[kind]
    paint = {
        "solid": (phase < 9) & (y >= 0),
        "dashed": (phase < 9) & (y % 200 < 100),
        "crossing": (phase < 25) & (abs(y - 1000) < 100),
        "bays": (phase < 7) & (abs(y - 1000) < 250) | (abs(y - 1000) < 4),
    }[kind]
    rotation = np.vstack([cv2.getRotationMatrix2D((1000, 1000), rng.uniform(0, 180), 1), [0, 0, 1]])
    rotation[:2, 2] -= 1000
    projection = np.array([[0.7, 0, 0], [0, rng.uniform(0.35, 0.6), 0], [0, -rng.uniform(0, 7e-4), 1]])
    homography = np.array([[1, 0, 400], [0, 1, 300], [0, 0, 1]]) @ projection @ rotation
    alpha = cv2.warpPerspective(cv2.GaussianBlur(paint.astype(np.float32), (0, 0), 1), homography, (800, 600))
    grain = cv2.GaussianBlur(rng.normal(0, 14, alpha.shape), (0, 0), 0.8)
    grey = np.clip(np.linspace(75, 105, 800) + 130 * alpha + grain, 0, 255).astype(np.uint8)
    ellipse = ((400 + rng.uniform(-20, 20), 300), (rng.uniform(80, 170), rng.uniform(70, 120)), rng.uniform(-30, 30))
    return np.dstack([grey] * 3), cv2.ellipse(np.zeros_like(grey), ellipse, 1, -1) > 0


def compute_marking_dice(image, expected, hole_mask):
    """Return the Dice coefficient of the marking pixels in the hole."""
    actual_paint, expected_paint = (pixels[hole_mask, 0] > MARKING_THRESHOLD for pixels in (image, expected))
    return 2 * (actual_paint & expected_paint).sum() / (actual_paint.sum() + expected_paint.sum())
