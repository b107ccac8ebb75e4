"""The panels of steps 7 and 8: Generate and Export."""

from typing import Any

from ...core.editor.partial_scene import PartialScene
from ..actions import jobs
from ..actions.export import FORMATS_WITH_LABEL_TYPES
from .job_row import draw_job_row
from .presets import PRESET_PANELS
from .widgets import StepPanel, draw_blocking_step, draw_button, draw_fields, draw_labelled_field, draw_subpanel


class GeneratePanel(StepPanel):
    bl_idname = "SITESYNTH_PT_generate"
    bl_label = "7  Generate"
    required_step = "layout"

    def is_blocked(self, partial_scene: PartialScene) -> bool:
        """Keep the Cancel button of a running job visible, even if the scene has become invalid."""
        return super().is_blocked(partial_scene) and not jobs.is_job_running()

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        settings = context.scene.sitesynth
        layout.prop(settings.panel, "frames")
        row = layout.row(align=True)
        row.prop(settings.panel, "out", text="", placeholder="Output Directory")
        draw_button(row, "new_folder", "", "NEWFOLDER")
        draw_job_row(layout, context.scene, "generate", "RENDER_ANIMATION")
        if partial_scene.get_step_error("populate") and not jobs.is_job_running():
            draw_blocking_step(layout, partial_scene)
        if body := draw_subpanel(layout, "Output", preset_panel=PRESET_PANELS["output"]):
            draw_fields(body, settings.output)
            draw_fields(body, settings.panel, ("device", "workers"))


class ExportPanel(StepPanel):
    bl_idname = "SITESYNTH_PT_export"
    bl_label = "8  Export"

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        settings = context.scene.sitesynth_export
        column = layout.column()
        draw_labelled_field(column, settings, "format", "Format")
        if settings.format in FORMATS_WITH_LABEL_TYPES:
            draw_labelled_field(column, settings, "labels", "Labels")
        column.prop(settings, "allow_unlabelled")
        layout.prop(settings, "output_directory", text="", placeholder="Next to the Dataset")
        draw_job_row(layout, context.scene, "export", "EXPORT")
