"""Estimating a scene from footage with `sitesynth setup` in a background process, and loading the result."""

from functools import partial
from pathlib import Path
from typing import Any

import bpy

from ....common.footage import read_frame_size
from ...core.autocalibration.scene_writer import read_header_comments
from ..training_environment import find_training_python
from . import editing, files, training
from .jobs import JobResult
from .output_paths import find_unused_path
from .steps import Steps, run_command, run_in_thread

_ACTIVITY_LABEL = "Analyzing footage"


def set_up_scene(context: Any, filepath: str, category: str) -> Steps[JobResult]:
    """Estimate and load a scene. Its file gets an unused name next to the .blend file, or else next to the footage."""
    footage_path = Path(editing.resolve_path(filepath))
    # It raises for an unreadable input without starting a process.
    yield from run_in_thread("Reading footage", partial(read_frame_size, footage_path))
    scene_path = find_unused_path(Path(bpy.data.filepath or footage_path).parent, footage_path.stem, ".toml")
    category_options = [] if category == "any" else [f"--category={category}"]
    arguments = ["setup", footage_path, f"--out={scene_path}", *category_options]
    if bpy.app.online_access and (python := find_training_python()):  # with torch, it downloads and uses a detector
        yield from training.create_training_step(_ACTIVITY_LABEL, python, *arguments).run()
    else:
        yield from run_command(_ACTIVITY_LABEL, *arguments)
    yield from files.load_scene_file(context, str(scene_path))
    if not bpy.app.background:  # the operator's undo step ended when the job started
        bpy.ops.ed.undo_push(message="Set Up from Footage")
    summary = read_header_comments(scene_path.read_text(encoding="utf-8"))
    return JobResult(f"Saved as {scene_path.name}. {summary}", scene_path.parent)
