from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.scenes import build_site

from sitesynth.addon.core.geometry.camera import rotation_from_angles
from sitesynth.addon.core.site.gbuffer import raycast_layout
from sitesynth.addon.core.site.projective_texturing import (
    build_face_textures,
    compute_source_pixels,
    reproject_background,
)

IMAGE_SIZE = (480, 360)
WALL_FACE = 1
SMOOTH_BACKGROUND = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8), IMAGE_SIZE)


@pytest.fixture(scope="module")
def site():
    camera = {"size": IMAGE_SIZE, "focal": 400, "height": 6, "tilt": 20}
    return build_site(camera, layout={"walls": {"world": [[-3, 14], [2, 16]], "height": 3}})


def render_background(site, background, target_gbuffer):
    face_textures = build_face_textures(site.gbuffer)
    baked_textures = [texture.bake_texture(background) for texture in face_textures]
    source_pixels = compute_source_pixels(target_gbuffer, site.camera)
    return reproject_background(background, site.gbuffer, target_gbuffer, source_pixels, face_textures, baked_textures)


def test_bake_texture_matches_opencv_homography(site):
    texture = build_face_textures(site.gbuffer)[WALL_FACE].bake_texture(SMOOTH_BACKGROUND)
    height, width = texture.shape[:2]
    image_corners = site.camera.project_points([(-3, 14, 0), (2, 16, 0), (2, 16, 3), (-3, 14, 3)])
    texture_corners = np.array([(0, 0), (width, 0), (width, height), (0, height)]) - 0.5
    homography = cv2.getPerspectiveTransform(np.float32(image_corners), np.float32(texture_corners))
    expected = cv2.warpPerspective(SMOOTH_BACKGROUND, homography, (width, height))
    assert abs(texture.astype(int) - expected)[1:-1, 1:-1].max() <= 2


def test_reproject_background_matches_opencv_warp_for_rotated_camera(site):
    camera = replace(site.camera, rotation=rotation_from_angles(3, 22, -2))
    intrinsics = camera.intrinsic_matrix
    homography = intrinsics @ camera.rotation @ site.camera.rotation.T @ np.linalg.inv(intrinsics)
    expected = cv2.warpPerspective(SMOOTH_BACKGROUND, homography, IMAGE_SIZE, borderMode=cv2.BORDER_REFLECT)
    image = render_background(site, SMOOTH_BACKGROUND, raycast_layout(site.layout, camera))
    assert abs(image.astype(int) - expected).mean() < 0.5


def test_reproject_background_fills_disoccluded_ground_from_its_texture(site):
    background = np.where(site.gbuffer.face_index[..., None] == WALL_FACE, (200, 0, 0), (0, 0, 200)).astype(np.uint8)
    gbuffer = raycast_layout(site.layout, replace(site.camera, position=np.array([3.0, 0, 7])))
    has_wall_colour = render_background(site, background, gbuffer)[..., 0] > 100
    assert np.mean(gbuffer.face_index != site.gbuffer.face_index) > 0.03
    assert np.mean(has_wall_colour != (gbuffer.face_index == WALL_FACE)) < 0.003
