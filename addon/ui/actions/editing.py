"""Editing the document, and updating the properties and objects that are derived from it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import bpy

from ....common.errors import SitesynthError
from ...blender.viewport import camera, layout, managed_datablocks, objects, state
from ...core.editor import document as documents
from ...core.editor.document import Document
from ...core.editor.entry_flags import ENTRY_LISTS
from ...core.editor.entry_titles import replace_entry_references
from ...core.editor.partial_scene import PartialScene
from ...core.editor.schema import KeyPath
from .. import framing
from ..startup import redraw_viewports
from . import entries, jobs, photo, preload
from .steps import Steps, run_in_thread

_TEXTURED_LAYOUT_TABLES = ("camera", "layout", "backgrounds", "remove")
"""The tables that the textured layout depends on."""
_CALIBRATION_FILE_KEYS = ("name", "unit", "up")
"""The keys of the `camera` table that are valid only with `file`."""


@contextmanager
def edit_and_refresh(scene: Any) -> Iterator[Document]:
    """Yield a copy of the document. Unless the block raises, store it and refresh the scene."""
    with state.edit_document(scene) as document:
        yield document
    refresh_scene(scene)


def refresh_scene(scene: Any) -> None:
    """Update the collection properties, camera, photo and pinned objects of `scene` from its document."""
    _sync_collection_properties(scene.sitesynth, state.read_document(scene))
    entries.sync_list_items(scene)
    partial_scene = state.get_partial_scene(scene)
    camera.hide_result(scene)
    jobs.expire_result()
    photo.update_camera_and_photo(scene)
    update_imported_objects(scene, partial_scene)
    refresh_terrain(scene)
    preload.start_preloading()


def refresh_terrain(scene: Any) -> None:
    """Update what depends on the layout meshes: the pinned objects and the textured layout."""
    partial_scene = state.get_partial_scene(scene)
    if partial_scene.solved_camera:
        with suppress(SitesynthError):  # the Populate panel reports an object that is now above the horizon
            objects.update_pinned_objects(scene, partial_scene)
    _remove_stale_textured_layouts(scene, partial_scene)
    redraw_viewports()


def update_imported_objects(scene: Any, partial_scene: PartialScene) -> None:
    """Show the current settings and files of the imported models on their spawned and pinned objects."""
    with suppress(SitesynthError):  # the Populate panel reports a model that cannot be loaded
        model_names = {name for model in partial_scene.imported_models for name in model.build_entries()}
        objects.update_model_meshes(scene, partial_scene.library, model_names)


def require_step(scene: Any, step: str) -> PartialScene:
    """Return the partial scene if `step` is complete, or else raise the error of the first incomplete step."""
    bpy.context.evaluated_depsgraph_get()  # reports a script's pending edits of layout meshes
    if layout.is_snapshot_outdated():
        layout.discard_snapshot()
    if state.get_partial_scene(scene).get_step_error(step):
        state.invalidate_caches()  # the error may be about a file that has since been fixed
    partial_scene = state.get_partial_scene(scene)
    if partial_scene.get_step_error(step):
        blocking_step = partial_scene.find_first_incomplete_step()
        message = partial_scene.get_step_error_message(blocking_step)
        raise SitesynthError(
            f"{blocking_step.title()}: {replace_entry_references(message, partial_scene.stored_document)}"
        )
    return partial_scene


def resolve_path(filepath: str) -> str:
    """Return the normalized absolute form of a Blender path, which may start with "//" or "~"."""
    return os.path.normpath(Path(bpy.path.abspath(filepath)).expanduser().absolute())


def select_entry(scene: Any, key_path_text: str, step: str) -> None:
    scene.sitesynth.chosen = key_path_text
    scene.sitesynth.step = step
    redraw_viewports()


def toggle_entry_selection(scene: Any, key_path_text: str, step: str) -> None:
    select_entry(scene, "" if scene.sitesynth.chosen == key_path_text else key_path_text, step)


def remove_entry(scene: Any, key_path_text: str) -> None:
    """Remove an entry. If it was selected, its neighbour in the list is selected instead."""
    key_path = documents.parse_key_path(key_path_text)
    list_name = next((name for name in ENTRY_LISTS if key_path in entries.list_entry_paths(scene, name)), None)
    lists, index_property = scene.sitesynth.lists, f"active_{list_name}_index"
    was_selected = scene.sitesynth.chosen == key_path_text
    active_index = getattr(lists, index_property) if list_name and was_selected else None
    if mesh_object := entries.find_mesh_object(scene, key_path):
        remove_layout_mesh(scene, mesh_object.name)
    else:
        _delete_document_value(scene, key_path)
    if list_name:
        scene.sitesynth.chosen = ""
        if active_index is not None:
            setattr(lists, index_property, min(active_index, len(getattr(lists, list_name)) - 1))


def _delete_document_value(scene: Any, key_path: KeyPath) -> None:
    with edit_and_refresh(scene) as document:
        if documents.get_value(document, key_path) is None:
            raise SitesynthError(f"address must name an existing entry, got '{documents.format_key_path(key_path)}'")
        documents.delete_value(document, key_path)
        if key_path[:2] == ("camera", "file") and "file" not in document["camera"]:
            for key in _CALIBRATION_FILE_KEYS:
                documents.delete_value(document, ("camera", key))


def reverse_lane(scene: Any, key_path_text: str) -> None:
    with edit_and_refresh(scene) as document:
        lane = documents.get_value(document, documents.parse_key_path(key_path_text))
        if not (isinstance(lane, dict) and lane.get("heading") == "lane"):
            raise SitesynthError(f"address must name a lane, got '{key_path_text}'")
        lane["pixels" if "pixels" in lane else "world"].reverse()


def add_files(scene: Any, key_path_text: str, filepaths: list[str]) -> None:
    with edit_and_refresh(scene) as document:
        for filepath in filepaths:
            documents.append_value(document, documents.parse_key_path(key_path_text), resolve_path(filepath))


def apply_preset(scene: Any, name: str) -> None:
    with edit_and_refresh(scene) as document:
        documents.apply_preset(document, name)


def view_photo(context: Any, reframe: bool = True) -> None:
    require_step(context.scene, "background")
    refresh_scene(context.scene)
    framing.enter_camera_view(context, reframe)


def remove_layout_mesh(scene: Any, name: str) -> None:
    meshes_by_name = {mesh_object.name: mesh_object for mesh_object in layout.list_layout_meshes(scene)}
    if name not in meshes_by_name:
        raise SitesynthError(f"mesh must name a mesh of the layout, got '{name}'")
    layout.unlink_layout_mesh(scene, meshes_by_name[name])
    refresh_scene(scene)


def toggle_textured_layout(context: Any) -> Steps[None]:
    """Create the textured layout and orbit to show it, or remove it and return to the camera view."""
    scene = context.scene
    if textured_layouts := layout.list_textured_layouts(scene):
        managed_datablocks.remove_objects(textured_layouts)
        framing.enter_camera_view(context)
        return
    partial_scene = require_step(scene, "layout")
    textured_layout = yield from run_in_thread("Texturing", partial(layout.bake_textured_layout, partial_scene))
    layout_object = layout.create_textured_layout(scene, textured_layout)
    layout_object[managed_datablocks.SOURCE_PROPERTY] = _compute_layout_digest(partial_scene)
    framing.set_orbit_view(context, partial_scene)


def _remove_stale_textured_layouts(scene: Any, partial_scene: PartialScene) -> None:
    stale_objects = [
        layout_object
        for layout_object in layout.list_textured_layouts(scene)
        if layout_object.get(managed_datablocks.SOURCE_PROPERTY) != _compute_layout_digest(partial_scene)
    ]
    if stale_objects:
        managed_datablocks.remove_objects(stale_objects)


def _compute_layout_digest(partial_scene: PartialScene) -> str:
    return documents.compute_digest([partial_scene.document.get(name) for name in _TEXTURED_LAYOUT_TABLES])


def _sync_collection_properties(group: Any, document: Document) -> None:
    """Resize each collection property below `group` to the length of its list in `document`."""
    for rna_property in group.bl_rna.properties:
        key = rna_property.identifier
        if rna_property.type == "COLLECTION":
            collection = getattr(group, key)
            entry_count = len(documents.get_value(document, (*group.table_names, key), ()))
            while len(collection) > entry_count:
                collection.remove(entry_count)
            for index in range(len(collection), entry_count):
                collection.add().index = index
        elif rna_property.type == "POINTER" and key not in ("rna_type", "lists"):
            _sync_collection_properties(getattr(group, key), document)
