"""Cues for the forward direction of a model that is upright and aligned with the X axis.

Each cue is a signed vote: positive if the model faces +X, and negative if it faces -X. The names of the cues appear in
the output of `sitesynth assets`.
"""

import numpy as np

from ....common.arrays import Array, Points3D
from .name_matching import match_material_or_part_names
from .raw_model import RawModel
from .rig import get_keypoint_pair
from .surface_samples import GROUND_CONTACT_HEIGHT_FRACTION, SurfaceSamples, compute_ramp, is_red, is_skin

DirectionVotes = dict[str, float]

_FRONT_PART_PATTERN = (
    "front|fwd|head ?(light|lamp)|grille?|bonnet|hood|wind ?(screen|shield)|steering|dash(board)?|handle ?bar|fork|"
    "f[lr]|[lr]f|vorne?|avant"
)
_REAR_PART_PATTERN = (
    "rear|back|(tail|brake|stop|reverse|rear|back) ?(light|lamp)|tail(gate)?|trunk|exhaust|muffler|spoiler|"
    "r[lr]|lr|b[lr]|hinten|arriere"
)
_FACE_PATTERN = "eye|eye ?(brow|lash|ball)|face|nose|mouth|teeth|lip|beard|glasses"
_MIRROR_GRID_SIZE = 24
_MIN_HEAD_HEIGHT_FRACTION = 0.86


def compute_vehicle_votes(raw_model: RawModel, samples: SurfaceSamples, is_two_wheeler: bool) -> DirectionVotes:
    """Compute votes from part names, red lamps and the shape."""
    is_front_part = _match_sample_names(raw_model, samples, _FRONT_PART_PATTERN)
    is_rear_part = _match_sample_names(raw_model, samples, _REAR_PART_PATTERN)
    front_x = samples.compute_mean_x(is_front_part & ~is_rear_part)
    rear_x = samples.compute_mean_x(is_rear_part & ~is_front_part)
    votes = {"names": 4 * _normalize_vote(front_x - rear_x, 1), "red lamps": _compute_tail_lamp_vote(samples)}
    if is_two_wheeler:
        return votes | {"handlebars": _compute_handlebar_vote(samples)}
    return votes | _compute_body_shape_votes(samples)


def compute_person_votes(raw_model: RawModel, samples: SurfaceSamples, keypoints: Points3D) -> DirectionVotes:
    """Compute votes from the rig, face, hair and toes. The (17, 3) `keypoints` are in the axes of `samples`."""
    left_joint_sum, right_joint_sum = get_keypoint_pair(keypoints, "hip") + get_keypoint_pair(keypoints, "shoulder")
    face_vote = _compute_head_region_vote(samples, _match_sample_names(raw_model, samples, _FACE_PATTERN))
    skin_vote = _compute_head_region_vote(samples, is_skin(samples.colours))
    hair_vote = _compute_head_region_vote(samples, _match_sample_names(raw_model, samples, "hair"))
    return {
        "bones": 3 * float(np.sign(np.nan_to_num(left_joint_sum[1] - right_joint_sum[1]))),
        "face": 2 * face_vote + skin_vote,
        "hair": -hair_vote,
        "toes": 1.5 * _normalize_vote(_measure_toe_offset(samples) / samples.size[2], 0.02),
    }


def _match_sample_names(raw_model: RawModel, samples: SurfaceSamples, pattern: str) -> Array:
    """Return the mask of the samples whose material or part name matches `pattern`."""
    return match_material_or_part_names(raw_model, pattern)[samples.triangle_indices]


def _normalize_vote(value: float, saturation: float) -> float:
    """Map [-saturation, saturation] linearly to [-1, 1], and clip."""
    return float(np.clip(value / saturation, -1, 1))


def _compute_head_region_vote(samples: SurfaceSamples, region_mask: Array) -> float:
    """Return the offset along X, in [-1, 1], of the head samples in `region_mask` from the other head samples."""
    x, _, z = samples.normalized_points.T
    is_head = z > _MIN_HEAD_HEIGHT_FRACTION
    region_x, other_x = x[is_head & region_mask], x[is_head & ~region_mask]
    if len(region_x) == 0 or len(other_x) == 0:
        return 0.0
    return _normalize_vote((region_x.mean() - other_x.mean()) / np.ptp(x[is_head]), 0.25)


def _compute_tail_lamp_vote(samples: SurfaceSamples) -> float:
    """Compare the fractions of red samples at the two ends. Red in the middle, as on a red body, weakens the vote."""
    x, _, z = samples.normalized_points.T
    is_lamp = is_red(samples.colours) & (z > 0.25)
    front_fraction, rear_fraction, middle_fraction = (
        is_lamp[section].sum() / max(section.sum(), 1) for section in (x > 0.36, x < -0.36, abs(x) < 0.3)
    )
    return 2.5 * (rear_fraction - front_fraction) / (rear_fraction + front_fraction + 4 * middle_fraction + 0.004)


