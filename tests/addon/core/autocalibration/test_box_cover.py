import cv2
import numpy as np

from sitesynth.addon.core.autocalibration.box_cover import mask_to_boxes


def test_mask_to_boxes_covers_ring_with_disjoint_boxes_outside_its_centre():
    ring_mask = cv2.circle(np.zeros((300, 300), np.uint8), (150, 150), 110, 1, 40) > 0
    boxes = mask_to_boxes(ring_mask)
    box_mask = np.zeros(ring_mask.shape, np.uint8)
    for left, top, right, bottom in boxes:
        box_mask[top : bottom + 1, left : right + 1] = 1
    label_count, _ = cv2.connectedComponents(box_mask)
    assert label_count == len(boxes) + 1
    assert box_mask[ring_mask].mean() > 0.9
    assert not box_mask[110:190, 110:190].any()
