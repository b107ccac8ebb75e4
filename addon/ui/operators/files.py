"""Operators that load backgrounds, calibrations and scene files, and save or reset the scene."""

from typing import Any

from bpy import props

from .. import actions
from ..actions.jobs import JobResult
from ..actions.steps import Steps
from .base import (
    BaseOperator,
    FileOperator,
    JobOperator,
    MultiFileOperator,
    OperatorStatus,
    create_file_filter_property,
)


class LoadBackgroundOperator(MultiFileOperator):
    """Load a photo as the background, or the median of a video. To load a directory, open it and select no file"""

    bl_idname = "sitesynth.load_background"
    bl_label = "Load Background"
    add: props.BoolProperty(
        name="Add to Existing",
        description="Keep the existing backgrounds. Each frame uses one of them at random",
        options={"SKIP_SAVE"},
    )

    def run_action(self, context: Any) -> Steps[None]:
        return actions.files.load_backgrounds(context, self.get_selected_paths(), keep_existing=self.add)


class SetupOperator(JobOperator, FileOperator):
    """Estimate the scene from a video, replacing all settings. To use a directory, open it and select no file"""

    bl_idname = "sitesynth.set_up"
    bl_label = "Set Up from Footage"
    category: props.EnumProperty(
        name="Category",
        description="Select the category to label in the dataset",
        items=(
            ("any", "Auto", "Label cars or people, as inferred from the shapes of the moving objects"),
            ("car", "Cars", "Label cars, with other moving objects as distractors"),
            ("person", "People", "Label people, with other moving objects as distractors"),
        ),
    )

    def run_action(self, context: Any) -> Steps[JobResult]:
        return actions.scene_setup.set_up_scene(context, self.require_filepath(), self.category)


class ImportCalibrationOperator(MultiFileOperator):
    """Import an OpenCV, ROS, KITTI, Cityscapes, COLMAP, fSpy, Tsai or homography file, or a CSV file of points"""

    bl_idname = "sitesynth.import_calibration"
    bl_label = "Import Calibration"

    def run_action(self, context: Any) -> str:
        return actions.files.import_calibration(context, self.get_selected_paths())


class LoadSceneOperator(FileOperator):
    """Load a scene, replacing the current settings"""

    bl_idname = "sitesynth.load_scene"
    bl_label = "Load Scene"
    filter_glob: create_file_filter_property("*.toml")

    def run_action(self, context: Any) -> Steps[None]:
        return actions.files.load_scene_file(context, self.filepath)


class SaveSceneOperator(FileOperator):
    """Save a scene file, from which the command line generates the same dataset"""

    bl_idname = "sitesynth.save_scene"
    bl_label = "Save Scene"
    filter_glob: create_file_filter_property("*.toml")

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        self.filepath = self.filepath or "scene.toml"
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def run_action(self, context: Any) -> str:
        return f"Saved {actions.files.save_scene_file(context.scene, self.filepath)}"


class ResetSceneOperator(BaseOperator):
    """Remove all sitesynth settings and objects from the scene. Other objects and all files are kept"""

    bl_idname = "sitesynth.start_over"
    bl_label = "Reset"

    def invoke(self, context: Any, event: Any) -> OperatorStatus:
        return context.window_manager.invoke_confirm(self, event)

    def run_action(self, context: Any) -> None:
        actions.files.reset_scene(context.scene)


CLASSES = (
    LoadBackgroundOperator,
    SetupOperator,
    ImportCalibrationOperator,
    LoadSceneOperator,
    SaveSceneOperator,
    ResetSceneOperator,
)
