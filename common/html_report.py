"""Self-contained HTML pages with SVG charts. They use no scripts and no network.

Pages are built as element trees, so all text is escaped.
"""

import base64
import io
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

import numpy as np
from PIL import Image

from .arrays import Array, Points2D, RgbImage

JPEG_QUALITY = 85
CHART_WIDTH_PX = 280
CHART_MARGIN_PX = 16
HISTOGRAM_HEIGHT_PX = 130
HEATMAP_COLUMN_COUNT = 32
CHART_COLOUR = "#3b82d6"

_STYLESHEET = """
:root { color-scheme: light dark; font: 16px/1.45 system-ui, sans-serif }
body { max-width: 78rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
p, li { max-width: 48rem }
.grid { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(min(var(--min-width), 100%), 1fr)) }
figure { margin: 0 }
img, svg { width: 100%; display: block }
figcaption { font-size: .85rem; opacity: .8 }
table { border-collapse: collapse; display: block; overflow-x: auto; overflow-wrap: normal; margin-bottom: 1rem }
th, td { text-align: left; padding: .25rem min(1.5rem, 2vw) .25rem 0; border-bottom: 1px solid #8884 }
pre { padding: .75rem; background: #8882; white-space: pre-wrap }
svg text { fill: currentColor; font-size: 11px }
"""
_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def build_element(name: str, /, *content: Element | str, **attributes: object) -> Element:
    """Build an element from text or child elements.

    In attribute names, outer underscores are removed (`class_`) and inner ones become hyphens (`aria_label`).
    """
    element = Element(name, {key.strip("_").replace("_", "-"): str(value) for key, value in attributes.items()})
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend([part for part in content if not isinstance(part, str)])
    return element


def build_figure(image: RgbImage, caption: str) -> Element:
    """Build a captioned figure with `image` embedded as a JPEG."""
    return add_caption(build_element("img", src=encode_data_url(image), alt=caption), caption)


def encode_data_url(image: RgbImage) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(image).save(jpeg, "JPEG", quality=JPEG_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def build_grid(figures: Iterable[Element], min_width_rem: int = 22) -> Element:
    """Arrange `figures` in as many columns of at least `min_width_rem` as fit."""
    return build_element("div", *figures, class_="grid", style=f"--min-width: {min_width_rem}rem")


def build_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Element:
    table = build_element("table", build_element("tr", *(build_element("th", header) for header in headers)))
    for row in rows:
        table.append(build_element("tr", *(build_element("td", str(cell)) for cell in row)))
    return table


def render_page(title: str, *sections: Element) -> bytes:
    """Serialize a complete HTML document as UTF-8."""
    head = build_element(
        "head",
        build_element("meta", charset="utf-8"),
        build_element("meta", name="viewport", content="width=device-width"),
        build_element("meta", http_equiv="Content-Security-Policy", content=_CONTENT_SECURITY_POLICY),
        build_element("title", title),
        build_element("style", _STYLESHEET),
    )
    body = build_element("body", build_element("h1", title), *sections)
    return b"<!doctype html>\n" + tostring(build_element("html", head, body, lang="en"), "utf-8", "html")


def build_histogram(values: Array, bin_edges: Array, tick_interval: int, caption: str) -> Element:
    """Build a histogram with bars of equal width. The tooltip of a bar gives its count.

    Args:
        values: (N,) with N > 0. Values outside the range of `bin_edges` are counted in the outer bins.
        bin_edges: (B + 1,), ascending.
        tick_interval: The number of bins between axis labels.
        caption: The text below the chart.
    """
    counts, _ = np.histogram(values.clip(bin_edges[0], bin_edges[-1]), bin_edges)
    return build_bar_chart(counts, [f"{edge:.0f}" for edge in bin_edges], tick_interval, caption)


def build_bar_chart(counts: Array, edge_labels: Sequence[str], tick_interval: int, caption: str) -> Element:
    """Build a chart of (B,) `counts`, with B + 1 `edge_labels`, of which the axis shows every `tick_interval`-th."""
    bar_width = CHART_WIDTH_PX / len(counts)
    shapes = [build_element("rect", y=HISTOGRAM_HEIGHT_PX, width=CHART_WIDTH_PX, height=1, fill="#8888")]
    for index, count in enumerate(counts):
        height = HISTOGRAM_HEIGHT_PX * count / max(counts.max(), 1)
        tooltip = f"{edge_labels[index]} to {edge_labels[index + 1]}: {count}"
        shapes.append(_build_cell((index * bar_width, HISTOGRAM_HEIGHT_PX - height, bar_width - 1, height), 1, tooltip))
    for index in range(0, len(edge_labels), tick_interval):
        x = f"{index * bar_width:.1f}"
        shapes.append(build_element("text", edge_labels[index], x=x, y=HISTOGRAM_HEIGHT_PX + 13, text_anchor="middle"))
    shapes.append(build_element("text", f"Maximum count: {counts.max():,}", x=0, y=-5))
    return _build_chart(shapes, HISTOGRAM_HEIGHT_PX, caption)


def build_heatmap(positions: Points2D, height_to_width: float, caption: str) -> Element:
    """Build a 2D histogram of `positions`, which are (x, y) in [0, 1] in an image of the given proportions."""
    row_count = max(round(HEATMAP_COLUMN_COUNT * height_to_width), 1)
    cell_size = CHART_WIDTH_PX / HEATMAP_COLUMN_COUNT
    counts, _, _ = np.histogram2d(positions[:, 0], positions[:, 1], (HEATMAP_COLUMN_COUNT, row_count), ((0, 1), (0, 1)))
    shapes = [build_element("rect", width=CHART_WIDTH_PX, height=row_count * cell_size, fill="#8882")]
    for column, row in np.argwhere(counts):
        count = int(counts[column, row])
        box = (column * cell_size, row * cell_size, cell_size, cell_size)
        shapes.append(_build_cell(box, np.sqrt(count / counts.max()), str(count)))
    return _build_chart(shapes, row_count * cell_size, caption)


def _build_cell(box: tuple[float, float, float, float], opacity: float, tooltip: str) -> Element:
    x, y, width, height = (f"{value:.1f}" for value in box)
    title = build_element("title", tooltip)
    return build_element(
        "rect", title, x=x, y=y, width=width, height=height, fill=CHART_COLOUR, opacity=f"{opacity:.2f}"
    )


def _build_chart(shapes: Iterable[Element], height: float, caption: str) -> Element:
    margin = CHART_MARGIN_PX
    view_box = f"{-margin} {-margin} {CHART_WIDTH_PX + 2 * margin} {height + 2 * margin:.0f}"
    return add_caption(build_element("svg", *shapes, viewBox=view_box, role="img", aria_label=caption), caption)


def add_caption(content: Element, caption: str) -> Element:
    return build_element("figure", content, build_element("figcaption", caption))
