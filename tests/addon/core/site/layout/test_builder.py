import cv2
import numpy as np
import pytest
from support.files import save_image
from support.scenes import build_site

from sitesynth.common.errors import SitesynthError

CAMERA = {"size": [480, 360], "focal": 400, "height": 6, "tilt": 20}


@pytest.mark.parametrize("distortion", [[], [-0.2, 0.05]])
def test_build_layout_aligns_occluder_with_its_mask_and_the_ground(tmp_path, distortion):
    mask = np.zeros((360, 480), np.uint8)
    cv2.circle(mask, (380, 120), 40, 255, 12)
    mask[160:300, 377:383] = 255
    occluder = {"mask": save_image(tmp_path / "sign.png", mask)}
    gbuffer = build_site(CAMERA | {"distortion": distortion}, layout={"occluders": occluder}).gbuffer
    occluder_mask = gbuffer.face_index == 1
    iou = (occluder_mask & (mask > 0)).sum() / (occluder_mask | (mask > 0)).sum()
    assert iou > 0.97
    assert gbuffer.depth[298, 380] == pytest.approx(gbuffer.depth[301, 380], rel=0.02)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"walls": {"pixels": [[10, 5], [90, 200]], "height": 2}}, r"layout.walls.1: the pixel \(10, 5\) .* horizon"),
        ({"boxes": {"world": [[-1, -1], [1, -1], [1, 1]], "height": 9}}, "layout.boxes.1: the camera is inside"),
        ({"boxes": {"world": [[0, 9], [1, 9], [2, 9]], "height": 1}}, "layout.boxes.1: .*collinear"),
        ({"ground": {"pixels": [[0, 0], [90, 0], [90, 9]]}}, "layout.ground: .* above the horizon"),
    ],
)
def test_build_layout_rejects_invalid_geometry(layout, message):
    with pytest.raises(SitesynthError, match=message):
        build_site(CAMERA, layout=layout)
