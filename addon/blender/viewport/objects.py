"""Library models as Blender objects.

Spawned objects preview one random frame. Pinned objects appear in every frame, and each corresponds to an entry, which
is one `[[objects]]` table of the scene file.
"""

import json
from collections.abc import Container, Iterable
from dataclasses import astuple
from typing import Any

import bpy
import numpy as np
from pydantic import TypeAdapter

from ....assets.library import AssetLibrary, ModelKey
from ....common.arrays import round_values
from ...core.config.schema import FixedObjectConfig
from ...core.editor.document import Document
from ...core.editor.partial_scene import PartialScene
from ...core.geometry.camera import Camera, rotation_from_euler_zyx
from ...core.site.frame_spec import GroundContact, Instance, MaterialSpec, to_vector
from ...core.site.grounding import MAX_CONTACT_GAP_M, ground_instance
from ..model_meshes import add_model_mesh
from .managed_datablocks import (
    PINNED_ROLE,
    ROLE_PROPERTY,
    SOURCE_PROPERTY,
    SPAWNED_ROLE,
    ManagedDatablocks,
    compute_world_matrix,
    ensure_collection,
    get_metres_per_unit,
    list_role_objects,
    remove_objects,
    remove_unused_datablocks,
)
from .materials import compute_model_digest, ensure_viewport_material

MODEL_PROPERTY = "sitesynth_model"
_ENTRY_PROPERTY = "sitesynth_entry"
"""The JSON of [entry, `serialize_object` at the time it was stored]. The entry is valid until the object moves."""
_CONTACT_PROPERTY = "sitesynth_contact"
"""The JSON of the `GroundContact` that the transform and the mesh include, and that an entry leaves out."""
_ORDER_PROPERTY = "sitesynth_order"
_PAINT_PROPERTY = "sitesynth_paint"
"""The JSON of the object's MaterialSpec, which is applied again when its model changes."""
_PAINT_ADAPTER = TypeAdapter(MaterialSpec)
_PINNED_PAINT = MaterialSpec((0.9, 0.25, 0.02), (0.05, 0.08, 0.2))
_MIN_UPRIGHT_COSINE = 0.999
_ENTRY_DECIMALS = 3


def prepare_instance(scene: Any, library: AssetLibrary, instance: Instance) -> None:
    """Create the mesh and the materials of `instance`, after which adding its object is quick."""
    datablocks = ManagedDatablocks(scene, SPAWNED_ROLE)
    _ensure_mesh(datablocks, library, instance.model_key)
    for material in library[instance.model].materials:
        if material.paint_slot:
            ensure_viewport_material(datablocks, library, material, instance.material)


def spawn_objects(scene: Any, library: AssetLibrary, instances: Iterable[Instance]) -> None:
    """Replace the spawned objects with `instances`."""
    previous_objects = list_spawned_objects(scene)
    for instance in instances:
        _add_object(scene, SPAWNED_ROLE, library, instance)
    remove_objects(previous_objects)


def update_model_meshes(scene: Any, library: AssetLibrary, model_names: Container[str]) -> None:
    """Rebuild each spawned or pinned object whose model is one of `model_names` and has changed."""
    for role, role_objects in ((SPAWNED_ROLE, list_spawned_objects(scene)), (PINNED_ROLE, list_pinned_objects(scene))):
        datablocks = ManagedDatablocks(scene, role)
        for obj in role_objects:
            if obj[MODEL_PROPERTY] in model_names:
                _update_mesh(obj, datablocks, library)


def list_spawned_objects(scene: Any) -> list[Any]:
    return [obj for obj in list_role_objects(scene, SPAWNED_ROLE) if MODEL_PROPERTY in obj]


def list_pinned_objects(scene: Any) -> list[Any]:
    """Return the pinned objects in the order of their entries."""
    pinned_objects = [obj for obj in list_role_objects(scene, PINNED_ROLE) if MODEL_PROPERTY in obj]
    return sorted(pinned_objects, key=lambda obj: (obj.get(_ORDER_PROPERTY, 0), obj.name))


def list_pinned_entries(scene: Any) -> list[Document]:
    return [_get_entry(scene, obj) for obj in list_pinned_objects(scene)]


def pin_object(scene: Any, obj: Any) -> None:
    """Make `obj` the last pinned object."""
    max_order = max((pinned.get(_ORDER_PROPERTY, 0) for pinned in list_pinned_objects(scene)), default=0)
    obj[_ORDER_PROPERTY] = max_order + 1
    move_to_collection(scene, obj, PINNED_ROLE)


