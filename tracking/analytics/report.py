"""The HTML report of an analysis."""

import math
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from ...common.arrays import Array, Points2D, RgbImage
from ...common.footage import sample_evenly
from ...common.html_report import build_bar_chart, build_element, build_grid, build_histogram, build_table, render_page
from ..records import format_cell
from .analysis import TrafficAnalysis
from .flows import Flow, compute_speed_percentiles, count_by_interval, list_speeds
from .ground_view import GroundView
from .trips import Trip

MOVEMENT_COLOURS = ("#4cc9f0", "#ff9f1c", "#80ed99", "#ff70a6", "#c8a2ff", "#fff275", "#ff595e", "#2ec4b6")
"""Those of the busiest movements, which also get an arrow on the map."""
OTHER_MOVEMENT_COLOUR = "#cccccc"
LINE_COLOUR = "#ffffff"
MAX_DRAWN_TRIP_COUNT = 400
MAX_DRAWN_POINT_COUNT = 60
MAX_CHART_COUNT = 12
MAX_BAR_COUNT = 60
HISTOGRAM_BIN_COUNT = 20
HISTOGRAM_TICK_INTERVAL = 4
CHART_WIDTH_REM = 17
MAP_WIDTH_REM = 28


def render_report(
    analysis: TrafficAnalysis, background: RgbImage | None, summary: Mapping[str, str], notes: Sequence[str] = ()
) -> bytes:
    """Render a self-contained page.

    Args:
        analysis: The statistics to show.
        background: An image of the camera's view, of any size.
        summary: Facts about the recording, by title.
        notes: Sentences that qualify the results, such as that the camera moved.
    """
    sections = [build_element("p", analysis.describe())]
    if notes:
        sections.append(build_element("ul", *(build_element("li", note) for note in notes)))
    if analysis.flows:
        sections += _iter_count_sections(analysis, background)
    sections += _iter_presence_sections(analysis, background)
    if analysis.trips:
        sections += _iter_dwell_sections(analysis.trips)
    if summary:
        sections += [build_element("h2", "Recording"), build_table(("Item", "Value"), summary.items())]
    return render_page("Traffic report", *sections)


def _iter_count_sections(analysis: TrafficAnalysis, background: RgbImage | None) -> Iterator[Element]:
    yield build_element("h2", "Counts")
    tables = [
        _build_count_table(title, flows)
        for title, flows in (("Line", analysis.line_flows), ("Movement", analysis.movements))
        if flows
    ]
    explanation = build_element(
        "p",
        "Directions are as seen from the camera, and turns as seen by the driver. Speeds are the median and the 85th "
        "percentile of the objects' mean speeds while moving, in km/h.",
    )
    map_figure = _build_trajectory_map(analysis, background)
    yield build_grid([map_figure, build_element("div", *tables, explanation)], MAP_WIDTH_REM)

    charted_flows = [flow for flow in analysis.flows if flow.passages][:MAX_CHART_COUNT]
    edges_s = analysis.interval_edges_s
    if charted_flows:
        yield build_element("h2", f"Counts per {_format_duration(edges_s[1])}")
        labels = [_format_clock(edge_s, edges_s[-1]) for edge_s in edges_s]
        charts = (
            build_bar_chart(count_by_interval(flow.passages, edges_s), labels, _get_tick_interval(labels), flow.label)
            for flow in charted_flows
        )
        yield build_grid(charts, CHART_WIDTH_REM)
    if speeds := {flow.label: values for flow in charted_flows if len(values := list_speeds(flow.passages))}:
        yield build_element("h2", "Speeds in km/h")
        bin_edges = _compute_bin_edges(np.concatenate(list(speeds.values())))
        histograms = (
            build_histogram(values, bin_edges, HISTOGRAM_TICK_INTERVAL, label) for label, values in speeds.items()
        )
        yield build_grid(histograms, CHART_WIDTH_REM)


def _build_count_table(title: str, flows: Sequence[Flow]) -> Element:
    rows = []
    for flow in flows:
        for category, passages in (flow.group_by_category() or {"": []}).items():
            speeds = (format_cell(speed_kmh, 0) for speed_kmh in compute_speed_percentiles(passages))
            rows.append((flow.label, category, f"{len(passages):,}", *speeds))
    return build_table((title, "Class", "Count", "Speed", "85th"), rows)


def _build_trajectory_map(analysis: TrafficAnalysis, background: RgbImage | None) -> Element:
    lines = analysis.zones.lines
    midpoints = {name: shapely.LineString(line).interpolate(0.5, normalized=True) for name, line in lines.items()}
    view = GroundView(analysis.camera, analysis.positions, shapely.get_coordinates(list(midpoints.values())))
    colours = dict(zip((flow.name for flow in analysis.movements), MOVEMENT_COLOURS, strict=False))
    trips = [(flow.name, passage.trip) for flow in analysis.movements for passage in flow.passages]
    for name, trip in sample_evenly(trips, MAX_DRAWN_TRIP_COUNT):
        view.add_polyline(_subsample_path(trip), colours.get(name, OTHER_MOVEMENT_COLOUR), width_px=1.3, opacity=0.55)
    for flow in analysis.movements[: len(colours)]:
        view.add_arrow(_find_typical_path(flow), colours[flow.name], flow.name)
    for name, line in lines.items():
        view.add_polyline(line, LINE_COLOUR, width_px=3)
        view.add_label(shapely.get_coordinates(midpoints[name])[0], name, LINE_COLOUR)
    caption = f"Top-down view, with {min(len(trips), MAX_DRAWN_TRIP_COUNT):,} of {len(trips):,} trajectories"
    return view.build_figure(background, f"{caption}. The camera looks up the page.")


