import pytest
from support.placement import SQUARE_REGION, TILTED_CAMERA, build_car_site
from support.scenes import build_box_model, build_site

from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.addon.core.site.site import Site
from sitesynth.common.errors import SitesynthError


def select_models(category, *selectors):
    population = {"category": category, "count": 1, "models": selectors}
    site = build_site(TILTED_CAMERA, regions=SQUARE_REGION | {"categories": category}, populations=population)
    (models,) = site.population_models
    return models


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ([], "the ground map has no region for 'car'"),
        (SQUARE_REGION | {"categories": "person"}, "the ground map has no region for 'car'"),
        ({"world": [[0, 15], [1, 15], [1, 16], [0, 16]]}, "no car fits"),
    ],
)
def test_site_rejects_population_without_usable_region(regions, message):
    with pytest.raises(SitesynthError, match=message):
        build_car_site(regions)


def test_site_selects_models_by_name_family_or_group():
    assert select_models("car", "SUV-2") == ["suv-2"]
    assert select_models("car", "coupe", "sedan-3") == ["coupe", "sedan-3", "coupe-2"]
    assert len(select_models("person", "child")) > 3


def test_site_rejects_model_of_another_category():
    with pytest.raises(SitesynthError, match="unknown car model 'van'"):
        select_models("car", "van")


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"populations": {"category": "cars", "count": 1}}, "populations.1.category: unknown category 'cars'.*'car'"),
        ({"regions": SQUARE_REGION | {"categories": "persn"}}, "regions.1.categories: unknown category 'persn'"),
        (
            {"models": [{"path": ".", "category": "carr"}], "populations": {"category": "car", "count": 0}},
            "models.1.category: no population has the category 'carr'; the nearest is 'car'",
        ),
    ],
)
def test_site_rejects_misspelled_category(tables, message):
    with pytest.raises(SitesynthError, match=message):
        Site(
            build_scene_config(
                [{"format": 1, "camera": {"size": [400, 300], "focal": 1000, "height": 5} | TILTED_CAMERA} | tables]
            )
        )


def test_site_numbers_custom_category_after_the_builtin_ones():
    site = build_site(
        TILTED_CAMERA,
        {"crate": build_box_model(1.2, 0.8, 1)},
        category="wooden crate",
        regions=SQUARE_REGION,
        populations={"category": "Wooden_Crate", "count": 1},
        objects={"model": "truck-3", "world": [0, 20]},
    )
    assert site.category_ids == {"lorry": 4, "wooden crate": 8}
    assert site.get_model_sizes("wooden crate")[0] == pytest.approx((1.2, 0.8, 1))


def test_population_accepts_truck_for_lorry():
    assert select_models("Truck", "truck") == select_models("lorry", "lorry")
