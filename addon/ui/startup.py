"""Deferred registration of the modules that need third-party libraries, which take about a second to import."""

import importlib
from contextlib import suppress
from types import ModuleType

import bpy

from ...common.errors import SitesynthError
from ..blender.viewport import DOCUMENT_PROPERTY, DRIVING_FRAME_PROPERTY

_DEFERRED_MODULES = (
    "properties.groups",
    "properties.driving",
    "properties.export",
    "properties.training",
    "thumbnails",
    "properties.model_picker",
    "panels.registration",
    "overlay.fisheye_objects",
    "overlay.rendered_frame",  # before the drawings, which it would cover
    "overlay.drawing",
    "gizmos.dimensions",
    "gizmos.sun",
    "handlers",
    "layout_updates",
)
_registered_modules: list[ModuleType] = []
error_message = ""
"""The error of the last call of `load_modules`, if it failed."""


def is_loaded() -> bool:
    return bool(_registered_modules)


def load_modules() -> None:
    """Import and register the deferred modules, unless they are loaded already."""
    global error_message
    if is_loaded():
        return
    try:
        modules = [importlib.import_module(f".{name}", __package__) for name in _DEFERRED_MODULES]
    except ImportError as error:
        error_message = (
            f"Cannot import a required library: {error}. Install the sitesynth extension zip for this platform, "
            "which bundles the libraries, and restart Blender"
        )
        raise SitesynthError(error_message) from error
    error_message = ""
    for module in modules:
        module.register()
        _registered_modules.append(module)


def schedule_load() -> None:
    """Call `load_modules` from a timer, because classes cannot be registered while a panel is drawn."""
    if not (is_loaded() or error_message or bpy.app.timers.is_registered(_try_load_modules)):
        bpy.app.timers.register(_try_load_modules)


def unload_modules() -> None:
    if bpy.app.timers.is_registered(_try_load_modules):
        bpy.app.timers.unregister(_try_load_modules)
    while _registered_modules:
        _registered_modules.pop().unregister()


@bpy.app.handlers.persistent
def on_load_post(*_: object) -> None:
    """Load the deferred modules if the opened file has a sitesynth scene."""
    if any(DOCUMENT_PROPERTY in scene or DRIVING_FRAME_PROPERTY in scene for scene in bpy.data.scenes):
        _try_load_modules()


def redraw_viewports(sidebar_only: bool = False) -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "PREFERENCES":  # it shows the installation of the training libraries
                area.tag_redraw()
            if area.type != "VIEW_3D":
                continue
            for region in area.regions:
                if region.type == "UI" or not sidebar_only:
                    region.tag_redraw()


def _try_load_modules() -> None:
    with suppress(SitesynthError):  # the header panel shows `error_message`
        load_modules()
    redraw_viewports()
