"""Inserting objects into a real driving frame. `sitesynth augment` renders them in a background process."""

import glob
import tempfile
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ....common.errors import SitesynthError
from ....common.images import read_image
from ...blender.viewport import DRIVING_FRAME_PROPERTY, camera, driving_frame, objects
from ...blender.viewport.managed_datablocks import get_metres_per_unit
from ...core.insertion.augmenter import ModelPool
from ...core.insertion.scenario import parse_scenario
from ...core.insertion.sources.base import SourceDataset
from ...core.insertion.sources.discovery import open_source_dataset, parse_frame_path
from ...core.insertion.spawn_map import CELL_SIZE_M, SpawnMap, build_spawn_map
from ...core.insertion.writer import AugmentedDatasetWriter
from .. import framing
from ..formatting import format_count
from . import editing, populations
from .jobs import JobResult
from .output_paths import find_unused_path
from .steps import Steps, run_command, run_in_thread

_MAX_SCALE_DIFFERENCE = 0.005
"""Between the axes of an object whose scale counts as uniform."""
_SPLIT_DIRECTORY_NAME = "all"


@dataclass(frozen=True)
class LoadedFrame:
    source: SourceDataset
    name: str
    spawn_map: SpawnMap


def load_frame(context: Any, filepath: str) -> Steps[str]:
    """Show a driving frame in its own scene, and return a status message."""
    image_path = editing.resolve_path(filepath)
    _read_frame.cache_clear()
    spawn_map = (yield from _load_frame_file(image_path)).spawn_map
    scene = driving_frame.ensure_driving_scene(context.scene)
    driving_frame.show_frame(scene, spawn_map, image_path)
    (context.window or context.window_manager.windows[0]).scene = scene
    _set_view(context, scene, spawn_map, from_above=False)
    free_area_m2 = spawn_map.free_mask.sum() * CELL_SIZE_M**2
    return f"Loaded {spawn_map.frame.name}, with a spawn area of {free_area_m2:.0f} m²"


def view_frame(context: Any, from_above: bool) -> Steps[None]:
    frame = yield from _load_scene_frame(context.scene)
    _set_view(context, context.scene, frame.spawn_map, from_above)


def spawn_objects(scene: Any, increment_seed: bool) -> Steps[str]:
    """Spawn the objects that `sitesynth augment` would insert with these settings, and return their counts."""
    spawn_map = (yield from _load_scene_frame(scene)).spawn_map
    settings = scene.sitesynth_street
    model_pool = ModelPool(parse_scenario(_read_scenario_settings(scene)))
    if increment_seed:
        settings.seed += 1
    frame_spec = yield from run_in_thread(
        "Placing objects", partial(model_pool.sample_frame_spec, spawn_map, settings.seed)
    )
    yield from populations.prepare_instances(scene, model_pool.library, frame_spec.instances)
    objects.spawn_objects(scene, model_pool.library, frame_spec.instances)
    camera.hide_result(scene)
    return ", ".join(map(str, frame_spec.placement_counts))


def render_frame(context: Any) -> Steps[JobResult]:
    """Snap the spawned objects to the ground, and render them at their current locations."""
    frame = yield from _load_scene_frame(context.scene)
    placement_arguments, colliding_names = _ground_spawned_objects(context.scene, frame.spawn_map)
    parent_directory = _get_output_directory(context.scene)
    stem = PurePosixPath(frame.name).name
    with tempfile.TemporaryDirectory(prefix="sitesynth-", ignore_cleanup_errors=True) as temporary_directory:
        # Other placements are another run, which cannot share a directory with an earlier one.
        output_directory = find_unused_path(parent_directory or Path(temporary_directory), stem)
        options = [f"--only={glob.escape(stem)}", *placement_arguments]
        writer = yield from _run_augment(context, frame, output_directory, *options)
        image, inserted_count = writer.records.read_frame_image(frame.name)
    camera.show_result(context.scene, image)
    sentences = [
        f"Inserted {format_count(inserted_count, 'object')}",
        f"Saved in {output_directory.name}" if parent_directory else "Not saved: no output directory is set",
    ]
    if colliding_names:
        sentences.append(f"Too close to a real obstacle: {', '.join(colliding_names)}")
    return JobResult(". ".join(sentences), output_directory if parent_directory else None)


def augment_all_frames(context: Any) -> Steps[JobResult]:
    """Insert randomly placed objects into every frame of the split."""
    if not (parent_directory := _get_output_directory(context.scene)):
        raise SitesynthError("set the output directory first")
    frame = yield from _load_scene_frame(context.scene)
    output_directory = parent_directory / _SPLIT_DIRECTORY_NAME
    writer = yield from _run_augment(context, frame, output_directory)
    frame_names = yield from run_in_thread("Loading", writer.records.list_frame_names)
    camera.show_result(context.scene, read_image(writer.records.contact_sheet_path))
    return JobResult(f"The dataset has {format_count(len(frame_names), 'frame')}", output_directory)


