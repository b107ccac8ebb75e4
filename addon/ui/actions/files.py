"""Loading backgrounds, calibrations and scene files, and saving or resetting the scene."""

from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from ....common.errors import SitesynthError
from ....common.footage import Footage, read_frame_size
from ....common.images import ImageSize, has_same_aspect_ratio
from ...blender.viewport import DOCUMENT_PROPERTY, camera, layout, managed_datablocks, objects, state
from ...core.calibration.point_table import read_point_table
from ...core.config.loader import build_scene_config, list_builtin_scenes, read_scene_config
from ...core.editor import backdrop
from ...core.editor import document as documents
from ...core.editor.calibration_methods import get_calibration_method, set_calibration_method
from ...core.editor.document import Document
from ...core.editor.entry_flags import FLAG_KEYS, HIDE_RENDER_KEY, copy_titles, filter_entries
from ...core.editor.partial_scene import PartialScene
from ...core.editor.presets import fit_output_size
from ...core.editor.scene_writer import write_scene
from ...core.site.backgrounds.footage import MIN_MEDIAN_FRAMES
from ...core.site.site import Site
from .. import framing
from . import editing, populations
from .steps import Steps, run_in_thread

_PIXEL_SPACE_TABLES = {"remove", "ignore", "layout", "regions", "lines"}
_POINT_TABLE_SUFFIXES = (".csv", ".tsv")
_SCENE_INDEPENDENT_PANEL_KEYS = ("seed", "frames", "device", "workers")


def load_backgrounds(context: Any, filepaths: list[str], keep_existing: bool) -> Steps[None]:
    """Load photos, videos or a directory as backgrounds."""
    state.invalidate_caches()
    paths = [Path(editing.resolve_path(filepath)) for filepath in filepaths]
    while True:
        previous_document = state.read_document(context.scene)
        new_document = deepcopy(previous_document)
        yield from run_in_thread(
            "Loading the background", partial(_add_backgrounds, new_document, paths, keep_existing)
        )
        if state.read_document(context.scene) == previous_document:  # otherwise, the user's edit would be lost
            break
    with editing.edit_and_refresh(context.scene) as document:
        document.clear()
        document.update(new_document)
        camera.invalidate_photo(context.scene)
    framing.enter_camera_view(context)


def import_calibration(context: Any, filepaths: list[str]) -> str:
    """Import calibration files, or a CSV table as editable points. Return the remaining camera error, if any."""
    scene = context.scene
    paths = [Path(editing.resolve_path(filepath)) for filepath in filepaths]
    editing.require_step(scene, "background")
    state.invalidate_caches()
    with editing.edit_and_refresh(scene) as document:
        if paths[0].suffix.lower() in _POINT_TABLE_SUFFIXES:
            set_calibration_method(document, "points")
            document["camera"]["points"] = read_point_table(paths[0]).rows.tolist()
        else:
            previous_method = get_calibration_method(document)
            set_calibration_method(document, "file")
            document["camera"] = {"size": document["camera"]["size"], "file": list(map(str, paths))}
            if PartialScene(document).calibration.pose is None:  # intrinsics only: the drawn inputs give the pose
                set_calibration_method(document, previous_method)
    scene.sitesynth.step = "camera"
    return state.get_partial_scene(scene).get_step_error_message("camera")


def load_scene_file(context: Any, name_or_path: str) -> Steps[None]:
    """Replace the document with a built-in scene or a scene file. The seed and the render options are kept."""
    state.invalidate_caches()
    source = name_or_path if name_or_path in list_builtin_scenes() else editing.resolve_path(name_or_path)
    scene_config = read_scene_config(source)
    document = documents.map_paths(documents.convert_scene_to_document(scene_config), editing.resolve_path)
    copy_titles(scene_config, document)
    partial_scene = PartialScene(document)
    yield from populations.ensure_models_cached(partial_scene)
    site = yield from run_in_thread("Loading the scene", partial(_build_site, partial_scene))
    scene = context.scene
    previous_panel_table = state.read_document(scene).get("panel", {})

    _clear_objects(scene)
    # Pinned objects are stored as Blender objects, not in the document.
    for entry in document.pop("objects", ()):
        model_name = site.library.resolve_name(entry["model"])
        objects.add_pinned_object(scene, partial_scene, entry | {"model": model_name})
    panel_table = {
        key: previous_panel_table[key] for key in _SCENE_INDEPENDENT_PANEL_KEYS if key in previous_panel_table
    }
    state.write_document(scene, document | {"panel": panel_table})
    editing.refresh_scene(scene)
    scene.sitesynth.step = "ground map"
    framing.enter_camera_view(context)


