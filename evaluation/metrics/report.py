"""Computation of all metrics that apply to a set of detections, and their text table."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...common.datasets.records import Dataset, Detection
from .cityscapes_ap import compute_cityscapes_ap
from .coco_ap import compute_coco_ap
from .pose import compute_pose_metrics, match_poses

_COLUMN_WIDTH = 12
_SECTION_TITLES = {"pose_on_given_boxes": "Pose on given boxes"}
_DEFAULT_DECIMALS = 1
_DECIMALS_BY_COLUMN = {"count": 0, "Acc10": 2, "Acc10_bins": 2}


def compute_metrics(dataset: Dataset, detections: Sequence[Detection]) -> dict[str, Any]:
    """Return the metrics by section: "boxes" and, where the data allows, "masks", "cityscapes" and "pose"."""
    metrics = {"boxes": compute_coco_ap(dataset, detections)}
    if any(detection.mask for detection in detections) and dataset.has_masks():
        metrics["masks"] = compute_coco_ap(dataset, detections, "segm")
        if dataset.format == "cityscapes":
            metrics["cityscapes"] = compute_cityscapes_ap(dataset, detections)
    true_yaws, predicted_yaws = match_poses(dataset, detections)
    if true_yaws:
        metrics["pose"] = compute_pose_metrics(true_yaws, predicted_yaws)
    return metrics


def format_metrics(metrics: Mapping[str, Any]) -> str:
    """Format one aligned table for each section, with a row for the mean and one for each class."""
    tables = [_build_table(section, section_metrics) for section, section_metrics in metrics.items()]
    name_width = max((len(row[0]) for table in tables for row in table), default=0)
    return "\n\n".join("\n".join(_format_row(row, name_width) for row in table) for table in tables)


def _build_table(section: str, section_metrics: Mapping[str, Any]) -> list[list[str]]:
    columns = [column for column in section_metrics if column != "classes"]
    rows = [[_SECTION_TITLES.get(section, section.capitalize()), *columns]]
    for name, values in (("all", section_metrics), *section_metrics.get("classes", {}).items()):
        if not isinstance(values, Mapping):  # a semantic class has only its IoU
            values = {"mIoU": values}
        rows.append([f"  {name}", *(_format_value(column, values.get(column)) for column in columns)])
    return rows


def _format_row(row: list[str], name_width: int) -> str:
    name, *cells = row
    return (name.ljust(name_width) + "".join(cell.rjust(_COLUMN_WIDTH) for cell in cells)).rstrip()


def _format_value(column: str, value: float | None) -> str:
    return "-" if value is None else f"{value:.{_DECIMALS_BY_COLUMN.get(column, _DEFAULT_DECIMALS)}f}"
