"""The import of `--labels` from the exports of labelling tools and from other datasets."""

import json
import shutil
from zipfile import ZipFile

import pytest
from support.files import read_json
from support.review import (
    CATEGORIES,
    build_cvat_coco,
    build_label_studio_tasks,
    get_object_box,
    write_export,
    write_review,
)

from sitesynth.common.datasets.records import Annotation
from sitesynth.common.errors import SitesynthError
from sitesynth.headless.pipelines.fit.corrections.importing import import_labels
from sitesynth.headless.pipelines.fit.corrections.store import Corrections


@pytest.fixture
def review(tmp_path):
    return write_review(tmp_path)


@pytest.fixture
def layout(review):
    return review[0]


@pytest.fixture
def import_content(review, tmp_path):
    return lambda content: import_labels(write_export(tmp_path / "export.json", content), *review)


def list_boxes(labels):
    return [[annotation.box for annotation in record.annotations] for record in labels.records]


def build_footage_dataset(category_names):
    """Return a COCO dataset of the first frames, whose objects have `category_names`. The last image has none."""
    names = list(dict.fromkeys(category_names))
    return {
        "categories": [{"id": index, "name": name} for index, name in enumerate(names)],
        "images": [
            {"id": index, "file_name": f"frames/{index}.png", "width": 128, "height": 96}
            for index in range(len(category_names) + 1)
        ],
        "annotations": [
            {"image_id": index, "category_id": names.index(name), "bbox": get_object_box(index)}
            for index, name in enumerate(category_names)
        ],
    }


def test_cvat_archive_without_images_gives_only_the_edited_frames(review, layout, tmp_path):
    content = build_cvat_coco(layout)
    content["annotations"][0]["bbox"] = [1, 2, 30, 40]
    del content["annotations"][2]
    with ZipFile(tmp_path / "task.ZIP", "w") as archive:
        archive.writestr("annotations/instances_default.json", json.dumps(content))
    labels = import_labels(tmp_path / "task.ZIP", *review)
    assert [record.annotations for record in labels.records] == [[Annotation("car", (1, 2, 30, 40))], []]
    assert all(record.path.exists() for record in labels.records)


def test_empty_frames_are_not_reviewed_if_the_prelabels_were_never_imported(layout, import_content):
    content = build_cvat_coco(layout)
    content["annotations"] = [content["annotations"][0] | {"bbox": [1, 2, 30, 40]}]
    assert list_boxes(import_content(content)) == [[(1, 2, 30, 40)]]


def test_export_without_edits_is_rejected(review, layout):
    with pytest.raises(SitesynthError, match=r"cvat\.zip: it has no reviewed frame"):
        import_labels(layout.review_directory / "cvat.zip", *review)


def test_edits_in_place_are_recognized(review, layout):
    path = layout.review_directory / "annotations.json"
    content = read_json(path)
    content["annotations"][3]["bbox"] = [1, 2, 30, 40]
    write_export(path, content)
    assert list_boxes(import_labels(layout.review_directory, *review)) == [[(1, 2, 30, 40)]]


def test_cvat_xml_gives_the_edited_frames_at_the_size_of_the_fit(review, layout, tmp_path):
    first, second = sorted(path.name for path in (layout.review_directory / "images").iterdir())[:2]
    (tmp_path / "annotations.xml").write_text(
        f"""<?xml version="1.0" encoding="utf-8"?><annotations><version>1.1</version>
        <meta><job><labels><label><name>Car</name></label></labels></job></meta>
        <image id="0" name="{first}" width="256" height="192"><box label="Car" xtl="2" ytl="4" xbr="62" ybr="84"/>
        </image><image id="1" name="{second}" width="256" height="192"/></annotations>"""
    )
    assert list_boxes(import_labels(tmp_path / "annotations.xml", *review)) == [[(1, 2, 30, 40)]]


