"""Body shape parameters, relative to the reference body."""

from dataclasses import dataclass
from random import Random

import numpy as np

from ...common.arrays import Array
from .body import TRUNK, build_reference_body
from .skeleton import (
    ARM,
    CHEST,
    FOOT,
    FOREARM,
    HAND,
    HEAD,
    NECK,
    PELVIS,
    REFERENCE_HEIGHT_M,
    REST_JOINTS,
    SHIN,
    THIGH,
    TOES,
    WAIST,
)
from .surfaces import evaluate_gaussian

_MIN_CHILD_HEIGHT_M = 1.1
_MAX_CHILD_HEIGHT_M = 1.48
_MEAN_MALE_HEIGHT_M = 1.765
_MEAN_FEMALE_HEIGHT_M = 1.635
_ELDERLY_HEIGHT_LOSS_M = 0.04

# Relative changes in bone (depth, width, length) at equal height for: a woman, a heavy build, and a small child.
_BONE_SCALE_DELTAS = {
    (PELVIS,): ((0.02, 0.07, 0), (0.22, 0.15, 0), (0.1, 0.02, 0.04)),
    (WAIST,): ((-0.09, -0.05, 0), (0.3, 0.22, 0), (0.16, 0.08, 0.04)),
    (CHEST,): ((-0.09, -0.085, 0), (0.18, 0.1, 0), (0.08, 0.02, 0)),
    (NECK,): ((-0.1, -0.1, 0), (0.16, 0.18, 0), (0.16, 0.16, 0)),
    ARM: ((-0.1, -0.1, -0.01), (0.24, 0.24, 0), (0, 0, -0.04)),
    FOREARM: ((-0.1, -0.1, -0.03), (0.14, 0.14, 0), (0.06, 0.06, -0.04)),
    HAND: ((-0.08, -0.08, -0.04), (0.04, 0.08, 0), (0.04, 0.04, 0)),
    THIGH: ((0.03, 0.06, 0), (0.2, 0.18, 0), (0.02, 0.02, -0.08)),
    SHIN: ((0, 0, -0.01), (0.14, 0.14, 0), (0.06, 0.06, -0.08)),
    FOOT + TOES: ((-0.07, -0.12, -0.08), (0, 0.04, 0), (0.04, 0.1, 0)),
}


@dataclass(frozen=True)
class Physique:
    """The age group, sex, height and build of one person."""

    age: str
    """One of "child", "adult" and "elderly"."""
    is_female: bool
    height_m: float
    heaviness: float
    """-0.4 for a thin build, 0 for a lean one, and 1 for a heavy one."""

    @classmethod
    def sample(cls, rng: Random, age: str, is_female: bool) -> "Physique":
        """Sample the height and the build for the given age group and sex."""
        if age == "child":
            return cls(age, is_female, rng.uniform(_MIN_CHILD_HEIGHT_M, _MAX_CHILD_HEIGHT_M), rng.uniform(-0.2, 0.3))
        mean_height_m = _MEAN_FEMALE_HEIGHT_M if is_female else _MEAN_MALE_HEIGHT_M
        if age == "elderly":
            mean_height_m -= _ELDERLY_HEIGHT_LOSS_M
        height_m = mean_height_m + rng.triangular(-0.16, 0.16)
        heaviness = rng.triangular(-0.4, 1, 0.3 if age == "elderly" else -0.2)
        return cls(age, is_female, height_m, heaviness)

    @property
    def is_adult_female(self) -> bool:
        return self.is_female and self.age != "child"

    def compute_bone_scales(self) -> Array:
        """Compute the (bone_count, 3) scales for a `Rig` whose standing height is `height_m`."""
        child_blend = 0.0
        if self.age == "child":
            child_blend = float(np.interp(self.height_m, (_MIN_CHILD_HEIGHT_M, 1.6), (1, 0)))
        scales = np.ones((len(REST_JOINTS), 3))
        for bones, deltas in _BONE_SCALE_DELTAS.items():
            scales[list(bones)] += np.array([self.is_adult_female, self.heaviness, child_blend]) @ deltas
        # Head size varies much less than stature.
        scales[HEAD] = (self.height_m / REFERENCE_HEIGHT_M) ** -0.65 * (0.965 if self.is_adult_female else 1)
        scales[HEAD, 1] *= 1 + 0.05 * self.heaviness

        bone_chain = [FOOT[0], SHIN[0], THIGH[0], PELVIS, WAIST, CHEST, NECK, HEAD]
        rest_lengths = np.diff([0, *REST_JOINTS[[*bone_chain[:3], *bone_chain[4:]], 2], REFERENCE_HEIGHT_M])
        return scales * self.height_m / (rest_lengths @ scales[bone_chain, 2])

    def compute_body_points(self) -> Array:
        """Compute the (v, 3) vertices of the reference body, with this physique's jaw, bust, waist, belly and seat."""
        body = build_reference_body()
        x, y, z = body.points.T
        is_trunk = body.part_ids == TRUNK
        front_weights, back_weights = (np.clip(sign * x / 0.08, 0, 1) * is_trunk for sign in (1, -1))
        belly_depth = max(self.heaviness, 0) * (0.02 if self.is_female else 0.04)
        front_offsets = belly_depth * evaluate_gaussian(z, 1.07, 0.13) * evaluate_gaussian(y, 0, 0.13)
        back_offsets = np.zeros(len(x))
        jaw_scales = waist_scales = np.ones(len(x))
        if self.is_female or self.age == "child":
            jaw_scales = 1 - 0.13 * evaluate_gaussian(body.ring_heights, 1.515, 0.05)
        if self.is_adult_female:
            front_offsets += 0.04 * evaluate_gaussian(z, 1.27, 0.06) * evaluate_gaussian(abs(y), 0.06, 0.085)  # bust
            back_offsets = 0.012 * evaluate_gaussian(z, 0.93, 0.07)  # seat
            waist_scales = 1 - 0.07 * evaluate_gaussian(z, 1.11, 0.09) * is_trunk
        displaced_x = x + front_weights * front_offsets - back_weights * back_offsets
        return np.column_stack([displaced_x, y * jaw_scales * waist_scales, z])
