"""The built-in lorries, buses, motorcycles and bicycles, compared with the dimensions of real vehicles."""

import numpy as np
import pytest
from support.meshes import select_corners

from sitesynth.assets.library import AssetLibrary
from sitesynth.assets.vehicles import bicycles, buses, lorries, motorcycles
from sitesynth.assets.vehicles.materials import TYRE

LIBRARY = AssetLibrary(
    lorries.build_entries() | buses.build_entries() | motorcycles.build_entries() | bicycles.build_entries()
)
HEAVY_VEHICLE_NAMES = LIBRARY.list_names("lorry", "bus")
TWO_WHEELER_NAMES = LIBRARY.list_names("motorcycle", "bicycle")
# Ranges of length, width and height, including mirrors and riders. The maxima for heavy vehicles are the European legal
# limits plus 25 cm per mirror, and the height of a tall double-decker.
SIZE_RANGES_M = {
    "lorry": ((4.6, 16.5), (1.7, 3.05), (1.9, 4.0)),
    "bus": ((6.0, 15.0), (2.0, 3.05), (2.5, 4.5)),
    "motorcycle": ((1.7, 2.3), (0.6, 0.95), (1.45, 1.9)),
    "bicycle": ((1.45, 1.95), (0.45, 0.85), (1.5, 1.95)),
}


@pytest.mark.parametrize("name", LIBRARY.entries)
def test_vehicle_has_realistic_dimensions_and_triangle_count(name):
    model = LIBRARY[name]
    min_size, max_size = np.transpose(SIZE_RANGES_M[LIBRARY.entries[name].kind])
    assert np.all(model.size >= min_size), model.size
    assert np.all(model.size <= max_size), model.size
    assert len(model.triangles) < 18_000


@pytest.mark.parametrize("name", LIBRARY.entries)
def test_vehicle_stands_on_front_and_rear_tyres(name):
    model = LIBRARY[name]
    tyre_corners = select_corners(model, lambda material: material is TYRE)
    contact_x = tyre_corners[tyre_corners[:, 2] < 0.005, 0]
    assert contact_x.max() > 0.2 * model.size[0]
    assert contact_x.min() < -0.2 * model.size[0]
    assert select_corners(model, lambda material: material is not TYRE)[:, 2].min() > 0.02


@pytest.mark.parametrize("name", LIBRARY.entries)
@pytest.mark.parametrize(("lamp_type", "x_sign"), [("head", 1), ("tail", -1)])
def test_vehicle_has_symmetric_lamps_at_legal_height(name, lamp_type, x_sign):
    model = LIBRARY[name]
    x, y, z = select_corners(model, lambda material: material.lamp == lamp_type).T
    min_length_fraction = 0.42 if name in HEAVY_VEHICLE_NAMES else 0.12
    assert (x_sign * x).min() > min_length_fraction * model.size[0]
    assert y.max() == pytest.approx(-y.min(), abs=0.03)
    assert z.min() > 0.35
    assert z.max() < 1.5


@pytest.mark.parametrize("name", HEAVY_VEHICLE_NAMES)
def test_heavy_vehicle_has_driver_behind_windscreen(name):
    model = LIBRARY[name]
    glass_corners = select_corners(model, lambda material: material.finish == "window")
    occupant_corners = select_corners(model, lambda material: material.name == "occupant")
    driver_position = occupant_corners[occupant_corners[:, 0].argmax()]
    windscreen_corners = glass_corners[glass_corners[:, 0] > driver_position[0]]
    assert 0.3 < glass_corners[:, 0].max() - driver_position[0] < 1.8
    assert np.all(windscreen_corners[:, 1:].min(axis=0) < driver_position[1:])
    assert np.all(windscreen_corners[:, 1:].max(axis=0) > driver_position[1:])


@pytest.mark.parametrize("name", TWO_WHEELER_NAMES)
def test_two_wheeler_applies_main_paint_only_to_rider(name):
    x, _, z = select_corners(LIBRARY[name], lambda material: material.paint_slot == "main").T
    assert abs(x.mean()) < 0.35
    assert z.mean() > 1
    assert z.min() > 0.5


@pytest.mark.parametrize("kind", SIZE_RANGES_M)
def test_vehicle_variants_have_distinct_sizes(kind):
    names = LIBRARY.list_names(kind)
    assert len(names) >= 5
    assert len({tuple(LIBRARY[name].size.round(2)) for name in names}) == len(names)


@pytest.mark.parametrize("kind", SIZE_RANGES_M)
def test_vehicle_builder_is_deterministic(kind):
    name = LIBRARY.list_names(kind)[-1]
    assert np.array_equal(LIBRARY.entries[name].build().vertices, LIBRARY[name].vertices)
