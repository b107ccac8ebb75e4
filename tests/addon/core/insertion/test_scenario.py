import pytest

from sitesynth.addon.core.insertion.scenario import Scenario, parse_scenario
from sitesynth.common.errors import SitesynthError


def test_scenario_serializes_with_keys_of_release_0_5_0():
    expected_keys = "people cars case distance on heading poses children place sun models quality depth_scale"
    assert list(Scenario().model_dump(mode="json")) == expected_keys.split()


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"distance": (10, 10.5)}, "distance must span at least 1 m.*got 10-10.5"),
        ({"heading": "sideways"}, "must be one of any, across.*got 'sideways'"),
        ({"case": "crossing", "on": "pavement"}, "got 'pavement'"),
        ({"place": [{"model": "sedan", "x": 9, "y": 0}] * 101}, "place: .*100"),
    ],
)
def test_parse_scenario_reports_invalid_value(settings, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        parse_scenario(settings)
