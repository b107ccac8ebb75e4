"""Keeps the first frame of the dataset up to date while a viewport shows it in Rendered shading."""

from dataclasses import dataclass
from typing import Any

import bpy

from ....common.arrays import RgbImage
from ....common.errors import SitesynthError
from ...blender.viewport import scene_lighting, state, world
from ...core.editor.backdrop import Undistorter
from ...core.editor.document import Document
from ...core.editor.partial_scene import PartialScene
from ..startup import redraw_viewports
from ..viewport_client import ViewportClient

_POLL_INTERVAL_SECONDS = 0.15
_IDLE_TIMEOUT_SECONDS = 300.0
"""The background process is stopped after this time without a change, to free its memory."""


@dataclass(frozen=True, eq=False)
class ViewportFrame:
    """A frame of the dataset, undistorted like the photo."""

    scene_name: str
    image: RgbImage


class RenderedView:
    """The latest frame, and the state of its update.

    Attributes:
        frame: The last frame that was rendered. It may be outdated.
        is_outdated: Whether the scene has changed since `frame` or `error_message` was produced.
        error_message: Why the current scene cannot be rendered, if so.
    """

    def __init__(self) -> None:
        self.frame: ViewportFrame | None = None
        self.is_outdated = True
        self.error_message = ""
        self._client: ViewportClient | None = None
        self._baked_lighting: Document = {}
        self._baked_world_key: object = None
        self._latest_inputs: object = None
        self._requested_inputs: object = None
        self._pending_request: tuple[str, Undistorter] | None = None

    def update_frame(self, scene: Any) -> None:
        """Collect a finished frame, or request a new one if `scene` has changed. Call it while `is_outdated`."""
        try:
            if self._pending_request:
                self._collect_frame()
            if not self._pending_request:
                self._request_frame_if_changed(scene)
        except (SitesynthError, OSError) as error:
            self.frame, self._pending_request = None, None
            self.error_message = str(error)
        self.is_outdated = bool(self._pending_request) or self._latest_inputs != self._requested_inputs

    def stop_process(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _collect_frame(self) -> None:
        assert self._client and self._pending_request
        if (image := self._client.poll_frame()) is not None:
            scene_name, undistorter = self._pending_request
            self.frame = ViewportFrame(scene_name, undistorter.undistort_image(image))
            self._pending_request = None

    def _request_frame_if_changed(self, scene: Any) -> None:
        """Request a frame once the inputs are the same in two consecutive calls, so that a drag stays smooth."""
        linked_world = scene_lighting.find_linked_world(scene)
        world_key = linked_world and world.describe_world(linked_world)
        previous_inputs = self._latest_inputs
        self._latest_inputs = scene.name, world_key, state.invalidation_count, state.get_partial_scene(scene).document
        if self._latest_inputs != previous_inputs or self._latest_inputs == self._requested_inputs:
            return
        self._requested_inputs, self.error_message = self._latest_inputs, ""
        _check_scene_complete(state.get_partial_scene(scene))
        if world_key != self._baked_world_key:
            self._baked_lighting, self._baked_world_key = scene_lighting.bake_lighting(scene), world_key
        partial_scene = state.compose_partial_scene(scene, self._baked_lighting)
        if not (self._client and self._client.is_running):
            self.stop_process()
            self._client = ViewportClient()
        self._client.request_frame(partial_scene.document)
        self._pending_request = scene.name, Undistorter.from_partial_scene(partial_scene)


current_view = RenderedView()


def schedule_update() -> None:
    """Check the scene for changes from a timer, because drawing code must not render the World."""
    if not bpy.app.timers.is_registered(_poll_view):
        bpy.app.timers.register(_poll_view, first_interval=_POLL_INTERVAL_SECONDS)


def reset_view() -> None:
    """Stop the timers and the process, and discard the frame."""
    global current_view
    _cancel_timer(_poll_view)
    _cancel_timer(_stop_idle_process)
    current_view.stop_process()
    current_view = RenderedView()


def _check_scene_complete(partial_scene: PartialScene) -> None:
    if partial_scene.get_step_error("populate"):
        step = partial_scene.find_first_incomplete_step()
        raise SitesynthError(f"{step.title()}: {partial_scene.get_step_error_message(step)}")


def _poll_view() -> float | None:
    """Advance the update, and return the seconds until the next call, or None to stop the timer."""
    if bpy.app.is_job_running("RENDER"):  # baking the World would start a second render
        return _POLL_INTERVAL_SECONDS
    view = current_view
    previous_state = view.frame, view.is_outdated, view.error_message
    view.update_frame(bpy.context.scene)
    if (view.frame, view.is_outdated, view.error_message) != previous_state:
        redraw_viewports()
    _cancel_timer(_stop_idle_process)
    if view.is_outdated:
        return _POLL_INTERVAL_SECONDS
    bpy.app.timers.register(_stop_idle_process, first_interval=_IDLE_TIMEOUT_SECONDS)
    return None


def _stop_idle_process() -> None:
    current_view.stop_process()


def _cancel_timer(function: Any) -> None:
    if bpy.app.timers.is_registered(function):
        bpy.app.timers.unregister(function)
