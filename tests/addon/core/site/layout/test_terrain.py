"""The height field and back-projection onto it."""

import cv2
import numpy as np
import pytest
import shapely
from support.terrain import RAMP, RAMP_CORNERS, build_box_mesh, build_terrain_site, compute_ramp_heights

from sitesynth.addon.core.randomization.frame_sampler import iter_fixed_instances
from sitesynth.addon.core.site.layout.faces import NO_FACE
from sitesynth.common.errors import SitesynthError

DISTORTED_CAMERA = {"distortion": [-0.2, 0.05]}
QUAD = np.array([(-4.0, 13), (4, 13), (4, 18), (-4, 18)])


def project_ramp_points(points):
    """Project (N, 2) points of the ramp with OpenCV, in `DISTORTED_CAMERA`."""
    camera = {
        key: np.array(value, float)
        for key, value in build_terrain_site(camera=DISTORTED_CAMERA).camera.to_json().items()
    }
    world_points = np.column_stack([points, compute_ramp_heights(points)])
    rotation_vector = cv2.Rodrigues(camera["R"])[0]
    return cv2.projectPoints(world_points, rotation_vector, camera["t"], camera["K"], camera["distortion"])[0][:, 0]


def test_heights_are_those_of_the_top_walkable_mesh():
    pavement, kiosk = build_box_mesh((-9, 8, -1), (-5, 12, 0.15), walkable=True), build_box_mesh((7, 8, 0), (9, 9, 3))
    terrain = build_terrain_site(RAMP, pavement, kiosk).layout.terrain
    heights = terrain.compute_heights([(0, 9), (3, 19), (-5.5, 9), (8, 8.5), (0, 30)])
    assert heights == pytest.approx([*compute_ramp_heights(np.array([(0, 9), (3, 19)])), 0.15, 0, 0], abs=1e-5)
    assert terrain.sunken_area.area == pytest.approx(shapely.Polygon(RAMP_CORNERS).area, rel=1e-3)


def test_pixels_of_regions_walls_and_objects_land_on_the_ramp():
    pixels = project_ramp_points(QUAD).tolist()
    site = build_terrain_site(
        RAMP,
        camera=DISTORTED_CAMERA,
        layout={"walls": {"pixels": pixels[2:], "height": 1}},
        regions=[{"pixels": pixels}, {"pixels": pixels[:2], "heading": "lane"}, {"pixels": pixels, "heading": "bays"}],
        objects=[{"model": "person-1", "pixel": pixels[0]}],
    )
    area, lane, bays = site.regions
    assert area.shape.hausdorff_distance(shapely.Polygon(QUAD)) < 0.01
    assert bays.shape.hausdorff_distance(shapely.Polygon(QUAD)) < 0.01
    assert shapely.get_coordinates(lane.centreline) == pytest.approx(QUAD[:2], abs=0.01)
    assert next(iter_fixed_instances(site)).position[:2] == pytest.approx(QUAD[0], abs=0.01)
    wall_corners = site.layout.faces[1].outline[:, 0]
    assert sorted(wall_corners[:, 2] - compute_ramp_heights(wall_corners[:, :2])) == pytest.approx(
        [0, 0, 1, 1], abs=0.01
    )


def test_backproject_pixels_agrees_with_the_gbuffer_and_gives_nan_for_the_sky():
    site = build_terrain_site(RAMP, camera={"tilt": 12})
    pixels = np.random.default_rng(0).integers((0, 80), site.camera.size, (500, 2))
    x, y = pixels[site.layout.is_ground(site.gbuffer.face_index[pixels[:, 1], pixels[:, 0]])].T
    points = site.layout.terrain.backproject_pixels(site.camera, np.column_stack([x, y]))
    assert points[:, 2].min() < -0.2
    assert points[:, 2].max() > 0.5
    assert points == pytest.approx(site.gbuffer.positions[y, x], abs=1e-3)
    assert np.isnan(site.layout.terrain.backproject_pixels(site.camera, np.array([(160, 5)]))).all()


def test_sunken_mesh_leaves_no_gap_in_the_ground():
    assert (build_terrain_site(RAMP).gbuffer.face_index != NO_FACE).all()


def test_camera_below_a_walkable_mesh_is_rejected():
    with pytest.raises(SitesynthError, match="the camera at z = 6 m is below a walkable mesh at z = 8 m"):
        build_terrain_site(build_box_mesh((-5, -5, 7), (5, 5, 8), walkable=True))
