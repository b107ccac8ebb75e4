"""What the extension registers in Blender: the sidebar tab, its operators, and the command `blender -c sitesynth`.

Registration imports no third-party library. `startup` registers the modules that need one on first use.
"""

import subprocess
from typing import Any

import bpy

from . import file_handlers, operators, startup
from .cli_process import build_command
from .panels import header, preferences

_register_classes, _unregister_classes = bpy.utils.register_classes_factory(
    (*operators.CLASSES, *file_handlers.CLASSES, header.HeaderPanel, preferences.Preferences)
)
_cli_handles: list[Any] = []


def register() -> None:
    _register_classes()
    _cli_handles.append(bpy.utils.register_cli_command("sitesynth", _run_cli_command))
    bpy.app.handlers.load_post.append(startup.on_load_post)


def unregister() -> None:
    bpy.app.handlers.load_post.remove(startup.on_load_post)
    startup.unload_modules()
    bpy.utils.unregister_cli_command(_cli_handles.pop())
    _unregister_classes()


def _run_cli_command(arguments: list[str]) -> int:
    return subprocess.run(build_command(*arguments, include_blend_file=True)).returncode
