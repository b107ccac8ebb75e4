import pytest

from sitesynth.common.errors import SitesynthError
from sitesynth.evaluation.config import LEGACY_SETTING_NAMES, PRESETS, TrainConfig, build_train_config, parse_settings
from sitesynth.evaluation.train import MODEL_NAMES


@pytest.mark.parametrize(("legacy_name", "name"), LEGACY_SETTING_NAMES.items())
def test_parse_settings_maps_legacy_names_to_fields(legacy_name, name):
    assert name in TrainConfig.model_fields
    assert parse_settings([f"{legacy_name}=1"]) == {name: 1}


def test_parse_settings_keeps_the_last_assignment_under_either_name():
    assert parse_settings(["learning_rate=0.1", "RATE=0.2"]) == {"learning_rate": 0.2}


def test_build_train_config_overrides_the_preset_by_legacy_name():
    config = build_train_config("one-stage", overrides=parse_settings(["wear=0", "zoom=[1,2]", "window=whole"]))
    assert config.corruption_probability == 0
    assert config.scale_jitter == (1, 2)
    assert config.crop_size == "whole"
    assert config.backbone == "convnext_atto"


@pytest.mark.parametrize(
    ("model", "preset", "overrides", "message"),
    [
        ("pose", "paper", {}, "--model must be one of faster-rcnn, mask-rcnn, deeplab, got pose"),
        ("pose", "papers", {}, "unknown preset 'papers'"),
        ("pose", "default", {"at_once": 1}, "micro_batch_size: .* 2, got 1"),
        ("pose", "default", {"batch_sise": 1}, "the nearest is 'batch_size'"),
    ],
)
def test_build_train_config_rejects_invalid_input(model, preset, overrides, message):
    with pytest.raises(SitesynthError, match=message):
        build_train_config(model, preset, overrides)


def test_model_option_lists_every_model():
    assert tuple(PRESETS["default"]) == MODEL_NAMES
