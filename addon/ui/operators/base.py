"""Base classes of the operators. Blender shows the docstring of a registered operator as its tooltip."""

import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, ClassVar

import bpy
from bpy import props

from ....common.errors import OutputConflictError, SitesynthError
from .. import startup
from ..actions import jobs
from ..actions.steps import MAX_BLOCK_SECONDS, Steps

OperatorStatus = set[str]

_MODAL_POLL_INTERVAL_SECONDS = 0.05


class BaseOperator(bpy.types.Operator):
    """An undoable operator that loads the libraries on demand and reports exceptions as errors.

    After a click, an operator with a slow action is modal until that ends, and passes on all events but Esc.
    Called from a script, it blocks.
    """

    bl_options: ClassVar[set[str]] = {"UNDO"}

    @property
    def is_blocking(self) -> bool:
        return bpy.app.background or not self.options.is_invoke or self.options.is_repeat

    def run_action(self, context: Any) -> str | Steps[Any] | None:
        """Perform the operation and return an optional message for the status bar, or return a slow action.

        A slow action outlives this call, so it must not refer to the operator.
        """
        raise NotImplementedError

    def execute(self, context: Any) -> OperatorStatus:
        def run_and_report() -> OperatorStatus:
            if "UNDO" in self.bl_options:
                jobs.expire_result()
            result = self.run_action(bpy.context)
            if isinstance(result, Generator):
                return self.start_job(context, jobs.Job(self.get_name(), context.scene, result))
            if result:
                self.report({"INFO"}, result)
            return {"FINISHED"}

        return self.run_with_error_report(run_and_report)

    @classmethod
    def get_name(cls) -> str:
        """Return the name of the operator in `bpy.ops.sitesynth`."""
        return cls.bl_idname.partition(".")[2]

    def start_job(self, context: Any, job: jobs.Job) -> OperatorStatus:
        jobs.start_edit(job, None if self.is_blocking else MAX_BLOCK_SECONDS)
        if not job.is_running:
            return self.report_job_result(job)
        self._job = job
        self._timer = context.window_manager.event_timer_add(_MODAL_POLL_INTERVAL_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> OperatorStatus:
        if event.type == "ESC" and event.value == "PRESS":
            self._job.cancel()
            return {"RUNNING_MODAL"}
        if event.type != "TIMER":
            return {"PASS_THROUGH"}
        self._job.poll()
        if self._job.is_running:
            context.workspace.status_text_set(f"{self._job.progress.label}...    Esc: Cancel")
            return {"PASS_THROUGH"}
        self.cancel(context)
        startup.redraw_viewports()
        return self.report_job_result(self._job)

    def cancel(self, context: Any) -> None:
        """Release what the modal operator holds. Blender also calls this when it closes the window or the file."""
        if job := getattr(self, "_job", None):  # the file browser calls it too, before any job has started
            job.terminate()
            context.window_manager.event_timer_remove(self._timer)
            if context.workspace:
                context.workspace.status_text_set(None)

    def report_job_result(self, job: jobs.Job) -> OperatorStatus:
        if job.result_message:
            self.report({"ERROR" if job.has_failed else "INFO"}, job.result_message)
        return {"CANCELLED" if job.error else "FINISHED"}

    def run_with_error_report(self, function: Callable[[], OperatorStatus]) -> OperatorStatus:
        """Return the status of `function`, or report its exception and return CANCELLED."""
        try:
            startup.load_modules()
            return function()
        except Exception as error:
            self.report({"ERROR"}, jobs.describe_error(error))
            return {"CANCELLED"}


class JobOperator(BaseOperator):
    """An operator whose slow action writes files. After a click it returns at once, and the panel shows the job."""

    def start_job(self, context: Any, job: jobs.Job) -> OperatorStatus:
        jobs.start_job(job, self.is_blocking)
        if job.is_running or (isinstance(job.error, OutputConflictError) and not self.is_blocking):
            return {"FINISHED"}  # for a conflict, the panel offers a new directory
        return self.report_job_result(job)


class FileOperator(BaseOperator):
    """An operator that opens the file browser, unless `filepath` is set."""

    filepath: props.StringProperty(
        name="Path", description="Set the path of the file", subtype="FILE_PATH", options={"HIDDEN", "SKIP_SAVE"}
    )

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        if self.filepath:
            return self.execute(context)
        if bpy.data.filepath:
            # Without a path, the file browser keeps the name of the .blend file in any directory that is opened.
            self.filepath = f"{Path(bpy.data.filepath).parent}{os.sep}"
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def require_filepath(self) -> str:
        if not self.filepath:
            raise SitesynthError("filepath is empty; select a file")
        return self.filepath


class MultiFileOperator(FileOperator):
    """A file operator that accepts a selection of several files."""

    directory: props.StringProperty(
        description="Receive the directory of dropped files", subtype="DIR_PATH", options={"HIDDEN", "SKIP_SAVE"}
    )
    files: props.CollectionProperty(
        type=bpy.types.OperatorFileListElement,
        description="List the names of the selected files in the directory of filepath",
        options={"HIDDEN", "SKIP_SAVE"},
    )

    def get_selected_paths(self) -> list[str]:
        """Return the selected files, or the current directory of the file browser if none is selected."""
        directory = Path(bpy.path.abspath(self.require_filepath())).parent
        return [str(directory / file.name) for file in self.files if file.name] or [self.filepath]


def create_hidden_string_property(description: str, default: str = "") -> Any:
    return props.StringProperty(description=description, default=default, options={"HIDDEN", "SKIP_SAVE"})


def create_new_directory_property() -> Any:
    return props.BoolProperty(description="Switch to an unused output directory first", options={"HIDDEN", "SKIP_SAVE"})


def create_file_filter_property(patterns: str) -> Any:
    """Return a `filter_glob` property for semicolon-separated `patterns`."""
    return create_hidden_string_property("Show only the files that match these patterns", patterns)
