"""Exporting the generated dataset with `sitesynth export` in a background process."""

from pathlib import Path
from typing import Any

from ....common.errors import SitesynthError
from ....common.run_directory import DATASET_MANIFEST_NAME
from ...blender.viewport import state
from ...core.editor.document import get_value
from ..formatting import format_count
from . import editing
from .jobs import JobResult
from .output_paths import find_unused_path, run_in_usable_directory
from .steps import Steps, run_command

FORMATS_WITH_LABEL_TYPES = ("coco", "yolo")


def export_dataset(scene: Any, use_new_directory: bool) -> Steps[JobResult]:
    """Export into the chosen directory, or else into one next to the dataset that is named after the format."""
    dataset_directory = Path(get_value(state.read_document(scene), ("panel", "out")) or "")
    if not (dataset_directory.name and (dataset_directory / DATASET_MANIFEST_NAME).is_file()):
        raise SitesynthError("the output directory has no dataset; press Generate first")
    settings = scene.sitesynth_export
    labels = settings.labels if settings.format in FORMATS_WITH_LABEL_TYPES else "boxes"
    options = [f"--format={settings.format}", f"--labels={labels}"]
    if settings.allow_unlabelled:
        options.append("--allow-unlabelled")
    status: dict[str, Any] = {}

    def run_export(directory: Path) -> Steps[None]:
        status.update(
            (yield from run_command("Exporting", "export", dataset_directory, *options, f"--out={directory}"))
        )

    if settings.output_directory:
        output_directory = Path(editing.resolve_path(settings.output_directory))
        if use_new_directory:
            output_directory = find_unused_path(output_directory.parent, output_directory.name)
            settings.output_directory = str(output_directory)
        yield from run_export(output_directory)
    else:
        stem = f"{dataset_directory.name}-{settings.format}-{labels}".removesuffix("-boxes")
        output_directory = yield from run_in_usable_directory(dataset_directory.parent, stem, run_export)

    message = f"Exported {format_count(status['frame_count'], 'frame')} to {output_directory.name}"
    if skipped_count := status["skipped_frame_count"]:
        message += f". Skipped {format_count(skipped_count, 'frame')} that may show unlabeled objects"
    return JobResult(message, output_directory)
