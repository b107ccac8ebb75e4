"""Tests of `read_calibration`: units, up axes, image sizes and invalid files."""

import json

import numpy as np
import pytest
from support.calibration_files import (
    CITYSCAPES_TEXT,
    COLMAP_CAMERAS_TEXT,
    DISTORTION,
    INTRINSIC_MATRIX,
    INTRINSICS_TEXT_BY_DIALECT,
    KITTI_TEXT,
    MATRIX_VALUES,
    POSITION,
    ROS_TEXT,
    ROTATION,
    TRANSLATION,
    TSAI_TEXT,
    assert_reference_pose,
    format_opencv_storage,
    format_row,
    read_from_contents,
)

from sitesynth.addon.core.calibration.result import Intrinsics
from sitesynth.common.errors import SitesynthError

CORRUPTION_TOKENS = ["", "0", "-", "e99", "nan", "[", "{}", '"', "\n", ":", "<a/>", " 1 ", "null"]
CORRUPTIONS_PER_FILE = 25


@pytest.mark.parametrize(
    ("frame_rotation", "is_z_up"),
    [(np.eye(3), True), (np.diag([1, -1, -1]), False), (np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]), False)],
)
def test_read_calibration_estimates_up_axis(tmp_path, frame_rotation, is_z_up):
    extrinsics = {"R": (ROTATION @ frame_rotation).tolist(), "t": TRANSLATION.tolist()}
    calibration = read_from_contents(tmp_path, ROS_TEXT, extrinsics)
    assert_reference_pose(calibration)
    assert "the camera height is 7.00 m" in calibration.notes[-1]
    assert ("the file's up axis is" not in calibration.notes[0]) == is_z_up


@pytest.mark.parametrize("height", [0.007, 120, 700, 7000])
def test_read_calibration_requests_unit_unless_height_is_plausible_only_in_metres(tmp_path, height):
    extrinsics = {"R": ROTATION.tolist(), "t": (TRANSLATION * height / POSITION[2]).tolist()}
    with pytest.raises(SitesynthError, match=f"camera height is {height}; specify unit"):
        _ = read_from_contents(tmp_path, ROS_TEXT, extrinsics).camera


@pytest.mark.parametrize(("name", "metres"), [("Millimetres", 0.001), ("CM", 0.01), ("inches", 0.0254), ("meter", 1)])
def test_read_calibration_uses_unit_named_in_file(tmp_path, name, metres):
    extrinsics = {"R": ROTATION.tolist(), "t": (20 * TRANSLATION / metres).tolist(), "units": name}
    assert_reference_pose(read_from_contents(tmp_path, ROS_TEXT, extrinsics), 20 * POSITION)


def test_read_calibration_applies_distortion_file_to_default_intrinsics(tmp_path):
    pinhole = Intrinsics((1000, 1010), (650, 350))
    calibration = read_from_contents(tmp_path, {"D": DISTORTION.tolist()}, default_intrinsics=pinhole)
    assert calibration.intrinsics.distortion == pytest.approx(DISTORTION)


def test_read_calibration_solves_homography_at_its_own_image_size(tmp_path):
    homography = INTRINSIC_MATRIX @ np.column_stack([ROTATION[:, :2], TRANSLATION])
    content = {"K": MATRIX_VALUES, "homography": homography.tolist(), "size": [1280, 720]}
    assert_reference_pose(read_from_contents(tmp_path, content, size=(640, 360)))


def test_read_calibration_uses_specified_unit_and_up_axis(tmp_path):
    extrinsics = {"extrinsic_matrix": np.column_stack([ROTATION, 20 * TRANSLATION]).tolist()}
    calibration = read_from_contents(tmp_path, ROS_TEXT, extrinsics, unit="m", up_axis="z")
    assert_reference_pose(calibration, 20 * POSITION)
    assert calibration.notes == ()


def test_read_calibration_scales_intrinsics_to_image_size(tmp_path):
    calibration = read_from_contents(tmp_path, ROS_TEXT, size=(640, 360))
    assert calibration.intrinsics.principal_point == (324.75, 174.75)
    assert "is scaled to 640x360" in calibration.notes[0]


def test_read_calibration_rejects_other_aspect_ratio(tmp_path):
    with pytest.raises(SitesynthError, match="for 1280x720, which differs in aspect ratio from the 720x1280 image"):
        read_from_contents(tmp_path, ROS_TEXT, size=(720, 1280))


