from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.driving_frames import CAR, POLE, STREET, write_cityscapes
from support.insertion import read_first_frame

from sitesynth.addon.core.insertion.occlusion import compute_occlusion_mask

OBJECT_DEPTH_M = 17.0


@pytest.mark.parametrize("has_labels", [False, True])
def test_compute_occlusion_mask_removes_stereo_artefacts(has_labels, tmp_path):
    _, true_depth, instance_ids = STREET.camera_view
    frame = read_first_frame(write_cityscapes(tmp_path, modalities=["disparity"], noisy_disparity=True))
    if has_labels:
        frame = replace(frame, instance_ids=instance_ids)
    window = slice(60, 150), slice(140, 470)
    expected_mask = np.isin(instance_ids[window], (CAR.instance_id, POLE.instance_id))

    object_depth = np.full(expected_mask.shape, OBJECT_DEPTH_M)
    refined_mask = compute_occlusion_mask(frame, window, object_depth, 0, np.ones_like(expected_mask))
    thresholded_mask = (frame.depth[window] > 0) & (frame.depth[window] < OBJECT_DEPTH_M)

    is_evaluated = expected_mask | (true_depth[window] > OBJECT_DEPTH_M)  # excludes the ground in front of the object
    if not has_labels:  # the colour of a blurred edge pixel is ambiguous
        is_evaluated &= cv2.morphologyEx(expected_mask.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))) == 0
    assert (thresholded_mask != expected_mask)[is_evaluated].sum() > 400
    assert (refined_mask != expected_mask)[is_evaluated].sum() < 10