def save_scene_file(scene: Any, filepath: str) -> Path:
    """Write a scene file, and return its path. ".toml" is appended if `filepath` has another suffix."""
    path = Path(editing.resolve_path(filepath))
    if path.suffix.lower() != ".toml":
        path = path.with_name(f"{path.name}.toml")
    editing.require_step(scene, "camera")
    stored_document = state.bake_partial_scene(scene).stored_document
    document = filter_entries(stored_document, HIDE_RENDER_KEY, removed_keys=FLAG_KEYS)
    build_scene_config([documents.get_scene_tables(document)])  # raises if the file could not be loaded again
    write_scene(document, path)
    return path


def reset_scene(scene: Any) -> None:
    """Remove the document and all objects that sitesynth created."""
    _clear_objects(scene)
    view_objects = managed_datablocks.list_role_objects(scene, managed_datablocks.VIEW_ROLE)
    managed_datablocks.remove_objects(
        [blender_object for blender_object in view_objects if managed_datablocks.ROLE_PROPERTY in blender_object]
    )
    scene.pop(DOCUMENT_PROPERTY, None)
    editing.refresh_scene(scene)


def _build_site(partial_scene: PartialScene) -> Site:
    """Validate the whole scene, and build the models of its pinned objects."""
    site = partial_scene.site
    for entry in site.scene.objects:
        site.library[site.library.resolve_name(entry.model)]
    return site


def _add_backgrounds(document: Document, paths: list[Path], keep_existing: bool) -> None:
    """Add backgrounds to `document`, and cache the photo. Raises if footage is corrupt, even after its first frame."""
    if not keep_existing:
        document.pop("backgrounds", None)
    for path in paths:
        _append_background(document, path)
    backdrop.build_photo(PartialScene(document))


def _append_background(document: Document, path: Path) -> None:
    """Add a background. It sets the camera size, or must have its aspect ratio if the document depends on that."""
    size = read_frame_size(path)
    if not ("backgrounds" in document or _has_pixel_coordinates(document)):
        _set_camera_size(document, size)
    camera_size = document["camera"]["size"]
    if not has_same_aspect_ratio(size, camera_size):
        raise SitesynthError(
            f"{path.name} must have the aspect ratio of the scene ({camera_size[0]}x{camera_size[1]}), "
            f"got {size[0]}x{size[1]}. For another camera, use Scene > Reset first"
        )
    background: Document = {"path": str(path)}
    if path.is_dir() and Footage(path).frame_count < MIN_MEDIAN_FRAMES:
        background["each"] = True
    documents.append_value(document, ("backgrounds",), background)


def _has_pixel_coordinates(document: Document) -> bool:
    """Return whether `document` has settings that depend on the camera size."""
    return bool(document.get("camera", {}).keys() - {"size"} or document.keys() & _PIXEL_SPACE_TABLES)


def _set_camera_size(document: Document, size: ImageSize) -> None:
    """Set the camera size, and a smaller output size if the photo is very large."""
    documents.set_value(document, ("camera", "size"), list(size))
    documents.delete_value(document, ("output", "size"))
    fit_output_size(document)


def _clear_objects(scene: Any) -> None:
    """Remove the spawned and pinned objects, unlink the layout meshes, and reset the selection."""
    managed_datablocks.remove_objects([*objects.list_spawned_objects(scene), *objects.list_pinned_objects(scene)])
    for mesh_object in layout.list_layout_meshes(scene):
        layout.unlink_layout_mesh(scene, mesh_object)
    scene.sitesynth.chosen = ""
    scene.sitesynth.step = "background"
