"""The camera and the traffic of footage that has an image circle, from the sizes of the objects in it.

The lens is assumed to be equidistant. People lean away from the point below the camera by an amount that depends on
its height, so their boxes determine the height, the orientation and, weakly, the field of view.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ....common.arrays import Array
from ....common.errors import SitesynthError
from ....common.images import ImageSize
from ..calibration.image_circle import NOMINAL_FIELD_OF_VIEW_DEG, ImageCircle, build_equidistant_intrinsics
from ..calibration.result import Pose, build_camera
from ..geometry.camera import Camera, rotation_from_rotvec, rotation_from_up_vector
from .background_model import BackgroundModel
from .blobs import detect_blobs
from .box_evidence import BoxEvidence
from .camera_estimation import COARSE_OBJECT_COUNT, CameraEstimate
from .detected_objects import DetectedObject, list_boxes
from .detections import CALIBRATION_CATEGORIES
from .frame_sampling import FrameSample
from .geometry_from_blobs import MIN_FRAME_COUNT
from .geometry_from_detections import (
    HOLD_OUT_INTERVAL,
    build_geometry,
    count_matches,
    select_calibration_objects,
)
from .objective import CameraHypothesis, sample_stratified
from .observations import MIN_OBSERVATION_COUNT
from .scene_geometry import SceneGeometry
from .tracking import associate_blobs

FISHEYE_HINT = (
    "the footage has the image circle of a fisheye lens. Describe the camera in a scene file, for example with the "
    "output of 'sitesynth calibrate --image FRAME --model fisheye --height METRES --tilt 90', or in the panel, and "
    "pass that scene with --scene"
)

_MIN_DETECTION_COUNT = 30
"""Detectors miss most people who are seen from above. With fewer, foreground blobs are used."""
_CANDIDATE_HEIGHTS_M = np.geomspace(2.4, 16, 8)
_CANDIDATE_LEANS_RAD = np.radians([0, 30, 60, 85])
"""From a ceiling mount to a wall mount, whose image is upright."""
_PARAMETER_STEPS = np.array([0.1, 0.06, 0.06, 0.04])
"""Of the log height, the two components of the lean in radians, and the log field of view."""
_LOG_FIELD_OF_VIEW_STD = 0.04
_SIDEWAYS_LEAN_STD_RAD = np.radians(6)
_MAX_EVALUATIONS = 120
_HEIGHT_STANDARD_ERROR = 0.1
_TILT_STANDARD_ERROR_DEG = 2.0
"""These two are assumed, since the errors are mostly those of the equidistant model."""
_HYPOTHESIS = CameraHypothesis(log_zoom=0, tilt=90, roll=0, log_scale=0)
"""It supplies the default shape of cars, and no shadow."""


def estimate_fisheye_geometry(
    sample: FrameSample,
    models: Sequence[BackgroundModel],
    circle: ImageCircle,
    objects: Sequence[DetectedObject],
    frame_indices: Sequence[int],
    categories: Sequence[str],
) -> SceneGeometry:
    """Fit a fisheye to the detected `objects` in `frame_indices` or, if they are few, to foreground blobs.

    Raises:
        SitesynthError: If there are too few objects of either kind.
    """
    has_detections = len(select_calibration_objects(objects)) >= _MIN_DETECTION_COUNT
    alternatives = [objects] if has_detections else _list_blob_interpretations(sample, models, categories)
    fits = []
    for candidate_objects in alternatives:
        calibration_objects = select_calibration_objects(candidate_objects)
        if len(calibration_objects) < MIN_OBSERVATION_COUNT:
            raise SitesynthError(
                f"{sample.path}: at least {MIN_OBSERVATION_COUNT} objects are required to estimate the camera, got "
                f"{len(calibration_objects)}; {FISHEYE_HINT}"
            )
        held_out = calibration_objects[::HOLD_OUT_INTERVAL]
        fitted = [detected for detected in calibration_objects if detected not in held_out]
        evidence = _build_evidence(sample_stratified(fitted, sample.working_size, COARSE_OBJECT_COUNT))
        fits.append((*_fit_camera(evidence, circle, sample.working_size), candidate_objects, held_out))
    _, camera, objects, held_out = min(fits, key=lambda fit: fit[0])

    estimate = CameraEstimate(camera, _HYPOTHESIS, None, _HEIGHT_STANDARD_ERROR, _TILT_STANDARD_ERROR_DEG)
    geometry = build_geometry(
        sample,
        estimate,
        objects,
        frame_indices if has_detections else sample.frame_indices,
        categories,
        _build_evidence,
        (count_matches(estimate, _build_evidence(held_out)), len(held_out)),
    )
    return geometry if has_detections else replace(geometry, detected_objects=None)


def _list_blob_interpretations(
    sample: FrameSample, models: Sequence[BackgroundModel], categories: Sequence[str]
) -> list[list[DetectedObject]]:
    """Return the boxes of the foreground blobs once for each category that they may have."""
    blobs = detect_blobs(sample.frames, models) if len(sample.frames) >= MIN_FRAME_COUNT else []
    associate_blobs(blobs, sample)
    objects = []
    for blob in blobs:
        if not blob.is_lamp_pair:
            left, top = blob.contour.min(axis=0).tolist()
            width, height = (np.ptp(blob.contour, axis=0) + 1).tolist()
            box = left, top, width, height
            objects.append(DetectedObject(blob.sample_index, "", box, 1, blob.is_truncated, False, blob.velocity))
    names = [name for name in CALIBRATION_CATEGORIES if name in categories] or CALIBRATION_CATEGORIES
    return [[replace(detected, category=name) for detected in objects] for name in names]


def _build_evidence(objects: Sequence[DetectedObject]) -> BoxEvidence:
    return BoxEvidence(objects, list_boxes(objects))


def _fit_camera(evidence: BoxEvidence, circle: ImageCircle, size: ImageSize) -> tuple[float, Camera]:
    """Search a grid of heights and mounts, refine the best, and return its cost and its camera."""
    from scipy.optimize import minimize  # slow to import

    def compute_cost(parameters: Array) -> float:
        _, _, sideways_lean, log_field_of_view = parameters
        prior_cost = (log_field_of_view / _LOG_FIELD_OF_VIEW_STD) ** 2 + (sideways_lean / _SIDEWAYS_LEAN_STD_RAD) ** 2
        return evidence.compute_cost(_HYPOTHESIS, _build_camera(parameters, circle, size), None) + prior_cost / 2

    grid = [
        np.array([np.log(height), lean, 0, 0]) for height, lean in product(_CANDIDATE_HEIGHTS_M, _CANDIDATE_LEANS_RAD)
    ]
    initial = min(grid, key=compute_cost)
    simplex = np.vstack([initial, initial + np.diag(_PARAMETER_STEPS)])
    options = {"initial_simplex": simplex, "maxfev": _MAX_EVALUATIONS, "xatol": 0.005, "fatol": 0.05}
    solution = minimize(compute_cost, initial, method="Nelder-Mead", options=options)
    return float(solution.fun), _build_camera(solution.x, circle, size)


def _build_camera(parameters: Array, circle: ImageCircle, size: ImageSize) -> Camera:
    """Build the camera of (log height, forward lean, sideways lean, log relative field of view), with zero pan."""
    log_height, forward_lean, sideways_lean, log_field_of_view = parameters
    up = rotation_from_rotvec((-forward_lean, sideways_lean, 0)) @ (0, 0, -1)
    intrinsics = build_equidistant_intrinsics(circle, float(NOMINAL_FIELD_OF_VIEW_DEG * np.exp(log_field_of_view)))
    return build_camera(size, intrinsics, Pose(rotation_from_up_vector(up), np.array([0, 0, np.exp(log_height)])))
