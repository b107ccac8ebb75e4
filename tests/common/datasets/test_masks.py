"""Validation of run-length encoded masks."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sitesynth.common.datasets.masks import parse_segmentation


@settings(max_examples=60)
@given(st.lists(st.integers(1, 2**20), min_size=1, max_size=40), st.booleans())
def test_parse_segmentation_accepts_compressed_counts_only_if_they_fill_image(run_lengths, starts_with_foreground):
    width = sum(run_lengths)
    counts = [0, *run_lengths] if starts_with_foreground else run_lengths
    rle = parse_segmentation({"size": [1, width], "counts": counts}, (width, 1))
    assert parse_segmentation(json.loads(json.dumps(rle)), (width, 1)) == rle
    with pytest.raises(ValueError, match="sum to the image area"):
        parse_segmentation(rle | {"size": [1, width + 1]}, (width + 1, 1))
