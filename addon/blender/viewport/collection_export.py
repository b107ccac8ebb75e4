"""Export of a user's collection to .blend model files, which a `[[models]]` table can reference."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy

from ....common.errors import SitesynthError
from .managed_datablocks import ROLE_PROPERTY

_MANIFEST_NAME = ".sitesynth"
"""Lists the files of the previous export, which are the only ones that the next export deletes."""
_GEOMETRY_TYPES = {"MESH", "CURVE", "SURFACE", "META", "FONT"}


class CollectionExport:
    """Replaces the exported files in `directory`, and keeps the previous ones for as long as this object exists."""

    def __init__(self, directory: Path, new_paths: list[Path]) -> None:
        self.directory = directory
        self._backup_directory = tempfile.TemporaryDirectory(prefix="sitesynth-")
        self._backup_paths = [
            Path(shutil.copy2(path, self._backup_directory.name)) for path in _list_exported_files(directory)
        ]
        _replace_exported_files(directory, new_paths)

    def revert(self) -> None:
        """Restore the previous export. If there was none, remove the directories that this one created."""
        _replace_exported_files(self.directory, self._backup_paths)
        if not self._backup_paths:
            (self.directory / _MANIFEST_NAME).unlink()
            with suppress(OSError):  # a directory that has other files stays
                self.directory.rmdir()
                self.directory.parent.rmdir()


def export_collection(collection: Any) -> CollectionExport:
    """Write one file for each top-level object with its children, and one for each child collection.

    The output directory is `<.blend name>-models/<collection name>`, next to the open file.

    Raises:
        SitesynthError: If the open file or a painted texture is unsaved, the collection has no geometry, or the
            directory exists and is not a previous export.
    """
    if not bpy.data.filepath:
        raise SitesynthError("save the .blend first: the models are exported to a directory next to it")
    objects_by_model = _group_objects_by_model(collection)
    if not objects_by_model:
        raise SitesynthError(f"collection '{collection.name}' has no mesh, other than objects created by sitesynth")
    _check_images_saved([obj for objects in objects_by_model.values() for obj in objects])

    blend_path = Path(bpy.data.filepath)
    output_directory = blend_path.with_name(f"{blend_path.stem}-models") / bpy.path.clean_name(collection.name)
    if output_directory.exists() and not (output_directory / _MANIFEST_NAME).exists():
        raise SitesynthError(f"{output_directory}: the directory contains other files; rename it or the collection")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, objects in objects_by_model.items():
            _write_blend_file(objects, Path(temporary_directory, f"{bpy.path.clean_name(name)}.blend"))
        return CollectionExport(output_directory, list(Path(temporary_directory).iterdir()))


def _group_objects_by_model(collection: Any) -> dict[str, list[Any]]:
    members = set(collection.objects)
    groups = {obj.name: [obj, *obj.children_recursive] for obj in members if obj.parent not in members}
    groups |= {child.name: list(child.all_objects) for child in collection.children}
    return {name: objects for name, objects in groups.items() if any(map(_is_user_geometry, objects))}


def _is_user_geometry(obj: Any) -> bool:
    return ROLE_PROPERTY not in obj and (obj.type in _GEOMETRY_TYPES or obj.instance_collection is not None)


def _check_images_saved(objects: list[Any]) -> None:
    """Raise SitesynthError if `objects` use an image with unsaved pixels, which a .blend file does not store."""
    modified_images = [image for image in bpy.data.images if image.is_dirty]
    users_by_datablock = bpy.data.user_map() if modified_images else {}
    for image in modified_images:
        dependents = [image]
        for datablock in dependents:
            users = users_by_datablock[datablock]
            dependents += [user for user in users if user not in dependents and not isinstance(user, bpy.types.Scene)]
        if not set(dependents).isdisjoint(objects):
            raise SitesynthError(f"image '{image.name}' has unsaved changes; save or pack it first")


def _write_blend_file(objects: list[Any], path: Path) -> None:
    scene = bpy.data.scenes.new("model")
    try:
        for obj in objects:
            scene.collection.objects.link(obj)
        scene.view_layers[0].update()  # Blender crashes when it writes a scene with an outdated view layer
        bpy.data.libraries.write(str(path), {scene}, path_remap="ABSOLUTE", compress=True)
    finally:
        bpy.data.scenes.remove(scene)


def _list_exported_files(directory: Path) -> list[Path]:
    """Return the existing files that the directory's manifest lists."""
    manifest_path = directory / _MANIFEST_NAME
    names = manifest_path.read_text(encoding="utf-8").splitlines() if manifest_path.exists() else []
    return [path for name in names if (path := directory / Path(name).name).is_file()]


def _replace_exported_files(output_directory: Path, new_paths: list[Path]) -> None:
    """Delete the files in the directory's manifest, and copy `new_paths` into it."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in _list_exported_files(output_directory):
        path.unlink()
    (output_directory / _MANIFEST_NAME).write_text("\n".join(path.name for path in new_paths), encoding="utf-8")
    for path in new_paths:
        shutil.copyfile(path, output_directory / path.name)
