"""Continuous registration of a video to the view of a fit."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...addon.core.geometry.camera import Camera
from ...common.arrays import RgbImage
from ...common.footage import sample_evenly
from .comparison import MIN_MOVE_DISPLACEMENT
from .matching import FeatureImage
from .motion import CameraMotion
from .registration import Registrar, has_texture, is_comparable, is_in_overlay_band

MIN_UPDATE_DISPLACEMENT = 0.0015
"""Smaller changes are within the error of registration, and would only add jitter to the tracks."""
MAX_REGISTERED_DISPLACEMENT = 0.25
"""Beyond it, too little of the fit's view remains. These two are fractions of the longer image side."""
REFRESH_INTERVAL_S = 4.0
MIN_RETRY_DELAY_S = 0.2
MAX_RETRY_DELAY_S = 30.0
MAX_ANCHOR_COUNT = 48
MAX_STATIC_FLOW_PX = 0.5
MIN_STATIC_ANCHOR_FRACTION = 0.25
MAX_EVENT_COUNT = 20

_FLOW_WINDOW_SIZE = (11, 11)


@dataclass(frozen=True)
class View:
    """The relation of a frame to the view of the fit.

    Attributes:
        motion: If `is_registered` is false, the last known one.
        is_registered: False if the camera moved too far, so that positions and speeds are unknown.
        is_verified: False if the frame is too dark or differs too much in lighting to tell whether the camera moved.
    """

    motion: CameraMotion
    is_registered: bool = True
    is_verified: bool = True


class _Keyframe:
    """A recent frame with a known motion. It bridges lighting conditions that no reference image shows."""

    def __init__(self, frame: FeatureImage, motion: CameraMotion, time_s: float) -> None:
        self.frame = frame
        self.motion = motion
        self.time_s = time_s
        corners = frame.corners[~is_in_overlay_band(frame.corners, len(frame.image))]
        self._anchors = np.array(sample_evenly(corners.tolist(), MAX_ANCHOR_COUNT), np.float32)

    def is_aligned_with(self, frame: FeatureImage) -> bool:
        """Check by sparse optical flow, which is cheap enough for every frame, that the camera has not moved."""
        if not len(self._anchors):
            return False
        positions, is_found, _ = cv2.calcOpticalFlowPyrLK(
            self.frame.image, frame.image, self._anchors, self._anchors.copy(), winSize=_FLOW_WINDOW_SIZE, maxLevel=0
        )
        is_static = (is_found.ravel() > 0) & (np.linalg.norm(positions - self._anchors, axis=1) < MAX_STATIC_FLOW_PX)
        return bool(is_static.mean() >= MIN_STATIC_ANCHOR_FRACTION)


