"""The previews of a dataset: a contact sheet, and an HTML report with samples and label statistics."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from .....common.arrays import RgbImage
from .....common.categories import sort_categories
from .....common.files import write_atomic
from .....common.footage import sample_evenly
from .....common.html_report import (
    build_element,
    build_figure,
    build_grid,
    build_heatmap,
    build_histogram,
    build_table,
    render_page,
)
from .....common.images import encode_image
from .....common.visualization import build_contact_sheet
from ..contact_sheet import draw_frame_entries
from ..records import FrameEntries
from .group import IndexGroup
from .snapshot import IndexedFrame

_SAMPLE_COUNT = 9
_SAMPLE_SIDE_PX = 720
_MAX_STATISTICS_FRAMES = 2000
_MIN_CHART_WIDTH_REM = 16
_SIZE_BIN_EDGES_PX = 2 ** np.arange(2, 11.1, 0.5)
_YAW_BIN_EDGES_DEG = np.arange(0, 361, 15)
_OCCLUSION_BIN_EDGES_PERCENT = np.arange(0, 101, 5)


class _ObjectStatistics(NamedTuple):
    """The charted values of an annotation. Real objects have no yaw or occlusion."""

    is_ignored: bool
    longer_side_px: float
    relative_centre: tuple[float, float]
    yaw_deg: float | None
    occlusion: float | None


def write_previews(group: IndexGroup, frames: Sequence[IndexedFrame], temporary_directory: Path) -> None:
    """Write the contact sheet and the report of `frames`, unless there are none."""
    if not frames:
        return
    samples = [
        draw_frame_entries(group.root, frame.read_entries(), _SAMPLE_SIDE_PX)
        for frame in sample_evenly(frames, _SAMPLE_COUNT)
    ]
    write_atomic(group.contact_sheet_path, encode_image(build_contact_sheet(samples), ".jpg"), temporary_directory)
    write_atomic(group.report_path, _render_report(frames, samples), temporary_directory)


def _render_report(frames: Sequence[IndexedFrame], samples: Sequence[RgbImage]) -> bytes:
    counted_frames = sample_evenly(frames, _MAX_STATISTICS_FRAMES)
    statistics: dict[str, list[_ObjectStatistics]] = {}
    for frame in counted_frames:
        for category, object_statistics in _iter_object_statistics(frame.read_entries()):
            statistics.setdefault(category, []).append(object_statistics)

    rows, chart_sections = [], []
    height, width = samples[0].shape[:2]
    for category in sort_categories(statistics):
        objects = statistics[category]
        labelled_objects = [entry for entry in objects if not entry.is_ignored]
        rows.append((category, f"{len(labelled_objects):,}", f"{len(objects) - len(labelled_objects):,}"))
        if labelled_objects:
            charts = build_grid(_iter_charts(labelled_objects, height / width), _MIN_CHART_WIDTH_REM)
            chart_sections += [build_element("h2", category.capitalize()), charts]

    summary = f"The dataset has {len(frames):,} frames."
    if len(counted_frames) < len(frames):
        summary += f" The counts and charts are of {len(counted_frames):,} evenly spaced frames."
    return render_page(
        "A sitesynth dataset",
        build_element("p", summary),
        build_table(("Category", "Objects", "Ignored objects and regions"), rows),
        build_element("h2", "Samples"),
        build_element("p", "Each object has its mask outline, box and heading. Ignored annotations are grey."),
        build_grid(build_figure(sample, f"Sample {position}") for position, sample in enumerate(samples, 1)),
        *chart_sections,
    )


def _iter_object_statistics(entries: FrameEntries) -> Iterator[tuple[str, _ObjectStatistics]]:
    for annotation in entries.annotations:
        left, top, width, height = annotation["bbox"]
        statistics = _ObjectStatistics(
            is_ignored=bool(annotation["iscrowd"]),
            longer_side_px=max(width, height),
            relative_centre=((left + width / 2) / entries.image["width"], (top + height / 2) / entries.image["height"]),
            yaw_deg=annotation.get("yaw_view"),
            occlusion=annotation.get("occlusion"),
        )
        yield entries.get_category(annotation), statistics


def _iter_charts(objects: Sequence[_ObjectStatistics], height_to_width: float) -> Iterator[Element]:
    sides = np.array([entry.longer_side_px for entry in objects])
    yield build_histogram(sides, _SIZE_BIN_EDGES_PX, 2, "Size: the longer side of the box, in pixels")
    centres = np.array([entry.relative_centre for entry in objects])
    yield build_heatmap(centres, height_to_width, "Position: the centre of the box in the image")
    if yaws := [entry.yaw_deg for entry in objects if entry.yaw_deg is not None]:
        caption = "Yaw, in degrees: 0 shows the rear, and 180 the front"
        yield build_histogram(np.array(yaws), _YAW_BIN_EDGES_DEG, 6, caption)
    if occlusions := [entry.occlusion for entry in objects if entry.occlusion is not None]:
        caption = "Occlusion: the percentage of the object that is hidden"
        yield build_histogram(100 * np.array(occlusions), _OCCLUSION_BIN_EDGES_PERCENT, 4, caption)