def test_label_studio_coco_gives_the_submitted_frames_even_if_unchanged(layout, import_content):
    content = build_cvat_coco(layout) | {"info": {"contributor": "Label Studio"}}
    del content["annotations"][2:]
    for index, image in enumerate(content["images"]):
        image["file_name"] = f"images/0badf00d__1a2b3c4d-{image['file_name']}"
        if index >= 2:
            image.update(width=None, height=None)
    assert list_boxes(import_content(content)) == [[tuple(entry["bbox"])] for entry in content["annotations"]]


def test_label_studio_json_gives_the_latest_submissions_and_no_skipped_tasks(layout, import_content):
    tasks = build_label_studio_tasks(layout, submitted_count=3)
    tasks[1]["annotations"].insert(0, {"result": [], "updated_at": "2026-01-02T10:00:00Z"})
    tasks[2]["annotations"][0]["was_cancelled"] = True
    labels = import_content(tasks)
    first_box = tuple(read_json(layout.review_directory / "annotations.json")["annotations"][0]["bbox"])
    assert list_boxes(labels) == [[first_box], []]
    assert labels.categories >= set(CATEGORIES)


def test_label_studio_rectangle_is_rotated_about_its_corner(layout, import_content):
    tasks = build_label_studio_tasks(layout, submitted_count=1)
    tasks[0]["annotations"][0]["result"][0]["value"].update(x=50, y=50, width=25, height=12.5, rotation=90)
    assert list_boxes(import_content(tasks)) == [[(52, 48, 12, 32)]]


def test_dataset_of_renamed_footage_frames_needs_no_images(import_content):
    content = build_footage_dataset(["car", "car"])
    for image in content["images"]:
        image["file_name"] = image["file_name"].replace("frames/", "images/1a2b3c4d-")
    assert list_boxes(import_content(content)) == [[get_object_box(0)], [get_object_box(1)]]


def test_other_classes_are_ignore_regions_and_absent_ones_are_unlabelled(import_content):
    corrections = import_content(build_footage_dataset(["car", "car", "van"])).merge_into(Corrections(), CATEGORIES)
    van_record = corrections.training_records[-1]
    assert van_record.annotations == [Annotation(name, get_object_box(2), ignored=True) for name in CATEGORIES]
    assert {record.unlabelled_categories for record in corrections.records} == {frozenset({"traffic cone"})}


def test_dataset_without_a_class_of_the_fit_is_rejected(import_content):
    with pytest.raises(
        SitesynthError, match=r"export\.json: unknown class.* 'auto': the fit detects only car, traffic"
    ):
        import_content(build_footage_dataset(["Auto", "Auto"])).merge_into(Corrections(), CATEGORIES)


def test_review_frame_with_an_unknown_class_is_rejected(layout, import_content):
    tasks = build_label_studio_tasks(layout, submitted_count=3)
    tasks[0]["annotations"][0]["result"][0]["value"]["rectanglelabels"] = ["Forklift"]
    with pytest.raises(SitesynthError, match=r"unknown class.* 'forklift'"):
        import_content(tasks).merge_into(Corrections(), CATEGORIES)


def test_review_frames_of_another_fit_are_rejected(layout, import_content):
    content = build_cvat_coco(layout)
    shutil.rmtree(layout.review_directory)
    with pytest.raises(SitesynthError, match="is not in the review directory of this fit"):
        import_content(content)


@pytest.mark.parametrize(
    ("image_fields", "expected_message"),
    [
        ({"file_name": "other.jpg"}, r"other\.jpg is missing"),
        ({"file_name": "other-clip/0.png"}, r"0\.png is missing"),
        ({"width": 256, "height": 192}, "resized or rotated after labelling"),
        ({"file_name": "0.png", "width": 128, "height": 128}, "not the aspect ratio"),
    ],
)
def test_dataset_whose_images_do_not_match_is_rejected(import_content, image_fields, expected_message):
    content = build_footage_dataset(["car", "car"])
    content["images"][0].update(image_fields)
    with pytest.raises(SitesynthError, match=expected_message):
        import_content(content)
