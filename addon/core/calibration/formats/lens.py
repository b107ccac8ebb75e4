"""Recognition of a camera's lens model, and conversion of its distortion to OpenCV's coefficients.

Tools use the same names and list lengths for different models. A distortion is therefore read only if the file names
OpenCV's model or has a layout that no other model has, and only if every term in the file is accounted for.
"""

import re
from collections.abc import Sequence

import numpy as np

from .....common.errors import SitesynthError
from ...geometry.camera import CameraModel
from ...geometry.distortion import pad_opencv_coefficients
from ...geometry.fisheye import FISHEYE_COEFFICIENT_COUNT, pad_fisheye_coefficients
from .fields import DISTORTION_KEY, Fields, find_camera_affix, find_key
from .parsing import normalize_key, parse_numbers, require_numbers
from .record import build_unsupported_lens_error, is_camera_matrix

COEFFICIENT_COUNTS = (4, 5, 8, 12, 14)

_COEFFICIENT_NAMES = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4", "taux", "tauy")
_FISHEYE_COEFFICIENT_NAMES = ("k1", "k2", "k3", "k4")
_TANGENTIAL_NAMES = ("p1", "p2")
_MIN_MATRIX_VALUE_COUNT = 9

_LENS_MODEL_KEY = r".*(distortion|projection)(model|type)(type|name)?|modeltype"
"""Its value is always a lens model, so an unknown value is refused."""
_POSSIBLE_MODEL_KEY = r".*(model|type)(name)?|lens|projection|distortion"
"""Its value may be a lens model or anything else, such as a product name, so an unknown value is no evidence."""
_OPENCV_MODEL_NAME = (
    r"(pinhole|opencv|distortion)?"
    r"(pinhole|plumbbob|rational(polynomial)?|radtan[458]?|radialtangential|brown(conrady)?|(full)?opencv)"
    r"|perspective|rectilinear|rectified|none"
)
_FISHEYE_MODEL_NAME = (
    r"(pinhole|opencv|cv2?|distortion)?(fisheye|(fisheye)?equi(distant)?4?|kannalabrandt[48]?|kb[48]?)(camera|lens)?"
)
_WIDE_ANGLE_MODEL_NAME = (
    r"fisheye|equi(dist|solid|rect|\d*$)|kannala|omni|scaramuzza|ocam(calib|$)|ftheta|catadioptric|doublesphere"
    r"|stereographic|spherical|cylindrical|panoram|unified|division|radialpoly|^(fov|atan|ds|e?ucm|c?mei|kb\d*)$"
)
_GENERIC_KEYS = ("model", "type")
_GENERIC_NAMES = ("opencv", "none")
"""Under a generic key they name no lens model, since OpenCV also calibrates fisheyes."""
_INVERSE_MODEL_NAME = r"(inverse|modified)brown"
"""RealSense's variants of OpenCV's model. They are equal to it only without distortion."""
_MODEL_NAMES_BY_KEY = {"xi": "omnidirectional", "mappingcoefficients": "Scaramuzza fisheye"}
_FISHEYE_FLAG_KEY = r".*fisheye.*"
_FALSE_VALUE = r"0*|false|no|none|off"

_TERM_KEY = r"(camera|lens|dist|distortion)?(?P<name>[abdkprst]\d|tau[xy]|omega|lambda|beta)"
_DISTORTION_LIKE_KEY = r"(?!.*(undistort|distorted|error|std)).*(distort|distco|radial|tangential|coef|polynomial).*"
_OPENCV_LAYOUT_HINT = "write OpenCV's coefficients as distortion_coefficients: [k1, k2, p1, p2, k3]"


