"""The add-on's collections and datablocks in the user's scene, and helpers for scene units and transforms."""

from typing import Any

import bpy
import numpy as np

from ....common.arrays import Array, RgbImage
from ....common.images import encode_image
from ..datablocks import DatablockFactory

ROLE_PROPERTY = "sitesynth_role"
"""The custom property that marks a datablock as the add-on's. Each role has one collection per scene."""
SOURCE_PROPERTY = "sitesynth_source"
"""The custom property that identifies the data a datablock was built from, to detect when it is outdated."""

VIEW_ROLE = "view"
SPAWNED_ROLE = "spawned"
PINNED_ROLE = "pinned"
LAYOUT_MESHES_ROLE = "layout meshes"


class ManagedDatablocks(DatablockFactory):
    """Creates datablocks that are marked with `role`, and are saved with the user's `scene`."""

    def __init__(self, scene: Any, role: str) -> None:
        self.scene = scene
        self._role = role

    def create_datablock(self, collection_name: str, name: str, *arguments: Any, **options: Any) -> Any:
        datablock = super().create_datablock(collection_name, name, *arguments, **options)
        datablock[ROLE_PROPERTY] = self._role
        return datablock

    def add_object(self, name: str, data: Any) -> Any:
        """Create an object in the role's collection. Its name has no prefix."""
        obj = self.create_datablock("objects", name, data)
        obj.name = name
        ensure_collection(self.scene, self._role).objects.link(obj)
        return obj

    def add_packed_image(self, name: str, pixels: RgbImage) -> Any:
        """Create an image that is stored in the .blend as a JPEG. The first row of `pixels` is the top row."""
        image = self.create_datablock("images", name, 1, 1)
        content = encode_image(pixels, ".jpg")
        image.pack(data=content, data_len=len(content))
        image.source = "FILE"
        return image


def ensure_collection(scene: Any, role: str) -> Any:
    """Return the collection of `role`, creating it if necessary."""
    if collection := _find_collection(scene, role):
        return collection
    collection = ManagedDatablocks(scene, role).create_datablock("collections", role)
    scene.collection.children.link(collection)
    return collection


def list_role_objects(scene: Any, role: str) -> list[Any]:
    """Return all objects in the collection of `role`, including any that the user has put there."""
    collection = _find_collection(scene, role)
    return list(collection.all_objects) if collection else []


def list_view_objects(scene: Any, object_type: str) -> list[Any]:
    """Return the objects of `object_type`, such as "MESH", that the add-on has created in the view collection."""
    return [obj for obj in list_role_objects(scene, VIEW_ROLE) if obj.type == object_type and ROLE_PROPERTY in obj]


def remove_objects(objects: list[Any]) -> None:
    """Remove `objects` and the add-on's datablocks that become unused, except model meshes, which are reused."""
    view_data = {obj.data for obj in objects if obj.data and obj.data.get(ROLE_PROPERTY) == VIEW_ROLE}
    bpy.data.batch_remove([*objects, *view_data])
    remove_unused_datablocks()


def remove_unused_datablocks() -> None:
    """Remove the add-on's materials and images that have no users."""
    for datablocks in (bpy.data.materials, bpy.data.images):
        unused_datablocks = [
            datablock for datablock in datablocks if ROLE_PROPERTY in datablock and not datablock.users
        ]
        bpy.data.batch_remove(unused_datablocks)


def get_metres_per_unit(scene: Any) -> float:
    """Return the scene's unit scale, rounded to remove the float32 error."""
    unit_settings = scene.unit_settings
    return 1.0 if unit_settings.system == "NONE" else float(f"{unit_settings.scale_length:.6g}")


def compute_world_matrix(obj: Any) -> Array:
    """Compute the (4, 4) world matrix. `matrix_world` is outdated for an object that is hidden or has just moved."""
    if obj.constraints or obj.parent_type != "OBJECT":
        return np.array(obj.matrix_world, float)
    local_matrix = np.array(obj.matrix_basis, float)
    if not obj.parent:
        return local_matrix
    return compute_world_matrix(obj.parent) @ np.array(obj.matrix_parent_inverse, float) @ local_matrix


def _find_collection(scene: Any, role: str) -> Any:
    return next((child for child in scene.collection.children_recursive if child.get(ROLE_PROPERTY) == role), None)
