"""Previews and datasets, rendered by `sitesynth generate` in a background process."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import bpy

from ....common.arrays import RgbImage
from ....common.errors import OutputConflictError, SitesynthError
from ....common.images import read_image
from ....common.run_directory import read_manifest
from ...blender.viewport import camera, preview_labels, state
from ...core.config.loader import read_scene_config
from ...core.dataset.contact_sheet import draw_annotated_frame
from ...core.dataset.object_counts import count_objects, format_object_counts
from ...core.dataset.records import read_record
from ...core.dataset.run import build_run_manifest
from ...core.dataset.writer import DatasetWriter
from ...core.editor.backdrop import Undistorter
from ...core.editor.document import Document, get_setting, get_value
from ...core.editor.partial_scene import PartialScene
from ...core.editor.scene_writer import build_generate_arguments, write_scene
from .. import framing
from ..formatting import format_count
from . import populations
from .jobs import JobResult
from .output_paths import find_unused_path
from .steps import Steps, run_command, run_in_thread

_PREVIEW_SIDE_PX = 1600


class _Preview(NamedTuple):
    message: str
    labelled_image: RgbImage
    unlabelled_image: RgbImage


def render_preview(context: Any) -> Steps[str]:
    """Render the first frame into a temporary directory, and show it in the camera view."""
    partial_scene = yield from snapshot_complete_scene(context)
    framing.enter_camera_view(context, reframe=False)
    with open_scene_file(partial_scene.document) as scene_path:
        output_directory = scene_path.with_name("preview")
        yield from _run_generate(partial_scene.document, scene_path, "--frames=1", f"--out={output_directory}")
        preview = yield from run_in_thread("Loading", partial(_read_preview, partial_scene, output_directory))
    scene = context.scene
    if camera.find_camera(scene):
        camera.show_result(scene, preview.labelled_image)
        preview_labels.add_unlabelled_image(scene, preview.unlabelled_image)
        preview_labels.set_labels_visible(scene, scene.sitesynth.show_labels)
    return preview.message


def generate_dataset(context: Any, use_new_directory: bool) -> Steps[JobResult]:
    """Render the frames that the output directory lacks, and show the contact sheet in the camera view."""
    yield from populations.require_complete_scene(context)
    if use_new_directory or not context.scene.sitesynth.panel.out:
        assign_new_output_directory(context.scene)
    partial_scene = state.bake_partial_scene(context.scene)
    document = partial_scene.document
    output_directory = Path(document["panel"]["out"])
    framing.enter_camera_view(context, reframe=False)
    with open_scene_file(document) as scene_path:
        seed = get_setting(document, "panel", "seed")
        yield from run_in_thread("Starting", partial(_check_resumable, output_directory, scene_path, seed))
        yield from _run_generate(document, scene_path)
    dataset = DatasetWriter(output_directory, partial_scene.site.scene.output, output_directory)
    frame_count = len((yield from run_in_thread("Loading", dataset.list_complete_frames)))
    if camera.find_camera(context.scene):
        camera.show_result(context.scene, read_image(output_directory / "sheet.jpg"))
    return JobResult(f"The dataset has {format_count(frame_count, 'frame')}", output_directory)


def assign_new_output_directory(scene: Any) -> None:
    """Set an unused output directory next to the previous one, or else the .blend file, or else the background."""
    document = state.read_document(scene)
    sibling_path = (
        get_value(document, ("panel", "out")) or bpy.data.filepath or get_value(document, ("backgrounds", 0, "path"))
    )
    parent_directory = Path(sibling_path).parent if sibling_path else Path.home()
    scene.sitesynth.panel.out = str(find_unused_path(parent_directory, "dataset"))


def snapshot_complete_scene(context: Any) -> Steps[PartialScene]:
    """Return the whole content of the scene file, or raise the error of the first incomplete step."""
    yield from populations.require_complete_scene(context)
    return state.bake_partial_scene(context.scene)


@contextmanager
def open_scene_file(document: Document) -> Iterator[Path]:
    """Yield a scene file in a temporary directory. Its path, which the user has never seen, is removed from errors."""
    with tempfile.TemporaryDirectory(prefix="sitesynth-", ignore_cleanup_errors=True) as temporary_directory:
        scene_path = Path(temporary_directory, "scene.toml")
        write_scene(document, scene_path, relative_paths=False)
        try:
            yield scene_path
        except SitesynthError as error:
            error.args = (str(error).replace(f"{scene_path}: ", ""),)
            raise


def _run_generate(document: Document, scene_path: Path, *options: str) -> Steps[object]:
    return run_command("Rendering", "generate", "--scene", scene_path, *build_generate_arguments(document), *options)


def _check_resumable(output_directory: Path, scene_path: Path, seed: int) -> None:
    """Make the command's own check before it starts, since starting takes seconds."""
    if not output_directory.is_dir():
        return
    manifest = build_run_manifest(output_directory, read_scene_config(scene_path), seed)
    if (content := read_manifest(manifest.path)) and (differences := manifest.find_differences(content)):
        raise OutputConflictError(f"cannot resume '{output_directory.name}': {differences[0]}")


def _read_preview(partial_scene: PartialScene, output_directory: Path) -> _Preview:
    dataset = DatasetWriter(output_directory, partial_scene.site.scene.output, output_directory)
    record = read_record(dataset.get_record_path(0))
    undistorter = Undistorter.from_partial_scene(partial_scene)
    return _Preview(
        f"The first frame has {format_object_counts(count_objects(record))}",
        undistorter.undistort_image(draw_annotated_frame(dataset, 0, _PREVIEW_SIDE_PX)),
        undistorter.undistort_image(read_image(output_directory / record.image["file_name"])),
    )
