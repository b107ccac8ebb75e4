"""Tests that each tool's fisheye calibration is read as `cv2.fisheye` projects it."""

import numpy as np
import pytest
from support.calibration_files import format_opencv_storage, format_row, read_from_contents
from support.fisheye import COEFFICIENTS, MATRIX, build_fisheye_camera, project_with_opencv, sample_rays

from sitesynth.common.errors import SitesynthError

K1, K2, K3, K4 = COEFFICIENTS
TERMS = {"k1": K1, "k2": K2, "k3": K3, "k4": K4}
MATRIX_FIELDS = {"fx": 148, "fy": 149, "cx": 322, "cy": 238}
NERFSTUDIO_FIELDS = {"fl_x": 148, "fl_y": 149, "cx": 322.5, "cy": 238.5, "w": 640, "h": 480, "p1": 0}
SIZE_FIELDS = {"width": 640, "height": 480}
UNNAMED_TEXT = format_opencv_storage(".yml", K=np.array(MATRIX), D=np.array([COEFFICIENTS]).T, **SIZE_FIELDS)
METASHAPE_TEXT = (
    "<calibration><projection>fisheye</projection><width>640</width><height>480</height><f>149</f><b1>-1</b1>"
    f"<cx>2.5</cx><cy>-1.5</cy><k1>{K1}</k1><k2>{K2}</k2><k3>{K3}</k3><k4>{K4}</k4><p1>1e-5</p1></calibration>"
)
CONTENTS_BY_TOOL = {
    "opencv": UNNAMED_TEXT + "fisheye_model: 1\n",
    "ros": (
        f"image_width: 640\nimage_height: 480\ncamera_matrix: {{rows: 3, cols: 3, data: {np.ravel(MATRIX).tolist()}}}\n"
        f"distortion_model: equidistant\ndistortion_coefficients: {{rows: 1, cols: 5, data: {[*COEFFICIENTS, 0]}}}\n"
    ),
    "kalibr": (
        "cam0:\n  camera_model: pinhole\n  intrinsics: [148, 149, 322, 238]\n  distortion_model: equidistant\n"
        f"  distortion_coeffs: {list(COEFFICIENTS)}\n  resolution: [640, 480]\n"
    ),
    "orb_slam3": 'Camera.type: "KannalaBrandt8"\nCamera.width: 640\nCamera.height: 480\n'
    + "".join(f"Camera1.{key}: {value}\n" for key, value in (MATRIX_FIELDS | TERMS).items()),
    "nerfstudio": NERFSTUDIO_FIELDS | TERMS | {"camera_model": "OPENCV_FISHEYE"},
    "colmap": f"1 OPENCV_FISHEYE 640 480 148 149 322.5 238.5 {format_row(COEFFICIENTS)}",
    "colmap_thin_prism": f"1 THIN_PRISM_FISHEYE 640 480 148 149 322.5 238.5 {K1} {K2} 0 0 {K3} {K4} 0 0",
    "metashape": METASHAPE_TEXT,
    "sitesynth": build_fisheye_camera().to_json(),
}


@pytest.mark.parametrize("tool", CONTENTS_BY_TOOL)
def test_fisheye_file_projects_like_opencv(tmp_path, tool):
    calibration = read_from_contents(tmp_path, CONTENTS_BY_TOOL[tool])
    rays = sample_rays(100, 85)
    record = {"K": MATRIX, "distortion": COEFFICIENTS, "R": np.eye(3), "t": np.zeros(3)}
    pixels = calibration.build_provisional_camera().project_camera_points(rays)
    np.testing.assert_allclose(pixels, project_with_opencv(record, rays), atol=1e-3)
    assert calibration.size == (640, 480)
    assert calibration.intrinsics.field_of_view == (190 if tool == "sitesynth" else None)


def test_colmap_model_with_one_coefficient_is_padded(tmp_path):
    intrinsics = read_from_contents(tmp_path, "1 SIMPLE_RADIAL_FISHEYE 640 480 148 320 240 0.02").intrinsics
    assert (intrinsics.model, intrinsics.distortion) == ("fisheye", (0.02, 0, 0, 0))


@pytest.mark.parametrize("model", ["fisheye", "pinhole"])
def test_model_resolves_four_unnamed_coefficients(tmp_path, model):
    intrinsics = read_from_contents(tmp_path, UNNAMED_TEXT, model=model).intrinsics
    assert (intrinsics.model, intrinsics.distortion[:4]) == (model, COEFFICIENTS)


@pytest.mark.parametrize(
    ("content", "model", "expected_message"),
    [
        (UNNAMED_TEXT, None, "set model"),
        (CONTENTS_BY_TOOL["ros"], "pinhole", "is for a fisheye camera"),
        (METASHAPE_TEXT.replace("1e-5", "0.003"), None, "no tangential or thin-prism terms"),
        (CONTENTS_BY_TOOL["nerfstudio"] | {"p1": 0.01}, None, "no tangential or thin-prism terms"),
        (CONTENTS_BY_TOOL["nerfstudio"] | {"k5": 0.01}, None, "k5 are not in OpenCV's fisheye model"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_inconsistent_fisheye_file_is_refused(tmp_path, content, model, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        read_from_contents(tmp_path, content, model=model)
