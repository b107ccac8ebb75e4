"""Lifting the detections of an image to pinned 3D objects."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import bpy

from ....common.datasets.image_detections import ImageDetections, iter_image_detections, select_image_detections
from ....common.datasets.parsing import MIB
from ....common.errors import SitesynthError, prefix_errors
from ...blender.viewport import camera, lifted_objects, managed_datablocks, objects, state
from ...core.lifting import lifter
from ...core.lifting.visualization import build_neutral_lighting, build_view_cameras
from ...core.site.frame_spec import Instance
from .. import framing
from ..formatting import format_count
from . import editing, files, populations
from .steps import Steps, run_blocking, run_in_thread, thread_pool

_MAX_SEARCH_RESULTS = 2000
_SEARCH_TIMEOUT_SECONDS = 0.5
_MAX_FILE_BYTES = 200 * MIB
"""The panel keeps all detections in memory, for the search box."""


class DetectionSource(NamedTuple):
    """A results file or label file, and the options of `iter_image_detections`."""

    filepath: str
    split: str | None = None
    id_scheme: str | None = None


def lift_detections(scene: Any, source: DetectionSource, image_name: str, min_score: float) -> Steps[str]:
    """Replace the previously lifted objects, and return a summary of the lifted and the skipped detections."""
    partial_scene = editing.require_step(scene, "layout")
    if not source.filepath.lower().endswith(".json"):  # the labels may be in other files, whose edits the cache misses
        _submit_read.cache_clear()
    images = yield from run_in_thread("Reading detections", _start_reading(source).result)
    yield from populations.ensure_models_cached(partial_scene)

    def lift_image() -> lifter.LiftingResult:
        site = partial_scene.site
        with prefix_errors(source.filepath):
            return lifter.lift_detections(site, select_image_detections(images, image_name, min_score), min_score)

    result = yield from run_in_thread("Fitting objects", lift_image)
    yield from populations.prepare_instances(scene, partial_scene.library, result.instances)
    lifted_objects.replace_lifted_objects(scene, partial_scene.library, result.instances)
    camera.hide_result(scene)
    scene.sitesynth.step = "populate"
    return str(result)


def search_images(source: DetectionSource, query: str, min_score: float) -> list[tuple[str, str]]:
    """Return the (image id, description) items of a search box, for the images that match `query`.

    There are none while a large file is being read.
    """
    try:
        images = _start_reading(source).result(None if bpy.app.background else _SEARCH_TIMEOUT_SECONDS)
    except (SitesynthError, OSError):  # the operator reports an error when it runs. TimeoutError is an OSError
        return []
    matches = [image for image in images if query.lower() in str(image).lower()]
    return [
        (image.id, f"{image}: {format_count(len(image.get_detections_above(min_score)), 'detection')}")
        for image in matches[:_MAX_SEARCH_RESULTS]
    ]


def save_blend(scene_path: Path, instances: Sequence[Instance], blend_path: Path) -> None:
    """Load a lifted scene into the open, empty file as the panel would, and save it for `sitesynth lift`.

    Args:
        scene_path: A scene file whose last `[[objects]]` entries are `instances`.
    """
    context = bpy.context
    scene = context.scene
    settings = scene.sitesynth
    run_blocking(files.load_scene_file(context, str(scene_path)))
    # A scene file stores no colours, so the loaded objects are replaced with the instances.
    managed_datablocks.remove_objects(objects.list_pinned_objects(scene)[-len(instances) :])
    site = state.get_partial_scene(scene).site
    lifted_objects.replace_lifted_objects(scene, site.library, instances)
    lifted_objects.add_lighting(scene, build_neutral_lighting(site))

    scene.render.resolution_x, scene.render.resolution_y = site.camera.size
    scene.view_settings.view_transform = "Standard"
    settings.show_grid = settings.show_drawn = False
    editing.refresh_scene(scene)
    run_blocking(editing.toggle_textured_layout(context))
    settings.step = "populate"
    view_camera = build_view_cameras(site, instances)[0]
    for screen in bpy.data.screens:
        for area in screen.areas:
            if area.type == "VIEW_3D":
                framing.set_view_from_camera(area.spaces.active, view_camera)

    context.preferences.filepaths.save_version = 0  # no .blend1 backup
    try:
        bpy.ops.wm.save_as_mainfile(filepath=str(blend_path), compress=True)
    except RuntimeError as error:
        raise SitesynthError(f"{blend_path}: cannot be written: {error}") from error


def _start_reading(source: DetectionSource) -> Future[list[ImageDetections]]:
    """Read a file through a cache, because the search box calls this on every keystroke."""
    path = Path(editing.resolve_path(source.filepath))
    status = path.stat()
    if status.st_size > _MAX_FILE_BYTES:
        raise SitesynthError(f"{path}: the file exceeds the panel's limit of {_MAX_FILE_BYTES // MIB} MiB")
    return _submit_read(path, status.st_mtime_ns, source.split, source.id_scheme)


@lru_cache(1)
def _submit_read(
    path: Path, modification_time_ns: int, split: str | None, id_scheme: str | None
) -> Future[list[ImageDetections]]:
    return thread_pool.submit(lambda: list(iter_image_detections(path, split=split, id_scheme=id_scheme)))
