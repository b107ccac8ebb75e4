"""Populations, imported models, and the spawned and pinned objects in the viewport."""

from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ....assets.library import AssetLibrary
from ....common.arrays import round_values
from ....common.categories import normalize_category
from ....common.errors import SitesynthError, format_unknown_name
from ...blender.viewport import camera, collection_export, managed_datablocks, objects, state
from ...core.editor.backdrop import Undistorter
from ...core.editor.categories import list_categories, suggest_population_category
from ...core.editor.document import Document, append_value, format_key_path, get_setting
from ...core.editor.partial_scene import ModelNotCachedError, PartialScene
from ...core.editor.schema import MAX_PANEL_SEED
from ...core.model_import.importer import ImportedModel
from ...core.model_import.source import SIZE_KEYS
from ...core.randomization.frame_sampler import sample_frame_spec
from ...core.site.frame_spec import FrameSpec, Instance
from .. import framing
from . import editing
from .steps import Steps, run_command, run_in_slices, run_in_thread

_DEFAULT_COUNT_RANGE = (1, 5)
_SIZE_DECIMALS = 4
_POSITION_DECIMALS = 3


def ensure_models_cached(partial_scene: PartialScene) -> Steps[list[ImportedModel]]:
    """Return the document's models, after importing them in a subprocess if any is not in the cache."""
    if not partial_scene.document.get("models"):
        return []
    with suppress(ModelNotCachedError):
        return (yield from run_in_thread("Loading models", lambda: partial_scene.imported_models))
    for model_table in partial_scene.document["models"]:
        yield from _run_import_command(model_table)
    state.invalidate_caches()
    return (yield from run_in_thread("Loading models", lambda: partial_scene.imported_models))


def require_complete_scene(context: Any) -> Steps[PartialScene]:
    """Import any uncached models, and return the partial scene if all steps are complete."""
    yield from ensure_models_cached(editing.require_step(context.scene, "layout"))
    return editing.require_step(context.scene, "populate")


def add_population(scene: Any, category: str) -> None:
    """Add and select a population of `category`, or of the first unused category if it is empty."""
    with editing.edit_and_refresh(scene) as document:
        category = normalize_category(category) or suggest_population_category(document)
        if category not in (categories := list_categories(document)):
            raise SitesynthError(format_unknown_name("category", category, categories))
        key_path = append_value(document, ("populations",), {"category": category, "count": list(_DEFAULT_COUNT_RANGE)})
    scene.sitesynth.chosen = format_key_path(key_path)


def import_models(scene: Any, filepaths: list[str], category: str, length: float, height: float) -> Steps[str]:
    """Import model files. `length` and `height` are in scene units. An empty or zero setting is estimated."""
    metres_per_unit = managed_datablocks.get_metres_per_unit(scene)
    settings = {
        "category": normalize_category(category),
        "length": round(length * metres_per_unit, _SIZE_DECIMALS),
        "height": round(height * metres_per_unit, _SIZE_DECIMALS),
    }
    return _add_model_tables(scene, [{"path": editing.resolve_path(filepath)} for filepath in filepaths], settings)


def import_collection(scene: Any, name: str, category: str) -> Steps[str]:
    """Export a collection as model files and import them. A repeated call updates the files."""
    if name not in bpy.data.collections:
        raise SitesynthError(f"collection must name a collection of this file, got '{name}'")
    export = collection_export.export_collection(bpy.data.collections[name])
    directory = export.directory
    model_table: Document = {
        "path": str(directory),
        "name": f"my-{directory.name.lower()}",
        "up": "+z",
        "unit": managed_datablocks.get_metres_per_unit(scene),
    }
    try:
        return (yield from _add_model_tables(scene, [model_table], {"category": normalize_category(category)}))
    except (SitesynthError, GeneratorExit):
        export.revert()
        state.invalidate_caches()
        raise


def get_model_kinds(scene: Any) -> dict[str, str]:
    """Return the kind of each available model by name, or nothing if the imported models cannot be loaded."""
    try:
        return {name: entry.kind for name, entry in state.get_partial_scene(scene).library.entries.items()}
    except SitesynthError:
        return {}


def spawn_first_frame(context: Any) -> Steps[str]:
    """Spawn the randomly placed objects of frame 0, and return the placed and requested counts."""
    partial_scene = yield from require_complete_scene(context)
    frame_spec = yield from run_in_thread("Placing objects", partial(_sample_first_frame, partial_scene))
    yield from prepare_instances(context.scene, partial_scene.library, frame_spec.instances)
    scene = context.scene
    pinned_count = len(partial_scene.site.scene.objects)  # they come first, and are in the viewport already
    objects.spawn_objects(scene, partial_scene.library, frame_spec.instances[pinned_count:])
    editing.update_imported_objects(scene, partial_scene)  # a modified file has been imported again
    camera.hide_result(scene)
    scene.sitesynth.step = "populate"
    return "; ".join(str(placement_count) for placement_count in frame_spec.placement_counts if placement_count.asked)


def prepare_instances(scene: Any, library: AssetLibrary, instances: Iterable[Instance]) -> Steps[None]:
    """Create the meshes and materials of `instances` a few at a time, since all of them can take seconds."""
    return run_in_slices("Creating meshes", partial(objects.prepare_instance, scene, library), instances)


def spawn_next_seed(context: Any) -> Steps[str]:
    yield from require_complete_scene(context)
    panel_settings = context.scene.sitesynth.panel
    panel_settings.seed = (panel_settings.seed + 1) % (MAX_PANEL_SEED + 1)
    return (yield from spawn_first_frame(context))


def clear_spawned_objects(scene: Any) -> None:
    managed_datablocks.remove_objects(objects.list_spawned_objects(scene))
    camera.hide_result(scene)


