"""The row of a background job: its button, or its progress, and its result."""

from typing import Any

from ....common.errors import OutputConflictError
from ...blender.viewport import camera
from ..actions import jobs
from .base import PRIMARY_BUTTON_SCALE, draw_message

_OPERATORS_WITH_RESULT_IMAGE = ("preview", "generate", "render_frame", "augment_all")
_OPERATORS_WITH_NEW_DIRECTORY = ("generate", "export", "fit")


def draw_job_row(layout: Any, scene: Any, operator_name: str, icon: str) -> None:
    """Draw the progress of the operator's running job, or else its button and the result of its last job."""
    job = jobs.get_job(operator_name)
    if job and job.is_running:
        _draw_progress(layout, job)
        return
    row = layout.row(align=True)
    row.scale_y = PRIMARY_BUTTON_SCALE
    row.enabled = not jobs.is_job_running()
    row.operator(f"sitesynth.{operator_name}", icon=icon)
    if not (job and job.result):
        return
    has_result_image = not job.error and operator_name in _OPERATORS_WITH_RESULT_IMAGE
    if has_result_image and (result_slot := camera.find_result_slot(scene)):
        visibility_icon = "HIDE_OFF" if result_slot.show_background_image else "HIDE_ON"
        row.prop(result_slot, "show_background_image", text="", icon=visibility_icon)
    if job.result.output_directory:
        row.operator("wm.path_open", text="", icon="FILE_FOLDER").filepath = str(job.result.output_directory)
    if isinstance(job.error, OutputConflictError) and operator_name in _OPERATORS_WITH_NEW_DIRECTORY:
        draw_message(layout, job.result.message)
        button = layout.operator(f"sitesynth.{operator_name}", text="Use a New Directory", icon="NEWFOLDER")
        button.use_new_directory = True
    else:
        draw_message(layout, job.result.message, "ERROR" if job.has_failed else "INFO" if job.error else "CHECKMARK")


def _draw_progress(layout: Any, job: jobs.Job) -> None:
    progress = job.progress
    row = layout.row(align=True)
    row.scale_y = PRIMARY_BUTTON_SCALE
    row.progress(factor=progress.fraction, text=progress.detail or progress.label, translate=False)
    row.operator("sitesynth.cancel", text="", icon="CANCEL")
    if progress.detail:
        draw_message(layout, progress.label, "TIME")
