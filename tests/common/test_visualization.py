import numpy as np

from sitesynth.common.visualization import (
    WHITE,
    build_comparison_sheet,
    build_contact_sheet,
    draw_arrow,
    draw_box,
    draw_caption,
    draw_polyline,
    tile_images,
)


def build_image(level=0, size=(60, 40)):
    return np.full((size[1], size[0], 3), level, np.uint8)


def test_draw_polyline_skips_segments_with_nan_endpoint():
    image = build_image()
    draw_polyline(image, np.array([(5, 5), (20, 5), (np.nan, np.nan), (40, 30)]), WHITE)
    assert image[5, 6:20].min() > 200
    assert not image[8:].any()


def test_draw_box_measures_from_image_corner():
    image = build_image()
    draw_box(image, (10.5, 5.5, 30, 20), WHITE)
    assert np.flatnonzero(image[15, :, 0] > 200).tolist() == [10, 40]
    assert np.flatnonzero(image[:, 25, 0] > 200).tolist() == [5, 25]


def test_draw_arrow_puts_head_at_end():
    image = build_image()
    draw_arrow(image, np.array([5.0, 20]), np.array([50.0, 20]), WHITE)
    assert image[17, 40:50].any()
    assert not image[17, :40].any()


def test_draw_caption_changes_only_bottom_left_corner():
    image = build_image(100, (200, 100))
    draw_caption(image, "car")
    assert image[-1, 0, 0] == 25
    assert (image[:70] == 100).all()
    assert (image[:, 60:] == 100).all()


def test_tile_images_fills_last_row_with_black():
    sheet = tile_images([build_image(level) for level in (1, 2, 3)], 2)
    assert sheet[::40, ::60, 0].tolist() == [[1, 2], [3, 0]]


def test_build_contact_sheet_resizes_to_first_image():
    sheet = build_contact_sheet([build_image(1), build_image(2, (62, 41)), build_image(3)])
    assert sheet.shape == (2 * 44, 2 * 64, 3)


def test_build_comparison_sheet_omits_empty_rows():
    crop = build_image(9, (10, 10))
    sheet = build_comparison_sheet({"input": [crop, crop], "empty": [], "output": [crop]})
    assert sheet.shape == (2 * 194, 110 + 2 * 192, 3)
