"""The footsteps of a walking person. A foot stays on its footprint from heel strike to toe-off, so it never slides."""

import math
from bisect import bisect_right
from dataclasses import replace

import numpy as np

from ....assets.walk_pose import FootPose, WalkPose
from ....common.arrays import Array
from ..site.frame_spec import Instance
from ..site.grounding import build_upright_contact
from ..site.layout.terrain import FLAT_TERRAIN, Terrain
from .paths import heading_to_direction
from .tracks import Track

_REFERENCE_SPEED_MPS = 1.35
_REFERENCE_STEP_LENGTH = 0.41
"""At the reference speed. Like the other lengths here, it is a multiple of the person's height."""
_MAX_STEP_LENGTH = 0.48
_HALF_STANCE_WIDTH = 0.048
_SWING_CLEARANCE = 0.025
_MAX_STEP_DURATION_S = 0.65
_TOE_OUT_DEG = 7.0
_HEEL_STRIKE_PITCH_DEG = 18.0
_TOE_OFF_PITCH_DEG = -52.0
# The events of a stride, in steps since the foot's heel strike. Its next heel strike is at 2.
_FOOT_FLAT_PHASE = 0.2
_MID_STANCE_PHASE = 0.45
_HEEL_OFF_PHASE = 0.7
_TOE_OFF_PHASE = 1.2


def _compute_swing(phase: float) -> tuple[float, float]:
    """Return the fractions of its swing's duration and of its stride that a foot has completed at `phase`."""
    swing_phase = max(phase - _TOE_OFF_PHASE, 0) / (2 - _TOE_OFF_PHASE)
    return swing_phase, swing_phase**2 * (3 - 2 * swing_phase)


class Footsteps:
    """The footprints along a track. Even steps are the left foot's.

    A person who stands takes steps of zero length, in which the feet do not move.
    """

    def __init__(self, track: Track, terrain: Terrain = FLAT_TERRAIN) -> None:
        self._terrain = terrain
        self._height = float(track.body.size[2])
        self._strike_times_s = [track.start_s - 2 * _MAX_STEP_DURATION_S]
        while self._strike_times_s[-1] < track.end_s + 3 * _MAX_STEP_DURATION_S:
            _, speed = track.interpolate_motion(self._strike_times_s[-1] + _MAX_STEP_DURATION_S / 2)
            self._strike_times_s.append(self._strike_times_s[-1] + self._compute_step_duration(float(speed)))

        mid_stance_times_s = self._strike_times_s[:-1] + _MID_STANCE_PHASE * np.diff(self._strike_times_s)
        positions, headings, _ = track.interpolate_states(mid_stance_times_s)
        side_signs = (-1) ** np.arange(len(headings))
        lateral_offsets = side_signs[:, None] * _HALF_STANCE_WIDTH * self._height
        self._positions = terrain.to_world(positions + lateral_offsets * heading_to_direction(headings + np.pi / 2))
        self._yaws_deg = np.degrees(headings) + side_signs * _TOE_OUT_DEG

    def pose_instance(self, time_s: float, instance: Instance) -> Instance:
        """Return `instance`, which is the person at `time_s`, with its pose and its contact with the terrain."""
        step_index = bisect_right(self._strike_times_s, time_s) - 1
        start_s, end_s = self._strike_times_s[step_index : step_index + 2]
        phase = (time_s - start_s) / (end_s - start_s)
        feet = [(step_index, phase), (step_index - 1, phase + 1)][:: -1 if step_index % 2 else 1]
        footprints = np.array([self._interpolate_footprint(*foot) for foot in feet])

        # The model's ground is the slope under the lower foot. The other foot is lifted, onto a kerb for example.
        gradient = self._terrain.sample_surface(footprints[:, :2]).gradients.mean(axis=0)
        plane_heights = footprints[:, 2] - (footprints[:, :2] - instance.position[:2]) @ gradient
        step_heights = (plane_heights - plane_heights.min()) / instance.scale[2]
        left, right = (
            self._compute_foot_pose(*foot, instance, step_height)
            for foot, step_height in zip(feet, step_heights.tolist(), strict=True)
        )
        contact = build_upright_contact(instance, plane_heights.min(), gradient)
        return replace(instance, pose=WalkPose(left, right)).with_contact(contact)

    def _compute_step_duration(self, speed: float) -> float:
        """Step length and cadence both grow with the square root of the speed, since their ratio is nearly constant."""
        if speed == 0:
            return _MAX_STEP_DURATION_S
        step_length = min(_REFERENCE_STEP_LENGTH * math.sqrt(speed / _REFERENCE_SPEED_MPS), _MAX_STEP_LENGTH)
        return min(step_length * self._height / speed, _MAX_STEP_DURATION_S)

    def _interpolate_footprint(self, step_index: int, phase: float) -> Array:
        """Return the (3,) point between two footprints that a foot is above, `phase` steps after `step_index`."""
        position, next_position = self._positions[[step_index, step_index + 2]]
        return position + _compute_swing(phase)[1] * (next_position - position)

    def _compute_foot_pose(self, step_index: int, phase: float, instance: Instance, step_height: float) -> FootPose:
        """Compute the pose of the foot that struck the ground at `step_index`, `phase` steps later."""
        swing_phase, progress = _compute_swing(phase)
        yaw_deg, next_yaw_deg = self._yaws_deg[[step_index, step_index + 2]]
        world_position = self._interpolate_footprint(step_index, phase)
        x, y, _ = np.linalg.solve(instance.matrix, world_position - instance.position).tolist()

        amplitude = self._compute_amplitude(step_index)
        pitches_by_phase = {
            0: _HEEL_STRIKE_PITCH_DEG * self._compute_amplitude(step_index - 2),
            _FOOT_FLAT_PHASE: 0,
            _HEEL_OFF_PHASE: 0,
            1: _TOE_OFF_PITCH_DEG * amplitude * 0.4,
            _TOE_OFF_PHASE: _TOE_OFF_PITCH_DEG * amplitude,
            _TOE_OFF_PHASE + 0.15: _TOE_OFF_PITCH_DEG * amplitude,
            2: _HEEL_STRIKE_PITCH_DEG * amplitude,
        }
        return FootPose(
            x,
            y,
            lift=step_height + _SWING_CLEARANCE * self._height * math.sqrt(amplitude) * math.sin(math.pi * swing_phase),
            yaw_deg=float(yaw_deg + progress * (next_yaw_deg - yaw_deg) - instance.yaw + 180) % 360 - 180,
            pitch_deg=float(np.interp(phase, list(pitches_by_phase), list(pitches_by_phase.values()))),
        )

    def _compute_amplitude(self, step_index: int) -> float:
        """Compute the length of the stride from footprint `step_index`, as a fraction of a full stride."""
        if step_index < 0:
            return 0.0
        stride_length = np.linalg.norm(self._positions[step_index + 2] - self._positions[step_index])
        return min(float(stride_length) / (2 * _REFERENCE_STEP_LENGTH * self._height), 1.0)
