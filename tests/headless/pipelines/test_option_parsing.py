"""Parsers of the text forms of options."""

import pytest

from sitesynth.headless.pipelines.option_parsing import parse_category_count, parse_model_table


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cars", {"path": "cars"}),
        ("cone, orange=a,b.glb", {"category": "cone, orange", "path": "a,b.glb"}),
        ("zorb=cars, Length=4.4,recolor", {"category": "zorb", "path": "cars", "length": "4.4", "recolour": "true"}),
    ],
)
def test_parse_model_table_splits_category_path_and_settings(text, expected):
    assert parse_model_table(text) == expected


def test_parse_model_table_keeps_an_existing_path_whole(tmp_path):
    path = tmp_path / "a=b,height=2"
    path.mkdir()
    assert parse_model_table(str(path)) == {"path": str(path)}


def test_parse_category_count_splits_at_the_last_equals_sign():
    assert parse_category_count("a=b=2-6") == {"category": "a=b", "count": (2, 6)}
