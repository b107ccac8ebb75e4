"""A known camera, and calibration inputs that describe it."""

import json

import numpy as np
import pytest

from sitesynth.addon.core.geometry.camera import Camera, rotation_from_angles

from .files import save_image

CAMERA = Camera((640, 360), (500, 500), (319.5, 179.5), rotation_from_angles(20, 25, 0), np.array([0, 0, 8.0]))
WORLD_POINTS = np.array([(-8, 11, 0), (1, 12, 0), (1, 25, 0), (-8, 25, 0), (-4, 16, 2), (-15, 28, 0), (-2, 14, 0.5)])
CORRESPONDENCES = np.hstack([CAMERA.project_points(WORLD_POINTS), WORLD_POINTS])
"""Rows of u, v, x, y, z."""
INTRINSICS = {"K": CAMERA.intrinsic_matrix.tolist(), "image_size": [640, 360]}


def format_point_table(rows, header="u,v,x,y,z", row_format="{0},{1},{2},{3},{4}"):
    """Return the text of a table. `row_format` may also use {number}, the row's number from 1."""
    lines = [row_format.format(*row, number=number) for number, row in enumerate(rows, 1)]
    return "\n".join([header, *lines]) + "\n"


def project_to_pixels(*world_points):
    return CAMERA.project_points(world_points).tolist()


def write_calibration_inputs(directory):
    """Write points.csv, intrinsics.json, camera.json and view.png."""
    table = format_point_table(CORRESPONDENCES, "name,u,v,x,y,z", "post {number},{0},{1},{2},{3},{4}")
    (directory / "points.csv").write_text(table)
    (directory / "intrinsics.json").write_text(json.dumps(INTRINSICS))
    (directory / "camera.json").write_text(json.dumps(CAMERA.to_json()))
    save_image(directory / "view.png", np.full((360, 640, 3), 90, np.uint8))


def assert_matches_camera(camera_json):
    for key, expected in CAMERA.to_json().items():
        assert np.array(camera_json[key]) == pytest.approx(np.array(expected), abs=2e-3), key
