"""The division of corrected frames into training and held-out ones, and their storage."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sitesynth.common.datasets.records import Annotation, ImageRecord
from sitesynth.common.errors import SitesynthError
from sitesynth.headless.pipelines.fit.corrections.store import Corrections, read_corrections, write_corrections
from sitesynth.headless.pipelines.fit.layout import FitLayout


def build_record(number, object_count=1, directory=Path(), **fields):
    annotations = [Annotation("car", (index, 2.25, 30, 40)) for index in range(object_count)]
    return ImageRecord(number, directory / f"{number}.jpg", (128, 96), annotations, **fields)


def list_names(records):
    return [record.path.name for record in records]


@given(st.lists(st.dictionaries(st.integers(2, 30), st.integers(0, 2)), max_size=4))
def test_merge_keeps_each_frame_once_in_its_first_split_with_its_last_labels(batches):
    corrections = Corrections().merge([build_record(0), build_record(1)])
    expected_counts = {0: 1, 1: 1}
    for batch in batches:
        merged = corrections.merge([build_record(*item) for item in batch.items()])
        assert set(list_names(merged.training_records)) >= set(list_names(corrections.training_records))
        assert set(list_names(merged.held_out_records)) >= set(list_names(corrections.held_out_records))
        corrections, expected_counts = merged, expected_counts | batch
    assert sorted((item.id, len(item.annotations)) for item in corrections.records) == sorted(expected_counts.items())


def test_merge_holds_out_three_of_ten_frames():
    assert len(Corrections().merge([build_record(number) for number in range(10)]).held_out_records) == 3


def test_merge_rejects_a_single_frame_with_objects():
    with pytest.raises(SitesynthError, match=r"at least 2 reviewed frames with objects .* got 1"):
        Corrections().merge([build_record(0), build_record(1, object_count=0)])


def test_stored_corrections_apply_from_their_round_on(tmp_path):
    records = [build_record(number, 1, tmp_path, unlabelled_categories=frozenset({"cone"})) for number in range(3)]
    for record in records:
        record.path.touch()
    corrections = Corrections().merge(records)
    write_corrections(FitLayout(tmp_path, 2), corrections, ["car", "cone"])
    assert read_corrections(FitLayout(tmp_path, 3)).has_same_labels(corrections)
    assert read_corrections(FitLayout(tmp_path, 1)).records == []
