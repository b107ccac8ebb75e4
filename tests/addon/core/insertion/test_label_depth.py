import json

import pytest
from support.driving_frames import (
    EXTRINSIC,
    INTRINSIC,
    ROAD,
    LabelledBox,
    SyntheticStreet,
    make_cityscapes_path,
    write_cityscapes,
)
from support.insertion import read_first_frame


def test_estimate_depth_from_ids_corrects_pitch_error_by_height_priors(tmp_path):
    people = [
        LabelledBox(24000 + index, (12 + 3 * index, index - 3, 0), (12.2 + 3 * index, index - 2.6, 1.72), (30, 30, 90))
        for index in range(6)
    ]
    street = SyntheticStreet(tuple(people))
    write_cityscapes(tmp_path, street=street, modalities=["gtFine"])
    miscalibrated_camera = {"extrinsic": EXTRINSIC | {"pitch": 0.06}, "intrinsic": INTRINSIC}
    make_cityscapes_path(tmp_path, "camera", "0", ".json").write_text(json.dumps(miscalibrated_camera))

    _, true_depth, instance_ids = street.camera_view
    near_road_mask = (instance_ids == ROAD) & (true_depth < 25)
    assert read_first_frame(tmp_path).depth[near_road_mask] == pytest.approx(true_depth[near_road_mask], rel=0.08)
