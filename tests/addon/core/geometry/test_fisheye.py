"""Tests of the fisheye camera against `cv2.fisheye`, and beyond the 90 degrees at which that ends."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from support.fisheye import build_fisheye_camera, project_with_opencv, sample_rays

from sitesynth.addon.core.geometry import ground_plane, polygons
from sitesynth.addon.core.geometry.camera import Camera, build_pixel_grid
from sitesynth.common.errors import SitesynthError


def project_ground_points(camera, points):
    return camera.project_points(np.pad(points, ((0, 0), (0, 1))))


@pytest.mark.parametrize("field_of_view", [None, 150, 190])
def test_projection_matches_opencv(field_of_view):
    camera = build_fisheye_camera(60, field_of_view, pan=30, roll=5)
    points = camera.position + 7 * sample_rays(500, 89.5) @ camera.rotation
    np.testing.assert_allclose(camera.project_points(points), project_with_opencv(camera.to_json(), points), atol=1e-3)


def test_rays_and_depths_invert_the_projection_behind_the_camera():
    camera = build_fisheye_camera(40)
    points = camera.position + 7 * sample_rays(500, 175) @ camera.rotation
    rays = camera.compute_rays(camera.project_points(points))
    np.testing.assert_allclose(camera.position + rays * camera.compute_depths(points)[:, None], points, atol=1e-6)


def test_image_circle_ends_at_half_the_field_of_view():
    camera = build_fisheye_camera(field_of_view=170)
    rays = sample_rays(2000, 120)
    assert np.array_equal(
        camera.contains_pixels(camera.project_camera_points(rays)), rays[:, 2] > np.cos(np.radians(85))
    )
    assert np.array_equal(camera.zoom(1.1).outside_circle_mask, camera.outside_circle_mask)


def test_image_circle_ends_where_the_polynomial_folds():
    camera = replace(build_fisheye_camera(), distortion=(-0.2, 0, 0, 0))
    assert camera.fisheye.max_angle == pytest.approx(np.sqrt(1 / 0.6), abs=1e-3)
    with pytest.raises(SitesynthError, match="not invertible beyond 10 degrees"):
        _ = replace(camera, distortion=(-11, 0, 0, 0)).lens


def test_json_round_trip_keeps_the_lens():
    camera = build_fisheye_camera(50)
    restored = Camera.from_json(camera.to_json())
    assert (restored.model, restored.field_of_view, restored.distortion) == ("fisheye", 190, camera.distortion)


@pytest.mark.parametrize("tilt", [90, 45, 0])
def test_projected_hull_contains_every_point_of_a_box(tilt):
    camera, rng = build_fisheye_camera(tilt), np.random.default_rng(tilt)
    for _ in range(40):
        size, origin = rng.uniform(0.5, (12, 3, 3.9)), (*rng.normal(0, 4, 2), 0)
        outline = polygons.project_convex_hull(camera, polygons.UNIT_BOX_CORNERS * size + origin)
        pixels = camera.project_points((rng.random((100, 3)) - (0.5, 0.5, 0)) * size + origin)
        pixels = pixels[camera.contains_pixels(pixels)]
        assert shapely.contains_xy(shapely.Polygon(outline).buffer(0.5), *pixels.T).all()


@pytest.mark.parametrize(("tilt", "field_of_view"), [(90, 190), (90, 160), (45, 190), (1, 180), (0, 220), (-20, 190)])
def test_visible_ground_is_what_the_image_circle_shows(tilt, field_of_view):
    camera = build_fisheye_camera(tilt, field_of_view, pan=20, roll=3)
    points = np.random.default_rng(0).normal(0, 15, (3000, 2))
    is_visible = shapely.contains_xy(ground_plane.compute_visible_ground(camera), *points.T)
    assert np.mean(is_visible != camera.contains_pixels(project_ground_points(camera, points))) < 0.003


def test_edges_between_ground_pixels_are_straight_on_the_ground():
    camera = build_fisheye_camera()
    corners = np.array([(-30.0, -30), (30, -30), (30, 30), (-30, 30)])
    pixels = project_ground_points(camera, corners)
    area = ground_plane.backproject_shape(camera, shapely.Polygon(pixels))
    assert area.symmetric_difference(shapely.Polygon(corners)).area < 0.002 * area.area
    line = ground_plane.backproject_shape(camera, shapely.LineString(pixels[:3]))
    np.testing.assert_allclose(shapely.get_coordinates(line), corners[:3], atol=1e-4)


def test_shape_around_the_image_circle_covers_the_ground():
    camera = build_fisheye_camera()
    area = ground_plane.backproject_shape(camera, shapely.Polygon(camera.image_corners))
    assert area.area == pytest.approx(ground_plane.compute_visible_ground(camera).area, rel=0.01)
    with pytest.raises(SitesynthError, match="above the horizon"):
        ground_plane.backproject_points(camera, build_pixel_grid((1, 1))[0])