def check_lens_model(fields: Fields) -> None:
    """Raise if a model name, a flag or a parameter indicates another model than OpenCV's pinhole and fisheye models."""
    for key, value in _get_model_names(fields).items():
        name = normalize_key(value)
        if re.fullmatch(_FISHEYE_MODEL_NAME, name):
            continue
        is_known = re.fullmatch(_OPENCV_MODEL_NAME, name) or re.search(_INVERSE_MODEL_NAME, name)
        if re.search(_WIDE_ANGLE_MODEL_NAME, name) or (re.fullmatch(_LENS_MODEL_KEY, key) and not is_known):
            raise build_unsupported_lens_error(value)
    for key_pattern, model_name in _MODEL_NAMES_BY_KEY.items():
        if _has_true_value(fields, key_pattern):
            raise build_unsupported_lens_error(model_name)


def parse_camera_model(fields: Fields) -> CameraModel | None:
    """Return the model that a camera names. Kalibr names both: a pinhole projection with equidistant distortion."""
    names = map(normalize_key, _get_model_names(fields).values())
    if any(re.fullmatch(_FISHEYE_MODEL_NAME, name) for name in names) or _has_true_value(fields, _FISHEYE_FLAG_KEY):
        return "fisheye"
    return "pinhole" if _has_opencv_model_name(fields) else None


def is_model_ambiguous(fields: Fields) -> bool:
    """Return whether a camera has a list of four coefficients, which both models have, and names no model."""
    vector = _parse_vector(fields)
    return len(vector) == FISHEYE_COEFFICIENT_COUNT and any(vector) and not parse_camera_model(fields)


def parse_distortion(fields: Fields) -> tuple[float, ...]:
    """Return OpenCV's padded coefficients, from a list or from one key for each. Raise if they may be another model."""
    terms, vector = _parse_named_terms(fields), _parse_vector(fields)
    if parse_camera_model(fields) == "fisheye":
        return _parse_fisheye_distortion(fields, terms, vector)
    _check_named_terms(terms, fields)
    _merge_vector(terms, _COEFFICIENT_NAMES, vector)

    coefficients = [terms.get(name, 0.0) for name in _COEFFICIENT_NAMES]
    _check_unread_distortion(fields, coefficients)
    if any(coefficients):
        for model_name in _get_model_names(fields).values():
            if re.search(_INVERSE_MODEL_NAME, normalize_key(model_name)):
                raise build_unsupported_lens_error(model_name)
    term_count = max((index + 1 for index, name in enumerate(_COEFFICIENT_NAMES) if terms.get(name)), default=0)
    return pad_opencv_coefficients(tuple(coefficients[: max(term_count, len(vector))]))


def parse_tangential_terms(fields: Fields) -> list[float]:
    """Return the values of the keys p1 and p2, which Nerfstudio writes for a fisheye too."""
    terms = _parse_named_terms(fields)
    return [terms.get(name, 0.0) for name in _TANGENTIAL_NAMES]


def _parse_fisheye_distortion(fields: Fields, terms: dict[str, float], vector: list[float]) -> tuple[float, ...]:
    known_names = (*_FISHEYE_COEFFICIENT_NAMES, *_TANGENTIAL_NAMES)
    if unknown_names := [name for name, value in terms.items() if value and name not in known_names]:
        raise SitesynthError(f"the lens parameters {', '.join(unknown_names)} are not in OpenCV's fisheye model")
    _merge_vector(terms, _FISHEYE_COEFFICIENT_NAMES, pad_fisheye_coefficients(vector)[: len(vector)])
    coefficients = [terms.get(name, 0.0) for name in _FISHEYE_COEFFICIENT_NAMES]
    _check_unread_distortion(fields, coefficients)
    return tuple(coefficients)


def _merge_vector(terms: dict[str, float], names: Sequence[str], vector: Sequence[float]) -> None:
    """Add the values of `vector` to `terms` under `names`. Raise if one contradicts a term."""
    for name, value in zip(names, vector, strict=False):
        if not np.isclose(terms.setdefault(name, value), value, rtol=1e-3, atol=1e-6):
            raise SitesynthError(f"{name} is {terms[name]:g}, but {value:g} in the list of coefficients; keep only one")


