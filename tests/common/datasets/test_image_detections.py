"""Detections that are read without a dataset."""

import json

import pytest
from support.dataset_samples import CAR_BOX, DATASET_WRITERS, IMAGE_SIZE, write_text

from sitesynth.common.datasets import image_detections
from sitesynth.common.datasets.image_detections import iter_image_detections, select_image_detections
from sitesynth.common.errors import SitesynthError

ENTRY = {"image_id": 1, "category_id": 1, "category": "car", "bbox": CAR_BOX, "score": 0.9}


def read_image_detections(path, **options):
    return list(iter_image_detections(path, **options))


@pytest.fixture
def dataset_images(tmp_path):
    file_names = {1: "a/7.jpg", 2: "b\\7.jpg", 7: "a/x.jpg"}
    content = {
        "images": [
            {"id": image_id, "file_name": name, "width": 640, "height": 360} for image_id, name in file_names.items()
        ],
        "categories": [{"id": 1, "name": "Truck"}],
        "annotations": [ENTRY | {"image_id": image_id} for image_id in (1, 2, 2, 7)] + [ENTRY | {"iscrowd": 1}] * 2,
    }
    return read_image_detections(write_text(tmp_path / "dataset.json", content))


def test_read_image_detections_prefers_category_name_to_id(tmp_path):
    entries = [ENTRY | {"category": name} for name in ("person", "Cyclist", "pedestrian")]
    (image,) = read_image_detections(write_text(tmp_path / "r.json", entries), id_scheme="sitesynth")
    assert [detection.category for detection in image.detections] == ["person", "cyclist", "person"]


def test_read_image_detections_needs_scheme_for_ids_without_names(tmp_path):
    entries = [{"image_id": 1, "category_id": category_id, "bbox": CAR_BOX} for category_id in (1, 3)]
    path = write_text(tmp_path / "r.json", entries)
    with pytest.raises(SitesynthError, match=r"entry 1: category_id 1 is ambiguous: .*--category-ids"):
        read_image_detections(path)
    for id_scheme, expected in {"coco": ["person", "car"], "sitesynth": ["car", "van"]}.items():
        (image,) = read_image_detections(path, id_scheme=id_scheme)
        assert [detection.category for detection in image.detections] == expected
    with pytest.raises(SitesynthError, match="specify --data"):
        read_image_detections(path, id_scheme="ultralytics")


def test_read_image_detections_keeps_source_frame(tmp_path):
    entry = ENTRY | {"image_id": "first", "file_name": "clip.mp4", "frame": 0, "image_size": [64, 48]}
    (image,) = read_image_detections(write_text(tmp_path / "r.json", [entry]))
    assert str(image) == "image first (clip.mp4, frame 0)"
    assert image.size == (64, 48)


def test_read_image_detections_accepts_coco_dataset(tmp_path, dataset_images):
    assert [len(image.detections) for image in dataset_images] == [1, 2, 1]
    assert dataset_images[1].path == tmp_path / "b" / "7.jpg"
    assert dataset_images[1].detections[0].category == "lorry"


def test_get_detections_above_filters_and_sorts(tmp_path):
    entries = [ENTRY | {"score": score} for score in (0.5, 0.2, 0.8)]
    (image,) = read_image_detections(write_text(tmp_path / "r.json", entries))
    assert [detection.score for detection in image.get_detections_above(0.5)] == [0.8, 0.5]


@pytest.mark.parametrize(("name", "expected_id"), [("", "2"), ("7", "7"), ("x", "7"), ("x.jpg", "7"), ("b/7.jpg", "2")])
def test_select_image_detections_matches_id_then_file_name(dataset_images, name, expected_id):
    assert select_image_detections(dataset_images, name, 0.5).id == expected_id


@pytest.mark.parametrize(
    ("name", "message"), [("7.jpg", "2 images are named"), ("y.jpg", r"nearest is 'x\.jpg'"), (".", "unknown image")]
)
def test_select_image_detections_rejects_ambiguous_or_unknown_name(dataset_images, name, message):
    with pytest.raises(SitesynthError, match=message):
        select_image_detections(dataset_images, name, 0.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "has no detections"),
        ({"images": []}, "no list of annotations"),
        (7, "not a COCO dataset"),
        ("[", "not valid JSON"),
        ([ENTRY, ENTRY | {"bbox": [1, 2, -3, 4]}], "entry 2: the box has a negative size"),
        ([ENTRY | {"yaw_view": float("nan")}], "yaw_view: should be a finite"),
        ([{"image_id": 1, "category": "car"}], "entry 1: bbox must be four numbers"),
        ([ENTRY] * 60, "exceeds the limit"),
    ],
)
def test_read_image_detections_reports_invalid_file(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(image_detections, "MAX_FILE_BYTES", 2000)
    with pytest.raises(SitesynthError, match=rf"r\.json[:,] .*{message}"):
        read_image_detections(write_text(tmp_path / "r.json", content))


@pytest.mark.parametrize("format_name", ["coco", "yolo", "kitti", "voc", "mot"])
def test_read_image_detections_accepts_dataset_of_any_format(tmp_path, format_name):
    image = read_image_detections(DATASET_WRITERS[format_name](tmp_path))[0]
    assert image.path.is_file()
    assert image.size == IMAGE_SIZE
    assert [(detection.category, detection.box) for detection in image.detections] == [("car", CAR_BOX)]


def test_read_image_detections_takes_names_and_images_from_dataset(tmp_path):
    entry = {"image_id": 2, "file_name": "2.png", "category_id": 2, "bbox": CAR_BOX, "score": 0.9}
    path = write_text(tmp_path / "predictions.json", [entry])
    (image,) = read_image_detections(path, dataset_path=DATASET_WRITERS["yolo"](tmp_path))
    assert image.path == tmp_path / "images/val/2.png"
    assert image.detections[0].category == "person"


def test_read_image_detections_reads_json_lines(tmp_path):
    lines = [
        {"image_id": 1, "file_name": "clip.mp4", "frame": 0, "detections": []},
        {"image_id": 2, "file_name": "clip.mp4", "frame": 1, "detections": [ENTRY]},
        {"image_id": 3, "file_name": "a.jpg", "frame": 2, "detections": [ENTRY]},
        {"image_id": 4, "stream": "rtsp://camera", "frame": 3, "detections": [ENTRY]},
    ]
    images = read_image_detections(write_text(tmp_path / "r.jsonl", "\n".join(map(json.dumps, lines))))
    assert list(map(str, images)) == ["image 2 (clip.mp4, frame 1)", "image 3 (a.jpg)", "image 4 (frame 3)"]
