"""The files that an analysis is written to."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ...common.arrays import RgbImage
from ...common.files import write_atomic
from .analysis import TrafficAnalysis
from .report import render_report
from .tables import TABLES, write_tables

REPORT_FILENAME = "report.html"
OUTPUT_FILENAMES = (*TABLES, REPORT_FILENAME)


def write_analytics(
    analysis: TrafficAnalysis,
    directory: Path,
    background: RgbImage | None,
    summary: Mapping[str, str],
    notes: Sequence[str] = (),
) -> None:
    """Write OUTPUT_FILENAMES into `directory`. See `render_report` for the other parameters."""
    write_tables(analysis, directory)
    write_atomic(directory / REPORT_FILENAME, render_report(analysis, background, summary, notes))
