"""Tests of format detection and parsing for KITTI, Cityscapes, COLMAP, fSpy, Tsai and homography files."""

import json
import struct

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.calibration_files import (
    CITYSCAPES_TEXT,
    COLMAP_CAMERAS_TEXT,
    DISTORTION,
    IMAGE_SIZE,
    INTRINSIC_MATRIX,
    KITTI_TEXT,
    MATRIX_VALUES,
    POSITION,
    ROTATION,
    TRANSLATION,
    TSAI_TEXT,
    assert_reference_intrinsics,
    assert_reference_pose,
    format_opencv_storage,
    format_row,
    read_from_contents,
)

from sitesynth.addon.core.geometry.camera import rotation_to_angles
from sitesynth.common.errors import SitesynthError

METRES_PER_FOOT = 0.3048
KITTI_IMAGE_SIZE = (1242, 375)
KITTI_RAW_TEXT = KITTI_TEXT.replace("P", "P_rect_0") + (
    "calib_time: 09-Jan-2012 13:57:47\nS_rect_02: 1242 375\nS_02: 1280 720\n"
    f"K_02: {format_row(MATRIX_VALUES)}\nD_02: {format_row(DISTORTION)}\n"
)
CENTRED_INTRINSIC_MATRIX = np.array([[1000, 0, 639.5], [0, 1000, 359.5], [0, 0, 1]])
GROUND_TO_IMAGE = CENTRED_INTRINSIC_MATRIX @ np.column_stack([ROTATION[:, :2], TRANSLATION])
HOMOGRAPHY_CSV = "\n".join(",".join(map(str, row)) for row in np.linalg.inv(GROUND_TO_IMAGE))


def format_colmap_images():
    """Return an images.txt in which "a 1.jpg" has the reference pose and camera 2, and "b.jpg" has camera 1."""
    x, y, z, w = Rotation.from_matrix(ROTATION).as_quat()
    pose_text = format_row([w, x, y, z, *TRANSLATION])
    return f"7 1 0 0 0 0 0 0 1 b.jpg\n\n9 {pose_text} 2 a 1.jpg\n1 2 3 4 5 6 7 8 9 10 11 12\n"


def build_fspy_parameters():
    """Return fSpy's camera parameters for a portrait image and the reference pose, in feet."""
    camera_to_world = np.eye(4)
    camera_to_world[:3] = np.column_stack([ROTATION.T * (1, -1, -1), POSITION / METRES_PER_FOOT])
    return {
        "principalPoint": {"x": 0.1, "y": 0.2},
        "cameraTransform": {"rows": camera_to_world.tolist()},
        "relativeFocalLength": 2,
        "imageWidth": 600,
        "imageHeight": 1000,
    }


@pytest.mark.parametrize(
    "text",
    [KITTI_TEXT + "R0_rect: 1 0 0 0 1 0 0 0 1\n", KITTI_TEXT + "R_rect 1 0 0 0 1 0 0 0 1\n", KITTI_RAW_TEXT],
    ids=["object", "tracking", "raw"],
)
def test_kitti_defaults_to_level_camera_2(tmp_path, text):
    camera = read_from_contents(tmp_path, text, size=KITTI_IMAGE_SIZE).camera
    assert camera.project_points([0, 16.5, 0]) == pytest.approx([602, 250])
    assert read_from_contents(tmp_path, text, name="03").intrinsics.principal_point == (603, 180)


def test_kitti_raw_has_image_size_and_unrectified_cameras(tmp_path):
    assert read_from_contents(tmp_path, KITTI_RAW_TEXT).size == KITTI_IMAGE_SIZE
    assert_reference_intrinsics(read_from_contents(tmp_path, KITTI_RAW_TEXT, name="K2"))


def test_kitti_file_with_single_camera_has_no_pose(tmp_path):
    assert read_from_contents(tmp_path, "P2: 700 0 600 0 0 700 180 0 0 0 1 0").pose is None


@pytest.mark.parametrize("header", ["", "# Plane\nWidth 4\nHeight 1\n"])
def test_ground_plane_determines_pose(tmp_path, header):
    plane_text = header + format_row([*ROTATION[:, 2], 7])
    camera = read_from_contents(tmp_path, KITTI_TEXT, plane_text, size=KITTI_IMAGE_SIZE).camera
    assert rotation_to_angles(camera.rotation) == pytest.approx((0, 25, 2))
    assert camera.position == pytest.approx((0, 0, 7))


