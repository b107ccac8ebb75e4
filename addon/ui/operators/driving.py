"""Operators that insert objects into a real driving frame."""

from typing import Any

from bpy import props

from .. import actions
from ..actions.jobs import JobResult
from ..actions.steps import Steps
from .base import BaseOperator, FileOperator, JobOperator, create_file_filter_property


class LoadFrameOperator(FileOperator):
    """Open an image of a Cityscapes or KITTI dataset in a new scene, with its point cloud and spawn map"""

    bl_idname = "sitesynth.load_frame"
    bl_label = "Load Driving Frame"
    filter_glob: create_file_filter_property("*.png;*.jpg;*.jpeg")

    def run_action(self, context: Any) -> Steps[str]:
        return actions.driving.load_frame(context, self.require_filepath())


class ViewFrameOperator(BaseOperator):
    """View the frame through its camera, or its point cloud from above"""

    bl_idname = "sitesynth.view_frame"
    bl_label = "View Frame"
    aside: props.BoolProperty(description="View from above and behind the camera", options={"SKIP_SAVE"})

    def run_action(self, context: Any) -> Steps[None]:
        return actions.driving.view_frame(context, from_above=self.aside)


class SpawnInFrameOperator(BaseOperator):
    """Replace the spawned objects with new ones on the spawn map. They can be moved, rotated, duplicated or deleted"""

    bl_idname = "sitesynth.spawn_in_frame"
    bl_label = "Spawn"
    reroll: props.BoolProperty(description="Increment the seed first", options={"SKIP_SAVE"})

    def run_action(self, context: Any) -> Steps[str]:
        return actions.driving.spawn_objects(context.scene, increment_seed=self.reroll)


class RenderFrameOperator(JobOperator):
    """Render the objects at their current locations, and save the labeled frame if an output directory is set"""

    bl_idname = "sitesynth.render_frame"
    bl_label = "Render"

    def run_action(self, context: Any) -> Steps[JobResult]:
        return actions.driving.render_frame(context)


class AugmentAllOperator(JobOperator):
    """Insert objects into every frame of this split, in a background process. Completed frames are kept"""

    bl_idname = "sitesynth.augment_all"
    bl_label = "Augment All Frames"

    def run_action(self, context: Any) -> Steps[JobResult]:
        return actions.driving.augment_all_frames(context)


CLASSES = (LoadFrameOperator, ViewFrameOperator, SpawnInFrameOperator, RenderFrameOperator, AugmentAllOperator)
