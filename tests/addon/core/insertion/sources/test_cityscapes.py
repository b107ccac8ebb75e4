import io
import json

import numpy as np
import pytest
from PIL import Image
from support.driving_frames import HEIGHT, STREET, WIDTH, encode_disparity, make_cityscapes_path, write_cityscapes
from support.files import save_image
from support.insertion import MILLIMETRE_DEPTH_SCALE, read_first_frame

from sitesynth.addon.core.insertion.result import InsertedObject, InsertionResult
from sitesynth.addon.core.insertion.sources.discovery import open_source_dataset
from sitesynth.addon.core.site.frame_spec import Instance
from sitesynth.common.categories import CITYSCAPES_CLASS_IDS
from sitesynth.common.errors import SitesynthError

SHAPE = (HEIGHT, WIDTH)


def check_error_names_file(root, path, expected_message):
    with pytest.raises(SitesynthError, match=f"{path.name}.*{expected_message}"):
        read_first_frame(root)


def test_build_augmented_files_updates_polygons_train_ids_and_depth(tmp_path):
    write_cityscapes(tmp_path, modalities=["depth", "gtFine"])
    # Four people have polygons, but the id map shows only three. The fifth polygon is deleted.
    real_polygons = [
        {"label": "person", "polygon": [[1, 1], [2, 2], [1, 2]], "deleted": is_deleted}
        for is_deleted in (0, 0, 0, 0, 1)
    ]
    polygon_document = {"imgHeight": HEIGHT, "imgWidth": WIDTH, "objects": real_polygons}
    make_cityscapes_path(tmp_path, "gtFine", "0", "_polygons.json").write_text(json.dumps(polygon_document))
    save_image(make_cityscapes_path(tmp_path, "gtFine", "0", "_labelTrainIds.png"), np.full(SHAPE, 255, np.uint8))
    inserted_ids = np.zeros(SHAPE, np.uint8)
    inserted_ids[100:180, 250:270] = 1
    person = InsertedObject(Instance(1, "person-1", "person", (9, 0, 0)), np.ones(3), {"bbox": [250, 100, 20, 80]})
    insertion = InsertionResult(STREET.camera_view.image, inserted_ids, np.full(SHAPE, 7.5), [person], (), None)

    source_frame = open_source_dataset(tmp_path, "train", MILLIMETRE_DEPTH_SCALE).read_frame("town/town_0")
    contents = source_frame.build_augmented_files(insertion).files
    files_by_ending = {file.rpartition("_")[2]: file for file in contents}

    *preserved_polygons, inserted_polygon = json.loads(contents[files_by_ending["polygons.json"]])["objects"]
    assert preserved_polygons == real_polygons
    assert sorted(inserted_polygon["polygon"]) == [[250, 100], [250, 179], [269, 100], [269, 179]]
    for ending, expected_value in (("instanceIds.png", 24004), ("labelTrainIds.png", 11), ("depth.png", 7500)):
        file = files_by_ending[ending]
        original_values = np.asarray(Image.open(tmp_path / file)).astype(int)
        updated_values = np.asarray(Image.open(io.BytesIO(contents[file])))
        assert np.array_equal(updated_values, np.where(inserted_ids, expected_value, original_values))


def test_read_frame_reports_missing_image(tmp_path):
    path = make_cityscapes_path(write_cityscapes(tmp_path), "leftImg8bit", "0")
    path.unlink()
    check_error_names_file(tmp_path, path, "no such file")


def test_read_frame_reports_truncated_image(tmp_path):
    path = make_cityscapes_path(write_cityscapes(tmp_path), "leftImg8bit", "0")
    path.write_bytes(path.read_bytes()[:5000])
    check_error_names_file(tmp_path, path, "cannot read")


@pytest.mark.parametrize(
    ("kind", "ending", "build_image", "expected_message"),
    [
        ("disparity", ".png", lambda: np.ones(SHAPE, np.uint8), "16-bit"),
        ("disparity", ".png", lambda: np.ones((128, 256), np.uint16), "got 256x128"),
        ("disparity", ".png", lambda: encode_disparity(STREET.camera_view.depth * 2), "imply a camera height"),
        ("gtFine", "_instanceIds.png", lambda: np.full(SHAPE, 255, np.uint8), "255 is not"),
        ("gtFine", "_instanceIds.png", lambda: STREET.camera_view.image, "colour image"),
    ],
)
def test_read_frame_reports_invalid_label_image(kind, ending, build_image, expected_message, tmp_path):
    path = make_cityscapes_path(write_cityscapes(tmp_path), kind, "0", ending)
    save_image(path, build_image())
    check_error_names_file(tmp_path, path, expected_message)


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "expected_message"),
    [('"baseline": 0.22', '"baseline": 220', "baseline"), ('"pitch": 0.04', '"pitch": 2.3', "radians")],
)
def test_read_frame_reports_camera_in_wrong_units(valid_text, invalid_text, expected_message, tmp_path):
    path = make_cityscapes_path(write_cityscapes(tmp_path), "camera", "0", ".json")
    path.write_text(path.read_text().replace(valid_text, invalid_text))
    check_error_names_file(tmp_path, path, expected_message)


@pytest.mark.parametrize(
    ("kind", "ending", "text", "expected_message"),
    [("camera", ".json", "{", "JSON"), ("gtFine", "_polygons.json", "[]", "objects")],
)
def test_read_frame_reports_invalid_json(kind, ending, text, expected_message, tmp_path):
    path = make_cityscapes_path(write_cityscapes(tmp_path), kind, "0", ending)
    path.write_text(text)
    check_error_names_file(tmp_path, path, expected_message)


def test_read_frame_rejects_depth_image_with_wrong_scale(tmp_path):
    with pytest.raises(SitesynthError, match="--depth-scale"):
        read_first_frame(write_cityscapes(tmp_path, modalities=["depth"]))


def test_read_frame_treats_void_labels_as_unlabelled(tmp_path):
    void_ids = np.full(SHAPE, CITYSCAPES_CLASS_IDS["out of roi"], np.uint16)
    save_image(make_cityscapes_path(write_cityscapes(tmp_path), "gtFine", "0", "_instanceIds.png"), void_ids)
    assert read_first_frame(tmp_path).instance_ids is None
