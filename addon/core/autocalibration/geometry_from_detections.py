"""The camera and the traffic, from a detector's boxes, their motion, and the line segments of the background."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ....common.arrays import Array, RgbImage
from ....common.categories import RIDDEN_CATEGORIES, list_custom_categories
from ....common.datasets.boxes import compute_pairwise_iou
from ....common.datasets.records import Detection
from ..geometry.camera import Camera
from .box_evidence import BoxEvidence
from .camera_estimation import COARSE_OBJECT_COUNT, FINE_OBJECT_COUNT, CameraEstimate, estimate_camera, refine_camera
from .category_selection import select_categories
from .detected_objects import DetectedObject, list_boxes
from .detections import CALIBRATION_CATEGORIES
from .frame_sampling import FrameSample
from .lens_distortion import estimate_distortion
from .objective import CalibrationObjective, sample_stratified
from .observations import MIN_OBSERVATION_COUNT, MIN_RAY_DESCENT, ObjectObservation
from .scene_geometry import SceneGeometry
from .shape_priors import CANDIDATE_YAWS_RAD, SHAPE_PRIORS, compute_depths_at_height
from .vanishing_lines import classify_lines, detect_segments

EvidenceBuilder = Callable[[Sequence[DetectedObject]], BoxEvidence]

HOLD_OUT_INTERVAL = 4
_PREFERRED_OBJECT_COUNT = 40
"""With fewer confident, unoccluded and large boxes, the best of the others are used too."""
_MIN_SCORE = 0.25
_MIN_RELIABLE_SIZE_PX = 22
_MIN_REPEAT_IOU = 0.8
_MIN_MATCH_LIKELIHOOD = 0.02
"""It is that of a box whose size is wrong by about a quarter."""
_MIN_MATCH_FRACTION = 0.4
_MAX_SIZE_RATIO = 2.0
_MIN_SIZE_RATIO = 0.35
"""Of a plausible box to the expected one. The lower limit allows for occlusion, and for children."""
_LARGE_CATEGORIES = ("lorry", "bus")
_MAX_CAR_LOG_SIZE_ERROR = 0.1
_MAX_CAR_SIZED_FRACTION = 0.62
_DISTRACTOR_CATEGORIES = ("motorcycle", "bicycle", "lorry", "bus")
_MIN_DISTRACTOR_FRACTION = 0.06


def select_calibration_objects(objects: Sequence[DetectedObject]) -> list[DetectedObject]:
    """Select the whole cars and people. One that stays in place is selected once."""
    candidates = [
        detected
        for detected in objects
        if detected.category in CALIBRATION_CATEGORIES and detected.score >= _MIN_SCORE and not detected.is_truncated
    ]
    candidates.sort(key=lambda detected: (not _is_reliable(detected), detected.is_partly_hidden, -detected.score))
    boxes = list_boxes(candidates)
    is_repeat = np.tril(compute_pairwise_iou(boxes, boxes) > _MIN_REPEAT_IOU, -1).any(axis=1)
    distinct = [candidates[index] for index in np.flatnonzero(~is_repeat)]
    reliable_count = sum(map(_is_reliable, distinct))
    return (
        distinct[: max(reliable_count, _PREFERRED_OBJECT_COUNT)] if any(item.is_confident for item in distinct) else []
    )


def estimate_geometry_from_detections(
    sample: FrameSample,
    background: RgbImage,
    objects: Sequence[DetectedObject],
    frame_indices: Sequence[int],
    categories: Sequence[str],
) -> SceneGeometry:
    """Fit the camera to three quarters of the boxes, verify it on the others, and refine it on all.

    Args:
        sample: The stabilized frames.
        background: The image in which lines are detected.
        objects: They must include at least MIN_OBSERVATION_COUNT that `select_calibration_objects` selects.
        frame_indices: The frames that the detector has seen.
        categories: The categories to label. If it is empty, the common ones are selected.
    """
    size = sample.working_size
    calibration_objects = select_calibration_objects(objects)
    segments = detect_segments(background)
    distortion = estimate_distortion(size, segments.endpoints)
    lines = classify_lines(segments, size, calibration_objects, distortion)

    def build_evidence(subset: Sequence[DetectedObject]) -> BoxEvidence:
        return BoxEvidence(subset, distortion.undistort_boxes(list_boxes(subset)))

    def build_objective(subset: Sequence[DetectedObject], max_count: int) -> CalibrationObjective:
        return CalibrationObjective(size, build_evidence(sample_stratified(subset, size, max_count)), lines)

    held_out = calibration_objects[::HOLD_OUT_INTERVAL]
    fitted = [detected for detected in calibration_objects if detected not in held_out]
    estimate = estimate_camera(build_objective(fitted, COARSE_OBJECT_COUNT), build_objective(fitted, FINE_OBJECT_COUNT))
    verification_counts = count_matches(estimate, build_evidence(held_out)), len(held_out)
    estimate = refine_camera(build_objective(calibration_objects, FINE_OBJECT_COUNT), estimate)
    geometry = build_geometry(sample, estimate, objects, frame_indices, categories, build_evidence, verification_counts)
    return replace(geometry, estimate=replace(estimate, camera=distortion.apply_to_camera(estimate.camera)))


def build_geometry(
    sample: FrameSample,
    estimate: CameraEstimate,
    objects: Sequence[DetectedObject],
    frame_indices: Sequence[int],
    categories: Sequence[str],
    build_evidence: EvidenceBuilder,
    verification_counts: tuple[int, int],
) -> SceneGeometry:
    """Localize `objects` under a fitted camera. See `estimate_geometry_from_detections` for the other parameters.

    Args:
        build_evidence: Converts objects to boxes in the pixels of `estimate.camera`.
        verification_counts: The number of held-out boxes that match, and of all held-out boxes.
    """
    match_count, held_out_count = verification_counts
    categories = categories or _select_common_categories(estimate, objects, build_evidence)
    if not set(categories).isdisjoint(RIDDEN_CATEGORIES):  # a rider is then no person
        objects = [detected for detected in objects if not detected.is_rider]
    candidates = [detected for detected in objects if detected.category in CALIBRATION_CATEGORIES]
    evidence = build_evidence(candidates)
    size_ratios = _compute_size_ratios(estimate, candidates, evidence)
    observations = _build_observations(sample, estimate, candidates, evidence, size_ratios)
    return SceneGeometry(
        estimate=estimate,
        categories=categories,
        category_fractions=_compute_category_fractions(objects, categories),
        observations=observations,
        frame_indices=frame_indices,
        verification=f"{match_count} of {held_out_count} held-out detections match the size of a projected model.",
        is_verified=match_count >= _MIN_MATCH_FRACTION * held_out_count,
        detected_objects=_select_removed_objects(objects, dict(zip(candidates, size_ratios, strict=True)), categories),
    )


def _select_common_categories(
    estimate: CameraEstimate, objects: Sequence[DetectedObject], build_evidence: EvidenceBuilder
) -> list[str]:
    """Count a lorry or bus of a car's size as a car, since detectors confuse them in steep views.

    If most have that size, the detector cannot tell the category from cars in this view, and all of them count as cars.
    """
    categories = {detected: detected.category for detected in objects}
    for category in _LARGE_CATEGORIES:
        if vehicles := [detected for detected in objects if detected.category == category]:
            evidence = build_evidence([replace(detected, category="car") for detected in vehicles])
            residuals = evidence.compute_residuals(estimate.camera, 0, "car", np.ones(len(vehicles), bool))
            is_car = (np.abs(residuals).mean(axis=-1) < _MAX_CAR_LOG_SIZE_ERROR).any(axis=(0, 2))
            is_car |= np.average(is_car, weights=[item.score for item in vehicles]) > _MAX_CAR_SIZED_FRACTION
            categories.update((vehicles[index], "car") for index in np.flatnonzero(is_car))
    frames: dict[int, list[Detection]] = defaultdict(list)
    for detected, category in categories.items():
        frames[detected.sample_index].append(Detection(0, category, detected.box, detected.score))
    return select_categories(frames.values())


def _select_removed_objects(
    objects: Sequence[DetectedObject], size_ratios: Mapping[DetectedObject, float], categories: Sequence[str]
) -> list[DetectedObject]:
    """Select what must not remain in a background. The detector may report a custom category as any other."""
    has_custom_category = bool(list_custom_categories(categories))
    return [
        detected
        for detected in objects
        if (detected.category in categories or has_custom_category)
        and (detected.is_confident or size_ratios.get(detected, np.inf) < _MAX_SIZE_RATIO)
    ]


def _is_reliable(detected: DetectedObject) -> bool:
    return detected.is_confident and not detected.is_partly_hidden and detected.size >= _MIN_RELIABLE_SIZE_PX


def count_matches(estimate: CameraEstimate, evidence: BoxEvidence) -> int:
    """Count the boxes that have the size of a projected model."""
    likelihoods = evidence.compute_likelihoods(estimate.camera, estimate.hypothesis.log_car_aspect)
    return int(np.sum(likelihoods.sum(axis=1) > _MIN_MATCH_LIKELIHOOD))


def _compute_size_ratios(estimate: CameraEstimate, objects: Sequence[DetectedObject], evidence: BoxEvidence) -> Array:
    """Return the (N,) ratio of each box's size to the expected one, at the shape and yaw that fit best."""
    ratios = np.ones(len(objects))
    for category in CALIBRATION_CATEGORIES:
        is_selected = np.array([detected.category == category for detected in objects])
        if is_selected.any():
            residuals = evidence.compute_residuals(estimate.camera, 0, category, is_selected).mean(axis=-1)
            ratios[is_selected] = np.exp(np.clip(0, residuals.min(axis=(0, 2)), residuals.max(axis=(0, 2))))
    return ratios