def move_to_collection(scene: Any, obj: Any, role: str) -> None:
    """Move `obj` between the add-on's collections. It remains in the user's collections."""
    for collection in obj.users_collection:
        if ROLE_PROPERTY in collection:
            collection.objects.unlink(obj)
    ensure_collection(scene, role).objects.link(obj)


def add_pinned_object(scene: Any, partial_scene: PartialScene, entry: Document) -> Any:
    """Create a pinned object. `list_pinned_entries` returns `entry` unchanged until the object is moved."""
    obj = _add_object(scene, PINNED_ROLE, partial_scene.library, _build_instance(entry, partial_scene))
    _store_entry(scene, obj, entry)
    pin_object(scene, obj)
    return obj


def anchor_to_pixels(scene: Any, camera: Camera) -> None:
    """Convert the entries of manually moved objects from world to pixel positions. Call it before `camera` changes."""
    for obj in list_pinned_objects(scene):
        entry = serialize_object(scene, obj)
        if entry != _get_entry(scene, obj):
            continue
        pixel = camera.project_points([*entry.pop("world"), _get_contact(obj).height])
        if np.isfinite(pixel).all():
            _store_entry(scene, obj, entry | {"pixel": round_values(pixel, _ENTRY_DECIMALS)})


def update_pinned_objects(scene: Any, partial_scene: PartialScene) -> None:
    """Stand the pinned objects on the terrain, and move those with a pixel position to the point at that pixel."""
    for obj in list_pinned_objects(scene):
        entry = _get_entry(scene, obj)
        instance = _build_instance(entry, partial_scene)
        is_contact_changed = instance.contact != _get_contact(obj)
        current_height = _get_contact(obj).height + entry.get("base", 0)
        if is_contact_changed and abs(current_height - instance.contact.height) < MAX_CONTACT_GAP_M:
            entry.pop("base", None)  # the user has already put the object on the surface, as by snapping
            instance = _build_instance(entry, partial_scene)
        is_displaced = not np.allclose(
            compute_world_matrix(obj)[:3, 3] * get_metres_per_unit(scene), instance.position, atol=1e-3
        )
        if not (is_contact_changed or is_displaced):
            continue
        is_slope_changed = instance.contact.foot_slope != _get_contact(obj).foot_slope
        is_anchored = entry != serialize_object(scene, obj)
        _set_transform(scene, obj, instance)
        if is_anchored:
            _store_entry(scene, obj, entry)
        if is_slope_changed and instance.model in partial_scene.library.entries:
            _update_mesh(obj, ManagedDatablocks(scene, PINNED_ROLE), partial_scene.library)


def is_upright(obj: Any) -> bool:
    """Return whether `obj` is not mirrored, and tilted only by the terrain. An entry has only a Z rotation."""
    linear_transform = compute_world_matrix(obj)[:3, :3]
    z_axis, contact = linear_transform[:, 2], _get_contact(obj)
    yaw_rad = np.arctan2(linear_transform[1, 0], linear_transform[0, 0])
    expected_z_axis = rotation_from_euler_zyx(yaw_rad, *np.radians([-contact.pitch, contact.roll]))[:, 2]
    return bool(
        z_axis @ expected_z_axis > _MIN_UPRIGHT_COSINE * np.linalg.norm(z_axis) and np.linalg.det(linear_transform) > 0
    )


def serialize_object(scene: Any, obj: Any) -> Document:
    """Build an entry from the object's current transform, with a world position in metres and a yaw in degrees."""
    matrix = compute_world_matrix(obj) * get_metres_per_unit(scene)
    x, y, base_height = round_values(matrix[:3, 3] - (0, 0, _get_contact(obj).height), _ENTRY_DECIMALS)
    (yaw_deg,) = round_values(np.degrees(np.arctan2(matrix[1:2, 0], matrix[:1, 0])) % 360, _ENTRY_DECIMALS)
    scale = round_values(np.linalg.norm(matrix[:3, :3], axis=0), _ENTRY_DECIMALS)
    entry = {"model": obj[MODEL_PROPERTY], "world": [x, y], "yaw": yaw_deg, "scale": scale}
    if base_height:
        entry["base"] = base_height
    return entry


def _get_entry(scene: Any, obj: Any) -> Document:
    """Return the stored entry or, if the object has moved since it was stored, the current transform."""
    current_state = serialize_object(scene, obj)
    stored_entry, stored_state = json.loads(obj.get(_ENTRY_PROPERTY, "[null, null]"))
    return stored_entry if stored_state == current_state else current_state


