"""Cropped images of the EPFL Multi-View Car dataset, listed with their angles in `angles.csv`."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import SitesynthError
from ..images import read_image_size
from .listing import require_file
from .parsing import TextLine, check_image_count, locate_errors, parse_finite_float, read_lines
from .records import Annotation, Dataset, ImageRecord
from .splits import SplitSelector

_TABLE_FILE_NAME = "angles.csv"
_REQUIRED_COLUMNS = ("file", "angle_deg")
_DELIMITERS = ",;\t| "


class _Header(NamedTuple):
    line_index: int
    delimiter: str
    column_names: list[str]


class _Row(NamedTuple):
    location: str
    file_name: str
    angle_text: str


def is_epfl_crops_dataset(path: Path) -> bool:
    return (path / _TABLE_FILE_NAME).is_file() if path.is_dir() else path.suffix.lower() in (".csv", ".tsv")


def read_epfl_crops_dataset(path: Path, selector: SplitSelector) -> Dataset:
    """Read each crop as an image with one car, whose box is the whole image."""
    selector.check_unsplit(path)
    table_path = path / _TABLE_FILE_NAME if path.is_dir() else path
    records: dict[str, ImageRecord] = {}
    for location, file_name, angle_text in _iter_rows(table_path):
        with locate_errors(location):
            if file_name in records:
                raise ValueError(f"duplicate file {file_name}")
            clockwise_angle = parse_finite_float(angle_text.replace(",", ".").removesuffix("°"))
            image_path = require_file(table_path.parent / file_name.replace("\\", "/"))
        size = read_image_size(image_path)
        annotation = Annotation("car", (0, 0, *size), yaw=-clockwise_angle % 360)
        records[file_name] = ImageRecord(len(records) + 1, image_path, size, (annotation,))
    return Dataset(table_path, "epfl-crops", {"car": 1}, list(records.values()))


def _iter_rows(table_path: Path) -> Iterator[_Row]:
    """Yield the rows below the header, except empty rows and repeated headers."""
    lines = read_lines(table_path)
    check_image_count(len(lines), table_path)
    header = _find_header(lines, table_path)
    for line in lines[header.line_index + 1 :]:
        cells = _split_cells(line, header.delimiter)
        if not any(cells) or _normalize_column_names(cells) == header.column_names:
            continue
        if any(cells[len(header.column_names) :]):
            raise SitesynthError(f"{line.location}: the row has more cells than the header; quote cells with a comma")
        cells_by_column = dict(zip(header.column_names, cells, strict=False))
        file_name, angle_text = (cells_by_column.get(column, "") for column in _REQUIRED_COLUMNS)
        if not file_name or not angle_text:
            raise SitesynthError(f"{line.location}: the row must have both a file and an angle")
        yield _Row(line.location, file_name, angle_text)


def _find_header(lines: list[TextLine], table_path: Path) -> _Header:
    for line_index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            column_names = _normalize_column_names(_split_cells(line, delimiter))
            if all(column_names.count(column) == 1 for column in _REQUIRED_COLUMNS):
                return _Header(line_index, delimiter, column_names)
    raise SitesynthError(f"{table_path}: no header row with the columns {' and '.join(_REQUIRED_COLUMNS)}, once each")


def _normalize_column_names(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]


def _split_cells(line: TextLine, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line.text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise SitesynthError(f"{line.location}: {error}") from error
    return [cell.strip() for cell in cells]
