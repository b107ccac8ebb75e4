"""Tests that a lens model is read as OpenCV projects it, or refused by name."""

import numpy as np
import pytest
from support.calibration_files import MATRIX_VALUES, assert_projects_like_opencv, read_from_contents

from sitesynth.common.errors import SitesynthError

COEFFICIENT_NAMES = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4")
FOUR_COEFFICIENTS = [-0.03, 0.004, -0.001, 0.0002]
FIVE_COEFFICIENTS = [*FOUR_COEFFICIENTS, 0.01]


@pytest.mark.parametrize("coefficient_count", [4, 5, 8, 12])
def test_named_terms_and_lists_project_like_opencv(tmp_path, coefficient_count):
    coefficients = np.random.default_rng(coefficient_count).uniform(-0.01, 0.01, coefficient_count).tolist()
    terms = dict(zip(COEFFICIENT_NAMES, coefficients, strict=False))
    for fields in (terms, {"distortion": terms}, {"D": coefficients, "distortion_model": "rational_polynomial"}):
        assert_projects_like_opencv(read_from_contents(tmp_path, {"K": MATRIX_VALUES} | fields), coefficients)


def test_thin_prism_keys_extend_a_list(tmp_path):
    calibration = read_from_contents(tmp_path, {"K": MATRIX_VALUES, "D": FIVE_COEFFICIENTS, "s3": 0.02})
    assert_projects_like_opencv(calibration, [*FIVE_COEFFICIENTS, 0, 0, 0, 0, 0, 0.02, 0])


@pytest.mark.parametrize(
    "fields", [{"distortion_model": "radial-tangential"}, {"model": "PINHOLE"}, {"fisheye": False}]
)
def test_four_coefficients_are_read_if_the_model_is_named(tmp_path, fields):
    calibration = read_from_contents(tmp_path, {"K": MATRIX_VALUES, "D": FOUR_COEFFICIENTS} | fields)
    assert_projects_like_opencv(calibration, FOUR_COEFFICIENTS)


def test_inverse_model_is_read_without_distortion(tmp_path):
    content = {"K": MATRIX_VALUES, "distortion_model": "Inverse Brown Conrady", "coeffs": [0] * 5}
    assert_projects_like_opencv(read_from_contents(tmp_path, content), [0] * 5)


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"D": FOUR_COEFFICIENTS}, "may be a fisheye"),
        ({"D": [-0.03, 0.004, 0, 0]}, "may be a fisheye"),
        ({"D": FOUR_COEFFICIENTS, "model": "Dome 180", "type": "OpenCV"}, "may be a fisheye"),
        ({"D": FIVE_COEFFICIENTS, "type": "camera", "optics": {"type": "KannalaBrandt8"}}, "k4, got 5 values"),
        ({"D": FIVE_COEFFICIENTS, "camera_model": "pinhole", "distortion_model": "wide9"}, "'wide9' is not supported"),
        ({"distortion": {"type": "poly3", "coeffs": FIVE_COEFFICIENTS}}, "'poly3' is not supported"),
        ({"fisheye_params": {"D": FIVE_COEFFICIENTS}}, "k4, got 5 values"),
        ({"projection": "equisolid"}, "'equisolid' is not supported"),
        ({"model": "inverse_brown_conrady", "coeffs": FIVE_COEFFICIENTS}, "'inverse_brown_conrady' is not supported"),
        ({"k1": 0.1, "k2": 0.01, "k3": 0, "k4": 0}, "fisheye"),
        ({"k1": 0.1, "k2": 0, "k3": 0, "k4": 0.02, "p1": 0, "p2": 0}, "k4 without k5 and k6"),
        ({"k1": 0.1, "b1": 2, "t1": 0.001}, "b1, t1 are not in OpenCV's model"),
        ({"k1": "-0,2"}, "'k1' must be a number"),
        ({"D": FIVE_COEFFICIENTS, "k1": 0.3}, "k1 is 0.3, but -0.03"),
        ({"distortion": {"values": FIVE_COEFFICIENTS}}, "unknown distortion key 'distortionvalues'"),
        ({"k1": 0.1, "tangential": [0.01, 0.02]}, "unknown distortion key 'tangential'"),
        ({"tauX": 0.01}, "tilted sensor"),
        ({"skew": 0.003}, "skew is not supported"),
        ({"K": [1000, 4, 650, 0, 1010, 350, 0, 0, 1]}, "skew is not supported"),
        ({"K": None, "MappingCoefficients": [300, -0.001, 0, 0]}, "'Scaramuzza fisheye' is not supported"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_other_lens_model_is_refused(tmp_path, fields, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        read_from_contents(tmp_path, {"K": MATRIX_VALUES} | fields)
