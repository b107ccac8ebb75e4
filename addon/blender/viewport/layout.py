"""The user's meshes that are part of the layout, and a textured preview object of the whole layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import bpy
import numpy as np
import shapely

from ....assets.mesh import normalize_vectors
from ....common.arrays import Array, RgbImage
from ....common.images import limit_size, resize_image
from ...core.editor import backdrop
from ...core.editor.partial_scene import PartialScene
from ...core.geometry.camera import Camera
from ...core.geometry.ground_plane import compute_visible_ground
from ...core.site.gbuffer import raycast_layout
from ...core.site.layout.faces import Layout
from ...core.site.layout.triangles import compute_area_normals
from ...core.site.projective_texturing import build_face_textures
from ..atlas import pack_atlas, triangulate_textured_face
from ..datablocks import NodeTreeBuilder
from .managed_datablocks import (
    LAYOUT_MESHES_ROLE,
    VIEW_ROLE,
    ManagedDatablocks,
    ensure_collection,
    get_metres_per_unit,
    list_role_objects,
    list_view_objects,
    remove_objects,
)
from .mesh_snapshots import MeshSnapshot, snapshot_meshes

EXCLUDED_PROPERTY = "sitesynth_excluded"
"""The custom property of a layout mesh that is excluded from the dataset."""
_LAYOUT_NAME_PROPERTY = "sitesynth_layout_name"
"""The name that a mesh had when it joined the layout. The order of the meshes and a run's digest depend on it."""
_MAX_PHOTO_SIDE_PX = 1280
_MIN_GROUND_RANGE_M = 60.0
_GROUND_RANGE_PER_CAMERA_HEIGHT = 6
_FACE_OFFSET_M = 0.01
"""The offset of textured faces towards the camera, which prevents z-fighting with the user's meshes."""


@dataclass
class _HeldSnapshot:
    """The snapshot that a window shows. Copying the meshes and rebuilding the layout on every redraw is too slow."""

    key: object
    snapshot: MeshSnapshot
    is_outdated: bool = False


_held: _HeldSnapshot | None = None


class TexturedLayout(NamedTuple):
    """Triangles as (3T, 3) vertices, with their (3T, 2) coordinates in the atlas."""

    vertices_m: Array
    uv: Array
    atlas_image: Array


def list_layout_meshes(scene: Any) -> list[Any]:
    """Return the user's mesh objects in the layout collection, sorted by their names in the layout."""
    mesh_objects = [obj for obj in list_role_objects(scene, LAYOUT_MESHES_ROLE) if obj.type == "MESH"]
    return sorted(mesh_objects, key=_get_sort_key)


def store_layout_names(scene: Any) -> None:
    """Record the name of each new or duplicated layout mesh, so that renaming its object later changes no frame."""
    used_names = set()
    for obj in list_layout_meshes(scene):
        if not obj.library and (_LAYOUT_NAME_PROPERTY not in obj or obj[_LAYOUT_NAME_PROPERTY] in used_names):
            obj[_LAYOUT_NAME_PROPERTY] = obj.name
        used_names.add(_get_layout_name(obj))


def _get_sort_key(obj: Any) -> tuple[str, str]:
    return _get_layout_name(obj), obj.name


def _get_layout_name(obj: Any) -> str:
    return obj.get(_LAYOUT_NAME_PROPERTY, obj.name)


def is_mesh_excluded(obj: Any) -> bool:
    return bool(obj.get(EXCLUDED_PROPERTY))


def unlink_layout_mesh(scene: Any, obj: Any) -> None:
    """Remove `obj` from the layout collection, and keep it in the scene."""
    layout_collection = ensure_collection(scene, LAYOUT_MESHES_ROLE)
    for collection in {layout_collection, *layout_collection.children_recursive}.intersection(obj.users_collection):
        collection.objects.unlink(obj)
    obj.pop(_LAYOUT_NAME_PROPERTY, None)
    if not obj.users_collection:
        scene.collection.objects.link(obj)


def snapshot_layout_meshes(scene: Any) -> MeshSnapshot:
    """Return `take_snapshot`. In a window, it is reused until it is replaced or discarded."""
    if _held and _held.key == _get_snapshot_key(scene):
        return _held.snapshot
    snapshot = take_snapshot(scene)
    hold_snapshot(scene, snapshot)
    return snapshot


