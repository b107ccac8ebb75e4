"""The CSV files of an analysis. docs/guides/counting.md describes their columns."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ...common.files import open_atomic_path
from ..records import escape_cell, format_cell
from .analysis import TrafficAnalysis
from .flows import Flow, compute_speed_percentiles, count_by_interval

Rows = Iterator[Sequence[object]]
"""The header, and then the rows. Text must be escaped, and fractional numbers formatted."""

_FLOW_COLUMNS = ("kind", "name", "direction")


def write_tables(analysis: TrafficAnalysis, directory: Path) -> None:
    """Write each of TABLES. One that does not apply, such as the counts of stills, has only its header."""
    for filename, iter_rows in TABLES.items():
        with open_atomic_path(directory / filename) as path, path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(iter_rows(analysis))


def _iter_counts(analysis: TrafficAnalysis) -> Rows:
    yield *_FLOW_COLUMNS, "category", "count", "median_speed_kmh", "p85_speed_kmh"
    for flow in analysis.flows:
        for category, passages in (flow.group_by_category() or {"": []}).items():
            speeds = (format_cell(speed_kmh, 1) for speed_kmh in compute_speed_percentiles(passages))
            yield *_format_flow(flow), escape_cell(category), len(passages), *speeds


def _iter_counts_over_time(analysis: TrafficAnalysis) -> Rows:
    yield "start_s", "end_s", *_FLOW_COLUMNS, "category", "count"
    if not analysis.flows:
        return
    edges_s = analysis.interval_edges_s
    series = [
        (flow, category, count_by_interval(passages, edges_s))
        for flow in analysis.flows
        for category, passages in flow.group_by_category().items()
    ]
    for index, start_s in enumerate(edges_s[:-1]):
        times = format_cell(start_s, 2), format_cell(min(edges_s[index + 1], analysis.duration_s), 2)
        for flow, category, counts in series:
            yield *times, *_format_flow(flow), escape_cell(category), counts[index]


def _iter_crossings(analysis: TrafficAnalysis) -> Rows:
    yield "time_s", "line", "direction", "object_id", "category"
    crossings = [(passage, flow) for flow in analysis.line_flows for passage in flow.passages]
    for (time_s, trip), flow in sorted(crossings, key=lambda crossing: crossing[0].time_s):
        yield format_cell(time_s, 2), escape_cell(flow.name), flow.direction, trip.object_id, escape_cell(trip.category)


def _iter_objects(analysis: TrafficAnalysis) -> Rows:
    time_columns = "first_s", "last_s", "dwell_s", "stopped_s"
    yield "object_id", "track_ids", "category", "movement", *time_columns, "distance_m", "mean_speed_kmh"
    movement_names = {passage.trip: flow.name for flow in analysis.movements for passage in flow.passages}
    for trip in analysis.trips:
        stopped_s = np.diff(trip.find_stops()[:, :2]).sum() if trip.start else np.nan
        values = trip.start_time_s, trip.end_time_s, trip.dwell_s, stopped_s, trip.distance_m, trip.mean_speed_kmh
        yield (
            trip.object_id,
            " ".join(map(str, trip.track_ids)),
            escape_cell(trip.category),
            movement_names.get(trip, ""),
            *(format_cell(value, 2) for value in values),
        )


def _iter_presence(analysis: TrafficAnalysis) -> Rows:
    columns = {"count": analysis.total_presence}
    columns |= {f"count_{category}": counts for category, counts in analysis.presence.items()}
    if analysis.bays:
        columns["occupied_bays"] = analysis.occupied_bay_counts
    yield "frame", "time_s", *columns
    for index in analysis.frame_indices:
        yield index, _format_frame_time(analysis, index), *(counts[index] for counts in columns.values())


def _iter_bays(analysis: TrafficAnalysis) -> Rows:
    yield "bay", "x_m", "y_m", "occupied_fraction", "stay_count"
    for bay in analysis.bays:
        values = *bay.shape.centroid.coords[0], bay.occupied_fraction
        yield bay.name, *(format_cell(value, 3) for value in values), len(bay.intervals)


def _iter_stays(analysis: TrafficAnalysis) -> Rows:
    yield "bay", "first_frame", "last_frame", "first_s", "last_s"
    for bay in analysis.bays:
        for interval in bay.intervals:
            yield bay.name, *interval, *(_format_frame_time(analysis, index) for index in interval)


def _format_flow(flow: Flow) -> tuple[str, str, str]:
    return flow.kind, escape_cell(flow.name), flow.direction


def _format_frame_time(analysis: TrafficAnalysis, frame_index: int) -> str:
    return "" if analysis.is_stills else format_cell(analysis.frame_times_s[frame_index], 3)


TABLES: Mapping[str, Callable[[TrafficAnalysis], Rows]] = {
    "counts.csv": _iter_counts,
    "counts-over-time.csv": _iter_counts_over_time,
    "crossings.csv": _iter_crossings,
    "objects.csv": _iter_objects,
    "presence.csv": _iter_presence,
    "bays.csv": _iter_bays,
    "stays.csv": _iter_stays,
}
