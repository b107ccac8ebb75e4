"""The pose of a walking person, which is determined by the placement of the feet."""

from typing import NamedTuple


class FootPose(NamedTuple):
    """A foot in model space.

    Attributes:
        x: Metres forward, of the point that is under the ankle when the foot is flat.
        y: Metres to the left, of the same point.
        lift: The clearance from the ground, in metres.
        yaw_deg: Positive to the left.
        pitch_deg: Positive raises the toes about the heel, and negative raises the heel about the ball of the foot.
    """

    x: float
    y: float
    lift: float = 0.0
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0


class WalkPose(NamedTuple):
    """The feet of a person whose pelvis is above the origin and faces +X."""

    left: FootPose
    right: FootPose


STANDING_POSE = WalkPose(FootPose(0, 0.09, yaw_deg=7), FootPose(0, -0.09, yaw_deg=-7))
