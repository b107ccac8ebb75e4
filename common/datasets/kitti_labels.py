"""Parsing and formatting of the lines of KITTI label and results files.

A line has these fields: type; truncation; occlusion level; alpha; the box's left, top, right and bottom in pixels;
height, width and length in metres; x, y and z of the bottom centre in camera coordinates; rotation_y; and, in results,
a score. Angles are in radians.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..categories import normalize_category
from .boxes import validate_box
from .parsing import locate_errors, parse_finite_float, read_lines, split_fields
from .records import Box

DONT_CARE = "dontcare"
"""The lower-case type of an ignore region."""
FIELD_COUNT = 15
"""Without the score."""
MAX_ABS_VALUE = 1e5
PARTLY_OCCLUDED_FRACTION = 0.1
LARGELY_OCCLUDED_FRACTION = 0.5
UNKNOWN_ALPHA = -10

_PLACEHOLDER_VALUES = (-1, 0)
"""2D labelling tools write one of these for alpha and all 3D fields: CVAT -1, and NVIDIA TAO and FiftyOne 0."""
_3D_VALUES = slice(7, 14)
_MIN_NORMAL_Y = 1e-3
"""Of the ground normal in the camera frame. Below it the camera looks straight down, and no rotation_y exists."""
_UNKNOWN_3D_FIELDS = "-1 -1 -1 -1000 -1000 -1000 -10"
_TYPES_BY_CATEGORY = {"person": "Pedestrian", "lorry": "Truck"}


@dataclass(frozen=True)
class KittiLabel:
    """A line as its original tokens, so that it can be rewritten without changing how its numbers are formatted."""

    tokens: list[str]

    @property
    def type_name(self) -> str:
        """The type in lower case."""
        return self.tokens[0].lower()

    @property
    def values(self) -> Array:
        """(15,) The fields at their indices in the line, with 0 for the type."""
        return np.array([0, *self.tokens[1:FIELD_COUNT]], float)

    @property
    def score(self) -> float | None:
        return float(self.tokens[FIELD_COUNT]) if len(self.tokens) > FIELD_COUNT else None

    def format_line(self) -> str:
        return " ".join(self.tokens)


class KittiObject(NamedTuple):
    """The 2D fields of a line, in the conventions of `Annotation`. The score of a line without one is 1."""

    category: str
    box: Box
    yaw: float | None
    score: float


def read_kitti_labels(path: Path) -> list[KittiLabel]:
    """Read all fields of a label file. Raise SitesynthError unless each line is a type and 14 or 15 bounded numbers."""
    labels = []
    for location, text in read_lines(path):
        with locate_errors(location):
            tokens, values = _parse_line(text)
            if (max_value := max(map(abs, values))) >= MAX_ABS_VALUE:
                raise ValueError(f"each value must have a magnitude below {MAX_ABS_VALUE:g}, got {max_value:g}")
        labels.append(KittiLabel(tokens))
    return labels


def read_kitti_objects(path: Path) -> list[KittiObject]:
    """Read the category, box, yaw and score of each line of a label or results file."""
    objects = []
    for location, text in read_lines(path):
        with locate_errors(location):
            tokens, values = _parse_line(text)
            alpha, left, top, right, bottom = values[2:7]
            box = validate_box(left, top, right - left, bottom - top)
            is_placeholder = alpha in _PLACEHOLDER_VALUES and set(values[_3D_VALUES]) == {alpha}
            yaw = None if is_placeholder else _convert_alpha_to_yaw(alpha)
        score = values[-1] if len(tokens) > FIELD_COUNT else 1.0
        objects.append(KittiObject(normalize_category(tokens[0]), box, yaw, score))
    return objects


def _parse_line(text: str) -> tuple[list[str], list[float]]:
    """Return all tokens of a line, and the values of those after the type."""
    tokens = split_fields(text.replace("\N{MINUS SIGN}", "-"))
    while len(tokens) > FIELD_COUNT and tokens[1][:1].isalpha():  # CVAT keeps the spaces in a type
        tokens[:2] = [f"{tokens[0]}_{tokens[1]}"]
    if len(tokens) not in (FIELD_COUNT, FIELD_COUNT + 1):
        raise ValueError(f"a KITTI line must have 15 fields, or 16 with a score, got {len(tokens)}")
    return tokens, [parse_finite_float(token) for token in tokens[1:]]


def _convert_alpha_to_yaw(alpha: float) -> float | None:
    """Convert alpha, which is clockwise from above and 0 when the front points right, to `Annotation.yaw`."""
    if alpha == UNKNOWN_ALPHA:
        return None
    if abs(alpha) > 4 * math.pi:
        raise ValueError(f"alpha must be in radians, or {UNKNOWN_ALPHA} if unknown, got {alpha:g}")
    return (270 - math.degrees(alpha)) % 360


def compute_occlusion_level(occluded_fraction: float) -> int:
    """Return 0 (fully visible), 1 (partly occluded) or 2 (largely occluded)."""
    return int(occluded_fraction >= PARTLY_OCCLUDED_FRACTION) + int(occluded_fraction >= LARGELY_OCCLUDED_FRACTION)


def format_dont_care_label(box_tokens: Sequence[str]) -> str:
    """Format the line of an ignore region from its formatted left, top, right and bottom."""
    return f"DontCare -1 -1 {UNKNOWN_ALPHA} {' '.join(box_tokens)} {_UNKNOWN_3D_FIELDS}"


def _format_type_name(category: str) -> str:
    """Return the type of a category. Whitespace and semicolons separate fields, so they become underscores."""
    type_name = "_".join(category.replace(";", " ").split()).rstrip(",") or "_"
    # Upper case is not reversible for every other letter, such as the German sharp s.
    return _TYPES_BY_CATEGORY.get(category, type_name.capitalize() if type_name[0].isascii() else type_name)


def format_kitti_label(
    category: str,
    annotation: Mapping[str, Any],
    image_size: tuple[int, int],
    world_to_camera: Array,
    camera_origin: Array,
    rotation_decimals: int = 2,
) -> str:
    """Format a sitesynth COCO annotation as a label line, with the amodal box clipped to the image.

    For a camera that is not level, rotation_y follows Rope3D: the direction that it gives in the camera's xz plane is
    the heading once it is projected onto the ground. Alpha is measured about the ground's normal.
    The format has no pitch or roll, so a tilted box keeps only its bottom centre and its heading.

    Args:
        category: The sitesynth category name.
        annotation: An entry of `annotations`. Without `box_3d`, the 3D fields are written as unknown.
        image_size: (width, height) in pixels.
        world_to_camera: (3, 3) rotation from the world to the axes of the reference camera of the labels.
        camera_origin: (3,) world position of that camera, in metres.
        rotation_decimals: The precision of rotation_y. The other fields have KITTI's two decimals.
    """
    left, top, width, height = annotation.get("full_bbox") or annotation["bbox"]
    corners = np.clip([(left, top), (left + width, top + height)], 0, image_size).ravel()
    box_tokens = [f"{coordinate:.2f}" for coordinate in corners]
    if annotation["iscrowd"]:
        return format_dont_care_label(box_tokens)
    type_name = _format_type_name(category)
    if not (box_3d := annotation.get("box_3d")):
        return f"{type_name} 0.00 3 {UNKNOWN_ALPHA} {' '.join(box_tokens)} {_UNKNOWN_3D_FIELDS}"

    yaw, pitch, roll = np.radians([annotation["yaw"], box_3d.get("pitch", 0), box_3d.get("roll", 0)])
    up_x, up_y = -np.sin(pitch) * np.cos(roll), -np.sin(roll)
    up = up_x * np.cos(yaw) - up_y * np.sin(yaw), up_x * np.sin(yaw) + up_y * np.cos(yaw), np.cos(pitch) * np.cos(roll)
    bottom_centre = box_3d["centre"] - np.multiply(up, box_3d["size"][2] / 2)
    offset = bottom_centre - camera_origin
    alpha = (np.arctan2(offset[1], offset[0]) - yaw + np.pi / 2) % (2 * np.pi) - np.pi
    fields_2d = f"{annotation['truncation']:.2f} {compute_occlusion_level(annotation['occlusion'])} {alpha:.2f}"
    fields_2d += f" {' '.join(box_tokens)}"
    normal = world_to_camera[:, 2]
    if abs(normal[1]) < _MIN_NORMAL_Y:
        return f"{type_name} {fields_2d} {_UNKNOWN_3D_FIELDS}"

    heading = world_to_camera @ (np.cos(yaw), np.sin(yaw), 0)
    direction_x, _, direction_z = heading - normal * heading[1] / normal[1]
    rotation_y = np.arctan2(-direction_z, direction_x)
    fields_3d = " ".join(f"{value:.2f}" for value in (*box_3d["size"][::-1], *world_to_camera @ offset))
    return f"{type_name} {fields_2d} {fields_3d} {rotation_y:.{rotation_decimals}f}"
