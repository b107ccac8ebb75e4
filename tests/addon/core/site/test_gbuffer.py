import pytest
from support.scenes import CAMERA_HEIGHT_M, build_site


def test_raycast_layout_returns_depth_of_nearest_face():
    box_height_m = 4
    depth = build_site(layout={"boxes": {"world": [[-1, 20], [1, 20], [1, 22]], "height": box_height_m}}).gbuffer.depth
    wall_depth, roof_depth, ground_depth, sky_depth = depth[[250, 197, 250, 100], [200, 200, 20, 200]]
    assert wall_depth == pytest.approx(20)
    assert roof_depth == pytest.approx((CAMERA_HEIGHT_M - box_height_m) * 1000 / (197 - 149.5))
    assert ground_depth == pytest.approx(CAMERA_HEIGHT_M * 1000 / (250 - 149.5))
    assert sky_depth == 0
