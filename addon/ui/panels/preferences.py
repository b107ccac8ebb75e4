"""The add-on's preferences, in which the training libraries are installed. Imports no third-party library."""

from typing import Any

import bpy
from bpy import props

from .. import startup, training_environment
from .base import draw_message


class Preferences(bpy.types.AddonPreferences):
    bl_idname = training_environment.ADDON_NAME

    python_path: props.StringProperty(
        name="Existing Python",
        description="Use this Python 3.11 or later, which has the training libraries, instead of installing them",
        subtype="FILE_PATH",
    )

    def draw(self, context: Any) -> None:
        layout = self.layout
        if not startup.is_loaded():
            startup.schedule_load()
            draw_message(layout, startup.error_message or "Loading", "ERROR" if startup.error_message else "TIME")
            return
        layout.label(text="Training Libraries, for Fit and Detect")
        if not self.python_path:
            self._draw_environment(layout)
        layout.prop(self, "python_path")

    def _draw_environment(self, layout: Any) -> None:
        from .job_row import draw_job_row  # imports the libraries

        environment = training_environment.get_environment()
        if environment.is_ready():
            draw_message(layout, f"Installed in {environment.root}", "CHECKMARK")
        else:
            draw_message(layout, training_environment.describe_installation())
            if not bpy.app.online_access:
                draw_message(layout, "Online access is disabled. Allow it in System > Network", "ERROR")
            draw_job_row(layout, None, "install_training", "IMPORT")
        if environment.root.exists():
            draw_job_row(layout, None, "remove_training", "TRASH")
