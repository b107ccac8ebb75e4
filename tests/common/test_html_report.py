import base64
import io

import numpy as np
from PIL import Image

from sitesynth.common.html_report import build_figure, build_heatmap, build_histogram, build_table, render_page


def test_render_page_escapes_text():
    page = render_page("A & B", build_table(["<name>"], [["x < y"]])).decode()
    assert "<title>A &amp; B</title>" in page
    assert "<th>&lt;name&gt;</th>" in page
    assert "<td>x &lt; y</td>" in page


def test_build_figure_embeds_rgb_image():
    figure = build_figure(np.full((8, 16, 3), (200, 0, 0), np.uint8), "Sample")
    encoded = figure.find("img").get("src").removeprefix("data:image/jpeg;base64,")
    decoded = np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))))
    assert decoded.shape == (8, 16, 3)
    np.testing.assert_allclose(decoded[0, 0], (200, 0, 0), atol=3)


def test_build_histogram_counts_outliers_in_outer_bins():
    chart = build_histogram(np.array([-5, 1, 15, 99, 99]), np.array([0, 10, 20]), 1, "Size")
    assert [title.text for title in chart.iter("title")] == ["0 to 10: 2", "10 to 20: 3"]


def test_build_heatmap_counts_positions_by_cell():
    chart = build_heatmap(np.array([[0, 0], [0, 0], [0.5, 0]]), 0.5, "Position")
    cells = [(cell.get("x"), cell.get("y"), cell.findtext("title")) for cell in chart.findall("svg/rect[title]")]
    assert cells == [("0.0", "0.0", "2"), ("140.0", "0.0", "1")]
