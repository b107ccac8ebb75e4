"""Storage of the document as JSON in a custom property of the scene, so that Blender saves it and can undo edits.

The JSON has the keys "format", "folder" (the directory of the .blend when it was written) and "document".
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import bpy

from ....common.errors import SitesynthError
from ...core.editor.document import Document, append_value, create_document, make_paths_relative, map_paths
from ...core.editor.partial_scene import PartialScene, clear_caches
from . import DOCUMENT_PROPERTY, layout, objects, scene_lighting

FORMAT_VERSION = 1

invalidation_count = 0
"""The number of calls of `invalidate_caches`, after each of which a referenced file may have changed."""


def read_document(scene: Any) -> Document:
    """Return the document with absolute paths. The result is cached: modify it only through `edit_document`."""
    return _decode_document(scene.get(DOCUMENT_PROPERTY, ""), bpy.data.filepath)


def write_document(scene: Any, document: Document, blend_path: str | None = None) -> None:
    """Store `document` with paths relative to `blend_path`, which defaults to the path of the open file.

    Pass `blend_path` when the file is about to be saved there. For an unsaved file, the paths remain absolute.
    """
    if blend_path is None:
        blend_path = bpy.data.filepath
    if DOCUMENT_PROPERTY not in scene:
        scene_lighting.enable_scene_lighting(scene)
    directory = ""
    if blend_path:
        directory = str(Path(blend_path).parent)
        document = make_paths_relative(document, Path(directory))
    scene[DOCUMENT_PROPERTY] = json.dumps({"format": FORMAT_VERSION, "folder": directory, "document": document})


@contextmanager
def edit_document(scene: Any) -> Iterator[Document]:
    """Yield a copy of the document, and store it unless the block raises.

    If the camera was edited, manually moved objects are anchored to their pixels in the previous camera.
    """
    document = deepcopy(read_document(scene))
    yield document
    is_camera_changed = document.get("camera") != read_document(scene).get("camera")
    if is_camera_changed and (previous_camera := get_partial_scene(scene).solved_camera):
        objects.anchor_to_pixels(scene, previous_camera)
    write_document(scene, document)


def get_partial_scene(scene: Any) -> PartialScene:
    """Return the document with the pinned objects, layout meshes and lights, but without a World that needs baking."""
    return compose_partial_scene(scene, {})


def bake_partial_scene(scene: Any) -> PartialScene:
    """Return the complete content of the scene file. It may render the World, so it is not for drawing code."""
    return compose_partial_scene(scene, scene_lighting.bake_lighting(scene))


def compose_partial_scene(scene: Any, baked_lighting: Document) -> PartialScene:
    """Return `get_partial_scene` with a result of `bake_lighting`. It is the same object until the scene changes."""
    entries_json = json.dumps(objects.list_pinned_entries(scene))
    meshes_json = layout.snapshot_layout_meshes(scene)
    lighting_json = json.dumps(baked_lighting | scene_lighting.snapshot_lighting(scene))
    property_json = scene.get(DOCUMENT_PROPERTY, "")
    return _build_partial_scene(property_json, bpy.data.filepath, entries_json, meshes_json, lighting_json)


def invalidate_caches() -> None:
    """Discard all cached results, so that referenced files are read again."""
    global invalidation_count
    invalidation_count += 1
    layout.discard_snapshot()
    _decode_document.cache_clear()
    _build_partial_scene.cache_clear()
    clear_caches()


@lru_cache(maxsize=4)
def _decode_document(property_json: str, blend_path: str) -> Document:
    if not property_json:
        return create_document()
    try:
        content = json.loads(property_json)
        if content["format"] > FORMAT_VERSION:
            raise SitesynthError(
                f"this .blend was saved by a newer sitesynth (format {content['format']}, supported: "
                f"{FORMAT_VERSION}); upgrade sitesynth"
            )
        saved_directory = content["folder"]
        current_directory = str(Path(blend_path).parent) if blend_path else saved_directory
        return map_paths(content["document"], lambda path: _resolve_path(path, current_directory, saved_directory))
    except (ValueError, KeyError, TypeError) as error:
        raise SitesynthError(
            f"the scene's custom property '{DOCUMENT_PROPERTY}' is damaged; use Scene > Reset"
        ) from error


def _resolve_path(path: str, current_directory: str, saved_directory: str) -> str:
    """Resolve `path` against the .blend's directory or, if the .blend has moved without it, the previous directory."""
    candidates = [os.path.normpath(Path(directory, path)) for directory in (current_directory, saved_directory)]
    return next((candidate for candidate in candidates if Path(candidate).exists()), candidates[0])


@lru_cache(maxsize=2)
def _build_partial_scene(
    property_json: str, blend_path: str, entries_json: str, meshes_json: str, lighting_json: str
) -> PartialScene:
    document = deepcopy(_decode_document(property_json, blend_path))
    if entries := json.loads(entries_json):
        document["objects"] = entries
    for mesh_table in json.loads(meshes_json):
        append_value(document, ("layout", "meshes"), mesh_table)
    scene_lighting.merge_lighting(document, json.loads(lighting_json))
    return PartialScene(document)