def _store_entry(scene: Any, obj: Any, entry: Document) -> None:
    obj[_ENTRY_PROPERTY] = json.dumps([entry, serialize_object(scene, obj)])


def _get_contact(obj: Any) -> GroundContact:
    if _CONTACT_PROPERTY not in obj:
        return GroundContact()
    height, pitch, roll, (forward_slope, left_slope) = json.loads(obj[_CONTACT_PROPERTY])
    return GroundContact(height, pitch, roll, (forward_slope, left_slope))


def _build_instance(entry: Document, partial_scene: PartialScene) -> Instance:
    config, terrain = FixedObjectConfig.from_layers(entry), partial_scene.terrain
    ground_xy = (
        terrain.backproject_points(partial_scene.camera, np.array([config.pixel]))[0]
        if config.pixel
        else np.array(config.world)
    )
    position = to_vector(np.append(ground_xy, config.base))
    instance = Instance(0, config.model, None, position, config.yaw, config.scale, _PINNED_PAINT)
    if terrain.is_flat or config.model not in partial_scene.library.entries:
        return instance
    return ground_instance(instance, terrain, partial_scene.library)


def _add_object(scene: Any, role: str, library: AssetLibrary, instance: Instance) -> Any:
    datablocks = ManagedDatablocks(scene, role)
    obj = datablocks.add_object(instance.model, _ensure_mesh(datablocks, library, instance.model_key))
    obj[MODEL_PROPERTY] = instance.model
    obj.lock_rotation = (True, True, False)  # an entry can only express a rotation about the Z axis
    _set_transform(scene, obj, instance)
    _assign_paint(obj, datablocks, library, instance.material)
    return obj


def _set_transform(scene: Any, obj: Any, instance: Instance) -> None:
    metres_per_unit = get_metres_per_unit(scene)
    obj.location = np.divide(instance.position, metres_per_unit)
    obj.scale = np.divide(instance.scale, metres_per_unit)
    obj.rotation_euler = instance.euler_angles_rad
    if obj.parent:  # the values above are in world space
        obj.matrix_world = obj.matrix_basis.copy()
    obj[_CONTACT_PROPERTY] = json.dumps(astuple(instance.contact))


def _assign_paint(obj: Any, datablocks: ManagedDatablocks, library: AssetLibrary, paint: MaterialSpec) -> None:
    """Give `obj` its own materials in the slots whose colour is randomized, and the mesh's in the others."""
    obj[_PAINT_PROPERTY] = _PAINT_ADAPTER.dump_json(paint).decode()
    for slot, material in zip(obj.material_slots, library[obj[MODEL_PROPERTY]].materials, strict=True):
        slot.link = "OBJECT" if material.paint_slot else "DATA"
        if material.paint_slot:
            slot.material = ensure_viewport_material(datablocks, library, material, paint)


def _update_mesh(obj: Any, datablocks: ManagedDatablocks, library: AssetLibrary) -> None:
    """Replace the mesh of `obj` if its model, or the slope under its feet, has changed."""
    key = Instance(0, obj[MODEL_PROPERTY], None, (0, 0, 0), contact=_get_contact(obj)).model_key
    if obj.type != "MESH" or obj.mode != "OBJECT":
        return
    previous_mesh, mesh = obj.data, _ensure_mesh(datablocks, library, key)
    if mesh[SOURCE_PROPERTY] == previous_mesh.get(SOURCE_PROPERTY):
        return
    obj.data = mesh
    paint = _PAINT_ADAPTER.validate_json(obj[_PAINT_PROPERTY]) if _PAINT_PROPERTY in obj else _PINNED_PAINT
    _assign_paint(obj, datablocks, library, paint)
    if ROLE_PROPERTY in previous_mesh and not previous_mesh.users:
        bpy.data.meshes.remove(previous_mesh)
        remove_unused_datablocks()


def _ensure_mesh(datablocks: ManagedDatablocks, library: AssetLibrary, key: ModelKey) -> Any:
    """Return the existing mesh of a model, or a new one if there is none or the model has changed."""
    name, model = key if isinstance(key, str) else key.name, library[key]
    fingerprint = f"{name} {compute_model_digest(model)}"
    for mesh in bpy.data.meshes:
        if mesh.get(SOURCE_PROPERTY) == fingerprint:
            return mesh
    mesh = add_model_mesh(datablocks, name, model)
    for material in model.materials:
        mesh.materials.append(ensure_viewport_material(datablocks, library, material, MaterialSpec()))
    mesh[SOURCE_PROPERTY] = fingerprint
    return mesh
