import pytest

from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.common.errors import SitesynthError


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"unit": "furlong"}, "models.1.unit: must be one of m, cm.*got 'furlong'"),
        ({"unit": "cm", "height": 2}, "at most one of unit, length and height may be set, got unit and height"),
        ({"up": "z", "front": "-z"}, r"must be different axes, got \+z and -z"),
        ({"length": 61}, "models.1.length"),
        ({"frnt": "x"}, "the nearest is 'front'"),
    ],
)
def test_model_source_rejects_invalid_setting(settings, expected_message):
    camera = {"size": [64, 64], "focal": 100, "height": 5}
    with pytest.raises(SitesynthError, match=expected_message):
        build_scene_config([{"format": 1, "camera": camera, "models": [{"path": "."} | settings]}])
