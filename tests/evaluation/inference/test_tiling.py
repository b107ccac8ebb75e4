"""Tiled detection, with a detector of white squares that reports only a limited number, as DETR does."""

import cv2
import numpy as np
import pytest

from sitesynth.common.datasets.records import Detection
from sitesynth.evaluation.inference.tiling import add_tile_detections, build_tile_grid, select_tiles

MAX_DETECTION_COUNT = 6


def detect_squares(image):
    _, _, statistics, _ = cv2.connectedComponentsWithStats(image[..., 0].copy())
    return [Detection(0, "car", tuple(row[:4]), 0.9) for row in statistics[1 : 1 + MAX_DETECTION_COUNT].tolist()]


def draw_squares(corners):
    image = np.zeros((300, 400, 3), np.uint8)
    for left, top in corners:
        image[top : top + 12, left : left + 12] = 255
    return image


def get_boxes(detections):
    return sorted(detection.box for detection in detections)


@pytest.mark.parametrize("grid_size", [2, 3, 4])
def test_build_tile_grid_covers_the_image(grid_size):
    coverage = np.zeros((301, 403), int)
    for left, top, right, bottom in build_tile_grid((403, 301), grid_size):
        coverage[top:bottom, left:right] += 1
    assert coverage.min() == 1


def test_select_tiles_selects_only_the_tile_with_missed_objects():
    corners = [(x, 10) for x in range(10, 380, 70)] + [(x, 250) for x in range(260, 390, 30)]
    image = draw_squares(corners)
    tiles, detections = select_tiles(
        detect_squares, image, detect_squares(image), ["car"], max_tile_count=4, min_gain=0.2
    )
    assert tiles == [build_tile_grid((400, 300), 2)[3]]
    assert get_boxes(detections) == sorted((x, y, 12, 12) for x, y in corners)


def test_select_tiles_selects_none_if_one_pass_finds_everything():
    image = draw_squares([(20, 20), (300, 200), (150, 100)])
    assert (
        select_tiles(detect_squares, image, detect_squares(image), ["car"], max_tile_count=30, min_gain=0.2).tiles == []
    )


@pytest.mark.parametrize("seed", range(20))
def test_add_tile_detections_reports_each_object_once_and_whole(seed):
    corner = tuple(np.random.default_rng(seed).integers(0, (388, 288)).tolist())
    detections = add_tile_detections(detect_squares, draw_squares([corner]), [], build_tile_grid((400, 300), 3))
    assert get_boxes(detections) == [(*corner, 12, 12)]
