"""The entries in the panel's lists: tables of the document, and the Blender objects that are layout meshes."""

from typing import Any

from ...blender.viewport import layout, state
from ...core.editor import entry_flags
from ...core.editor.document import delete_value, format_key_path, get_value, set_value
from ...core.editor.entry_flags import ENTRY_LISTS, HIDE_VIEWPORT_KEY, TITLE_KEY
from ...core.editor.entry_titles import get_entry_title
from ...core.editor.schema import KeyPath

_MESHES_KEY_PATH = ("layout", "meshes")


def list_entry_paths(scene: Any, list_name: str) -> list[KeyPath]:
    """Return the key paths of a list's entries. Mesh objects are numbered after the meshes of the document."""
    entry_paths = entry_flags.list_entry_paths(state.read_document(scene), list_name)
    return [*entry_paths, *_get_mesh_objects(scene)] if list_name == "layout" else entry_paths


def find_mesh_object(scene: Any, key_path: KeyPath) -> Any:
    """Return the Blender object that the entry stands for, or None if it is a table of the document."""
    return _get_mesh_objects(scene).get(key_path) if key_path[:2] == _MESHES_KEY_PATH else None


def sync_list_items(scene: Any) -> None:
    """Give each collection property of `scene.sitesynth.lists` one item for each of its entries."""
    layout.store_layout_names(scene)
    for list_name in ENTRY_LISTS:
        items = getattr(scene.sitesynth.lists, list_name)
        addresses = [format_key_path(key_path) for key_path in list_entry_paths(scene, list_name)]
        if [item.address for item in items] != addresses:
            items.clear()
            for address in addresses:
                items.add().address = address


def get_title(scene: Any, key_path: KeyPath) -> str:
    if mesh_object := find_mesh_object(scene, key_path):
        return mesh_object.name
    document = state.read_document(scene)
    return get_entry_title(document, key_path) if get_value(document, key_path) else ""


def set_title(scene: Any, key_path: KeyPath, title: str) -> None:
    """Rename an entry. An empty `title` restores the default one of a table."""
    if mesh_object := find_mesh_object(scene, key_path):
        mesh_object.name = title.strip() or mesh_object.name
    else:
        _store_entry_value(scene, (*key_path, TITLE_KEY), title.strip())


def get_flag(scene: Any, key_path: KeyPath, flag_key: str) -> bool:
    if not (mesh_object := find_mesh_object(scene, key_path)):
        return entry_flags.has_flag(state.read_document(scene), key_path, flag_key)
    return mesh_object.hide_get() if flag_key == HIDE_VIEWPORT_KEY else layout.is_mesh_excluded(mesh_object)


def set_flag(scene: Any, key_path: KeyPath, flag_key: str, is_set: bool) -> None:
    if not (mesh_object := find_mesh_object(scene, key_path)):
        _store_entry_value(scene, (*key_path, flag_key), is_set)
    elif flag_key == HIDE_VIEWPORT_KEY:
        mesh_object.hide_set(is_set)
    else:
        mesh_object[layout.EXCLUDED_PROPERTY] = is_set


def _get_mesh_objects(scene: Any) -> dict[KeyPath, Any]:
    stored_count = len(get_value(state.read_document(scene), _MESHES_KEY_PATH, ()))
    mesh_objects = enumerate(layout.list_layout_meshes(scene), stored_count)
    return {(*_MESHES_KEY_PATH, index): mesh_object for index, mesh_object in mesh_objects}


def _store_entry_value(scene: Any, key_path: KeyPath, value: str | bool) -> None:
    with state.edit_document(scene) as document:
        if value:
            set_value(document, key_path, value)
        else:
            delete_value(document, key_path)