def test_read_calibration_warns_of_off_centre_principal_point(tmp_path):
    calibration = read_from_contents(tmp_path, {"K": MATRIX_VALUES}, size=(1920, 1080))
    assert "probably for another image size" in calibration.notes[0]


def test_read_calibration_rejects_principal_point_at_image_border(tmp_path):
    with pytest.raises(SitesynthError, match="probably for another image size"):
        read_from_contents(tmp_path, {"K": MATRIX_VALUES}, size=(640, 360))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (ROS_TEXT.replace("plumb_bob", "equidistant"), "k1, k2, k3 and k4, got 5 values"),
        (ROS_TEXT + "fisheye_model: 1\n", "k1, k2, k3 and k4, got 5 values"),
        ("1 FOV 640 480 300 300 320 240 0.9", "'FOV' is not supported"),
        ({"K": MATRIX_VALUES, "D": [-0.04, 0.01, -0.03, 0.02]}, "may be a fisheye"),
        ({"K": MATRIX_VALUES, "D": [0.1] * 14}, "tilted sensor"),
        ({"K": MATRIX_VALUES, "radial_distortion": [0.1, 0.2]}, "unknown distortion key 'radialdistortion'"),
        ({"K": MATRIX_VALUES[:8]}, "'k' must be 4, 9, 12 or 16 numbers"),
        ({"K": MATRIX_VALUES, "R": (-ROTATION).tolist(), "t": [0, 0, 1]}, "left-handed"),
        ({"K": MATRIX_VALUES, "rvec": [1, 0, 0]}, "rvec and tvec must both be present"),
        (ROS_TEXT.replace("1000.0", ".nan"), "must be 4, 9, 12 or 16 numbers"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
        ("a: &a [1, 1]\nb: [*a, *a]\n", "aliases"),
        ("K: !!python/object/apply:os.getcwd [1]\n", "must be 4, 9, 12 or 16 numbers"),
        ("a: " + "[" * 500, "nested"),
        ('{"a":' * 50_000 + "1" + "}" * 50_000, "nested"),
        ("<a>" * 5000 + "</a>" * 5000, "nested"),
        (" " * 5_000_001, "limit of 5 MB"),
        (b"MATLAB 5.0 MAT-file", "a MAT-file is not supported"),
        (b"\x80\x04K\x01.", "pickle is not supported"),
        ({"fx": 8, "fy": 8, "cx": 640, "cy": 360}, "must be in pixels, got 8"),
        ({"f": 900, "cx": -12, "cy": 4, "width": 1280, "height": 720}, "not normalized or relative to the centre"),
        ({"K": MATRIX_VALUES, "rvec": [110, 0, 20], "tvec": [0, 1, 9]}, "radians, not degrees"),
        ({"H": [1, 0, 0, 0, 1, 0, 0, 0.01, 1], "D": DISTORTION.tolist()}, "require the camera matrix"),
        (ROS_TEXT.encode("utf-16"), "save it as UTF-8"),
        ("", "no camera found"),
    ],
    ids=lambda value: str(value)[:24].encode("unicode_escape").decode(),
)
def test_read_calibration_rejects_invalid_file(tmp_path, content, expected_message):
    with pytest.raises(SitesynthError, match=rf"0\.dat: .*{expected_message}"):
        read_from_contents(tmp_path, content)


def test_read_calibration_rejects_corrupt_file_or_returns_finite_values(tmp_path):
    valid_texts = [
        *INTRINSICS_TEXT_BY_DIALECT.values(),
        KITTI_TEXT,
        TSAI_TEXT,
        CITYSCAPES_TEXT,
        COLMAP_CAMERAS_TEXT,
        format_opencv_storage(".xml", K=INTRINSIC_MATRIX, D=DISTORTION, R=ROTATION, T=TRANSLATION),
        format_row(MATRIX_VALUES),
        "0 -1 0 2",
    ]
    rng = np.random.default_rng(0)
    outcomes = set()
    for text in valid_texts * CORRUPTIONS_PER_FILE:
        offset = rng.integers(len(text))
        corrupt_text = text[:offset] + rng.choice(CORRUPTION_TOKENS) + text[offset + rng.integers(8) :]
        try:
            calibration = read_from_contents(tmp_path, corrupt_text)
        except SitesynthError:
            outcomes.add("rejected")
        else:
            json.dumps(calibration.to_json(), allow_nan=False)  # raises for a non-finite value
            outcomes.add("accepted")
    assert outcomes == {"accepted", "rejected"}
