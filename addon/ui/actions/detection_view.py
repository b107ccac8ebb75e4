"""Showing the images and videos that Detect has drawn, in an Image Editor."""

from pathlib import Path
from typing import Any

import bpy

from ....common.files import sort_naturally

IMAGE_NAME = "sitesynth detections"
_VIDEO_SUFFIX = ".mp4"
_RESULT_SUFFIXES = (".jpg", _VIDEO_SUFFIX)

result_paths: list[Path] = []
"""The drawn files of the last Detect."""


def list_results(directory: Path) -> list[Path]:
    return sort_naturally(path for path in directory.iterdir() if path.suffix in _RESULT_SUFFIXES)


def show_results(context: Any, paths: list[Path]) -> None:
    """Show the first of `paths`, in a new window unless an Image Editor is open."""
    result_paths[:] = paths
    if not (bpy.app.background or _list_image_editors()):
        bpy.ops.wm.window_new()
        context.window_manager.windows[-1].screen.areas[0].ui_type = "IMAGE_EDITOR"
    context.scene.sitesynth_training.result_number = 1


def select_result(number: int) -> None:
    """Show the result with the one-based `number`, or else the last one. A video follows the current frame."""
    if not result_paths:
        return
    path = result_paths[min(number, len(result_paths)) - 1]
    image = bpy.data.images.get(IMAGE_NAME) or bpy.data.images.new(IMAGE_NAME, 1, 1)
    image.source = "MOVIE" if path.suffix == _VIDEO_SUFFIX else "FILE"
    image.filepath = str(path)
    editors = _list_image_editors()
    if editors and not bpy.app.background:
        area = next((area for area in editors if area.spaces.active.image == image), editors[-1])
        space = area.spaces.active
        space.image = image
        space.image_user.use_auto_refresh = True
        space.image_user.frame_duration = image.frame_duration
        area.tag_redraw()


def _list_image_editors() -> list[Any]:
    windows = bpy.context.window_manager.windows
    return [area for window in windows for area in window.screen.areas if area.ui_type == "IMAGE_EDITOR"]
