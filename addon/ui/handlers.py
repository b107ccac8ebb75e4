"""Application handlers that keep the document and the viewport camera consistent on load, save and scene changes."""

from contextlib import suppress
from typing import Any

import bpy
from bpy.app import handlers

from ...common.errors import SitesynthError
from ..blender.viewport import DOCUMENT_PROPERTY, camera, state
from ..blender.viewport.managed_datablocks import get_metres_per_unit
from ..core.editor.document import Document
from .actions import detection_view, editing, entries, jobs, photo, preload
from .actions.drawing_session import DrawingSession

_ASPECT_PROBE_SIZE = (1, 1000)
"""An image so narrow that the width of its camera frame follows any change of the render aspect ratio."""
_documents_being_saved: dict[str, Document] = {}
_camera_dependencies: dict[str, tuple[float, float]] = {}
"""By scene name: the frame width and the unit scale at the last depsgraph update."""


def register() -> None:
    for handler_list, handler in _HANDLERS:
        handler_list.append(handler)
    _on_load_post()


def unregister() -> None:
    for handler_list, handler in _HANDLERS:
        handler_list.remove(handler)
    _on_load_pre()


def _list_document_scenes() -> list[Any]:
    return [scene for scene in bpy.data.scenes if DOCUMENT_PROPERTY in scene and not scene.library]


@handlers.persistent
def _on_load_pre(*_: object) -> None:
    DrawingSession.current = None
    jobs.terminate_jobs()
    detection_view.result_paths.clear()
    photo.discard_pending_builds()
    preload.stop_preloading()


@handlers.persistent
def _on_load_post(*_: object) -> None:
    state.invalidate_caches()
    for scene in _list_document_scenes():
        with suppress(SitesynthError):  # the header panel reports an unreadable document
            editing.refresh_scene(scene)


@handlers.persistent
def _on_undo_pre(*_: object) -> None:
    """End a running edit, since undo and redo free the data that it refers to."""
    jobs.terminate_edit()


@handlers.persistent
def _on_save_pre(blend_path: str, *_: object) -> None:
    """Make the paths of each document relative to the file that is about to be written."""
    for scene in _list_document_scenes():
        with suppress(SitesynthError):
            document = _documents_being_saved[scene.name] = state.read_document(scene)
            state.write_document(scene, document, blend_path)


@handlers.persistent
def _on_save_post(*_: object) -> None:
    """Make the paths relative to the open file again, which is another file after Save Copy or a failed save."""
    while _documents_being_saved:
        scene_name, document = _documents_being_saved.popitem()
        state.write_document(bpy.data.scenes[scene_name], document)


@handlers.persistent
def _on_depsgraph_update(scene: Any, *_: object) -> None:
    """Update the viewport camera if the render aspect ratio or the unit scale has changed."""
    dependencies = camera.compute_frame_width(scene, _ASPECT_PROBE_SIZE), get_metres_per_unit(scene)
    has_changed = dependencies != _camera_dependencies.get(scene.name, dependencies)
    _camera_dependencies[scene.name] = dependencies
    if has_changed and DOCUMENT_PROPERTY in scene and camera.find_camera(scene):
        with suppress(SitesynthError):
            camera.update_camera(scene, state.get_partial_scene(scene))


@handlers.persistent
def _sync_lists(scene: Any, *_: object) -> None:
    """Update the panel's lists, because layout meshes can be duplicated or deleted outside the panel."""
    if DOCUMENT_PROPERTY in scene and not scene.library:
        with suppress(SitesynthError):
            entries.sync_list_items(scene)


_HANDLERS = (
    (handlers.load_pre, _on_load_pre),
    (handlers.load_post, _on_load_post),
    (handlers.undo_pre, _on_undo_pre),
    (handlers.redo_pre, _on_undo_pre),
    (handlers.save_pre, _on_save_pre),
    (handlers.save_post, _on_save_post),
    (handlers.save_post_fail, _on_save_post),
    (handlers.depsgraph_update_post, _on_depsgraph_update),
    (handlers.depsgraph_update_post, _sync_lists),
)
