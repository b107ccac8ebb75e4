"""A study's metrics as a Markdown table, a CSV file and a bar chart."""

import csv
import io
import statistics
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from matplotlib.figure import Figure

from ....common.files import open_atomic_path, write_atomic

MetricsBySeed: TypeAlias = Sequence[Mapping[str, float]]
MetricsByRow: TypeAlias = Mapping[str, MetricsBySeed]

DEFAULT_DECIMAL_PLACES = 1
DECIMAL_PLACES = {"Acc10°": 2}
FULL_SCALE_METRICS = ("AP50", "AP75")
"""The metrics whose chart axis always spans 0 to 100."""
BAR_COLOUR = "#8db6dd"
CHART_DPI = 110


def write_report(
    output_directory: Path, title: str, metrics_by_row: MetricsByRow, chart_metrics: Collection[str], method: str
) -> str:
    """Write results.csv, results.md and results.png, and return the Markdown.

    Args:
        output_directory: The study's directory.
        title: The title of the chart.
        metrics_by_row: For each model, the metrics of each seed. Models may have different metrics.
        chart_metrics: The metrics to plot, if any model has them.
        method: The paragraph below the table.
    """
    columns = list(dict.fromkeys(name for metrics_by_seed in metrics_by_row.values() for name in metrics_by_seed[0]))
    markdown = f"{_format_markdown_table(metrics_by_row, columns)}\n\n{method}"
    write_atomic(output_directory / "results.csv", _format_csv(metrics_by_row, columns).encode())
    write_atomic(output_directory / "results.md", f"{markdown}\n".encode())
    chart = _build_chart(title, metrics_by_row, [name for name in columns if name in chart_metrics])
    with open_atomic_path(output_directory / "results.png") as temporary_path:
        chart.savefig(temporary_path, dpi=CHART_DPI)
    return markdown


def _format_csv(metrics_by_row: MetricsByRow, columns: Sequence[str]) -> str:
    buffer = io.StringIO(newline="")
    writer = csv.DictWriter(buffer, ["model", "seed", *columns])
    writer.writeheader()
    for row, metrics_by_seed in metrics_by_row.items():
        writer.writerows({"model": row, "seed": seed, **metrics} for seed, metrics in enumerate(metrics_by_seed))
    return buffer.getvalue()


def _format_markdown_table(metrics_by_row: MetricsByRow, columns: Sequence[str]) -> str:
    header = ["Model", *columns]
    lines = [_format_markdown_row(header), "|---" * len(header) + "|"]
    for row, metrics_by_seed in metrics_by_row.items():
        lines.append(_format_markdown_row([row, *(_format_cell(metrics_by_seed, name) for name in columns)]))
    return "\n".join(lines)


def _format_markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _format_cell(metrics_by_seed: MetricsBySeed, metric_name: str) -> str:
    """Format the mean over the seeds, and the standard deviation if there are several."""
    values = _collect_values(metrics_by_seed, metric_name)
    if not values:
        return ""
    decimal_places = DECIMAL_PLACES.get(metric_name, DEFAULT_DECIMAL_PLACES)
    cell = f"{statistics.mean(values):.{decimal_places}f}"
    if len(values) > 1:
        cell += f" ± {statistics.stdev(values):.{decimal_places}f}"
    return cell


def _collect_values(metrics_by_seed: MetricsBySeed, metric_name: str) -> list[float]:
    return [metrics[metric_name] for metrics in metrics_by_seed if metric_name in metrics]


def _build_chart(title: str, metrics_by_row: MetricsByRow, metric_names: Sequence[str]) -> Figure:
    """Build a panel of horizontal bars for each metric."""
    panel_count, row_count = max(len(metric_names), 1), len(metrics_by_row)
    figure = Figure(figsize=(1.5 + 3.5 * panel_count, 1.2 + 0.4 * row_count), layout="constrained")
    figure.suptitle(f"{title.capitalize()}: bars are means, and dots are seeds")
    panels = figure.subplots(1, panel_count, sharey=True, squeeze=False)[0]
    for axes, metric_name in zip(panels, metric_names, strict=False):
        for row_index, metrics_by_seed in enumerate(metrics_by_row.values()):
            if values := _collect_values(metrics_by_seed, metric_name):
                axes.barh(row_index, statistics.mean(values), color=BAR_COLOUR)
                axes.plot(values, [row_index] * len(values), "k.")
        max_value = 100 if metric_name in FULL_SCALE_METRICS else None
        axes.set(xlabel=metric_name, xlim=(0, max_value), ylim=(row_count - 0.5, -0.5))
        axes.set_yticks(range(row_count), list(metrics_by_row))
    return figure