class DriftMonitor:
    """Follows the camera's motion through a video. A frame is registered only when the image has shifted.

    Args:
        camera: The camera of the fit. Motions refer to its pixels.
        reference_images: Images of the fit's view, of any size. Without any, the first frame defines the view.
    """

    def __init__(self, camera: Camera, reference_images: Sequence[RgbImage]) -> None:
        self._registrar = Registrar(camera)
        self._references = [self._registrar.prepare_image(image) for image in reference_images]
        self._view = self._reported_view = View(CameraMotion(camera))
        self._keyframe: _Keyframe | None = None
        self._is_chained = False  # whether the last search matched only the keyframe
        self._retry_time_s = -math.inf
        self._retry_delay_s = MIN_RETRY_DELAY_S
        self._frame_count = 0
        self._event_count = 0
        self._events: deque[str] = deque(maxlen=MAX_EVENT_COUNT)

    def update(self, image: RgbImage, time_s: float | None) -> View:
        """Return the view of the next frame, which is the previous object if nothing changed.

        Args:
            image: Of any size.
            time_s: None for stills, each of which is then registered.
        """
        frame = self._registrar.prepare_image(image)
        clock_s = self._frame_count * MAX_RETRY_DELAY_S if time_s is None else time_s
        if self._keyframe and self._keyframe.is_aligned_with(frame):
            self._follow_keyframe(frame, self._keyframe, clock_s)
        elif clock_s >= self._retry_time_s:
            self._search_view(frame, clock_s)
        self._frame_count += 1
        self._record_event(f"Image {self._frame_count}" if time_s is None else f"At {time_s:.1f} s")
        return self._view

    def describe_events(self) -> list[str]:
        """Return a sentence for each of the last MAX_EVENT_COUNT changes of the view."""
        omitted_count = self._event_count - len(self._events)
        summary = [f"{omitted_count} earlier change(s) of the view are omitted."] if omitted_count else []
        return [*summary, *self._events]

    def _follow_keyframe(self, frame: FeatureImage, keyframe: _Keyframe, clock_s: float) -> None:
        """Keep the keyframe's motion, and periodically correct it for a drift too slow to notice between frames."""
        if clock_s - keyframe.time_s >= REFRESH_INTERVAL_S:
            registration = self._registrar.register_frame(frame, self._references, keyframe.motion, is_exhaustive=False)
            keyframe = _Keyframe(frame, registration.motion if registration else keyframe.motion, clock_s)
        elif self._retry_time_s == -math.inf:
            return
        self._accept_keyframe(keyframe)

    def _search_view(self, frame: FeatureImage, clock_s: float) -> None:
        is_textured = has_texture(frame)
        if not self._references:
            self._references = [frame] if is_textured else []
        references, keyframe = self._references, self._keyframe
        prior = keyframe.motion if keyframe else self._view.motion
        registration = self._registrar.register_frame(frame, references, prior, is_textured and not self._is_chained)
        self._is_chained = False
        if keyframe and not registration:  # only as a fallback, since a large vehicle in it could pass for the view
            references = [self._registrar.warp_frame(keyframe.frame, prior), *references]
            registration = self._registrar.register_frame(frame, references[:1], prior, is_textured)
            self._is_chained = registration is not None
        if registration:
            self._accept_keyframe(_Keyframe(frame, registration.motion, clock_s))
            return
        if is_comparable(frame, references):
            self._set_view(View(self._view.motion, is_registered=False))
        elif self._view.is_registered:
            self._set_view(View(self._view.motion, is_verified=False))
        self._retry_time_s = clock_s + self._retry_delay_s
        self._retry_delay_s = min(2 * self._retry_delay_s, MAX_RETRY_DELAY_S)

    def _accept_keyframe(self, keyframe: _Keyframe) -> None:
        self._keyframe = keyframe
        self._retry_time_s, self._retry_delay_s = -math.inf, MIN_RETRY_DELAY_S
        motion = self._view.motion
        if keyframe.motion.compute_distance(motion) >= MIN_UPDATE_DISPLACEMENT:
            is_original_view = keyframe.motion.displacement < MIN_UPDATE_DISPLACEMENT
            motion = CameraMotion(motion.camera) if is_original_view else keyframe.motion
        self._set_view(View(motion, is_registered=motion.displacement <= MAX_REGISTERED_DISPLACEMENT))

    def _set_view(self, view: View) -> None:
        if view != self._view:
            self._view = view

    def _record_event(self, location: str) -> None:
        view, previous = self._view, self._reported_view
        if view is previous:
            return
        has_same_status = (view.is_registered, view.is_verified) == (previous.is_registered, previous.is_verified)
        if has_same_status and (
            not view.is_registered or view.motion.compute_distance(previous.motion) < MIN_MOVE_DISPLACEMENT
        ):
            return
        self._reported_view = view
        self._event_count += 1
        self._events.append(f"{location}: {_describe_view(view)}.")


def _describe_view(view: View) -> str:
    if not view.is_registered:
        return "the view no longer matches the fit's, so there are no positions or speeds"
    if not view.is_verified:
        return "the image is blank or its lighting is new, so a move of the camera would not be noticed"
    if view.motion.displacement < MIN_MOVE_DISPLACEMENT:
        return "the camera has the fit's view"
    return f"the camera has moved ({view.motion.describe()}), and boxes are mapped to the fit's view"
