"""The panel of step 6: the seed, the preview, domain randomization, lighting and weather."""

from typing import Any

from ...blender.viewport import preview_labels
from ...core.editor.partial_scene import PartialScene
from ...core.editor.schema import list_table_keys
from ..properties.tooltips import TOOLTIPS
from .job_row import draw_job_row
from .lighting import draw_lighting_section, list_inapplicable_keys
from .presets import PRESET_PANELS
from .widgets import StepPanel, draw_button, draw_fields, draw_subpanel


class RandomizePanel(StepPanel):
    bl_idname = "SITESYNTH_PT_randomize"
    bl_label = "6  Randomize"
    required_step = "layout"

    def draw_header_preset(self, context: Any) -> None:
        PRESET_PANELS["randomize"].draw_panel_header(self.layout)

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        settings = context.scene.sitesynth
        row = layout.row(align=True)
        row.prop(settings.panel, "seed")
        draw_button(row, "reroll", icon="FILE_REFRESH")
        draw_job_row(layout, context.scene, "preview", "RENDER_STILL")
        if preview_labels.is_result_a_preview(context.scene):
            layout.prop(settings, "show_labels")
        column = layout.column(align=True)
        for table_name in list_table_keys("randomize"):
            group = getattr(settings.randomize, table_name)
            header, body = column.panel(f"sitesynth_{table_name}", default_closed=True)
            header.prop(group, "enabled")
            if body:
                body.active = group.enabled
                keys = [key for key in TOOLTIPS[f"randomize.{table_name}"] if key != "enabled"]
                if table_name == "lights":
                    inapplicable_keys = list_inapplicable_keys(context.scene, partial_scene)
                    keys = [key for key in keys if key not in inapplicable_keys]
                draw_fields(body, group, keys)
        draw_lighting_section(column, context.scene, partial_scene)
        if body := draw_subpanel(column, "Weather", preset_panel=PRESET_PANELS["weather"]):
            draw_fields(body, settings.weather)
