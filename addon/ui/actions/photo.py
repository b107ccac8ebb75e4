"""Keeping the viewport's photo up to date. A median or many inpainted areas take seconds, so a thread builds it."""

from concurrent import futures
from typing import Any, NamedTuple

import bpy

from ....common.arrays import RgbImage
from ....common.errors import SitesynthError
from ...blender.viewport import camera, state
from ...core.editor import backdrop
from ...core.editor.partial_scene import PartialScene
from ..startup import redraw_viewports
from .jobs import find_scene
from .steps import MAX_BLOCK_SECONDS, thread_pool

_POLL_INTERVAL_SECONDS = 0.1


class _PhotoBuild(NamedTuple):
    digest: str
    future: futures.Future[RgbImage]


errors: dict[str, str] = {}
"""By scene name: the error that prevents its photo from being shown."""
_pending_builds: dict[int, _PhotoBuild] = {}
"""By the session UID of the scene."""


def update_camera_and_photo(scene: Any) -> None:
    """Match the camera to the document at once, and its photo as soon as that is built."""
    errors.pop(scene.name, None)
    partial_scene = state.get_partial_scene(scene)
    if "size" not in partial_scene.document.get("camera", {}):
        _pending_builds.pop(scene.session_uid, None)
        return
    try:
        camera.update_camera(scene, partial_scene)
        _update_photo(scene, partial_scene)
    except SitesynthError as error:
        # A placeholder photo can fail only because of a step error, which the panel of that step reports.
        if partial_scene.document.get("backgrounds"):
            errors[scene.name] = str(error)


def discard_pending_builds() -> None:
    _pending_builds.clear()
    if bpy.app.timers.is_registered(_poll_builds):
        bpy.app.timers.unregister(_poll_builds)


def _update_photo(scene: Any, partial_scene: PartialScene) -> None:
    build = _pending_builds.get(scene.session_uid)
    if build and not build.future.done():
        return  # `_poll_builds` calls this again, so the edits in between cause only one more build
    _pending_builds.pop(scene.session_uid, None)
    digest = camera.compute_photo_digest(partial_scene)
    if camera.has_photo(scene, digest):
        return
    if not build or build.digest != digest:
        build = _PhotoBuild(digest, thread_pool.submit(_build_undistorted_photo, partial_scene))
    if futures.wait([build.future], None if bpy.app.background else MAX_BLOCK_SECONDS).done:
        camera.set_photo(scene, build.future.result(), digest)
        return
    _pending_builds[scene.session_uid] = build
    if not bpy.app.timers.is_registered(_poll_builds):
        bpy.app.timers.register(_poll_builds)


def _build_undistorted_photo(partial_scene: PartialScene) -> RgbImage:
    return backdrop.Undistorter.from_partial_scene(partial_scene).undistort_image(backdrop.build_photo(partial_scene))


def _poll_builds() -> float | None:
    """Show the finished photos, and return the seconds until the next call, or None to stop the timer."""
    for scene_uid, build in list(_pending_builds.items()):
        if not (scene := find_scene(scene_uid)):
            del _pending_builds[scene_uid]
        elif build.future.done():
            update_camera_and_photo(scene)
            if _pending_builds.get(scene_uid) is build:  # the camera has an error
                del _pending_builds[scene_uid]
            redraw_viewports()
    return _POLL_INTERVAL_SECONDS if _pending_builds else None
