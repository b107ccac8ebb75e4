"""Tests that an object which is no person or road vehicle is kept as it was modelled."""

from pathlib import Path

import numpy as np
import pytest
from support.raw_models import assemble_parts, build_box_corners, build_part, get_builtin_corners

from sitesynth.addon.core.model_import.canonical_pose import estimate_canonical_pose
from sitesynth.addon.core.model_import.model_builder import ModelBuilder
from sitesynth.addon.core.model_import.source import ModelSource
from sitesynth.addon.core.model_import.surface_samples import SurfaceSamples
from sitesynth.common.errors import SitesynthError

FORKLIFT_BOXES = [
    ((-1.2, -0.55, 0.2), (0.8, 0.55, 1.1)),
    ((-1, -0.6, 0), (-0.6, 0.6, 0.5)),
    ((0.3, -0.6, 0), (0.7, 0.6, 0.5)),
    ((0.85, -0.4, 0.1), (0.95, 0.4, 2.2)),
    ((0.95, -0.35, 0.06), (2, -0.25, 0.1)),
    ((0.95, 0.25, 0.06), (2, 0.35, 0.1)),
]


def build_corners(name):
    if name == "forklift":
        return np.concatenate([build_box_corners(*box) for box in FORKLIFT_BOXES])
    return get_builtin_corners(name)


def import_corners(corners, **settings):
    """Return the canonical pose and the model of an uncoloured OBJ file whose name says nothing."""
    raw_model, source = assemble_parts(build_part("mesh", corners)), ModelSource(path=Path(), **settings)
    pose = estimate_canonical_pose(raw_model, SurfaceSamples.from_raw_model(raw_model), source, Path("a.obj"), "a")
    return pose, ModelBuilder(raw_model, pose, source).build_model(0)


@pytest.mark.parametrize(
    ("name", "up_axis"), [("traffic-cone", "+z"), ("pallet", "+y"), ("forklift", "+z"), ("litter-bin", "+y")]
)
def test_other_object_has_no_category_and_keeps_its_pose(name, up_axis):
    corners = build_corners(name)
    pose, model = import_corners(corners[..., [1, 2, 0]] if up_axis == "+y" else corners)
    assert (pose.category, pose.up_axis) == ("unknown", up_axis)
    assert model.size == pytest.approx(np.ptp(corners, axis=(0, 1)), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "category"), [("traffic-cone", "person"), ("forklift", "lorry"), ("bench", "clutter")]
)
def test_other_object_with_a_category_keeps_its_height_and_its_one_material(name, category):
    corners = build_corners(name)
    pose, model = import_corners(corners, category=category)
    assert pose.category == category
    assert model.size[2] == pytest.approx(np.ptp(corners[..., 2]), abs=1e-4)
    assert {material.name for material in model.materials} == {"unnamed"}


def test_person_without_rig_or_name_is_recognized():
    pose, model = import_corners(get_builtin_corners("person-4"))
    assert pose.category == "person"
    assert "trousers" in {material.name for material in model.materials}


def test_custom_category_keeps_axes_and_material_of_a_car():
    corners = get_builtin_corners("sedan")[..., [1, 0, 2]]
    _, model = import_corners(corners, category="zorb")
    assert model.size == pytest.approx(np.ptp(corners, axis=(0, 1)), abs=1e-4)
    assert [material.paint_slot for material in model.materials] == [None]


def test_custom_category_length_is_the_longer_horizontal_side_in_any_unit():
    corners = build_corners("forklift")
    pose, model = import_corners(corners[..., [1, 2, 0]] / 0.0254, category="forklift", length=1.6, recolour=True)
    assert (pose.up_axis, pose.forward_axis) == ("+y", "+z")
    assert model.size == pytest.approx(np.ptp(corners, axis=(0, 1)) / 2, abs=1e-4)
    assert [material.paint_slot for material in model.materials] == ["main"]


@pytest.mark.parametrize("units_per_metre", [1 / 0.0254, 100, 0.01])
def test_custom_category_without_a_plausible_size_is_refused(units_per_metre):
    with pytest.raises(SitesynthError, match=r"the real size is ambiguous.*set its length or height"):
        import_corners(build_corners("traffic-cone") * units_per_metre, category="traffic cone")
