"""The state of an interactive drawing tool: its pending shape, the hovered point and the current drag."""

import time
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ....common.arrays import Array, Points2D
from ...blender.viewport import DOCUMENT_PROPERTY, state
from ...core.editor.document import format_key_path
from ...core.editor.drawing_tools import DrawingTool
from ...core.editor.strokes import Stroke, list_strokes
from ..framing import ScreenTransform
from . import drawing, editing

_PICK_RADIUS_PX = 10.0
_DRAG_THRESHOLD_PX = 3.0
_MAX_LIVE_UPDATE_SECONDS = 0.1
"""After a slower scene update, the rest of the drag is stored only when the mouse button is released."""
_MIN_SQUARED_LENGTH = 1e-9


class PointReference(NamedTuple):
    """A point of a stroke, or of the pending shape if `stroke` is None."""

    stroke: Stroke | None
    point_index: int


@dataclass
class _DragState:
    """The point on which the mouse button was pressed. It belongs to the pending shape if `stroke` is None."""

    stroke: Stroke | None
    point_index: int
    press_position: Array
    mouse_offset: Array
    """From the mouse to the point, so that the point does not jump when the drag starts."""
    has_moved: bool = False
    has_live_updates: bool = True


class DrawingSession:
    """One modal use of a drawing tool. If `tool` is None, the session only edits existing points.

    Attributes:
        current: The active session. A new session replaces it.
        pending_points: The points of the shape that is being drawn, in photo pixels.
        mouse_position: The last mouse position, in region pixels.
    """

    current: ClassVar["DrawingSession | None"] = None

    def __init__(self, scene: Any, step: str, tool: DrawingTool | None) -> None:
        drawing.activate_step(scene, step)
        self.step = step
        self.tool = tool
        self.pending_points: list[Array] = []
        self.mouse_position: Array | None = None
        self._drag: _DragState | None = None
        self._initial_document = scene[DOCUMENT_PROPERTY]
        self._document_at_press = scene[DOCUMENT_PROPERTY]
        DrawingSession.current = self

    @property
    def is_current(self) -> bool:
        return DrawingSession.current is self

    @property
    def hint(self) -> str:
        return self.tool.hint if self.tool else "Click an edge to insert a point"

    def close(self) -> None:
        DrawingSession.current = None

    def list_visible_strokes(self, context: Any) -> list[Stroke]:
        """Return the strokes of the step, with a dragged point at the mouse even if it is not stored yet."""
        strokes = list_strokes(state.get_partial_scene(context.scene), self.step)
        drag = self._drag
        if not (drag and drag.stroke and drag.has_moved):
            return strokes
        return [drag.stroke if stroke.handles == drag.stroke.handles else stroke for stroke in strokes]

    def get_pixels(self, stroke: Stroke | None) -> Points2D:
        """Return the (N, 2) photo pixels of `stroke`, or of the pending shape if it is None."""
        return stroke.pixels if stroke else np.array(self.pending_points)

    def find_hovered_point(self, context: Any) -> PointReference | None:
        """Return the nearest point within the pick radius. While a shape is pending, only its points count."""
        if self.mouse_position is None:
            return None
        transform = ScreenTransform.from_context(context)
        candidates: list[Stroke | None] = [None] if self.pending_points else [*self.list_visible_strokes(context)]
        nearest_point = None
        min_distance = _PICK_RADIUS_PX * context.preferences.system.ui_scale
        for stroke in candidates:
            distances = _compute_lengths(transform.photo_to_screen(self.get_pixels(stroke)) - self.mouse_position)
            if distances.min() <= min_distance:
                nearest_point, min_distance = PointReference(stroke, int(distances.argmin())), distances.min()
        return nearest_point

    def handle_press(self, context: Any) -> None:
        """Start dragging the hovered point, or else a new point of the pending shape or of the hovered edge."""
        assert self.mouse_position is not None
        self._document_at_press = context.scene[DOCUMENT_PROPERTY]
        transform = ScreenTransform.from_context(context)
        mouse_offset = np.zeros(2)
        if point := self.find_hovered_point(context):
            positions = transform.photo_to_screen(self.get_pixels(point.stroke))
            mouse_offset = positions[point.point_index] - self.mouse_position
        elif self.tool:
            self.pending_points.append(transform.screen_to_photo(self.mouse_position))
            point = PointReference(None, len(self.pending_points) - 1)
        elif not (point := self._insert_point_on_edge(context, self.mouse_position)):
            return
        self._drag = _DragState(point.stroke, point.point_index, self.mouse_position, mouse_offset)
        if point.stroke:
            context.scene.sitesynth.chosen = format_key_path(point.stroke.key_path)

    def handle_mouse_move(self, context: Any, x: int, y: int) -> None:
        """Record the mouse position, in region pixels, and move the dragged point."""
        previous_position = self.mouse_position
        self.mouse_position = np.array([x, y]) + 0.5
        drag = self._drag
        if not drag or (previous_position == self.mouse_position).all():
            return
        if not drag.has_moved and np.linalg.norm(self.mouse_position - drag.press_position) < _DRAG_THRESHOLD_PX:
            return
        drag.has_moved = True
        pixel = ScreenTransform.from_context(context).screen_to_photo(self.mouse_position + drag.mouse_offset)
        if not drag.stroke:
            self.pending_points[drag.point_index] = pixel
            return
        pixels = drag.stroke.pixels.astype(float)
        pixels[drag.point_index] = pixel
        drag.stroke = replace(drag.stroke, pixels=pixels)
        if drag.has_live_updates:
            start_time = time.perf_counter()
            _store_point(context.scene, drag.stroke, drag.point_index)
            drag.has_live_updates = time.perf_counter() - start_time < _MAX_LIVE_UPDATE_SECONDS

    def handle_release(self, context: Any) -> None:
        """End the drag, and commit the pending shape if it is full or was closed by a click on its first point."""
        drag, self._drag = self._drag, None
        if not drag:
            return
        if drag.stroke and drag.has_moved:
            _store_point(context.scene, drag.stroke, drag.point_index)
        tool = self.tool
        if not tool:
            return
        if drag.stroke and not drag.has_moved and tool.max_points > 1 and not tool.is_singleton:
            self.pending_points.append(drag.stroke.pixels[drag.point_index])  # start at a corner of another shape
        is_closing_click = tool.is_closed and drag.point_index == 0 and not drag.has_moved
        if len(self.pending_points) >= (tool.min_points if is_closing_click else tool.max_points):
            self.commit_stroke(context)

    def delete_point(self, context: Any) -> None:
        """Delete the hovered point, or else the last point of the pending shape."""
        stroke, point_index = self.find_hovered_point(context) or PointReference(None, -1)
        self._drag = None
        if stroke:
            with editing.edit_and_refresh(context.scene) as document:
                stroke.delete_point(document, point_index)
        elif self.pending_points:
            del self.pending_points[point_index]

    def commit_stroke(self, context: Any) -> None:
        """Add the pending shape to the document. Raise SitesynthError if it has too few points."""
        if self.tool and self.pending_points:
            drawing.add_strokes(context.scene, self.tool, [point.tolist() for point in self.pending_points])
            self.pending_points = []
            self._drag = None

    def commit_if_valid(self, context: Any) -> None:
        """Add the pending shape to the document if it has enough points."""
        if self.tool and len(self.pending_points) >= self.tool.min_points:
            self.commit_stroke(context)

    def cancel_drag(self, scene: Any) -> None:
        """Restore the document from before the current drag. Committed shapes are kept."""
        if self._drag:
            scene[DOCUMENT_PROPERTY] = self._document_at_press
            editing.refresh_scene(scene)

    def has_changed(self, scene: Any) -> bool:
        return scene[DOCUMENT_PROPERTY] != self._initial_document

    def _insert_point_on_edge(self, context: Any, position: Array) -> PointReference | None:
        """Insert a point into the first edge within the pick radius of `position`, and return it."""
        transform = ScreenTransform.from_context(context)
        for stroke in self.list_visible_strokes(context):
            if not stroke.has_variable_length:
                continue
            distances = _compute_edge_distances(transform.photo_to_screen(stroke.polyline), position)
            if distances.min() < _PICK_RADIUS_PX:
                with editing.edit_and_refresh(context.scene) as document:
                    stroke.insert_point(document, int(distances.argmin()) + 1, transform.screen_to_photo(position))
                return self.find_hovered_point(context)
        return None


def _store_point(scene: Any, stroke: Stroke, point_index: int) -> None:
    with editing.edit_and_refresh(scene) as document:
        stroke.move_point(document, point_index, stroke.pixels[point_index])


def _compute_edge_distances(polyline: Points2D, position: Array) -> Array:
    """Return the distance from `position` to each of the N - 1 edges of an (N, 2) polyline."""
    edges = np.diff(polyline, axis=0)
    offsets = position - polyline[:-1]
    squared_lengths = np.maximum((edges**2).sum(axis=1), _MIN_SQUARED_LENGTH)
    fractions = ((offsets * edges).sum(axis=1) / squared_lengths).clip(0, 1)
    return _compute_lengths(offsets - fractions[:, None] * edges)


def _compute_lengths(vectors: Points2D) -> Array:
    """Return the lengths of (N, 2) vectors, with infinity for the NaN of a point behind the camera."""
    return np.nan_to_num(np.linalg.norm(vectors, axis=1), nan=np.inf)
