"""Blender's preset menus for the randomization, weather and output tables."""

from typing import Any

import bpy
from bl_operators.presets import AddPresetBase
from bl_ui.utils import PresetPanel

from ...core.config.randomization import PRESETS
from ...core.editor.presets import PRESET_TABLES
from .widgets import draw_button

_TABLE_LABELS = {"randomize": "Randomization", "weather": "Weather", "output": "Output"}


class _TablePresetPanel(PresetPanel, bpy.types.Panel):
    preset_operator = "script.execute_preset"
    table_name = ""

    def draw(self, context: Any) -> None:
        if self.table_name == "randomize":
            column = self.layout.column(align=True)
            column.emboss = "PULLDOWN_MENU"
            for name in PRESETS:
                draw_button(column, "use_preset", name.replace("-", " ").title(), preset=name)
            self.layout.separator()
        # Without the directory, Blender shows "* Missing Paths *".
        bpy.utils.user_resource("SCRIPTS", path=f"presets/{self.preset_subdir}", create=True)
        super().draw(context)

    @staticmethod
    def post_cb(context: Any, filepath: str) -> None:
        """Add the undo step that Blender's operator lacks."""
        if not bpy.app.background:
            bpy.ops.ed.undo_push(message="Apply Preset")


def _create_preset_panel(table_name: str) -> type[_TablePresetPanel]:
    attributes = {
        "bl_label": f"{_TABLE_LABELS[table_name]} Presets",
        "table_name": table_name,
        "preset_subdir": f"sitesynth/{table_name}",
        "preset_add_operator": f"sitesynth.add_{table_name}_preset",
    }
    return type(f"SITESYNTH_PT_{table_name}_presets", (_TablePresetPanel,), attributes)


def _create_add_operator(panel: type[_TablePresetPanel]) -> type:
    label = _TABLE_LABELS[panel.table_name]
    attributes = {
        "bl_idname": panel.preset_add_operator,
        "bl_label": f"Add {label} Preset",
        "bl_description": f"Save the {label.lower()} settings as a preset for all scenes, or remove a preset",
        "preset_menu": panel.__name__,
        "preset_subdir": panel.preset_subdir,
        "preset_values": [f"bpy.context.scene.sitesynth.{panel.table_name}.table_json"],
    }
    return type(f"SITESYNTH_OT_add_{panel.table_name}_preset", (AddPresetBase, bpy.types.Operator), attributes)


PRESET_PANELS = {table_name: _create_preset_panel(table_name) for table_name in PRESET_TABLES}
CLASSES = (*PRESET_PANELS.values(), *map(_create_add_operator, PRESET_PANELS.values()))
