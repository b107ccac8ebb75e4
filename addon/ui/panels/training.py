"""The panels of steps 9 and 10: Fit and Detect."""

from typing import Any, ClassVar

from ...core.editor.partial_scene import PartialScene
from .. import training_environment
from ..actions import detection_view, training
from .base import draw_message
from .job_row import draw_job_row
from .widgets import StepPanel, draw_labelled_field, draw_subpanel


class _TrainingPanel(StepPanel):
    bl_options: ClassVar[set[str]] = {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        if training_environment.find_training_python():
            super().draw(context)
            return
        draw_message(self.layout, "The training libraries are not installed")
        button = self.layout.operator("preferences.addon_show", text="Open Preferences", icon="PREFERENCES")
        button.module = training_environment.ADDON_NAME


class FitPanel(_TrainingPanel):
    bl_idname = "SITESYNTH_PT_fit"
    bl_label = "9  Fit"

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        scene = context.scene
        settings = scene.sitesynth_training
        column = layout.column()
        column.prop(settings, "footage", text="", placeholder="Video or Directory")
        if training.has_scene(scene):
            column.prop(settings, "use_scene")
        if not training.is_scene_used(scene):
            column.prop(settings, "categories", text="", placeholder="Categories: Auto")
        column.prop(settings, "minutes")
        column.prop(settings, "run_directory", text="", placeholder="Detector Directory")
        draw_job_row(layout, scene, "fit", "PLAY")
        run_directory = training.get_run_directory(scene)
        if run_directory and (report_path := run_directory / training.REPORT_NAME).is_file():
            layout.operator("wm.url_open", text="Open Report", icon="URL").url = report_path.as_uri()
        if body := draw_subpanel(layout, "Advanced"):
            for key in ("labels", "teacher", "overrides"):
                draw_labelled_field(body, settings, key, settings.bl_rna.properties[key].name)


class DetectPanel(_TrainingPanel):
    bl_idname = "SITESYNTH_PT_detect"
    bl_label = "10  Detect"

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        settings = context.scene.sitesynth_training
        column = layout.column()
        column.prop(settings, "run_directory", text="", placeholder="Detector Directory")
        column.prop(settings, "detection_input", text="", placeholder="Image, Video or Directory")
        column.prop(settings, "score_threshold")
        draw_job_row(layout, context.scene, "detect", "VIEWZOOM")
        if (result_count := len(detection_view.result_paths)) > 1:
            layout.prop(settings, "result_number", text=f"Result (of {result_count})")
