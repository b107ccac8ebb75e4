"""Builds the scene's models one at a time in a thread while Blender is idle, so that Spawn responds quickly."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress

import bpy

from ....common.errors import SitesynthError
from ...blender.viewport import state
from ...core.editor.partial_scene import PartialScene
from .steps import thread_pool

_POLL_INTERVAL_SECONDS = 0.05
_IDLE_DELAY_SECONDS = 1.0
_pending_builds: Iterator[str] | None = None
_current_build: Future[str] | None = None


def start_preloading() -> None:
    """Start preloading after the idle delay, or restart it after a change of the scene."""
    stop_preloading()
    if not bpy.app.background:
        bpy.app.timers.register(_start_next_build, first_interval=_IDLE_DELAY_SECONDS)


def stop_preloading() -> None:
    global _pending_builds, _current_build
    _pending_builds = _current_build = None
    if bpy.app.timers.is_registered(_start_next_build):
        bpy.app.timers.unregister(_start_next_build)


def build_models(partial_scene: PartialScene) -> Iterator[str]:
    """Build each model that the scene can use, and yield its name. An incomplete scene yields nothing."""
    with suppress(SitesynthError):
        site = partial_scene.site
        for name in site.all_models:
            # Evaluate the lazy values that frame sampling needs.
            if site.library[name].size.any() and len(site.library.textures):
                yield name


def _start_next_build() -> float | None:
    """Start one build unless one is running. Return the seconds until the next call, or None to stop the timer."""
    global _pending_builds, _current_build
    if _current_build and not _current_build.done():
        return _POLL_INTERVAL_SECONDS
    if _current_build and not _current_build.result():
        return None
    if any(window.modal_operators for window in bpy.context.window_manager.windows):
        return _IDLE_DELAY_SECONDS  # a thread that competes for the interpreter would make a drag stutter
    if _pending_builds is None:
        _pending_builds = build_models(state.get_partial_scene(bpy.context.scene))
    builds = _pending_builds
    _current_build = thread_pool.submit(lambda: next(builds, ""))
    return _POLL_INTERVAL_SECONDS
