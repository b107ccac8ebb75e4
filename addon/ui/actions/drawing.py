"""Adding and moving shapes on the photo, given their pixel coordinates."""

import json
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from ....common.errors import SitesynthError, format_unknown_name
from ...blender.viewport import state
from ...core.config.field_types import Pixels
from ...core.editor.document import format_key_path, parse_key_path
from ...core.editor.drawing_tools import DRAWING_TOOLS, DrawingTool
from ...core.editor.partial_scene import STEPS
from ...core.editor.strokes import add_stroke, list_strokes
from . import editing

_POINTS_ADAPTER: TypeAdapter[list[list[float]]] = TypeAdapter(list[Annotated[list[Pixels], Field(min_length=2)]])
_MAX_QUOTED_CHARACTERS = 40


def get_tool(name: str) -> DrawingTool:
    if name not in DRAWING_TOOLS:
        raise SitesynthError(format_unknown_name("tool", name, DRAWING_TOOLS))
    return DRAWING_TOOLS[name]


def get_tool_hint(name: str) -> str:
    """Return the hint of a tool, or "" if `name` is unknown."""
    return DRAWING_TOOLS[name].hint if name in DRAWING_TOOLS else ""


def activate_step(scene: Any, step: str) -> None:
    """Show the points of `step`. Raise SitesynthError if the photo or camera that it needs is missing."""
    if step not in STEPS:
        raise SitesynthError(format_unknown_name("step", step, STEPS))
    editing.require_step(scene, "background" if step in ("background", "camera") else "camera")
    scene.sitesynth.step = step
    scene.sitesynth.show_drawn = True


def draw_from_text(scene: Any, tool_name: str, points_text: str) -> None:
    """Add strokes from a list of points in the syntax of a scene file."""
    tool, points = get_tool(tool_name), _parse_points(points_text)
    activate_step(scene, tool.step)
    add_strokes(scene, tool, points)


def add_strokes(scene: Any, tool: DrawingTool, points: list[list[float]]) -> None:
    """Add a stroke and select it. A tool with a fixed point count accepts the points of several strokes."""
    point_groups = [points]
    if points and tool.has_fixed_point_count and not tool.is_singleton:
        point_groups = [points[start : start + tool.max_points] for start in range(0, len(points), tool.max_points)]
    with editing.edit_and_refresh(scene) as document:
        key_paths = [add_stroke(document, tool, point_group) for point_group in point_groups]
    scene.sitesynth.chosen = format_key_path(key_paths[-1])


def move_entry_points(scene: Any, key_path_text: str, points_text: str) -> None:
    """Move all points of an existing entry."""
    points, key_path = _parse_points(points_text), parse_key_path(key_path_text)
    partial_scene = state.get_partial_scene(scene)
    strokes = (stroke for step in STEPS for stroke in list_strokes(partial_scene, step))
    stroke = next((stroke for stroke in strokes if stroke.key_path == key_path), None)
    if stroke is None:
        raise SitesynthError(f"address must name a drawn shape, got '{key_path_text}'")
    if len(points) != len(stroke.handles):
        raise SitesynthError(f"{key_path_text} needs {len(stroke.handles)} points, got {len(points)}")
    with editing.edit_and_refresh(scene) as document:
        for index, point in enumerate(points):
            stroke.move_point(document, index, np.array(point[:2]))


def _parse_points(text: str) -> list[list[float]]:
    """Parse a JSON list of points. Parentheses are accepted too, so that `str()` of Python tuples works."""
    try:
        return _POINTS_ADAPTER.validate_python(json.loads(text.replace("(", "[").replace(")", "]")))
    except ValueError as error:
        raise SitesynthError(
            f"points must be a list such as [[10, 20], [30, 40]], got '{text[:_MAX_QUOTED_CHARACTERS]}'"
        ) from error
