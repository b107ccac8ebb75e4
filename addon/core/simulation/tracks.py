"""The motion of one object through a clip."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ....common.arrays import Array, Points2D
from ..geometry.polygons import UNIT_BOX_CORNERS
from ..site.frame_spec import Instance
from ..site.placement import FOOTPRINT_CORNER_INDICES
from .dynamics import TIME_STEP_S
from .paths import GroundPath, heading_to_direction


class Body(NamedTuple):
    """An instance, and the (length, width, height) in metres of a box that encloses it in every pose."""

    instance: Instance
    size: Array

    @property
    def footprint(self) -> shapely.Polygon:
        """The box on the ground, at the position and yaw of the instance."""
        corners = self.instance.to_world(UNIT_BOX_CORNERS[FOOTPRINT_CORNER_INDICES] * self.size / self.instance.scale)
        return shapely.Polygon(corners[:, :2])


class TrackStates(NamedTuple):
    """The (..., 2) positions in metres, headings in radians and speeds in m/s of an object at some times."""

    positions: Points2D
    headings: Array
    speeds: Array

    @property
    def velocities(self) -> Points2D:
        return heading_to_direction(self.headings) * self.speeds[..., None]


@dataclass(frozen=True, eq=False)
class Track:
    """A body that moves along a path. Its acceleration is constant during each time step.

    Attributes:
        body: The position and yaw of its instance are not used.
        path: The path of the centre of its footprint.
        start_step: The time step of the first sample. Step 0 is the first frame of the clip.
        arc_lengths: (T,) metres along the path at each step. The object exists only during these steps.
        speeds: (T,) in m/s.
    """

    body: Body
    path: GroundPath
    start_step: int
    arc_lengths: Array
    speeds: Array

    @classmethod
    def from_stationary_body(cls, body: Body, steps: range) -> "Track":
        """Build the track of a body that stays at the position and yaw of its instance."""
        position = np.array(body.instance.position[:2])
        path = GroundPath([position, position + heading_to_direction(np.radians(body.instance.yaw))])
        zeros = np.broadcast_to(0.0, len(steps))
        return cls(body, path, steps.start, zeros, zeros)

    @property
    def steps(self) -> range:
        return range(self.start_step, self.start_step + len(self.speeds))

    @property
    def start_s(self) -> float:
        return self.start_step * TIME_STEP_S

    @property
    def end_s(self) -> float:
        return self.steps[-1] * TIME_STEP_S

    @cached_property
    def step_states(self) -> TrackStates:
        """The state at each of `steps`."""
        return self._build_states(self.arc_lengths, self.speeds)

    def interpolate_motion(self, times_s: ArrayLike) -> tuple[Array, Array]:
        """Return the arc lengths and the speeds at `times_s`, which are clipped to the lifetime of the track."""
        last_index = len(self.speeds) - 1
        offsets = np.clip(np.asarray(times_s) / TIME_STEP_S - self.start_step, 0, last_index)
        indices = offsets.astype(int)
        next_indices, fractions = np.minimum(indices + 1, last_index), offsets - indices
        speeds = self.speeds[indices] * (1 - fractions) + self.speeds[next_indices] * fractions
        distances = (self.speeds[indices] + speeds) / 2 * fractions * TIME_STEP_S
        return self.arc_lengths[indices] + distances, speeds

    def interpolate_states(self, times_s: ArrayLike) -> TrackStates:
        return self._build_states(*self.interpolate_motion(times_s))

    def _build_states(self, arc_lengths: Array, speeds: Array) -> TrackStates:
        return TrackStates(
            self.path.interpolate_points(arc_lengths), self.path.interpolate_headings(arc_lengths), speeds
        )
