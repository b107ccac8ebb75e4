import numpy as np
import pytest
from support.scenes import build_site

from sitesynth.addon.core.geometry.ground_plane import backproject_points
from sitesynth.addon.core.site.projective_texturing import MAX_TEXTURE_SIZE, build_face_textures


def test_ground_polygon_is_clipped_below_the_horizon():
    ground = {"pixels": [[0, 300], [1919, 300], [1919, 1079], [0, 1079]]}
    site = build_site({"size": [1920, 1080], "height": 6, "tilt": 10}, layout={"ground": ground})
    camera = site.camera
    assert camera.project_points([0, 1e9, 0])[1] == pytest.approx(363.2, abs=0.05)
    assert backproject_points(camera, np.array([camera.principal_point]))[0] == pytest.approx((0, 34.03), abs=0.005)

    _, near, _, far = site.layout.faces[0].shape.bounds
    assert 0 < near < far < 1000
    assert (site.gbuffer.face_index[:364] == -1).all()
    assert (site.gbuffer.face_index[380:1079, 1:-1] == 0).all()
    (texture,) = build_face_textures(site.gbuffer)
    assert max(texture.visible_mask.shape) <= MAX_TEXTURE_SIZE
    assert texture.source_pixels[texture.visible_mask][:, 1].min() > 363.2


def test_face_behind_the_camera_is_not_textured():
    # Without near-plane clipping, this wall would project into the image, inverted.
    site = build_site(layout={"walls": {"world": [[-2, -10], [2, -10]], "height": 8}})
    assert not build_face_textures(site.gbuffer)[1].visible_mask.any()
