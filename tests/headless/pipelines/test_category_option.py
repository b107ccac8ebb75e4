import pytest

from sitesynth.common.errors import SitesynthError
from sitesynth.headless.pipelines.setup import SetupConfig


def parse_option(value):
    return SetupConfig(footage="footage", category=value).category


@pytest.mark.parametrize("value", ["car,truck", " Car ; TRUCK ", ["car", "lorry", "car"], "car,truck,"])
def test_spellings_of_a_list_give_the_same_names(value):
    assert parse_option(value).unique_names == ["car", "lorry"]


def test_a_custom_category_takes_a_model_and_its_keys(tmp_path):
    path = tmp_path / "cone, tall.obj"
    path.touch()
    selection = parse_option(f"car,Traffic_Cone={path},height=0.7")
    assert selection.unique_names == ["car", "traffic cone"]
    assert [(model.category, model.path, model.height) for model in selection.models] == [("traffic cone", path, 0.7)]


@pytest.mark.parametrize(
    ("value", "message"),
    [("cars", "the nearest is 'car'"), ("forklift", "forklift=MODEL.glb"), ("cone=absent.glb", "absent.glb: no such")],
)
def test_an_invalid_category_is_refused_with_the_cause(value, message):
    with pytest.raises(SitesynthError, match=message):
        parse_option(value)
