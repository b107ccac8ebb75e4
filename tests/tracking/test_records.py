import csv
import math
from dataclasses import replace

import pytest

from sitesynth.common.errors import SitesynthError
from sitesynth.tracking.records import COLUMNS, TrackPoint, TrackWriter, group_by_frame, iter_track_points

POINT = TrackPoint(3, 0.12, 7, "car", (1.5, 2.25, 30.0, 20.0), 0.875, -4.5, 20.125, 90.5, 36.0, 34.5, 37.5, 12.5)


def write_tracks(path, points):
    with path.open("w", encoding="utf-8", newline="") as file:
        TrackWriter(file).write_points(points)
    return path


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("category", ["car", 'van, "large"', "Fußgänger", "=1+1", "'quoted"])
def test_points_round_trip(tmp_path, category):
    point = replace(POINT, category=category)
    assert list(iter_track_points(write_tracks(tmp_path / "tracks.csv", [point]))) == [point]


def test_writer_escapes_formulas_and_wraps_angles(tmp_path):
    (row,) = read_rows(write_tracks(tmp_path / "tracks.csv", [replace(POINT, category="=1+1", yaw_deg=359.97)]))
    assert row["category"] == "'=1+1"
    assert row["yaw_deg"] == "0.0"


def test_unknown_values_are_empty_cells(tmp_path):
    path = write_tracks(tmp_path / "tracks.csv", [TrackPoint(0, 0.0, 1, "car", POINT.box, 0.5, is_detected=False)])
    (row,) = read_rows(path)
    (point,) = iter_track_points(path)
    assert {row[column] for column in COLUMNS[COLUMNS.index("x_m") : -1]} == {""}
    assert math.isnan(point.speed_kmh)
    assert not point.is_detected


def test_reader_names_the_invalid_line(tmp_path):
    path = write_tracks(tmp_path / "tracks.csv", [POINT])
    path.write_text(path.read_text() + "4,0.16,7\n")
    with pytest.raises(SitesynthError, match=r"tracks.csv: line 3: expected 17 columns, got 3"):
        list(iter_track_points(path))


def test_group_by_frame_splits_consecutive_frames():
    points = [POINT, replace(POINT, track_id=8), replace(POINT, frame_index=9)]
    assert list(group_by_frame(points)) == [points[:2], points[2:]]
