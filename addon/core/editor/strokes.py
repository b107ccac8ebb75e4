"""Strokes: the shapes of a document as editable points on the photo."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from ....common.arrays import Array, Points2D
from ....common.errors import SitesynthError
from ..geometry import ground_plane
from ..geometry.camera import Camera
from ..site.layout.terrain import FLAT_TERRAIN, Terrain
from .calibration_methods import CALIBRATION_METHODS, get_calibration_method, set_calibration_method
from .document import Document, append_value, delete_value, get_key_names, get_value, set_value
from .drawing_tools import DRAWING_TOOLS, REFERENCE_KEY_PATH, REFERENCE_TOOL, DrawingTool
from .entry_flags import HIDE_VIEWPORT_KEY, has_flag
from .partial_scene import PartialScene
from .schema import KeyPath

_DEFAULT_POPULATION_COUNTS = {"car": (2, 10), "person": (1, 5)}
"""The count range of the population that is added with the first region of a category."""
_COORDINATE_DECIMALS = 2
_FISHEYE_REFERENCE_DISTANCE_FACTOR = 1.2
"""The default distance of the reference figures from a fisheye, in camera heights."""
_REFERENCE_ROW_FRACTION = 0.45
"""The default row of the reference figures, from the top of the visible ground (0) to the image bottom (1)."""


class Handle(NamedTuple):
    """The location of a point in a document: the key path of a list of numbers, and the offset of its x."""

    key_path: KeyPath
    offset: int = 0


@dataclass(frozen=True, eq=False)
class Stroke:
    """The points of one shape.

    Attributes:
        key_path: The value that is deleted with the stroke.
        handles: The location of each point in the document.
        pixels: (N, 2) positions on the photo. NaN for a point behind the camera.
        camera: Set if the document stores the points as ground coordinates in metres.
        has_variable_length: Whether points can be inserted and deleted.
        terrain: The surface on which ground coordinates lie.
    """

    tool: DrawingTool
    key_path: KeyPath
    handles: Sequence[Handle]
    pixels: Points2D
    camera: Camera | None = None
    has_variable_length: bool = False
    terrain: Terrain = FLAT_TERRAIN

    @property
    def polyline(self) -> Points2D:
        """The outline in pixels. That of a closed shape ends with its first point."""
        if self.handles[-1].offset:  # opposite corners of an axis-aligned box
            (left, top), (right, bottom) = self.pixels
            return np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])
        return np.vstack([self.pixels, self.pixels[:1]]) if self.tool.is_closed else self.pixels

    def move_point(self, document: Document, index: int, pixel: Array) -> None:
        key_path, offset = self.handles[index]
        coordinates = list(get_value(document, key_path, ()))
        coordinates[offset : offset + 2] = self._serialize_point(pixel)
        set_value(document, key_path, coordinates)

    def insert_point(self, document: Document, index: int, pixel: Array) -> None:
        points = get_value(document, self.handles[0].key_path[:-1])
        points.insert(index, self._serialize_point(pixel))

    def delete_point(self, document: Document, index: int) -> None:
        """Delete a point, or the whole stroke if it would be left with too few."""
        if self.has_variable_length and len(self.handles) > self.tool.min_points:
            delete_value(document, self.handles[index].key_path)
        else:
            delete_value(document, self.key_path)

    def _serialize_point(self, pixel: Array) -> list[float]:
        point = self.terrain.backproject_points(self.camera, pixel[None])[0] if self.camera else pixel
        return np.round(point, _COORDINATE_DECIMALS).tolist()


def add_stroke(document: Document, tool: DrawingTool, points: Sequence[Sequence[float]]) -> KeyPath:
    """Add a shape to `document`, and return the key path of its entry.

    A calibration tool also activates its method, and the first region of a category also adds a population.

    Args:
        points: [u, v] in pixels. A calibration point may be followed by its world x, y and z in metres.
    """
    if not tool.min_points <= len(points) <= tool.max_points:
        expected_count = tool.min_points if tool.has_fixed_point_count else f"at least {tool.min_points}"
        raise SitesynthError(f"{tool.label} needs {expected_count} points, got {len(points)}")
    if tool.step == "camera":
        method = str(tool.key_path[1])
        if method in CALIBRATION_METHODS and method != get_calibration_method(document):
            set_calibration_method(document, method)

    pixels = np.round([point[:2] for point in points], _COORDINATE_DECIMALS).tolist()
    if tool.entry_defaults is None:
        if tool.max_points > 1:
            return append_value(document, tool.key_path, pixels)
        world_position = [*points[0][2:], 0, 0, 0][:3]
        return append_value(document, tool.key_path, [*pixels[0], *world_position])

    entry = deepcopy(tool.entry_defaults)
    if tool.is_singleton:
        entry |= {key: value for key, value in get_value(document, tool.key_path, {}).items() if key != "world"}
        entry.pop(HIDE_VIEWPORT_KEY, None)
        set_value(document, tool.key_path, entry | {"pixels": pixels})
        return tool.key_path
    if tool.step == "ground map":
        (category,) = entry.get("categories", ["car"])
        _ensure_population(document, category)
    return append_value(document, tool.key_path, entry | {"pixels": pixels})


def iter_entries(document: Document, step: str) -> Iterator[tuple[KeyPath, DrawingTool]]:
    """Yield the key path of each drawn entry of `step`, with the tool that creates such an entry."""
    for key_path in dict.fromkeys(tool.key_path for tool in DRAWING_TOOLS.values() if tool.step == step):
        if not (value := get_value(document, key_path)):
            continue
        if isinstance(value, dict):
            yield key_path, find_entry_tool(document, key_path)
        else:
            for index in range(len(value)):
                yield (*key_path, index), find_entry_tool(document, (*key_path, index))


def find_entry_tool(document: Document, entry_path: KeyPath) -> DrawingTool:
    """Return the most specific tool that creates an entry like the one at `entry_path`."""
    entry, key_path = get_value(document, entry_path), tuple(get_key_names(entry_path))
    tools = (tool for tool in reversed(DRAWING_TOOLS.values()) if tool.key_path == key_path)
    return next(tool for tool in tools if _is_entry_of_tool(entry, tool))


def list_strokes(partial_scene: PartialScene, step: str) -> list[Stroke]:
    """Return the visible strokes of `step`. Those in world coordinates are omitted until the camera is solved."""
    document, camera = partial_scene.stored_document, partial_scene.solved_camera
    strokes = [
        stroke
        for key_path, tool in iter_entries(document, step)
        if not has_flag(document, key_path, HIDE_VIEWPORT_KEY)
        for stroke in _iter_entry_strokes(document, key_path, tool, camera, partial_scene.terrain)
    ]
    if camera and step == "camera":
        strokes.append(build_reference_stroke(document, camera))
    return strokes


def build_reference_stroke(document: Document, camera: Camera) -> Stroke:
    """Return the position of the reference figures: the stored pixel, or else the middle of the visible ground."""
    ground_outline = camera.project_points(
        FLAT_TERRAIN.to_world(shapely.get_coordinates(ground_plane.compute_visible_ground(camera)))
    )
    top_row = max(np.nanmin(ground_outline[:, 1]), 0)
    width, height = camera.size
    default_pixel = width / 2, top_row + _REFERENCE_ROW_FRACTION * (height - top_row)
    if camera.fisheye:  # the middle may be right below the camera, where a figure's height does not show
        heading = np.radians(camera.heading)
        offset = _FISHEYE_REFERENCE_DISTANCE_FACTOR * camera.position[2] * np.array([np.cos(heading), np.sin(heading)])
        default_pixel = tuple(camera.project_points((*camera.position[:2] + offset, 0)))
    pixel = get_value(document, REFERENCE_KEY_PATH, default_pixel)
    return Stroke(REFERENCE_TOOL, REFERENCE_KEY_PATH, [Handle(REFERENCE_KEY_PATH)], np.array([pixel]))


def _ensure_population(document: Document, category: str) -> None:
    if all(population["category"] != category for population in document.get("populations", ())):
        population = {"category": category, "count": list(_DEFAULT_POPULATION_COUNTS[category])}
        append_value(document, ("populations",), population)


def _is_entry_of_tool(entry: Any, tool: DrawingTool) -> bool:
    """Return whether `entry` has the tool's default keys, with equal values unless they are numbers."""
    return all(
        key in entry if isinstance(default, float) else entry.get(key) == default
        for key, default in (tool.entry_defaults or {}).items()
    )