def place_object(context: Any, model_name: str, pixel: list[float] | None, yaw: float) -> Steps[str]:
    """Add and select a pinned object at `pixel`, or at the 3D cursor if it is None."""
    scene = context.scene
    partial_scene = editing.require_step(scene, "camera")
    yield from ensure_models_cached(partial_scene)
    library = partial_scene.library
    model_name = library.resolve_name(model_name)
    if model_name not in library.entries:
        raise SitesynthError(format_unknown_name("model", model_name, library.entries))
    position = {"pixel": pixel} if pixel else _get_cursor_position(context)
    yield from run_in_thread("Building the model", lambda: library[model_name])
    entry = {"model": model_name, **position, "yaw": yaw}
    pinned_object = objects.add_pinned_object(scene, partial_scene, entry)
    camera.hide_result(scene)
    if objects.list_spawned_objects(scene) and not state.get_partial_scene(scene).find_first_incomplete_step():
        yield from spawn_first_frame(context)  # as in the dataset, the other objects then avoid the new one
    for selected_object in context.selected_objects:
        selected_object.select_set(False)
    if context.mode == "OBJECT" and pinned_object.visible_get():
        pinned_object.select_set(True)
        context.view_layer.objects.active = pinned_object
    return "Press G, Shift+Z to move the object, and R, Z to rotate it"


def pin_objects(scene: Any, selected_objects: list[Any]) -> int:
    """Pin the selected spawned objects, and return their count."""
    spawned_objects = _require_selected(objects.list_spawned_objects(scene), selected_objects, "spawned")
    for blender_object in spawned_objects:
        objects.pin_object(scene, blender_object)
    camera.hide_result(scene)
    return len(spawned_objects)


def unpin_objects(scene: Any, selected_objects: list[Any]) -> int:
    """Turn the selected pinned objects into spawned objects, and return their count."""
    pinned_objects = _require_selected(objects.list_pinned_objects(scene), selected_objects, "pinned")
    for blender_object in pinned_objects:
        objects.move_to_collection(scene, blender_object, managed_datablocks.SPAWNED_ROLE)
    camera.hide_result(scene)
    return len(pinned_objects)


def _get_cursor_position(context: Any) -> Document:
    """Return the `pixel` or `world` key of an `[[objects]]` entry at the 3D cursor.

    A click on the photo leaves the cursor at an arbitrary depth, so in the camera view only its pixel counts.
    """
    location_m = np.array(context.scene.cursor.location) * managed_datablocks.get_metres_per_unit(context.scene)
    undistorter = Undistorter.from_partial_scene(state.get_partial_scene(context.scene))
    pixel = undistorter.distort_pixels(undistorter.pinhole.project_points(location_m))
    if context.area and context.area.type == "VIEW_3D" and framing.is_camera_view(context) and np.isfinite(pixel).all():
        return {"pixel": round_values(pixel, _POSITION_DECIMALS)}
    return {"world": round_values(location_m[:2], _POSITION_DECIMALS)}


def _require_selected(candidates: list[Any], selected_objects: list[Any], role: str) -> list[Any]:
    """Return the selected candidates in their original order, or raise if there are none."""
    selected_candidates = [candidate for candidate in candidates if candidate in selected_objects]
    if not selected_candidates:
        raise SitesynthError(f"select one or more {role} objects first")
    return selected_candidates


def _sample_first_frame(partial_scene: PartialScene) -> FrameSpec:
    """Sample frame 0, which builds the models that it uses."""
    return sample_frame_spec(partial_scene.site, get_setting(partial_scene.document, "panel", "seed"), 0)


def _run_import_command(model_table: Document) -> Steps[None]:
    """Fill the import cache for one `[[models]]` table by running `sitesynth assets`."""
    options = [
        f"--{key}" if item is True else f"--{key}={item}"
        for key, value in model_table.items()
        if key != "path" and value is not False
        for item in (value if isinstance(value, list) else [value])
    ]
    path = model_table["path"]
    yield from run_command(f"Importing {Path(path).name}", "assets", path, "--json", *options)


def _merge_model_tables(document: Document, model_tables: list[Document], settings: Document) -> None:
    """Add `[[models]]` tables to `document`.

    An existing path keeps its table. The values in `settings` that are not empty or zero apply to it too.
    """
    overrides = {key: value for key, value in settings.items() if value}
    replaced_keys = SIZE_KEYS if overrides.keys() & SIZE_KEYS else ()
    tables_by_path = {table["path"]: table for table in document.get("models", ())}
    for table in model_tables:
        current_table = tables_by_path.get(table["path"], table)
        kept_settings = {key: value for key, value in current_table.items() if key not in replaced_keys}
        tables_by_path[table["path"]] = kept_settings | overrides
    document["models"] = list(tables_by_path.values())


def _add_model_tables(scene: Any, model_tables: list[Document], settings: Document) -> Steps[str]:
    """Import models, add their tables to the document if that succeeds, and return a status message."""
    state.invalidate_caches()
    draft_document = deepcopy(state.read_document(scene))
    _merge_model_tables(draft_document, model_tables, settings)
    all_models = yield from ensure_models_cached(PartialScene(draft_document))
    with editing.edit_and_refresh(scene) as document:
        _merge_model_tables(document, model_tables, settings)
    added_paths = {Path(table["path"]) for table in model_tables}
    added_models = [model for model in all_models if model.source.path in added_paths]
    summary = "Imported " + ", ".join(f"{model.name} ({model.canonical_pose.category})" for model in added_models)
    notes = [note for model in added_models for note in model.notes]
    if len(notes) > 1:
        return f"{summary}; {notes[0]}; all {len(notes)} notes are listed under the models"
    return "; ".join([summary, *notes])
