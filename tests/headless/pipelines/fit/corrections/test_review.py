"""The review directory, and the ranking of its frames."""

import json
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
from pycocotools.coco import COCO
from support.files import read_directory_contents, read_json
from support.review import CATEGORIES, FRAME_COUNT, write_review

from sitesynth.common.datasets.records import Detection
from sitesynth.headless.pipelines.fit.corrections.review import write_review_frames
from sitesynth.headless.pipelines.fit.corrections.selection import Candidate, rank_candidates


def build_candidate(frame_index, scores=(), level=None, teacher_detections=None, top=None):
    """Return a plain frame with a car for each score. By default, frames differ in brightness and in positions."""
    top = 20 * frame_index if top is None else top
    detections = [Detection(0, "car", (20 * index, top, 10, 10), score) for index, score in enumerate(scores)]
    thumbnail = np.full((4, 4), 40 * frame_index if level is None else level, np.int16)
    return Candidate(frame_index, thumbnail, detections, teacher_detections)


def rank_indices(candidates, labelled_thumbnails=()):
    return [candidate.frame_index for candidate in rank_candidates(candidates, 10, labelled_thumbnails)]


def test_cvat_archive_is_a_coco_dataset_with_its_images(tmp_path):
    layout, _ = write_review(tmp_path)
    coco = COCO()
    with ZipFile(layout.review_directory / "cvat.zip") as archive:
        coco.dataset = json.loads(archive.read("annotations/instances_default.json"))
        member_names = set(archive.namelist())
    coco.createIndex()
    assert len(coco.anns) == FRAME_COUNT
    assert {f"images/default/{image['file_name']}" for image in coco.imgs.values()} < member_names


def test_label_studio_tasks_match_the_configuration_and_the_served_files(tmp_path):
    layout, _ = write_review(tmp_path)
    view = ElementTree.parse(layout.review_directory / "label-studio.xml")
    task = read_json(layout.review_directory / "label-studio.json")[0]
    (region,) = task["predictions"][0]["result"]
    url = task["data"][view.find("Image").get("value").removeprefix("$")]
    assert (layout.review_directory.parent / url.removeprefix("/data/local-files/?d=")).is_file()
    assert region["from_name"] == view.find("RectangleLabels").get("name")
    assert region["to_name"] == view.find("Image").get("name")
    assert [label.get("value") for label in view.iter("Label")] == [*CATEGORIES, "ignore"]


def test_write_review_frames_keeps_an_existing_directory(tmp_path):
    layout, footage = write_review(tmp_path)
    (layout.review_directory / "annotations.json").write_text("edited")
    expected_contents = read_directory_contents(layout.review_directory)
    write_review_frames(layout, footage, predictor=None, has_teacher=False, minutes=1)
    assert read_directory_contents(layout.review_directory) == expected_contents


def test_rank_candidates_prefers_uncertain_detections_to_certain_ones_and_to_none():
    candidates = [build_candidate(0), build_candidate(1, [0.99, 0.99]), build_candidate(2, [0.5, 0.45])]
    assert rank_indices(candidates) == [2, 1, 0]


def test_rank_candidates_prefers_objects_that_only_the_teacher_detects():
    missed = [Detection(0, "car", (0, 0, 10, 10), 0.9)]
    assert rank_indices([build_candidate(0, [0.99]), build_candidate(1, teacher_detections=missed)]) == [1, 0]


def test_rank_candidates_counts_an_uncertain_fixture_once():
    candidates = [build_candidate(0, [0.5, 0.5], top=0), build_candidate(1, [0.5, 0.5], top=0)]
    assert rank_indices([*candidates, build_candidate(2, [0.5])]) == [0, 2, 1]


def test_rank_candidates_omits_duplicates_and_labelled_frames():
    candidates = [build_candidate(0, [0.5]), build_candidate(1, [0.5], level=3), build_candidate(2, [0.5])]
    assert rank_indices(candidates, [candidates[2].thumbnail]) == [0]
