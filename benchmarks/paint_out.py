"""Measure how well removed areas continue drawn road markings, against OpenCV's inpainting.

PYTHONPATH=tests python benchmarks/paint_out.py
"""

import time

import cv2
import numpy as np
from support.road_markings import MARKING_KINDS, compute_marking_dice, draw_marked_road

from sitesynth.addon.core.site.backgrounds.texture_synthesis import synthesize_texture

SEEDS = range(100, 110)


def main() -> None:
    print("| Marking | Dice | Worst | OpenCV (Telea) | CPU seconds per area |")
    for kind in MARKING_KINDS:
        rows = []
        for seed in SEEDS:
            expected, hole_mask = draw_marked_road(kind, seed)
            occupied = expected * ~hole_mask[..., None]
            start_time = time.process_time()
            image = synthesize_texture(occupied, hole_mask, np.zeros_like(hole_mask))
            seconds = time.process_time() - start_time
            reference = cv2.inpaint(occupied, hole_mask.view(np.uint8), 3, cv2.INPAINT_TELEA)
            rows.append(
                [*(compute_marking_dice(result, expected, hole_mask) for result in (image, reference)), seconds]
            )
        dice, reference_dice, durations = np.transpose(rows)
        print(
            f"| {kind} | {dice.mean():.2f} | {dice.min():.2f} | {reference_dice.mean():.2f} | {durations.mean():.2f} |"
        )


if __name__ == "__main__":
    main()
