"""The panel base class and text layout. This module imports no third-party library."""

import textwrap
from typing import Any

import bpy

CHARACTER_WIDTH_PX = 5.9
"""The average at a UI scale of 1."""
PRIMARY_BUTTON_SCALE = 1.3
_MESSAGE_MARGIN_PX = 85
_DEFAULT_SIDEBAR_WIDTH_PX = 300
_MIN_LINE_CHARACTERS = 12
_LINE_HEIGHT_SCALE = 0.8


class SidebarPanel(bpy.types.Panel):
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "sitesynth"


def get_sidebar_width() -> float:
    """Return the width of the region that is being drawn, in pixels at a UI scale of 1."""
    context = bpy.context
    return context.region.width / context.preferences.system.ui_scale if context.region else _DEFAULT_SIDEBAR_WIDTH_PX


def draw_message(layout: Any, text: str, icon: str = "INFO", width_px: float | None = None) -> None:
    """Draw `text` capitalized and wrapped, because Blender's labels do not wrap. The ERROR icon makes it red.

    Args:
        width_px: The width of a dialog at a UI scale of 1. Defaults to that of the region.
    """
    width_px = width_px or get_sidebar_width()
    line_length = max(int((width_px - _MESSAGE_MARGIN_PX) / CHARACTER_WIDTH_PX), _MIN_LINE_CHARACTERS)
    column = layout.column(align=True)
    column.scale_y = _LINE_HEIGHT_SCALE
    column.alert = icon == "ERROR"
    for line_index, line in enumerate(textwrap.wrap(text[:1].upper() + text[1:], line_length)):
        column.label(text=line, icon=icon if line_index == 0 else "BLANK1", translate=False)