def _build_observations(
    sample: FrameSample,
    estimate: CameraEstimate,
    objects: Sequence[DetectedObject],
    evidence: BoxEvidence,
    size_ratios: Array,
) -> list[ObjectObservation]:
    """Localize the objects of plausible size. `estimate` has the camera of `evidence`."""
    camera = estimate.camera
    likelihoods = evidence.compute_likelihoods(camera, estimate.hypothesis.log_car_aspect)
    fitted_yaws = CANDIDATE_YAWS_RAD[likelihoods.argmax(axis=1)]
    yaws = np.degrees(np.where(evidence.is_tracked, evidence.compute_motion_yaws(camera), fitted_yaws)) % 360
    is_plausible = (size_ratios > _MIN_SIZE_RATIO) & (size_ratios < _MAX_SIZE_RATIO)
    is_plausible &= camera.compute_rays(evidence.centres)[:, 2] < -MIN_RAY_DESCENT
    is_plausible &= np.array([detected.score >= _MIN_SCORE for detected in objects])
    return [
        ObjectObservation(
            frame_index=sample.frame_indices[objects[index].sample_index],
            contour=objects[index].contour,
            category=objects[index].category,
            position=_compute_ground_position(camera, evidence.centres[index], objects[index].category),
            yaw=float(yaws[index]),
            is_tracked=bool(evidence.is_tracked[index]),
            object_count=1 if objects[index].is_confident else objects[index].score,
        )
        for index in np.flatnonzero(is_plausible)
    ]


def _compute_ground_position(camera: Camera, centre: Array, category: str) -> Array:
    height = next(shape.height for shape in SHAPE_PRIORS if shape.category == category)
    (depth,) = compute_depths_at_height(camera, centre[None], height / 2)
    return (camera.position + depth * camera.compute_rays(centre))[:2]


def _compute_category_fractions(objects: Sequence[DetectedObject], categories: Sequence[str]) -> dict[str, float]:
    """Return the fractions of `categories`, followed by those of the frequent others, which are distractors.

    Unless two-wheelers are labelled, a rider is a person, as for the detector. The built-in two-wheelers have riders,
    so they cannot be distractors in a scene that labels people.
    """
    counts = Counter(detected.category for detected in objects if detected.is_confident)
    distractors: tuple[str, ...] = _DISTRACTOR_CATEGORIES if "person" not in categories else ()
    if list_custom_categories(categories):  # no pretrained weights tell it from cars and people
        distractors += CALIBRATION_CATEGORIES
    min_count = max(_MIN_DISTRACTOR_FRACTION * counts.total(), MIN_OBSERVATION_COUNT / 2)
    names = dict.fromkeys([*categories, *(name for name in distractors if counts[name] >= min_count)])
    return {name: counts[name] / counts.total() for name in names}
