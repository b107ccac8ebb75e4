"""Operators that fit and run a detector, and that install and remove the libraries for it."""

from typing import Any, ClassVar

from .. import actions, training_environment
from ..actions.jobs import JobResult
from ..actions.steps import Steps
from ..panels.base import draw_message
from .base import JobOperator, OperatorStatus, create_new_directory_property

_DIALOG_WIDTH_PX = 420


class FitOperator(JobOperator):
    """Train a detector for this camera from its unlabeled footage, in a background process"""

    bl_idname = "sitesynth.fit"
    bl_label = "Fit"
    use_new_directory: create_new_directory_property()

    def run_action(self, context: Any) -> Steps[JobResult]:
        return actions.training.fit_detector(context, self.use_new_directory)


class DetectOperator(JobOperator):
    """Run the fitted detector on an image, a video or a directory in a background process, and show the result"""

    bl_idname = "sitesynth.detect"
    bl_label = "Detect"

    def run_action(self, context: Any) -> Steps[JobResult]:
        return actions.training.detect_objects(context)


class InstallTrainingOperator(JobOperator):
    """Download the training libraries, and install them into an environment of their own"""

    bl_idname = "sitesynth.install_training"
    bl_label = "Install Training Libraries"
    bl_options: ClassVar[set[str]] = {"INTERNAL"}

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        return context.window_manager.invoke_props_dialog(self, width=_DIALOG_WIDTH_PX, confirm_text="Install")

    def draw(self, context: Any) -> None:
        draw_message(self.layout, training_environment.describe_installation(), width_px=_DIALOG_WIDTH_PX)

    def run_action(self, context: Any) -> Steps[str]:
        return actions.installation.install_environment()


class RemoveTrainingOperator(JobOperator):
    """Delete the environment of the training libraries. Fitted detectors are kept"""

    bl_idname = "sitesynth.remove_training"
    bl_label = "Remove Training Libraries"
    bl_options: ClassVar[set[str]] = {"INTERNAL"}

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        message = f"Delete {training_environment.get_environment().root}?"
        return context.window_manager.invoke_confirm(self, event, message=message, confirm_text="Remove")

    def run_action(self, context: Any) -> Steps[str]:
        return actions.installation.remove_environment()


CLASSES = (FitOperator, DetectOperator, InstallTrainingOperator, RemoveTrainingOperator)
