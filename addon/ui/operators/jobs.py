"""Operators that render and export datasets in the background, and the one that cancels any such job."""

from typing import Any, ClassVar

from .. import actions
from ..actions.jobs import JobResult
from ..actions.steps import Steps
from .base import BaseOperator, JobOperator, create_new_directory_property


class PreviewOperator(JobOperator):
    """Render the first frame of the dataset in a background process, and show it with its labels"""

    bl_idname = "sitesynth.preview"
    bl_label = "Preview"

    def run_action(self, context: Any) -> Steps[str]:
        return actions.generation.render_preview(context)


class GenerateOperator(JobOperator):
    """Generate the dataset with the current settings in a background process. Completed frames are kept"""

    bl_idname = "sitesynth.generate"
    bl_label = "Generate"
    use_new_directory: create_new_directory_property()

    def run_action(self, context: Any) -> Steps[JobResult]:
        return actions.generation.generate_dataset(context, self.use_new_directory)


class ExportOperator(JobOperator):
    """Export the generated dataset in a background process"""

    bl_idname = "sitesynth.export"
    bl_label = "Export"
    use_new_directory: create_new_directory_property()

    def run_action(self, context: Any) -> Steps[JobResult]:
        return actions.export.export_dataset(context.scene, self.use_new_directory)


class CancelJobOperator(BaseOperator):
    """Cancel the running job. Completed work is kept, and starting the job again resumes it"""

    bl_idname = "sitesynth.cancel"
    bl_label = "Cancel"
    bl_options: ClassVar[set[str]] = set()

    def run_action(self, context: Any) -> None:
        actions.jobs.cancel_job()


class NewOutputDirectoryOperator(BaseOperator):
    """Switch to an unused output directory. A run cannot be resumed after its settings have changed"""

    bl_idname = "sitesynth.new_folder"
    bl_label = "New Output Directory"

    def run_action(self, context: Any) -> None:
        actions.generation.assign_new_output_directory(context.scene)


CLASSES = (PreviewOperator, GenerateOperator, ExportOperator, CancelJobOperator, NewOutputDirectoryOperator)
