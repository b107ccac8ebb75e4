"""Selection of distractors that do not resemble a labelled category."""

import pytest
from support.placement import SQUARE_REGION, TILTED_CAMERA, sample_instances
from support.scenes import build_box_model, build_site

from sitesynth.addon.core.site.distractors import has_similar_name
from sitesynth.assets.catalogue import build_builtin_library
from sitesynth.assets.library import CLUTTER_KIND, SHAPE_KIND
from sitesynth.assets.model import Material
from sitesynth.assets.primitives import lathe_profile

DISTRACTOR_NAMES = set(build_builtin_library().list_names(SHAPE_KIND, CLUTTER_KIND))
CONES = {"cone", "traffic-cone", "traffic-cone-2"}


def build_lathed_model(*profile):
    return lathe_profile((0, 0, 0), (0, 0, 1), profile, Material("orange"), sides=16).to_model()


def build_custom_site(category, model, **population):
    return build_site(
        TILTED_CAMERA,
        {"custom": model},
        category=category,
        regions=SQUARE_REGION,
        populations={"category": category, "count": 1} | population,
        randomize={"distractors": {"count": 20}},
    )


def list_excluded_distractors(site):
    return DISTRACTOR_NAMES.difference(site.all_models)


def test_cone_under_another_name_excludes_only_cones_and_never_samples_them():
    site = build_custom_site("leitkegel", build_lathed_model((0, 0.18), (0.7, 0.03)))
    assert list_excluded_distractors(site) == CONES
    assert CONES.isdisjoint(instance.model for instance in sample_instances(site))


def test_drum_excludes_barrels_and_cylinders():
    site = build_custom_site("fass", build_lathed_model((0, 0.29), (0.88, 0.29)))
    assert list_excluded_distractors(site) >= {"barrel", "cylinder"}
    assert CONES.isdisjoint(list_excluded_distractors(site))


def test_same_shape_at_another_size_excludes_nothing():
    assert not list_excluded_distractors(build_custom_site("container", build_box_model(12, 2.4, 2.6)))


def test_name_excludes_distractors_of_any_shape():
    assert list_excluded_distractors(build_custom_site("trafficcone", build_box_model(12, 2.4, 2.6))) == CONES


def test_unlabelled_category_excludes_nothing():
    assert not list_excluded_distractors(build_custom_site("cone", build_box_model(1, 1, 1), label=False))


@pytest.mark.parametrize(
    ("model_name", "category", "expected"),
    [
        ("wheelie-bin", "waste bins", True),
        ("road-sign-3", "stop sign", True),
        ("traffic-cone", "traffic light", False),
        ("007", "agent", False),
    ],
)
def test_has_similar_name_compares_the_last_word(model_name, category, expected):
    assert has_similar_name(model_name, category) is expected
