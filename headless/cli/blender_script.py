"""The command line of `blender -b -P headless/generate.py`, which can take its scene from the open .blend file."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...common.cli import run_command
from ...common.errors import SitesynthError, prefix_errors
from ..bootstrap import ensure_libraries, get_blender_binary
from .main import COMMANDS, dispatch_command

DEFAULT_COMMAND = "generate"

_SCENE_COMMANDS = ("generate", "draw", "lift")
_SCENE_OPTION_PREFIX = "--sc"
"""The shortest abbreviation of --scene."""


def main(argv: Sequence[str]) -> int:
    """Run the command that `argv` starts with, or else `generate`, and return the exit status."""
    command, *options = argv if argv and argv[0] in COMMANDS else [DEFAULT_COMMAND, *argv]
    return run_command(
        lambda: _dispatch_with_scene(command, options), interrupt_message=COMMANDS[command].interrupt_message
    )


def _dispatch_with_scene(command: str, options: Sequence[str]) -> None:
    blend_path = _get_blend_path()
    if blend_path is None or not _is_scene_missing(command, options):
        dispatch_command([command, *options])
        return

    ensure_libraries()
    with tempfile.TemporaryDirectory(prefix="sitesynth-") as temporary_directory:
        scene_path = Path(temporary_directory, f"{blend_path.stem}.toml")
        with prefix_errors(blend_path):
            generate_options = _export_scene(scene_path)
        if command == "generate":  # the panel's options come first, so that the user's override them
            options = [*generate_options, *options]
        dispatch_command([command, "--scene", str(scene_path), *options])


def _get_blend_path() -> Path | None:
    if get_blender_binary() and (filepath := sys.modules["bpy"].data.filepath):
        return Path(filepath)
    return None


def _is_scene_missing(command: str, options: Sequence[str]) -> bool:
    has_scene = any(option.startswith(_SCENE_OPTION_PREFIX) for option in options)
    requests_help = "-h" in options or "--help" in options
    return command in _SCENE_COMMANDS and not has_scene and not requests_help


def _export_scene(scene_path: Path) -> list[str]:
    """Write the panel's scene to `scene_path`. Return its seed, frame count and output directory as options."""
    import bpy

    from ...addon.blender.viewport import DOCUMENT_PROPERTY, state
    from ...addon.core.editor.scene_writer import build_generate_arguments, write_scene

    if DOCUMENT_PROPERTY not in bpy.context.scene:
        raise SitesynthError("its scene was not set up in sitesynth's panel; specify a scene file with --scene")
    partial_scene = state.bake_partial_scene(bpy.context.scene)
    if error_message := partial_scene.get_step_error_message("camera"):
        raise SitesynthError(f"the camera is not calibrated: {error_message}")
    write_scene(partial_scene.document, scene_path, relative_paths=False)
    return build_generate_arguments(partial_scene.document)