def _has_true_value(fields: Fields, key_pattern: str) -> bool:
    values = [value for key, value in fields.items() if re.fullmatch(key_pattern, key)]
    return any(not re.fullmatch(_FALSE_VALUE, normalize_key(value)) for value in values)


def _get_model_names(fields: Fields) -> dict[str, str]:
    """Return the non-empty scalar values of the keys that may name a lens model."""
    return {
        key: str(value)
        for key, value in fields.items()
        if re.fullmatch(_POSSIBLE_MODEL_KEY, key) and value and not isinstance(value, list)
    }


def _has_opencv_model_name(fields: Fields) -> bool:
    """Return whether a camera that passed `check_lens_model` names its model, or has a fisheye flag that is off."""
    names = [
        normalize_key(value)
        for key, value in _get_model_names(fields).items()
        if key not in _GENERIC_KEYS or normalize_key(value) not in _GENERIC_NAMES
    ]
    return any(re.fullmatch(_OPENCV_MODEL_NAME, name) for name in names) or bool(find_key(fields, _FISHEYE_FLAG_KEY))


def _parse_vector(fields: Fields) -> list[float]:
    """Return the list of coefficients, which is empty if there is none."""
    key = find_key(fields, DISTORTION_KEY)
    return require_numbers(fields, key, 0, 1, 2, *COEFFICIENT_COUNTS).tolist() if key else []


def _parse_named_terms(fields: Fields) -> dict[str, float]:
    """Return the scalars that are named like a lens parameter, such as "k1" or "b2"."""
    terms: dict[str, float] = {}
    for key, value in fields.items():
        if not (match := re.fullmatch(_TERM_KEY, key)) or value is None:
            continue
        numbers = parse_numbers(value)
        value_count = 0 if numbers is None else len(numbers)
        # A stereo calibration has matrices and lists with such names: K1, D1, R1 and P1.
        if value_count == 1 or (match["name"] in _COEFFICIENT_NAMES and value_count < _MIN_MATRIX_VALUE_COUNT):
            terms.setdefault(match["name"], require_numbers(fields, key, 1).item())
    return terms


def _check_named_terms(terms: dict[str, float], fields: Fields) -> None:
    """Raise if `terms` belong to another model that shares some of OpenCV's names."""
    if unknown_names := [name for name, value in terms.items() if value and name not in _COEFFICIENT_NAMES]:
        raise SitesynthError(
            f"the lens parameters {', '.join(unknown_names)} are not in OpenCV's model; export the calibration in "
            "OpenCV's format"
        )
    if "k4" in terms and "p1" not in terms and not _has_opencv_model_name(fields):
        raise SitesynthError(
            "k1 to k4 without p1 and p2 may be a fisheye's, but the file names no lens model; if they are, add "
            "distortion_model: equidistant"
        )
    if terms.get("k4") and not {"k5", "k6"} <= set(terms):
        raise SitesynthError(
            "k4 without k5 and k6 is the r^8 term of other tools, but a term of the denominator in OpenCV; export the "
            "calibration in OpenCV's format or, if it is OpenCV's rational model, add k5 and k6"
        )


def _check_unread_distortion(fields: Fields, coefficients: list[float]) -> None:
    """Raise if a key that is named like a distortion has values that are not among `coefficients`."""
    has_distortion = bool(any(coefficients) or find_key(fields, DISTORTION_KEY))
    for key, value in fields.items():
        if not re.fullmatch(_DISTORTION_LIKE_KEY, key) or (has_distortion and find_camera_affix(key, DISTORTION_KEY)):
            continue
        numbers = parse_numbers(value)
        if numbers is not None and not is_camera_matrix(numbers) and not np.isin(numbers, [0, *coefficients]).all():
            raise SitesynthError(f"unknown distortion key '{key}'; {_OPENCV_LAYOUT_HINT}")