def test_cityscapes_camera_is_in_vehicle_frame(tmp_path):
    camera = read_from_contents(tmp_path, CITYSCAPES_TEXT).camera
    assert camera.size == (2048, 1024)
    assert camera.position.tolist() == [1.7, 0.1, 1.2]
    # The camera is pitched down and yawed right, so the road's vanishing point is above and left of the centre.
    assert camera.project_points([1e9, 0, 0]) == pytest.approx([1090 - 2260 * 0.02, 510 - 2220 * 0.04], abs=0.1)


def test_cityscapes_camera_scales_from_native_size(tmp_path):
    assert read_from_contents(tmp_path, CITYSCAPES_TEXT, size=(1024, 512)).camera.principal_point == (544.75, 254.75)


def test_colmap_principal_point_is_shifted_by_half_pixel(tmp_path):
    assert read_from_contents(tmp_path, COLMAP_CAMERAS_TEXT).intrinsics.principal_point == (319.5, 239.5)


def test_colmap_image_selects_its_camera(tmp_path):
    default_calibration = read_from_contents(tmp_path, COLMAP_CAMERAS_TEXT, format_colmap_images())
    assert default_calibration.build_provisional_camera().intrinsic_matrix == pytest.approx(INTRINSIC_MATRIX)
    assert read_from_contents(tmp_path, COLMAP_CAMERAS_TEXT, format_colmap_images(), name="b.jpg").size == (640, 480)


def test_colmap_pose_requires_up_axis_and_unit(tmp_path):
    contents = (COLMAP_CAMERAS_TEXT, format_colmap_images())
    unaligned_calibration = read_from_contents(tmp_path, *contents)
    for calibration in (unaligned_calibration, read_from_contents(tmp_path, unaligned_calibration.to_json())):
        with pytest.raises(SitesynthError, match="has no ground plane and no scale"):
            _ = calibration.camera
    assert_reference_pose(read_from_contents(tmp_path, *contents, up_axis="z", unit="m"))


def test_fspy_project_converts_feet_and_portrait_image_plane(tmp_path):
    state = {"cameraParameters": build_fspy_parameters(), "calibrationSettingsBase": {"referenceDistanceUnit": "Feet"}}
    state_bytes = json.dumps(state).encode()
    image_bytes = b"\xff\xd8"
    header = struct.pack("<4sIII", b"fspy", 1, len(state_bytes), len(image_bytes))
    calibration = read_from_contents(tmp_path, header + state_bytes + image_bytes)
    assert calibration.intrinsics.focal == pytest.approx((1000, 1000))
    assert calibration.intrinsics.principal_point == pytest.approx((349.5, 399.5))
    assert_reference_pose(calibration)


def test_fspy_json_uses_specified_unit(tmp_path):
    assert_reference_pose(read_from_contents(tmp_path, build_fspy_parameters(), unit="ft"))


def test_tsai_distortion_is_accurate_over_whole_image(tmp_path):
    camera = read_from_contents(tmp_path, TSAI_TEXT).camera
    pixels = np.random.default_rng(0).uniform((0, 0), (768, 576), (200, 2))
    sensor_points_mm = (pixels - (370, 290)) * (0.005 / 1.05, 0.0047)
    normalized_points = sensor_points_mm * (1 + 0.02 * (sensor_points_mm**2).sum(axis=1, keepdims=True)) / 4
    assert camera.normalized_to_pixels(normalized_points) == pytest.approx(pixels, abs=0.05)
    assert camera.world_to_camera([0, 0, 0]) == pytest.approx([0.5, -0.9, 24])


@pytest.mark.parametrize(
    "text",
    [
        HOMOGRAPHY_CSV,
        HOMOGRAPHY_CSV.replace(",", ";").replace(".", ","),
        format_opencv_storage(".yml", homography=GROUND_TO_IMAGE),
    ],
    ids=["csv", "decimal_commas", "yaml"],
)
def test_homography_and_image_size_determine_pose(tmp_path, text):
    assert_reference_pose(read_from_contents(tmp_path, text, size=IMAGE_SIZE))


def test_homography_requires_image_size(tmp_path):
    with pytest.raises(SitesynthError, match="image size is unknown"):
        read_from_contents(tmp_path, HOMOGRAPHY_CSV)
