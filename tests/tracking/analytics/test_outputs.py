import csv
from html.parser import HTMLParser

import numpy as np
import pytest
from support.traffic import CAMERA, analyze_paths, build_track

from sitesynth.common.visualization import draw_polyline
from sitesynth.tracking.analytics.ground_view import IMAGE_OVERSAMPLING, GroundView
from sitesynth.tracking.analytics.outputs import OUTPUT_FILENAMES, write_analytics

LINE_NAME = '=HYPERLINK("x"),<script>'
CATEGORY = "@tractor"
BACKGROUND = np.full((54, 96, 3), 120, np.uint8)


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    tracks = [build_track(index, [(10 * index, 0, 10), (10 * index + 4, 0, 50)], CATEGORY) for index in (1, 2, 3)]
    tracks.append(build_track(4, [(0, 8, 20), (60, 8, 20)]))
    analysis = analyze_paths(tracks, lines={"name": LINE_NAME, "world": [[-5, 25], [5, 25]]})
    directory = tmp_path_factory.mktemp("analytics")
    write_analytics(analysis, directory, BACKGROUND, {"Input": "<b>.mp4"}, ["<i>"])
    return directory


def test_write_analytics_writes_counts_with_escaped_names(directory):
    assert [list(row.values()) for row in read_rows(directory / "counts.csv")] == [
        ["line", f"'{LINE_NAME}", "away", f"'{CATEGORY}", "3", "36.0", "36.0"],
        ["line", f"'{LINE_NAME}", "towards", "", "0", "", ""],
        ["movement", "M1", "away", f"'{CATEGORY}", "3", "36.0", "36.0"],
    ]
    for path in directory.glob("*.csv"):
        cells = [cell for row in read_rows(path) for cell in (*row, *row.values())]
        assert [cell for cell in cells if cell.startswith(("=", "@"))] == []


def test_write_analytics_tables_agree(directory):
    interval_rows = read_rows(directory / "counts-over-time.csv")
    assert [row["start_s"] for row in interval_rows if row["kind"] == "line" and row["count"] == "1"] == [
        "10.00",
        "20.00",
        "30.00",
    ]
    assert [row["object_id"] for row in read_rows(directory / "crossings.csv")] == ["1", "2", "3"]
    assert [row["movement"] for row in read_rows(directory / "objects.csv")] == ["", "M1", "M1", "M1"]
    assert read_rows(directory / "presence.csv")[55] == {
        "frame": "55",
        "time_s": "11.000",
        "count": "2",
        f"count_{CATEGORY}": "1",
        "count_car": "1",
        "occupied_bays": "1",
    }
    assert read_rows(directory / "stays.csv")[0]["last_s"] == "60.000"


def test_report_is_self_contained_and_keeps_names_as_text(directory):
    tags, urls, texts = set(), [], []
    parser = HTMLParser()
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, attributes: (
        tags.add(tag),
        urls.extend(value for name, value in attributes if name in ("href", "src")),
    )
    parser.feed((directory / "report.html").read_text(encoding="utf-8"))
    assert tags.isdisjoint({"script", "b", "i"})
    assert {url[:5] for url in urls} == {"data:"}
    assert LINE_NAME in texts


@pytest.mark.parametrize("is_stills", [False, True])
@pytest.mark.parametrize("duration_s", [0, 10])
def test_write_analytics_handles_a_recording_without_objects(tmp_path, is_stills, duration_s):
    analysis = analyze_paths([], duration_s, is_stills, lines={"world": [[-5, 25], [5, 25]]})
    write_analytics(analysis, tmp_path, None, {})
    assert {path.name for path in tmp_path.iterdir()} == set(OUTPUT_FILENAMES)
    assert "No object was detected" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_ground_view_rectifies_a_square_to_the_scale_of_its_bar():
    corners = np.array([(-5.0, 20), (5, 20), (5, 30), (-5, 30)])
    image = np.zeros((540, 960, 3), np.uint8)
    draw_polyline(image, CAMERA.project_points(np.pad(corners, ((0, 0), (0, 1)))), (255, 255, 255), closed=True)
    view = GroundView(CAMERA, corners, corners)
    pixels = np.argwhere(view.rectify_image(image)[..., 0] > 128) / IMAGE_OVERSAMPLING
    svg = view.build_figure(None, "").find("svg")
    bar_length_m = float(svg[-1].text.removesuffix(" m"))
    metres_per_pixel = bar_length_m / float(svg.find("rect[@class='scale-bar']").get("width"))
    assert np.ptp(pixels, axis=0) * metres_per_pixel == pytest.approx([10, 10], rel=0.02)
    near_left, _, far_right, _ = view.project_points(corners)
    assert np.sign(far_right - near_left).tolist() == [1, -1]
