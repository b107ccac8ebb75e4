"""Formatting of the estimates as a commented scene file, for editing by hand."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import shapely
import tomlkit
from numpy.typing import ArrayLike

from ....common.arrays import Points2D, round_values
from ..config.randomization import GeometryRandomization
from ..config.schema import SCENE_FORMAT_VERSION
from ..geometry import polygons
from ..geometry.camera import Camera, rotation_to_angles
from ..model_import.source import ModelSource
from .box_cover import CornerBox
from .occluders import Occluder
from .regions import RegionEstimate

_LINE_WIDTH = 118
_MAX_SCALE_WIDENING = 0.12
_MIN_REGION_AREA_PX = 25
_GROUND_TOLERANCE_M = 0.1
_BAR_DISTANCE_M = 0.2
_PEDESTRIAN_GROUP_PROBABILITY = 0.5
_SIMPLIFICATION_DIVISOR = 400
"""Region outlines are simplified with a tolerance of the longer image side divided by this."""


class Section(NamedTuple):
    """A TOML table."""

    header: str
    """With its brackets, such as "[camera]" or "[[regions]]"."""
    table: Mapping[str, Any]
    comment: str = ""


def format_scene_file(header_comments: Sequence[str], sections: Sequence[Section]) -> str:
    lines = [f"# {line}" for comment in header_comments for line in textwrap.wrap(comment, _LINE_WIDTH)]
    lines.append(f"format = {SCENE_FORMAT_VERSION}")
    for section in sections:
        lines += ["", f"{section.header}  # {section.comment}" if section.comment else section.header]
        for key, value in section.table.items():
            line = f"{key} = {tomlkit.item(value).as_string()}"
            lines += _wrap_nested_array(line) if len(line) > _LINE_WIDTH and isinstance(value, list) else [line]
    return "\n".join(lines) + "\n"


def read_header_comments(scene_text: str) -> str:
    """Return the comment lines at the start of a scene file, joined into one paragraph."""
    comment_lines = takewhile(lambda line: line.startswith("#"), scene_text.splitlines())
    return " ".join(line.removeprefix("# ") for line in comment_lines)


def build_camera_section(camera: Camera) -> Section:
    _, tilt, roll = rotation_to_angles(camera.rotation)
    table: dict[str, Any] = {
        "size": list(camera.size),
        "focal": round(camera.focal[1]),
        "height": round(float(camera.position[2]), 2),
        "tilt": round(tilt, 2),
        "roll": round(roll, 2),
    }
    if camera.fisheye:
        principal_point, field_of_view = round_values(camera.principal_point, 1), camera.field_of_view or 0
        table |= {"model": camera.model, "principal_point": principal_point, "field_of_view": round(field_of_view, 1)}
    if camera.distortion:
        table["distortion"] = [float(f"{coefficient:.6g}") for coefficient in camera.distortion]
    return Section("[camera]", table, "increase height if all generated objects are too large, and vice versa")


def build_geometry_section(height_standard_error: float) -> Section:
    """Widen the default range of object scales by the relative standard error of the camera height."""
    _, default_max_scale = GeometryRandomization().scale
    half_range = default_max_scale - 1 + min(height_standard_error, _MAX_SCALE_WIDENING)
    table = {"scale": [round(1 - half_range, 2), round(1 + half_range, 2)]}
    return Section("[randomize.geometry]", table, "widened by the standard error of the camera height")


def build_region_sections(camera: Camera, regions: Sequence[RegionEstimate]) -> list[Section]:
    """Write the regions in pixel coordinates, so that they stay aligned with the image if the camera is edited."""
    projected_regions = [(region, pixels) for region in regions if (pixels := _project_region(camera, region))]
    max_density = max((region.fraction / region.shape.area for region, _ in projected_regions), default=1)
    sections = []
    for region, pixels in projected_regions:
        density = float(f"{region.fraction / region.shape.area / max_density:.2g}")
        table: dict[str, Any] = {"categories": region.category, "density": density, "inside": "centre"}
        if region.headings.yaws:
            table |= {"yaw": [yaw % 360 for yaw in region.headings.yaws], "jitter": region.headings.jitter}
        sections.append(Section("[[regions]]", table | {"pixels": pixels}, region.description))
    return sections


def build_model_sections(models: Sequence[ModelSource]) -> list[Section]:
    return [Section("[[models]]", model.model_dump(mode="json", by_alias=True, exclude_unset=True)) for model in models]


def build_population_sections(
    count_ranges: Mapping[str, tuple[int, int]], labelled_categories: Sequence[str]
) -> list[Section]:
    """Build a population for each category. All but `labelled_categories` are unlabelled distractors."""
    sections = []
    for category, count_range in count_ranges.items():
        table: dict[str, Any] = {"category": category, "count": list(count_range)}
        if category == "person":
            table["groups"] = _PEDESTRIAN_GROUP_PROBABILITY
        if category not in labelled_categories:
            table |= {"label": False, "distractor": True}
        sections.append(Section("[[populations]]", table))
    return sections


def build_ignore_sections(boxes: Sequence[CornerBox], scale: float, comment: str) -> list[Section]:
    """Build one section with `boxes` multiplied by `scale`, or none if there are no boxes."""
    if not boxes:
        return []
    return [Section("[[ignore]]", {"boxes": _scale_pixels(boxes, scale)}, comment)]


def build_occluder_sections(bars: Sequence[CornerBox], occluders: Sequence[Occluder], scale: float) -> list[Section]:
    """Build one section for any black bars, and one for each occluder, with pixels multiplied by `scale`."""
    sections = []
    if bars:
        table = {"boxes": _scale_pixels(bars, scale), "distance": _BAR_DISTANCE_M}
        sections.append(Section("[[layout.occluders]]", table, "black bars"))
    for outline, distance in occluders:
        table = {"pixels": _scale_pixels(outline, scale), "distance": round(distance, 1)}
        sections.append(Section("[[layout.occluders]]", table, "it hid the cars that passed behind it"))
    return sections


def _scale_pixels(coordinates: ArrayLike, scale: float) -> list[list[int]]:
    return np.round((np.array(coordinates) + 0.5) * scale - 0.5).astype(int).tolist()


def _wrap_nested_array(line: str) -> list[str]:
    """Wrap an array of arrays, breaking lines only between the inner arrays."""
    protected_line = re.sub(r"(?<!\],) ", "~", line)
    return [part.replace("~", " ") for part in textwrap.wrap(protected_line, _LINE_WIDTH, subsequent_indent="    ")]


def _project_region(camera: Camera, region: RegionEstimate) -> list[list[int]]:
    """Return the pixels of the region's outline, or an empty list if its area in the image is negligible."""

    def project_vertices(points: Points2D) -> Points2D:
        return camera.project_points(np.pad(points, ((0, 0), (0, 1)))).round().clip(0, np.subtract(camera.size, 1))

    if camera.fisheye:  # the edges are straight on the ground, and the bands around the camera are concave
        outline = shapely.transform(region.shape.simplify(_GROUND_TOLERANCE_M), project_vertices)
    else:
        hull = shapely.MultiPoint(project_vertices(shapely.get_coordinates(region.shape))).convex_hull
        outline = hull.simplify(max(camera.size) / _SIMPLIFICATION_DIVISOR)
    outlines = polygons.extract_polygons(outline)
    if not outlines or outlines[0].area <= _MIN_REGION_AREA_PX:
        return []
    return shapely.get_coordinates(outlines[0])[:-1].astype(int).tolist()
