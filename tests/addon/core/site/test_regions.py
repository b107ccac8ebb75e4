import cv2
import numpy as np
import pytest
import shapely
from support.files import save_image
from support.placement import TILTED_CAMERA, build_car_site, sample_instances

from sitesynth.addon.core.geometry.ground_plane import backproject_shape, compute_visible_ground
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.common.errors import SitesynthError


def compute_periodic_error(value, expected, period=360):
    return abs((value - expected + period / 2) % period - period / 2)


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ({"mask": "black.png"}, "regions.1: .*black.png: the mask is empty"),
        ({"world": [[0, -50], [9, -50], [9, -40]]}, "regions.1: the region has no ground in view"),
        ({"heading": "lane", "world": [[0, -50], [9, -50]]}, "regions.1: the lane is entirely outside the image"),
    ],
)
def test_build_regions_rejects_empty_region(tmp_path, region, message):
    save_image(tmp_path / "black.png", np.zeros((480, 640), np.uint8))
    with pytest.raises(SitesynthError, match=message):
        build_car_site(region, directory=tmp_path)


@pytest.mark.parametrize("key", ["mask", "pixels"])
def test_region_confines_objects_to_image_area(tmp_path, key):
    mask = np.zeros((480, 640), np.uint8)
    mask[100:400, 50:300] = 255
    areas = {"mask": save_image(tmp_path / "mask.png", mask), "pixels": [[50, 100], [300, 100], [300, 400], [50, 400]]}
    site = build_car_site({key: areas[key]}, 4)
    x, y = site.camera.project_points([car.position for car in sample_instances(site, 20)]).round().astype(int).T
    assert len(x) == 80
    assert mask[y, x].all()
    assert np.ptp(x) > 150


def test_region_is_sampled_in_proportion_to_density():
    regions = [
        {"world": [[x, 15], [x + 9, 15], [x + 9, 35], [x, 35]], "density": density} for x, density in ((-10, 1), (1, 3))
    ]
    cars = sample_instances(build_car_site(regions, 1), 400)
    assert np.mean([car.position[0] > 0 for car in cars]) == pytest.approx(0.75, abs=0.06)


def test_region_extends_beyond_image_border_that_it_touches():
    site = build_car_site({"pixels": [[0, 200], [639, 200], [639, 479], [0, 479]]}, 6)
    x, y = site.camera.project_points([car.position for car in sample_instances(site, 40)]).T
    assert x.min() < 0
    assert x.max() > 640
    assert y.max() > 480
    assert y[(x > 10) & (x < 630)].min() > 200


@pytest.mark.parametrize("key", ["mask", "pixels"])
@pytest.mark.parametrize("heading_degrees", [0, 30, 75, 90])
def test_region_continues_beyond_image_border_along_its_own_edges(tmp_path, key, heading_degrees):
    """A pavement 2 m wide runs from the middle of the view to 3 pixels from the border."""
    camera = build_car_site({"world": [[0, 15], [9, 15], [9, 35]]}).camera
    direction = np.array([np.cos(np.radians(heading_degrees)), -np.sin(np.radians(heading_degrees))])
    pavement = shapely.LineString([(0, 20), (0, 20) + 100 * direction]).buffer(1, cap_style="flat")
    drawn_part = pavement & backproject_shape(camera, shapely.box(3, 3, 636, 476))
    pixels = camera.project_points(np.pad(shapely.get_coordinates(drawn_part), ((0, 0), (0, 1))))
    mask = cv2.fillPoly(np.zeros((480, 640), np.uint8), [pixels.round().astype(np.int32)], 255)
    areas = {"mask": save_image(tmp_path / "mask.png", mask), "pixels": pixels.tolist()}
    (region,) = build_car_site({key: areas[key]}).regions
    assert (region.shape - pavement).area < (0.01 if key == "pixels" else 0.15) * region.shape.area
    assert (region.shape - compute_visible_ground(camera)).area > 8


def test_lane_region_aligns_cars_when_drawn_beyond_horizon():
    cars = sample_instances(build_car_site({"heading": "lane", "pixels": [[319.5, -400], [319.5, 479]]}, 5))
    assert len(cars) == 50
    assert max(compute_periodic_error(car.yaw, 270) for car in cars) <= 3
    assert max(abs(car.position[0]) for car in cars) < 0.75


def test_lane_region_spaces_queued_cars_closely():
    site = build_car_site({"heading": "lane", "world": [[0, 8], [0, 90]], "queue": 1}, 8, TILTED_CAMERA | {"tilt": 28})
    for frame_index in range(5):
        spacings = np.diff(np.sort([car.position[1] for car in sample_frame_spec(site, 0, frame_index).instances]))
        assert np.sort(spacings)[-2] < 7.7  # the queue may wrap around the end of the lane once


def test_parking_region_centres_cars_in_bays_facing_either_way():
    bays = {"heading": "bays", "world": [[-6, 20], [6, 20], [6, 25], [-6, 25]], "bays": 4}
    cars = sample_instances(build_car_site(bays, 4))
    assert len(cars) == 40
    assert max(compute_periodic_error(car.yaw, 90, 180) for car in cars) <= 3
    assert {round(car.yaw / 90) for car in cars} == {1, 3}
    assert max(compute_periodic_error(car.position[0], 1.5, 3) for car in cars) <= 0.15