def take_snapshot(scene: Any, new_meshes: Sequence[Any] = ()) -> MeshSnapshot:
    """Copy the layout meshes that are not excluded from the dataset, together with `new_meshes`."""
    mesh_objects = sorted([*list_included_meshes(scene), *new_meshes], key=_get_sort_key)
    return snapshot_meshes(scene, [(_get_layout_name(obj), obj) for obj in mesh_objects])


def hold_snapshot(scene: Any, snapshot: MeshSnapshot) -> None:
    global _held
    _held = _HeldSnapshot(_get_snapshot_key(scene), snapshot) if not bpy.app.background else None


def mark_snapshot_outdated() -> None:
    if _held:
        _held.is_outdated = True


def is_snapshot_outdated() -> bool:
    return bool(_held and _held.is_outdated)


def discard_snapshot() -> None:
    global _held
    _held = None


def list_included_meshes(scene: Any) -> list[Any]:
    return [obj for obj in list_layout_meshes(scene) if not is_mesh_excluded(obj)]


def _get_snapshot_key(scene: Any) -> object:
    return get_metres_per_unit(scene), [obj.session_uid for obj in list_included_meshes(scene)]


def list_textured_layouts(scene: Any) -> list[Any]:
    return list_view_objects(scene, "MESH")


def bake_textured_layout(partial_scene: PartialScene) -> TexturedLayout:
    """Project the photo onto the layout's faces. It does not use bpy, so it can run in a thread."""
    camera = partial_scene.camera.resize(limit_size(partial_scene.size, _MAX_PHOTO_SIDE_PX))
    face_textures = build_face_textures(raycast_layout(_crop_ground(partial_scene.layout, camera), camera))
    photo = resize_image(backdrop.build_photo(partial_scene), camera.size)
    atlas = pack_atlas([face_texture.bake_texture(photo) for face_texture in face_textures])

    triangles, texels = [], []
    for face_texture, tile in zip(face_textures, atlas.tiles, strict=True):
        face_triangles, face_texels = triangulate_textured_face(face_texture.face, tile)
        triangles.append(face_triangles)
        texels.append(face_texels)
    vertices = _offset_towards_camera(np.concatenate(triangles), camera).reshape(-1, 3)
    return TexturedLayout(vertices, np.concatenate(texels) / atlas.size, atlas.image)


def create_textured_layout(scene: Any, textured_layout: TexturedLayout) -> Any:
    """Replace the preview object, and return it."""
    vertices = textured_layout.vertices_m / get_metres_per_unit(scene)
    remove_objects(list_textured_layouts(scene))
    datablocks = ManagedDatablocks(scene, VIEW_ROLE)
    mesh = datablocks.add_mesh("layout", vertices, np.arange(len(vertices)).reshape(-1, 3), atlas=textured_layout.uv)
    mesh.materials.append(_build_emission_material(datablocks, textured_layout.atlas_image))
    obj = datablocks.add_object("sitesynth layout", mesh)
    obj.hide_select = True
    return obj


def _offset_towards_camera(triangles: Array, camera: Camera) -> Array:
    """Move (T, 3, 3) triangles along their normals by `_FACE_OFFSET_M`."""
    normals = normalize_vectors(compute_area_normals(triangles))
    camera_sides = np.sign(np.einsum("ij,ij->i", camera.position - triangles[:, 0], normals))
    return triangles + _FACE_OFFSET_M * (normals * camera_sides[:, None])[:, None]


def _crop_ground(layout: Layout, camera: Camera) -> Layout:
    """Limit the ground to the near part of the visible area. The ground has one texture, which more area would blur."""
    ground, *other_faces = layout.faces
    visible_ground = ground.shape & compute_visible_ground(camera)
    camera_xy = shapely.Point(camera.position[:2])
    range_m = max(_MIN_GROUND_RANGE_M, _GROUND_RANGE_PER_CAMERA_HEIGHT * camera.position[2])
    near_area = camera_xy.buffer(camera_xy.distance(visible_ground) + range_m)
    return Layout([replace(ground, shape=visible_ground & near_area), *other_faces])


def _build_emission_material(datablocks: ManagedDatablocks, texture: RgbImage) -> Any:
    """Build an unlit material from a texture whose first row is at v = 0."""
    material = datablocks.create_datablock("materials", "layout")
    nodes = NodeTreeBuilder(material)
    texture_node = nodes.add_node("TexImage", image=datablocks.add_packed_image("layout", texture[::-1]))
    nodes.connect_outputs(nodes.add_node("Emission", {0: texture_node}))
    return material
