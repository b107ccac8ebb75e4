"""Dragging the height of the selected wall or box, or the width of the selected lane."""

from typing import Any

import numpy as np
from bpy_extras.view3d_utils import region_2d_to_origin_3d, region_2d_to_vector_3d

from ....common.errors import SitesynthError
from ...blender.viewport import DOCUMENT_PROPERTY, state
from ...blender.viewport.managed_datablocks import get_metres_per_unit
from ...core.editor.dimensions import DimensionHandle, find_dimension_handle
from ...core.editor.document import get_key_names, parse_key_path, set_value
from ...core.editor.schema import get_key_schema
from . import editing

_INCREMENT_M = 0.01
_SNAP_INCREMENT_M = 0.5
_LENGTH_DECIMALS = 2


def find_selected_handle(scene: Any) -> DimensionHandle | None:
    return find_dimension_handle(state.get_partial_scene(scene), parse_key_path(scene.sitesynth.chosen))


class DimensionDrag:
    """One drag. Mouse positions are in region pixels, and the length changes by as much as the mouse moves."""

    def __init__(self, context: Any, mouse_position: tuple[int, int]) -> None:
        if not (handle := find_selected_handle(context.scene)):
            raise SitesynthError("select a wall, a box or a lane first")
        self._handle = handle
        self._initial_document = context.scene[DOCUMENT_PROPERTY]
        if (mouse_length_m := self._compute_mouse_length(context, mouse_position)) is None:
            raise SitesynthError("the arrow points at the viewer; orbit the view, or enter the value in the panel")
        self._offset_m = handle.length_m - mouse_length_m

    def update_length(self, context: Any, mouse_position: tuple[int, int], snap: bool) -> str:
        """Store the length at `mouse_position`, and return it as text for the header."""
        if (mouse_length_m := self._compute_mouse_length(context, mouse_position)) is None:
            return ""
        key_path = self._handle.key_path
        increment_m = _SNAP_INCREMENT_M if snap else _INCREMENT_M
        length_m = max(round((mouse_length_m + self._offset_m) / increment_m), 1) * increment_m
        length_m = min(round(length_m, _LENGTH_DECIMALS), get_key_schema(*get_key_names(key_path)).maximum)
        with editing.edit_and_refresh(context.scene) as document:
            set_value(document, key_path, length_m)
        return f"{str(key_path[-1]).title()}: {length_m:.2f} m"

    def restore_length(self, scene: Any) -> None:
        scene[DOCUMENT_PROPERTY] = self._initial_document
        editing.refresh_scene(scene)

    def _compute_mouse_length(self, context: Any, mouse_position: tuple[int, int]) -> float | None:
        view = context.region, context.region_data, mouse_position
        ray_origin = np.array(region_2d_to_origin_3d(*view)) * get_metres_per_unit(context.scene)
        return self._handle.compute_length(ray_origin, np.array(region_2d_to_vector_3d(*view)))
