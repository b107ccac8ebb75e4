import copy
import json
from typing import ClassVar, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field, PositiveInt, ValidationError

from sitesynth.common.config import (
    CaseInsensitive,
    ConfigModel,
    OneOrMany,
    Range,
    UnitInterval,
    merge_settings,
    parse_override,
)
from sitesynth.common.errors import SitesynthError


class EffectConfig(ConfigModel):
    probability: UnitInterval = Field(0.5, alias="share")
    strength: Range[float] = (0, 1)


class ExampleConfig(ConfigModel):
    legacy_keys: ClassVar = {"rate": "learning_rate"}

    learning_rate: float = 0.001
    optimizer: CaseInsensitive[Literal["sgd", "adam"]] = "adam"
    crop_size: PositiveInt | Literal["whole"] | None = None
    blur: EffectConfig = EffectConfig()
    effects: OneOrMany[EffectConfig] = ()


def test_config_model_serializes_by_alias():
    assert EffectConfig(probability=0.2).model_dump(mode="json") == {"share": 0.2, "strength": [0, 1]}


def test_config_model_reads_legacy_key_and_writes_current_key():
    config = ExampleConfig.model_validate_json('{"rate": 0.1}')
    assert config.learning_rate == 0.1
    assert config.model_dump(exclude_unset=True) == {"learning_rate": 0.1}


def test_config_model_is_immutable():
    with pytest.raises(ValidationError, match="frozen"):
        ExampleConfig().learning_rate = 1


def test_get_defaults_includes_nested_models():
    assert ExampleConfig.get_defaults() == ExampleConfig().model_dump(mode="json")


def test_check_exactly_one_set_names_keys():
    ExampleConfig().check_exactly_one_set("learning_rate", "crop_size")
    with pytest.raises(ValueError, match="exactly one of share, strength is required, got share and strength"):
        EffectConfig().check_exactly_one_set("probability", "strength")


def test_from_layers_expands_single_values():
    config = ExampleConfig.from_layers({"optimizer": " SGD", "effects": {"strength": 2}})
    assert config.optimizer == "sgd"
    assert config.effects == (EffectConfig(strength=(2, 2)),)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["rate", "learning_rate"]), st.sampled_from(["share", "probability"]), st.floats(0, 1)
        ),
        min_size=1,
    )
)
def test_from_layers_prefers_last_layer_for_any_spelling(assignments):
    layers = [
        {rate_key: value, "blur": {probability_key: value}, "effects": {"2": {probability_key: value}}}
        for rate_key, probability_key, value in assignments
    ]
    config = ExampleConfig.from_layers({"effects": [{"share": 1}, {"share": 1}]}, *layers)
    *_, expected = assignments[-1]
    assert config.learning_rate == expected
    assert config.blur.probability == expected
    assert [effect.probability for effect in config.effects] == [1, expected]


@pytest.mark.parametrize(
    ("layer", "expected_message"),
    [
        ({"blur": {"shar": 1}}, "blur: unknown key 'shar'; the nearest is 'share'"),
        ({"rat": 1}, "unknown key 'rat'; the nearest is 'rate'"),
        ({"effects": [{}, {"share": 2}]}, "effects.2.share: should be less than or equal to 1, got 2"),
        ({"blur": {"strength": [2, 1]}}, "blur.strength: a range must be [min, max] with min <= max, got [2, 1]"),
        ({"blur": 3}, "blur: should be a table, got 3"),
        ({"rate": float("nan")}, "learning_rate: should be a finite number, got nan"),
        ({"rate": 1, "learning_rate": 1}, "'rate' and 'learning_rate' are the same setting; specify only one"),
        ({"crop_size": 0}, "crop_size: should be greater than 0, got 0\n  crop_size: should be 'whole', got 0"),
    ],
)
def test_from_layers_reports_invalid_setting(layer, expected_message):
    with pytest.raises(SitesynthError) as error_info:
        ExampleConfig.from_layers(layer)
    assert str(error_info.value) == expected_message


def test_merge_settings_does_not_modify_arguments():
    base = {"a": {"b": 1, "c": [{"d": 1}, {"d": 2}]}}
    original = copy.deepcopy(base)
    assert merge_settings(base, {"a": {"c": {"1": {"d": 3}}}}) == {"a": {"b": 1, "c": [{"d": 3}, {"d": 2}]}}
    assert base == original


@pytest.mark.parametrize("index", ["0", "3"])
def test_merge_settings_rejects_index_out_of_range(index):
    with pytest.raises(SitesynthError, match=f"no entry {index} in a list of 2"):
        merge_settings([1, 2], {index: 5})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("output.depth=true", {"output": {"depth": True}}),
        (" Max-Steps = 4 ", {"max_steps": 4}),
        ("blur={share=1}", {"blur": {"share": 1}}),
        ("size=null", {"size": None}),
        ("init=Runs/a=b", {"init": "Runs/a=b"}),
        ("init=2027-01-08", {"init": "2027-01-08"}),
    ],
)
def test_parse_override_parses_value(text, expected):
    assert parse_override(text) == expected


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.recursive(st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(), st.lists))
def test_parse_override_inverts_json_serialization(value):
    assert parse_override(f"key={json.dumps(value)}") == {"key": value}


@pytest.mark.parametrize("text", ["steps", "=4"])
def test_parse_override_rejects_malformed_text(text):
    with pytest.raises(SitesynthError, match=f"KEY=VALUE, got '{text}'"):
        parse_override(text)
