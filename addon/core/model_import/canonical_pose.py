"""Estimation of the rotation, scale and category of a model, where its `[[models]]` table does not set them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....assets.library import UNKNOWN_KIND
from ....common.arrays import Array
from ....common.errors import SitesynthError
from . import rig
from .category import BODY_TYPE_BY_CATEGORY, estimate_category
from .files import SUFFIXES_WITHOUT_UNIT, SUFFIXES_WITHOUT_UP_AXIS
from .forward_axis import compute_person_votes, compute_vehicle_votes
from .raw_model import RawModel
from .recognition import has_body_type
from .scale import MAX_MODEL_SIZE_M, MIN_MODEL_SIZE_M, check_size_in_metres, estimate_unit, is_plausible_in_metres
from .source import ModelSource
from .surface_samples import SurfaceSamples
from .up_axis import (
    AXIS_VECTORS,
    BodyType,
    align_footprint,
    align_shoulders,
    estimate_modelled_up_axis,
    estimate_up_axis_and_body_type,
    find_nearest_axis,
    rotation_from_heading,
    rotation_from_up_axis,
)

LOW_CONFIDENCE_REASON = "a guess"
_CONFIGURED_REASON = "given"
_MODELLED_REASON = "as modelled"

_MIN_CONFIDENT_VOTE_SUM = 1.0
_MIN_REPORTED_VOTE = 0.4
_MIN_THICKNESS_RATIO = 1e-4
_MIN_UPRIGHT_HEIGHT_RATIO = 0.8
_MAX_UPRIGHT_HEIGHT_RATIO = 1.12
_SPINE_PRIOR = 3.0
_CONVENTIONAL_FORWARD = (0, -1, 1)
"""In most applications a model faces the front view: -Y if Z is up, and +Z if Y is up."""


@dataclass(frozen=True)
class CanonicalPose:
    """The transform from a file's coordinates to model space (metres, +X forward, +Z up), and the model's category.

    Attributes:
        up_axis: The file's axis that points up, such as "+z".
        forward_axis: The file's axis that is nearest to the forward direction.
        rotation: (3, 3) rotation from the file's axes to model space.
        metres_per_unit: The length of the file's unit.
        reasons: The evidence for each of "category", "up", "front" and "unit", as `sitesynth assets` reports it.
        pose_indices: The poses of the `RawModel` that become library entries.
        is_recognized: Whether the model has the shape of its category. Otherwise it is kept as it was modelled.
    """

    category: str
    up_axis: str
    forward_axis: str
    rotation: list[list[float]]
    metres_per_unit: float
    reasons: dict[str, str]
    pose_indices: list[int]
    is_recognized: bool

    @property
    def is_vehicle(self) -> bool:
        return BODY_TYPE_BY_CATEGORY.get(self.category) in (BodyType.FOUR_WHEELER, BodyType.TWO_WHEELER)

    @property
    def file_to_model_matrix(self) -> Array:
        """The (3, 3) product of scale and rotation."""
        return self.metres_per_unit * np.array(self.rotation)


def estimate_canonical_pose(
    raw_model: RawModel, samples: SurfaceSamples, source: ModelSource, path: Path, title: str
) -> CanonicalPose:
    """Estimate the up axis, forward axis, category and unit, in that order. Values set in `source` take precedence.

    Args:
        raw_model: The content of the file.
        samples: Surface samples of `raw_model`, in the file's axes.
        source: The user's settings.
        path: The file. Its suffix tells whether the format defines an up axis.
        title: The model's descriptive name, which may contain a category keyword.

    Raises:
        SitesynthError: If the model is planar, or its size in metres is ambiguous or out of range.
    """
    format_has_up_axis = path.suffix.lower() not in SUFFIXES_WITHOUT_UP_AXIS
    body_type: BodyType | None
    if recognized_shape := _recognize_shape(raw_model, samples, source, title, format_has_up_axis):
        up_axis, body_type = recognized_shape
        up_reason = "format" if format_has_up_axis and up_axis == "+z" else "shape"
    else:
        up_axis = _resolve_modelled_up_axis(raw_model, samples, source, format_has_up_axis)
        body_type = BODY_TYPE_BY_CATEGORY.get(source.category or UNKNOWN_KIND)
        up_reason = _MODELLED_REASON
    is_recognized = recognized_shape is not None
    rotation, front_reason = _resolve_rotation(raw_model, samples, source, up_axis, body_type, format_has_up_axis)
    category = source.category or UNKNOWN_KIND
    if body_type and not source.category:
        category = estimate_category(raw_model, samples.transform(rotation), body_type, title)

    pose_sizes = np.ptp(raw_model.vertices @ rotation.T, axis=1)
    rest_size = pose_sizes[0]
    if rest_size.min() < _MIN_THICKNESS_RATIO * rest_size.max():
        raise SitesynthError("degenerate geometry: the model is planar")
    metres_per_unit, unit_reason = _resolve_unit(rest_size, source, category, title, is_recognized)
    if source.has_custom_category and unit_reason == _MODELLED_REASON:
        check_size_in_metres(rest_size, format_has_unit=path.suffix.lower() not in SUFFIXES_WITHOUT_UNIT)
    longest_side_m = metres_per_unit * pose_sizes.max()
    if not MIN_MODEL_SIZE_M <= longest_side_m <= MAX_MODEL_SIZE_M:
        raise SitesynthError(
            f"the longest side must be from {MIN_MODEL_SIZE_M:g} to {MAX_MODEL_SIZE_M:g} m, "
            f"got {longest_side_m:.3g} m; check unit, length or height"
        )

    return CanonicalPose(
        category=category,
        up_axis=up_axis,
        forward_axis=find_nearest_axis(rotation[0]),
        rotation=rotation.tolist(),
        metres_per_unit=metres_per_unit,
        reasons={
            "category": _CONFIGURED_REASON if source.category else "name and shape",
            "up": _CONFIGURED_REASON if source.up else up_reason,
            "front": front_reason,
            "unit": unit_reason,
        },
        pose_indices=_select_poses(pose_sizes[:, 2], source, body_type),
        is_recognized=is_recognized,
    )


def _recognize_shape(
    raw_model: RawModel, samples: SurfaceSamples, source: ModelSource, title: str, format_has_up_axis: bool
) -> tuple[str, BodyType] | None:
    """Return the up axis and body type of a person or a road vehicle, or None for any other object."""
    if source.category and source.category not in BODY_TYPE_BY_CATEGORY:
        return None
    up_axis, body_type = _resolve_up_axis(raw_model, samples, source, format_has_up_axis)
    aligned_samples = samples.transform(align_footprint(samples, up_axis))
    is_recognized = rig.is_humanoid(raw_model.bone_names) or has_body_type(aligned_samples, body_type, title)
    return (up_axis, body_type) if is_recognized else None


def _resolve_modelled_up_axis(
    raw_model: RawModel, samples: SurfaceSamples, source: ModelSource, format_has_up_axis: bool
) -> str:
    """Return the up axis of a model whose shape is no evidence for it."""
    if source.up:
        return source.up
    if source.front in ("+z", "-z"):
        return "+y"
    if format_has_up_axis or source.front in ("+y", "-y"):
        return "+z"
    return estimate_modelled_up_axis(samples, raw_model.origin + raw_model.vertices[0].min(axis=0))


def _resolve_up_axis(
    raw_model: RawModel, samples: SurfaceSamples, source: ModelSource, format_has_up_axis: bool
) -> tuple[str, BodyType]:
    """Return the best up axis and body type that are consistent with `source`."""
    axis_priors = dict.fromkeys(AXIS_VECTORS, 0.0)
    axis_priors |= {"+z": 1.3} if format_has_up_axis else {"+z": 0.45, "+y": 0.45}
    body_types = list(BodyType)
    if rig.is_humanoid(raw_model.bone_names):
        keypoints = rig.extract_keypoints(raw_model.bone_names, raw_model.joint_positions[0])
        spine = rig.compute_spine_vector(keypoints)
        if np.isfinite(spine).all():
            axis_priors[find_nearest_axis(spine)] += _SPINE_PRIOR
        body_types = [BodyType.TWO_WHEELER, BodyType.PERSON]  # the rig may be a rider's

    if source.up:
        axis_priors = {source.up: 0.0}
    elif source.front:
        axis_priors = {axis: prior for axis, prior in axis_priors.items() if axis[1] != source.front[1]}
    if source.category:
        body_types = [BODY_TYPE_BY_CATEGORY[source.category]]
    return estimate_up_axis_and_body_type(samples, axis_priors, body_types)


def _resolve_rotation(
    raw_model: RawModel,
    samples: SurfaceSamples,
    source: ModelSource,
    up_axis: str,
    body_type: BodyType | None,
    format_has_up_axis: bool,
) -> tuple[Array, str]:
    """Return the (3, 3) rotation to model space, and the evidence for its forward direction."""
    keypoints = rig.extract_keypoints(raw_model.bone_names, raw_model.joint_positions[0])
    if body_type is BodyType.PERSON:
        left_shoulder, right_shoulder = rig.get_keypoint_pair(keypoints, "shoulder")
        rotation = align_shoulders(samples, up_axis, left_shoulder - right_shoulder)
    else:
        rotation = align_footprint(samples, up_axis) if body_type else rotation_from_up_axis(up_axis)
    if source.front:
        forward = AXIS_VECTORS[source.front]
        candidates = [rotation_from_heading(heading_deg) @ rotation for heading_deg in (0, 90, 180, 270)]
        return max(candidates, key=lambda candidate: candidate[0] @ forward), _CONFIGURED_REASON
    if source.has_custom_category and source.length:
        return _align_longer_side(samples, rotation), "longer side"
    if body_type is None:
        return rotation, _MODELLED_REASON

    aligned_samples = samples.transform(rotation)
    if body_type is BodyType.PERSON:
        votes = compute_person_votes(raw_model, aligned_samples, keypoints @ rotation.T)
    else:
        votes = compute_vehicle_votes(raw_model, aligned_samples, body_type is BodyType.TWO_WHEELER)
    votes["convention"] = (0.5 if format_has_up_axis else 0.25) * float(rotation[0] @ _CONVENTIONAL_FORWARD)

    vote_sum = sum(votes.values())
    sign = 1 if vote_sum >= 0 else -1
    supporting_cues = [cue for cue, vote in votes.items() if sign * vote > _MIN_REPORTED_VOTE]
    supporting_cues.sort(key=lambda cue: -abs(votes[cue]))
    is_confident = abs(vote_sum) >= _MIN_CONFIDENT_VOTE_SUM and bool(supporting_cues)
    reason = ", ".join(supporting_cues) if is_confident else LOW_CONFIDENCE_REASON
    return rotation_from_heading(0 if sign > 0 else 180) @ rotation, reason


def _align_longer_side(samples: SurfaceSamples, rotation: Array) -> Array:
    """Add a quarter turn about the up axis to `rotation`, if that puts the longer horizontal side along X."""
    length, width, _ = samples.transform(rotation).size
    if length >= width:
        return rotation
    candidates = [rotation_from_heading(heading_deg) @ rotation for heading_deg in (90, 270)]
    return max(candidates, key=lambda candidate: candidate[0] @ _CONVENTIONAL_FORWARD)


def _resolve_unit(
    size: Array, source: ModelSource, category: str, title: str, is_recognized: bool
) -> tuple[float, str]:
    """Return metres per unit and its evidence, from the (length, width, height) in the file's unit."""
    if source.unit:
        return source.unit, _CONFIGURED_REASON
    if source.length:
        return source.length / float(size[0]), f"{_CONFIGURED_REASON} length"
    if source.height:
        return source.height / float(size[2]), f"{_CONFIGURED_REASON} height"
    if category not in BODY_TYPE_BY_CATEGORY:
        return 1.0, _MODELLED_REASON
    estimate = estimate_unit(size, category, title)
    if not (is_recognized or estimate.is_standard_unit) and is_plausible_in_metres(size, category):
        return 1.0, _MODELLED_REASON
    return estimate.metres_per_unit, "size" if estimate.is_standard_unit else f"the usual size of a {category}"


def _select_poses(pose_heights: Array, source: ModelSource, body_type: BodyType | None) -> list[int]:
    """Return the indices of the usable animated poses, or `[0]` for the rest pose if there are none."""
    animated_indices = list(range(1, len(pose_heights)))
    if source.actions:
        return animated_indices or [0]
    if body_type is not BodyType.PERSON:
        return [0]
    # An action with a generic name can be any motion, so keep only the poses that are about as tall as the rest pose.
    upright_indices = [
        index
        for index in animated_indices
        if _MIN_UPRIGHT_HEIGHT_RATIO < pose_heights[index] / pose_heights[0] < _MAX_UPRIGHT_HEIGHT_RATIO
    ]
    return upright_indices or [0]