def _subsample_path(trip: Trip) -> Points2D:
    return np.array(sample_evenly(trip.positions.tolist(), MAX_DRAWN_POINT_COUNT))


def _find_typical_path(flow: Flow) -> Points2D:
    """Return the path, among the longer half, whose two ends are nearest to their median ends."""
    trips = sorted((passage.trip for passage in flow.passages), key=lambda trip: len(trip.waypoints))
    trips = trips[len(trips) // 2 :]
    ends = np.array([trip.positions[[0, -1]].ravel() for trip in trips])
    return _subsample_path(trips[np.linalg.norm(ends - np.median(ends, axis=0), axis=1).argmin()])


def _iter_presence_sections(analysis: TrafficAnalysis, background: RgbImage | None) -> Iterator[Element]:
    yield build_element("h2", "Objects present")
    series = dict(list(analysis.presence.items())[:MAX_CHART_COUNT])
    if analysis.bays:
        series["Occupied bays"] = analysis.occupied_bay_counts
    charts = [_build_presence_chart(analysis, counts, name) for name, counts in series.items()]
    yield build_grid(charts, CHART_WIDTH_REM) if charts else build_element("p", "No object was detected.")
    if not analysis.bays:
        return
    yield build_element("h2", "Parking")
    origin = "bays of the scene" if analysis.zones.bays else "spots where vehicles stand, found from their positions,"
    mean_fraction = np.mean([bay.occupied_fraction for bay in analysis.bays])
    yield build_element("p", f"The {len(analysis.bays):,} {origin} are occupied {mean_fraction:.0%} of the time.")
    outlines = [shapely.get_coordinates(bay.shape.simplify(0.05)) for bay in analysis.bays]
    view = GroundView(analysis.camera, np.vstack(outlines), np.vstack(outlines))
    for bay, outline in zip(analysis.bays, outlines, strict=True):
        colour = f"hsl(25 100% {100 - 60 * bay.occupied_fraction:.0f}%)"
        view.add_polygon(outline, colour, f"{bay.name}: {bay.occupied_fraction:.0%}")
    caption = "Top-down view of the occupancy, from white (always free) to dark orange (always occupied)."
    yield build_grid([view.build_figure(background, caption)], MAP_WIDTH_REM)


def _build_presence_chart(analysis: TrafficAnalysis, counts: Array, name: str) -> Element:
    groups = np.array_split(analysis.frame_indices, min(len(analysis.frame_indices), MAX_BAR_COUNT))
    edge_indices = [*(group[0] for group in groups), groups[-1][-1]]
    if analysis.is_stills:
        labels = [str(index) for index in [*edge_indices[:-1], edge_indices[-1] + 1]]
    else:
        labels = [_format_clock(time_s, analysis.duration_s) for time_s in analysis.frame_times_s[edge_indices]]
    peaks = np.array([counts[group].max() for group in groups])
    statistic = "the count" if len(groups) == len(analysis.frame_indices) else "the peak count"
    caption = f"{name}: {statistic} by {'image' if analysis.is_stills else 'time'}"
    return build_bar_chart(peaks, labels, _get_tick_interval(labels), caption)


def _iter_dwell_sections(trips: Sequence[Trip]) -> Iterator[Element]:
    yield build_element("h2", "Dwell time")
    yield build_element("p", "The time that each object is in view, within the recording.")
    charts = []
    for category in sorted({trip.category for trip in trips})[:MAX_CHART_COUNT]:
        dwells_s = np.array([trip.dwell_s for trip in trips if trip.category == category])
        unit, unit_s = ("minutes", 60) if np.median(dwells_s) > 300 else ("seconds", 1)
        dwells = dwells_s / unit_s
        caption = f"{category}, in {unit}: the median of {len(dwells):,} is {np.median(dwells):.1f}"
        charts.append(build_histogram(dwells, _compute_bin_edges(dwells), HISTOGRAM_TICK_INTERVAL, caption))
    yield build_grid(charts, CHART_WIDTH_REM)


def _compute_bin_edges(values: Array) -> Array:
    """Return round edges from 0 that cover all of `values` but outliers."""
    min_width = max(float(np.percentile(values, 98)) / HISTOGRAM_BIN_COUNT, 1)
    magnitude = 10.0 ** math.floor(math.log10(min_width))
    bin_width = min(digit * magnitude for digit in (1, 2, 5, 10) if digit * magnitude >= min_width)
    return np.arange(HISTOGRAM_BIN_COUNT + 1) * bin_width


def _get_tick_interval(labels: Sequence[str], max_tick_count: int = 5) -> int:
    return math.ceil(len(labels) / max_tick_count)


def _format_clock(time_s: float, duration_s: float) -> str:
    """Format a time from the start of a recording of `duration_s`, as "12 s", "3:20 min" or "1:15 h"."""
    if duration_s < 120:
        return f"{round(time_s, 1 if duration_s < 10 else 0):g} s"
    unit, count = ("min", round(time_s)) if duration_s < 7200 else ("h", round(time_s / 60))
    return f"{count // 60}:{count % 60:02} {unit}"


def _format_duration(duration_s: float) -> str:
    return f"{duration_s:g} s" if duration_s < 60 else f"{duration_s / 60:g} min"
