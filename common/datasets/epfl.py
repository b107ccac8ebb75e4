"""The EPFL Multi-View Car format: sequences of cars on turntables, whose yaw is computed from the capture times."""

import re
from pathlib import Path

from ..errors import SitesynthError
from ..images import read_image_size
from .boxes import validate_box
from .listing import require_file
from .parsing import TextLine, locate_errors, parse_finite_float, parse_non_negative_int, read_lines, split_fields
from .records import Annotation, Box, Dataset, ImageRecord
from .splits import SplitSelector

_INDEX_FILE_NAME = "tripod-seq.txt"
_INDEX_LINE_COUNT = 7


def is_epfl_dataset(path: Path) -> bool:
    return _find_index_file(path) is not None


def read_epfl_dataset(path: Path, selector: SplitSelector) -> Dataset:
    selector.check_unsplit(path)
    if not (index_path := _find_index_file(path)):
        raise SitesynthError(f"{path}: no {_INDEX_FILE_NAME}")
    directory = index_path.parent
    index_lines = _read_exact_lines(index_path, _INDEX_LINE_COUNT)
    header, frame_count_line, image_template, box_template, *rotation_lines = index_lines
    with locate_errors(header.location):
        sequence_count = parse_non_negative_int(split_fields(header.text)[0])
    frame_counts = _parse_numbers(frame_count_line, sequence_count)
    full_turn_frames, frontal_frames, directions = (_parse_numbers(line, sequence_count) for line in rotation_lines)
    time_lines = _read_exact_lines(directory / "times.txt", sequence_count)

    records: list[ImageRecord] = []
    for index, frame_count in enumerate(map(int, frame_counts)):
        sequence_number = index + 1
        with locate_errors(f"{index_path}, sequence {sequence_number}"):
            times = _parse_numbers(time_lines[index], frame_count)
            yaws = _compute_yaws(times, int(full_turn_frames[index]), int(frontal_frames[index]), directions[index])
        box_lines = _read_exact_lines(_resolve_template(directory, box_template, sequence_number), frame_count)
        for frame_number, (box_line, yaw) in enumerate(zip(box_lines, yaws, strict=True), 1):
            annotation = Annotation("car", _parse_box(box_line), yaw=yaw)
            image_path = _resolve_template(directory, image_template, sequence_number, frame_number)
            records.append(ImageRecord(len(records) + 1, image_path, read_image_size(image_path), (annotation,)))
    return Dataset(index_path, "epfl", {"car": 1}, records)


def _find_index_file(path: Path) -> Path | None:
    for candidate in (path, path / _INDEX_FILE_NAME, path / "tripod-seq" / _INDEX_FILE_NAME):
        if candidate.name == _INDEX_FILE_NAME and candidate.is_file():
            return candidate
    return None


def _compute_yaws(times: list[float], full_turn_frame: int, frontal_frame: int, direction: float) -> list[float]:
    """Return the yaw of each frame in degrees, assuming a constant angular velocity.

    Args:
        times: The capture time of each frame.
        full_turn_frame: The one-based number of the frame that completes 360 degrees.
        frontal_frame: The one-based number of the frame in which the car faces the camera.
        direction: 1 for clockwise from above, or -1.
    """
    if not (1 <= full_turn_frame <= len(times) and 1 <= frontal_frame <= len(times)):
        raise ValueError(
            f"the full-turn and frontal frames must be from 1 to {len(times)}, "
            f"got {full_turn_frame} and {frontal_frame}"
        )
    if abs(direction) != 1:
        raise ValueError(f"the direction of rotation must be 1 or -1, got {direction:g}")
    period = times[full_turn_frame - 1] - times[0]
    if period <= 0:
        raise ValueError(f"the capture times must increase, got a rotation period of {period:g}")
    return [(180 - direction * 360 * (time - times[frontal_frame - 1]) / period) % 360 for time in times]


def _resolve_template(directory: Path, template: TextLine, *numbers: int) -> Path:
    """Return the existing file that a printf-style `template` names for `numbers`."""
    with locate_errors(template.location):
        integer_field_count = len(re.findall(r"%0?\d?[di]", template.text))
        if not template.text.count("%") == integer_field_count == len(numbers):
            raise ValueError(f"expected a file name with {len(numbers)} fields such as %02d, got {template.text!r}")
        return require_file(directory / (template.text.strip() % numbers))


def _read_exact_lines(path: Path, expected_count: int) -> list[TextLine]:
    lines = read_lines(path)
    if len(lines) != expected_count:
        raise SitesynthError(f"{path}: expected {expected_count} lines, got {len(lines)}")
    return lines


def _parse_numbers(line: TextLine, expected_count: int) -> list[float]:
    with locate_errors(line.location):
        fields = split_fields(line.text)
        if len(fields) != expected_count:
            raise ValueError(f"expected {expected_count} numbers, got {len(fields)}")
        return [parse_finite_float(field) for field in fields]


def _parse_box(line: TextLine) -> Box:
    with locate_errors(line.location):
        return validate_box(*_parse_numbers(line, 4))
