"""Adding the user's mesh objects to the layout, and building their geometry in the background."""

import json
from typing import Any

from ....common.errors import SitesynthError, prefix_errors
from ...blender.viewport import layout, managed_datablocks, mesh_snapshots, state
from ...core.editor.document import Document, get_value
from ...core.editor.partial_scene import PartialScene, build_partial_config
from ...core.site.layout.meshes import check_triangle_count, load_mesh_geometry, resembles_ground
from ..formatting import format_count
from .editing import refresh_scene, require_step
from .steps import Steps, run_in_thread

_STEP_LABEL = "Reading meshes"
_MAX_LISTED_MESHES = 3


def add_layout_meshes(scene: Any, selected_objects: list[Any]) -> Steps[str]:
    """Link the selected meshes into the layout collection, and return a message.

    They also stay in their other collections. One that resembles a ramp or a pavement becomes walkable, unless the
    user has chosen otherwise before. If the layout becomes invalid, none is added.
    """
    user_meshes = [
        obj for obj in selected_objects if obj.type == "MESH" and managed_datablocks.ROLE_PROPERTY not in obj
    ]
    if not user_meshes:
        raise SitesynthError("select one or more mesh objects that were not created by sitesynth")
    require_step(scene, "layout")
    layout_meshes = layout.list_layout_meshes(scene)
    new_meshes = [obj for obj in user_meshes if obj not in layout_meshes]
    with prefix_errors(_format_names(new_meshes)):
        check_triangle_count(sum(map(mesh_snapshots.count_triangles, layout.list_included_meshes(scene) + new_meshes)))

    new_names = [obj.name for obj in new_meshes]
    world_meshes = [mesh_snapshots.read_world_mesh(scene, obj) for obj in new_meshes]
    ground_flags = yield from run_in_thread(
        _STEP_LABEL, lambda: [resembles_ground(vertices[triangles]) for vertices, triangles in world_meshes]
    )
    for obj, is_ground in zip(_find_objects(scene, new_names), ground_flags, strict=True):
        if is_ground and mesh_snapshots.WALKABLE_PROPERTY not in obj:
            obj[mesh_snapshots.WALKABLE_PROPERTY] = True
    tables = list_mesh_tables(scene, layout.take_snapshot(scene, _find_objects(scene, new_names)))
    yield from run_in_thread(_STEP_LABEL, lambda: prepare_mesh_geometry(tables))

    new_meshes = _find_objects(scene, new_names)
    for obj in new_meshes:
        managed_datablocks.ensure_collection(scene, managed_datablocks.LAYOUT_MESHES_ROLE).objects.link(obj)
    if error_message := state.get_partial_scene(scene).get_step_error_message("layout"):
        for obj in new_meshes:
            layout.unlink_layout_mesh(scene, obj)
        raise SitesynthError(error_message)
    refresh_scene(scene)
    message = f"Added {format_count(len(new_meshes), 'mesh', 'meshes')} to the layout"
    walkable_meshes = list(filter(mesh_snapshots.is_walkable, new_meshes))
    return f"{message}. Walkable: {_format_names(walkable_meshes)}" if walkable_meshes else message


def list_mesh_tables(scene: Any, snapshot: mesh_snapshots.MeshSnapshot) -> list[Document]:
    """Return the `[[layout.meshes]]` that the scene has with `snapshot`."""
    stored_tables = get_value(PartialScene(state.read_document(scene)).document, ("layout", "meshes"), [])
    return [*stored_tables, *json.loads(snapshot)]


def prepare_mesh_geometry(mesh_tables: list[Document]) -> None:
    """Fill the caches that the panel reads. It does not use bpy, so it may run in a thread."""
    geometry = load_mesh_geometry(build_partial_config(layout={"meshes": mesh_tables}).layout.meshes)
    _ = geometry.obstacles, geometry.unmarked_ground, [face.outline for face in geometry.faces]


def _find_objects(scene: Any, names: list[str]) -> list[Any]:
    """Look objects up again after a background step, during which an undo may have invalidated them."""
    if missing_names := [name for name in names if name not in scene.objects]:
        raise SitesynthError(f"'{missing_names[0]}' was renamed or deleted while it was being read")
    return [scene.objects[name] for name in names]


def _format_names(objects: list[Any]) -> str:
    names = ", ".join(obj.name for obj in objects[:_MAX_LISTED_MESHES])
    return f"{names}, ..." if len(objects) > _MAX_LISTED_MESHES else names
