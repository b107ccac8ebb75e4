"""Fitting a detector with `sitesynth fit`, and running it with `sitesynth predict`, in the training environment."""

import shlex
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import bpy

from ....common.errors import SitesynthError, prefix_errors
from ....common.footage import is_image_file
from ...blender.viewport import state
from ...core.editor.document import get_setting, get_value
from ..cli_process import build_command
from ..formatting import format_count
from ..training_environment import find_training_python
from . import detection_view, editing, generation
from .jobs import JobResult
from .output_paths import find_unused_path, run_in_usable_directory
from .steps import ProcessStep, Steps, run_in_thread

REPORT_NAME = "report.html"
_MODEL_NAME = "model.onnx"
_RESULTS_NAME = "detections.jsonl"
_DRAWN_DIRECTORY_NAME = "drawn"
_SETTING_DECIMALS = 4
"""Rounding removes the float32 noise of the properties."""


def fit_detector(context: Any, use_new_directory: bool) -> Steps[JobResult]:
    """Run or resume a fit, open its report, and return its verdict. A detector that fails validation is an error."""
    python = _require_training_python()
    footage_path = _get_footage_path(context.scene)
    with ExitStack() as stack:
        if is_scene_used(context.scene):
            partial_scene = yield from generation.snapshot_complete_scene(context)
            source_options = [f"--scene={stack.enter_context(generation.open_scene_file(partial_scene.document))}"]
        else:
            categories = context.scene.sitesynth_training.categories.strip()
            source_options = [f"--category={categories}"] if categories else []
        run_directory = _assign_run_directory(context.scene, footage_path, use_new_directory)
        options = [f"--out={run_directory}", *source_options, *_build_fit_options(context.scene)]
        step = create_training_step("Starting", python, "fit", footage_path, *options)
        try:
            yield from step.run()
        except SitesynthError:
            if step.is_cancelled or "verdict" not in step.process.status:
                raise
    status = step.process.status
    if "score_threshold" in status:
        context.scene.sitesynth_training.score_threshold = status["score_threshold"]
    if not bpy.app.background:
        bpy.ops.wm.url_open(url=(run_directory / REPORT_NAME).as_uri())
    if step.process.exit_status:
        raise SitesynthError(status["verdict"])
    return JobResult(status.get("verdict", "The fit has finished"), run_directory)


def detect_objects(context: Any) -> Steps[JobResult]:
    """Run the fitted detector on the input, and show the drawn result. The files go next to the fit's directory."""
    python = _require_training_python()
    settings = context.scene.sitesynth_training
    run_directory = get_run_directory(context.scene)
    if not (run_directory and (run_directory / _MODEL_NAME).is_file()):
        raise SitesynthError(f"the detector directory has no {_MODEL_NAME}; press Fit, or select a finished fit")
    if not settings.detection_input:
        raise SitesynthError("select an image, a video or a directory to detect objects in")
    input_path = _resolve_existing_path(settings.detection_input)
    threshold = round(settings.score_threshold, _SETTING_DECIMALS)
    status: dict[str, Any] = {}

    def run_predict(directory: Path) -> Steps[None]:
        options = [f"--out={directory / _RESULTS_NAME}", f"--draw={directory / _DRAWN_DIRECTORY_NAME}"]
        options += [f"--min-score={threshold}", f"--draw-from={threshold}"]
        step = create_training_step("Detecting", python, "predict", run_directory / _MODEL_NAME, input_path, *options)
        status.update((yield from step.run()))

    parent_directory = run_directory.with_name(f"{run_directory.name}-detections")
    output_directory = yield from run_in_usable_directory(parent_directory, input_path.stem, run_predict)
    list_results = partial(detection_view.list_results, output_directory / _DRAWN_DIRECTORY_NAME)
    detection_view.show_results(context, (yield from run_in_thread("Loading", list_results)))
    counts = f"{format_count(status['detection_count'], 'object')} in {format_count(status['frame_count'], 'frame')}"
    if failures := status["failures"]:
        counts += f". Warning: {failures}"
    return JobResult(f"Detected {counts}", output_directory)


def create_training_step(label: str, python: Path, *arguments: object) -> ProcessStep:
    """Start `sitesynth ARGUMENTS` in `python`. Without Blender's online access, it uses only cached weights."""
    environment = {} if bpy.app.online_access else {"HF_HUB_OFFLINE": "1"}
    return ProcessStep(label, build_command(*arguments, python=python), environment)


def has_scene(scene: Any) -> bool:
    """Return whether the panel has a calibrated camera, without which a fit estimates its own scene."""
    return state.get_partial_scene(scene).solved_camera is not None


def is_scene_used(scene: Any) -> bool:
    return scene.sitesynth_training.use_scene and has_scene(scene)


def get_run_directory(scene: Any) -> Path | None:
    directory = scene.sitesynth_training.run_directory
    return Path(editing.resolve_path(directory)) if directory else None


def _require_training_python() -> Path:
    if not (python := find_training_python()):
        raise SitesynthError("the training libraries are not installed; install them in the add-on's preferences")
    if not python.is_file():
        raise SitesynthError(f"{python}: no such file; correct Existing Python in the add-on's preferences")
    return python


def _resolve_existing_path(filepath: str) -> Path:
    path = Path(editing.resolve_path(filepath))
    if not path.exists():
        raise SitesynthError(f"{path}: no such file or directory")
    return path


def _get_footage_path(scene: Any) -> Path:
    if footage := scene.sitesynth_training.footage:
        return _resolve_existing_path(footage)
    background = get_value(state.read_document(scene), ("backgrounds", 0, "path"))
    if not background or is_image_file(Path(background)):
        raise SitesynthError("select the footage to learn from: a video, or a directory of frames")
    return Path(background)


def _assign_run_directory(scene: Any, footage_path: Path, use_new_directory: bool) -> Path:
    """Return the fit's directory, after setting an unused one if there is none or a new one is requested."""
    run_directory = get_run_directory(scene)
    if run_directory and not use_new_directory:
        return run_directory
    sibling_path = Path(run_directory or bpy.data.filepath or footage_path)
    run_directory = find_unused_path(sibling_path.parent, f"{footage_path.stem}-detector")
    scene.sitesynth_training.run_directory = str(run_directory)
    return run_directory


def _build_fit_options(scene: Any) -> list[str]:
    settings = scene.sitesynth_training
    options = [f"--minutes={round(settings.minutes, _SETTING_DECIMALS)}"]
    options.append(f"--device={get_setting(state.read_document(scene), 'panel', 'device')}")
    if bpy.app.binary_path:
        options.append(f"--blender={bpy.app.binary_path}")
    if teacher := settings.teacher.strip():
        options.append(f"--teacher={teacher}")
    if settings.labels:
        options.append(f"--labels={editing.resolve_path(settings.labels)}")
    with prefix_errors("Overrides", ValueError):
        options += [f"--train-set={override}" for override in shlex.split(settings.overrides)]
    return options
