"""Preview icons of models. Each is blank at first, and a thread draws one at a time while Blender is idle."""

from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import bpy
import bpy.utils.previews
import cv2

from ...assets.library import AssetLibrary, LibraryEntry
from ...common.arrays import Array
from ...common.errors import SitesynthError
from ..core.editor.model_icons import render_model_icon
from .actions.steps import thread_pool
from .startup import redraw_viewports

_IMAGE_SIDE_PX = 128
_ICON_SIDE_PX = 32
_RENDER_INTERVAL_SECONDS = 0.02
_BUSY_DELAY_SECONDS = 0.5

_previews: Any = None
_requested_entries: dict[str, LibraryEntry] = {}
"""By model name. A model that was imported again has another entry, and is drawn again."""
_pending_libraries: dict[str, AssetLibrary] = {}
"""By the name of each model that is yet to be drawn."""
_running_renders: dict[str, Future[Array]] = {}
"""By model name. It has at most one entry."""


def register() -> None:
    global _previews
    _previews = bpy.utils.previews.new()


def unregister() -> None:
    if bpy.app.timers.is_registered(_render_next_thumbnail):
        bpy.app.timers.unregister(_render_next_thumbnail)
    _requested_entries.clear()
    _pending_libraries.clear()
    _running_renders.clear()
    bpy.utils.previews.remove(_previews)


def request_thumbnail(library: AssetLibrary, model_name: str) -> Any:
    """Return the ImagePreview of a model, and schedule its drawing unless it is up to date."""
    if _requested_entries.get(model_name) is not library.entries[model_name]:
        _requested_entries[model_name] = library.entries[model_name]
        _pending_libraries[model_name] = library
    if _pending_libraries and not bpy.app.timers.is_registered(_render_next_thumbnail):
        bpy.app.timers.register(_render_next_thumbnail)
    if model_name not in _previews:
        preview = _previews.new(model_name)
        preview.image_size = _IMAGE_SIDE_PX, _IMAGE_SIDE_PX
        preview.icon_size = _ICON_SIDE_PX, _ICON_SIDE_PX
    return _previews[model_name]


def _render_next_thumbnail() -> float | None:
    """Show a finished thumbnail and start the next. Return the seconds until the next call, or None to stop."""
    if not all(future.done() for future in _running_renders.values()):
        return _RENDER_INTERVAL_SECONDS
    if _running_renders:
        _show_thumbnail(*_running_renders.popitem())
    if not _pending_libraries:
        return None
    if any(window.modal_operators for window in bpy.context.window_manager.windows):
        return _BUSY_DELAY_SECONDS  # drawing would make a drag stutter
    model_name = next(iter(_pending_libraries))
    library = _pending_libraries.pop(model_name)
    _running_renders[model_name] = thread_pool.submit(lambda: render_model_icon(library[model_name], _IMAGE_SIDE_PX))
    return _RENDER_INTERVAL_SECONDS


def _show_thumbnail(model_name: str, future: Future[Array]) -> None:
    preview = _previews[model_name]
    with suppress(SitesynthError):  # the Populate panel reports a model that cannot be loaded
        image = future.result()[::-1]  # Blender stores the bottom row first
        preview.image_pixels_float.foreach_set(image.ravel())
        icon = cv2.resize(image, (_ICON_SIDE_PX, _ICON_SIDE_PX), interpolation=cv2.INTER_AREA)
        preview.icon_pixels_float.foreach_set(icon.ravel())
    redraw_viewports(sidebar_only=True)