def _set_view(context: Any, scene: Any, spawn_map: SpawnMap, from_above: bool) -> None:
    frame_camera = spawn_map.frame.camera
    if point_cloud := driving_frame.find_layer(scene, driving_frame.POINT_CLOUD):
        point_cloud.hide_viewport = not from_above  # in the camera view it would cover the photo
    if from_above:
        framing.set_overhead_view(context, frame_camera, get_metres_per_unit(scene))
    else:
        framing.fit_camera_view(context, scene, frame_camera.size)


def _ground_spawned_objects(scene: Any, spawn_map: SpawnMap) -> tuple[list[str], list[str]]:
    """Snap the spawned objects to the ground. Return their `--place` options, and the names of those that collide."""
    if not (spawned_objects := objects.list_spawned_objects(scene)):
        raise SitesynthError("there are no objects to render; press Spawn first")
    placement_arguments, colliding_names = [], []
    for blender_object in spawned_objects:
        entry = objects.serialize_object(scene, blender_object)
        if not objects.is_upright(blender_object) or np.ptp(entry["scale"]) > _MAX_SCALE_DIFFERENCE:
            raise SitesynthError(
                f"{blender_object.name} is tilted, mirrored or scaled non-uniformly; "
                "only translation, rotation about Z and uniform scale are supported"
            )
        x, y = entry["world"]
        blender_object.location.z = spawn_map.project_to_ground(x, y)[2] / get_metres_per_unit(scene)
        placement_arguments.append(f"--place={entry['model']},{x},{y},{entry['yaw']},{entry['scale'][2]}")
        if not spawn_map.clearance_mask[spawn_map.get_cell_indices(np.array([x, y]))]:
            colliding_names.append(blender_object.name)
    return placement_arguments, colliding_names


def _get_output_directory(scene: Any) -> Path | None:
    directory = scene.sitesynth_street.out
    return Path(editing.resolve_path(directory)) if directory else None


def _run_augment(
    context: Any, frame: LoadedFrame, output_directory: Path, *options: str
) -> Steps[AugmentedDatasetWriter]:
    """Run `sitesynth augment` on the split of `frame` with the panel's settings, and return the dataset."""
    source = frame.source
    panel_options = [f"--split={source.split}", f"--out={output_directory}", *_build_scenario_arguments(context.scene)]
    _set_view(context, context.scene, frame.spawn_map, from_above=False)
    yield from run_command("Rendering", "augment", source.root, *panel_options, *options)
    return AugmentedDatasetWriter(output_directory, source, output_directory)


def _read_scenario_settings(scene: Any) -> dict[str, Any]:
    """Return the panel's settings by `Scenario` key. Rounding removes the float32 noise of the properties."""
    properties = scene.sitesynth_street
    settings = {
        "people": tuple(properties.people),
        "cars": tuple(properties.cars),
        "case": properties.case,
        "on": properties.on,
        "heading": properties.heading,
        "children": round(properties.children, 4),
    }
    for key in ("distance", "sun"):
        if getattr(properties, f"use_{key}"):
            settings[key] = tuple(round(value, 3) for value in getattr(properties, key))
    if properties.pose != "any":
        settings["poses"] = (properties.pose,)
    return settings


def _build_scenario_arguments(scene: Any) -> list[str]:
    """Validate the panel's settings, and return them as options of `sitesynth augment`."""
    settings = _read_scenario_settings(scene)
    parse_scenario(settings)
    arguments = []
    for key, value in (settings | {"seed": scene.sitesynth_street.seed}).items():
        option = "pose" if key == "poses" else key
        value_text = ",".join(map(str, value)) if isinstance(value, tuple) else value
        arguments.append(f"--{option}={value_text}")
    return arguments


def _load_scene_frame(scene: Any) -> Steps[LoadedFrame]:
    if DRIVING_FRAME_PROPERTY not in scene:
        raise SitesynthError("load a driving frame first")
    return _load_frame_file(scene[DRIVING_FRAME_PROPERTY])


def _load_frame_file(image_path: str) -> Steps[LoadedFrame]:
    return run_in_thread("Loading the frame", partial(_read_frame, image_path))


@lru_cache(1)
def _read_frame(image_path: str) -> LoadedFrame:
    root, split, frame_name = parse_frame_path(Path(image_path))
    source = open_source_dataset(root, split)
    return LoadedFrame(source, frame_name, build_spawn_map(source.read_frame(frame_name).frame))