def _iter_entry_strokes(
    document: Document, key_path: KeyPath, tool: DrawingTool, camera: Camera | None, terrain: Terrain
) -> Iterator[Stroke]:
    if tool.entry_defaults is None:
        point_paths = [key_path] if tool.max_points == 1 else [(*key_path, 0), (*key_path, 1)]
        pixels = np.array([get_value(document, point_path)[:2] for point_path in point_paths])
        yield Stroke(tool, key_path, [Handle(point_path) for point_path in point_paths], pixels)
        return

    def build_outline_stroke(key: str, pixels: Points2D, ground_camera: Camera | None) -> Stroke:
        handles = [Handle((*key_path, key, index)) for index in range(len(pixels))]
        return Stroke(tool, key_path, handles, pixels, ground_camera, not tool.has_fixed_point_count, terrain)

    entry = get_value(document, key_path)
    if "pixels" in entry:
        yield build_outline_stroke("pixels", np.array(entry["pixels"], float), None)
    if "world" in entry and camera:
        yield build_outline_stroke(
            "world", camera.project_points(terrain.to_world(np.array(entry["world"], float))), camera
        )
    boxes = entry.get("boxes", ())
    for index, box in enumerate(boxes):
        box_path = (*key_path, "boxes", index)
        handles = [Handle(box_path, 0), Handle(box_path, 2)]
        yield Stroke(tool, box_path if len(boxes) > 1 else key_path, handles, np.reshape(box, (2, 2)))
    if "foot" in entry:
        base_path = (*key_path, "foot")
        yield Stroke(tool, base_path, [Handle(base_path)], np.array([entry["foot"]]))