def _compute_body_shape_votes(samples: SurfaceSamples) -> DirectionVotes:
    """Compute the votes of a four-wheeler's roof profile, side mirrors and overhangs. Lengths are in profile bins."""
    x, y, z = samples.normalized_points.T
    profile = samples.compute_max_profile(z * (abs(y) < 0.3))
    profile = np.median([np.roll(profile, 1), profile, np.roll(profile, -1)], axis=0)  # removes aerials and signs
    profile /= max(profile.max(), 1e-9)
    roof_bins, cabin_bins = np.flatnonzero(profile > 0.93), np.flatnonzero(profile > 0.76)
    if len(roof_bins) == 0:
        return {}

    rake_difference = (cabin_bins[-1] - roof_bins[-1]) - (roof_bins[0] - cabin_bins[0])
    # A long, low end is a cargo bed, which the bonnet cue would take for the front.
    rear_length, front_length = cabin_bins[0], len(profile) - 1 - cabin_bins[-1]
    bed_vote = np.sign(rear_length - front_length) * compute_ramp(max(rear_length, front_length), 11, 14)
    confirmed_bed_vote = 1.5 * compute_ramp(rake_difference * bed_vote, 0, 2) * bed_vote
    mirror_x = samples.compute_mean_x(_find_side_mirrors(samples))
    end_mirror_vote = 1.5 * np.sign(mirror_x) * compute_ramp(abs(mirror_x), 0.5, 0.7)
    contact_x = x[z < GROUND_CONTACT_HEIGHT_FRACTION]
    return {
        "bonnet": 1.5 * _normalize_vote(profile[1:11].mean() - profile[-11:-1].mean(), 0.12),
        "windscreen": 0.8 * _normalize_vote(rake_difference, 3) + confirmed_bed_vote,
        "mirrors": 2 * _normalize_vote(mirror_x, 0.12) + end_mirror_vote,
        "overhang": 0.6 * _normalize_vote(contact_x.max() + contact_x.min(), 0.06),
    }


def _find_side_mirrors(samples: SurfaceSamples) -> Array:
    """Return the mask of the samples that protrude sideways beyond the body at their height."""
    columns, _, rows = samples.compute_voxel_indices(_MIRROR_GRID_SIZE).T
    _, y, z = samples.normalized_points.T
    lateral_offsets = abs(y)
    max_offsets = np.zeros((_MIRROR_GRID_SIZE, _MIRROR_GRID_SIZE))
    np.maximum.at(max_offsets, (rows, columns), lateral_offsets)
    body_half_widths = np.sort(max_offsets)[:, -5]  # a mirror spans fewer than five columns
    body_half_widths = np.maximum(body_half_widths, np.roll(body_half_widths, 1))
    return (lateral_offsets > body_half_widths[rows] + 0.025) & (lateral_offsets > 0.45) & (z > 0.45)


def _compute_handlebar_vote(samples: SurfaceSamples) -> float:
    """Locate the handlebars, which are the widest part of the upper half, and are in front of a rider's head."""
    _, y, z = samples.normalized_points.T
    is_handlebar = (z > 0.5) & (abs(y) > 0.8 * abs(y[z > 0.5]).max())
    has_rider = samples.size[2] > 0.75 * samples.size[0]
    head_x = samples.compute_mean_x(z > 0.88) if has_rider else 0
    return 2 * _normalize_vote(samples.compute_mean_x(is_handlebar) - 0.6 * head_x, 0.2)


def _measure_toe_offset(samples: SurfaceSamples) -> float:
    """Return the mean offset along X of the feet from the ankles. Legs are measured separately: one may be raised."""
    leg_points, height = samples.select_height_band(0, 0.25), samples.size[2]
    leg_y = leg_points[:, 1]
    centre_y = (leg_y.min() + leg_y.max()) / 2
    offsets = []
    for points in (leg_points[leg_y >= centre_y], leg_points[leg_y <= centre_y]):
        height_above_sole = (points[:, 2] - points[:, 2].min()) / height
        foot_x = points[height_above_sole < 0.035, 0]
        ankle_x = points[(height_above_sole > 0.06) & (height_above_sole < 0.1), 0]
        if len(ankle_x):
            offsets.append((foot_x.max() + foot_x.min() - ankle_x.max() - ankle_x.min()) / 2)
    return float(np.mean(offsets)) if offsets else 0.0
