"""The built-in cars and vans, compared with the dimensions of real vehicles."""

import itertools

import numpy as np
import pytest
from support.meshes import compute_area_vectors, select_corners

from sitesynth.assets.library import AssetLibrary
from sitesynth.assets.vehicles import cars, materials

LIBRARY = AssetLibrary(cars.build_entries())
SIZE_RANGES_M = {
    "sedan": ((4.3, 5.0), (1.38, 1.53)),
    "hatchback": ((3.6, 4.4), (1.38, 1.58)),
    "suv": ((4.2, 5.0), (1.58, 1.85)),
    "estate": ((4.4, 5.0), (1.40, 1.60)),
    "mpv": ((4.2, 4.9), (1.58, 1.85)),
    "coupe": ((4.2, 4.8), (1.25, 1.43)),
    "pickup": ((5.0, 5.9), (1.70, 1.98)),
    "van": ((4.7, 6.2), (1.88, 2.75)),
}
"""The length range and the height range of the production vehicles of each family."""


def is_glass(material):
    return material in (materials.GLASS, materials.DARK_GLASS)


def list_family_models(family):
    return [LIBRARY[name] for name, entry in LIBRARY.entries.items() if family in entry.groups]


@pytest.mark.parametrize("family", SIZE_RANGES_M)
def test_car_family_has_realistic_dimensions(family):
    (min_length, max_length), (min_height, max_height) = SIZE_RANGES_M[family]
    for model in list_family_models(family):
        length, width, height = model.size
        assert min_length <= length <= max_length
        assert min_height <= height <= max_height
        assert 1.85 <= width <= 2.3  # including the mirrors


@pytest.mark.parametrize("family", SIZE_RANGES_M)
def test_car_family_has_variants_of_distinct_size(family):
    models = list_family_models(family)
    assert len(models) >= 2
    for first_model, second_model in itertools.combinations(models, 2):
        assert abs(first_model.size - second_model.size).max() > 0.01


def test_cars_are_grounded_and_have_unit_normals():
    for name in LIBRARY.entries:
        model = LIBRARY[name]
        assert model.vertices.min(0) == pytest.approx(model.size * (-0.5, -0.5, 0), abs=1e-5), name
        assert np.linalg.norm(model.normals, axis=1) == pytest.approx(1, abs=1e-3), name


def test_cars_stand_on_four_tyres():
    for name in LIBRARY.entries:
        tyre_corners = select_corners(LIBRARY[name], lambda material: material is materials.TYRE)
        contact_quadrants = np.unique(np.sign(tyre_corners[tyre_corners[:, 2] < 1e-3, :2]), axis=0)
        assert len(contact_quadrants) == 4, name


@pytest.mark.parametrize(("lamp_type", "x_sign"), [("head", 1), ("tail", -1)])
def test_cars_have_symmetric_lamp_pair(lamp_type, x_sign):
    for name in LIBRARY.entries:
        model = LIBRARY[name]
        left_lamp, right_lamp = model.lamp_positions[lamp_type]
        assert x_sign * left_lamp[0] > 0.4 * model.size[0], name
        assert left_lamp[1] > 0.3, name
        assert right_lamp == pytest.approx(left_lamp * (1, -1, 1), abs=0.01), name


def test_car_glass_spans_upper_body():
    for name in LIBRARY.entries:
        glass_corners = select_corners(LIBRARY[name], is_glass)
        assert glass_corners[:, 2].min() > 0.45 * LIBRARY[name].size[2], name
        assert np.ptp(glass_corners[:, 1]) > 1.4, name


def test_cars_have_windscreen_rear_window_and_side_windows():
    for name in LIBRARY.list_names("car"):
        area_vectors = compute_area_vectors(select_corners(LIBRARY[name], is_glass).reshape(-1, 3, 3))
        is_side_window = abs(area_vectors[:, 1]) >= 0.7 * np.linalg.norm(area_vectors, axis=1)
        front_area_m2 = area_vectors[~is_side_window, 0].clip(min=0).sum()
        rear_area_m2 = -area_vectors[~is_side_window, 0].clip(max=0).sum()
        left_area_m2 = area_vectors[is_side_window, 1].clip(min=0).sum()
        assert front_area_m2 > 0.3, name
        assert rear_area_m2 > 0.15, name
        assert left_area_m2 > 0.3, name
