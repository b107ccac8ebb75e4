"""The Walkable property of mesh objects, and the updates that follow edits of layout meshes and pinned objects.

An update waits until the user has finished moving objects. The layout is rebuilt in a thread, and the panel keeps
the previous one meanwhile.
"""

from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import bpy
from bpy.app import handlers

from ...common.errors import SitesynthError
from ..blender.viewport import DOCUMENT_PROPERTY, layout, objects
from ..blender.viewport.mesh_snapshots import WALKABLE_PROPERTY, MeshSnapshot, is_walkable
from .actions import editing, layout_meshes
from .actions.steps import thread_pool

_UPDATE_DELAY_S = 0.25


class _Rebuild(NamedTuple):
    snapshot: MeshSnapshot
    future: Future[None]


_rebuild: _Rebuild | None = None


def register() -> None:
    bpy.types.Object.sitesynth_walkable = bpy.props.BoolProperty(
        name="Walkable",
        description="Let people and vehicles stand on this layout mesh, wherever its slope is at most 30 degrees",
        get=is_walkable,
        set=_set_walkable,
    )
    for handler_list, handler in _HANDLERS:
        handler_list.append(handler)


def unregister() -> None:
    for handler_list, handler in _HANDLERS:
        handler_list.remove(handler)
    if bpy.app.timers.is_registered(_update_scene):
        bpy.app.timers.unregister(_update_scene)
    del bpy.types.Object.sitesynth_walkable


def _set_walkable(obj: Any, value: bool) -> None:
    obj[WALKABLE_PROPERTY] = value
    _on_layout_change()


@handlers.persistent
def _on_layout_change(*_: object) -> None:
    layout.mark_snapshot_outdated()
    _schedule_update()


@handlers.persistent
def _on_depsgraph_update(scene: Any, depsgraph: Any) -> None:
    if DOCUMENT_PROPERTY not in scene:
        return
    changed_objects = {
        update.id.original
        for update in depsgraph.updates
        if isinstance(update.id, bpy.types.Object) and (update.is_updated_transform or update.is_updated_geometry)
    }
    if not changed_objects.isdisjoint(layout.list_layout_meshes(scene)):
        _on_layout_change()
    elif any(objects.MODEL_PROPERTY in obj for obj in changed_objects):
        _schedule_update()


def _schedule_update() -> None:
    """Call `_update_scene` once no edit has happened for `_UPDATE_DELAY_S`."""
    global _rebuild
    if bpy.app.background:  # timers never run there, and a pending one makes the bpy module hang at exit
        return
    _rebuild = None
    if bpy.app.timers.is_registered(_update_scene):
        bpy.app.timers.unregister(_update_scene)
    bpy.app.timers.register(_update_scene, first_interval=_UPDATE_DELAY_S)


def _update_scene() -> float | None:
    """Bring the layout and the pinned objects up to date, or return the seconds until the next attempt."""
    global _rebuild
    scene = bpy.context.scene
    if DOCUMENT_PROPERTY not in scene:
        return None
    if _is_transforming() or (_rebuild and not _rebuild.future.done()):
        return _UPDATE_DELAY_S
    with suppress(SitesynthError):  # the panel reports an invalid document or layout
        if layout.is_snapshot_outdated():
            if _rebuild is None:
                snapshot = layout.take_snapshot(scene)
                tables = layout_meshes.list_mesh_tables(scene, snapshot)
                _rebuild = _Rebuild(snapshot, thread_pool.submit(layout_meshes.prepare_mesh_geometry, tables))
                return _UPDATE_DELAY_S
            layout.hold_snapshot(scene, _rebuild.snapshot)
        _rebuild = None
        editing.refresh_terrain(scene)
    return None


def _is_transforming() -> bool:
    """Check for a running move, rotation or scaling, which would overwrite a change to an object's transform."""
    windows = bpy.context.window_manager.windows
    return any(operator.bl_idname.startswith("TRANSFORM") for window in windows for operator in window.modal_operators)


_HANDLERS = (
    (handlers.depsgraph_update_post, _on_depsgraph_update),
    (handlers.undo_post, _on_layout_change),
    (handlers.redo_post, _on_layout_change),
    (handlers.frame_change_post, _on_layout_change),
)
