"""The targets of training samples stay aligned with their pixels."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import save_image
from support.stored_datasets import copy_dataset, finalize_indexes, merge_single_category_runs, remove_indexes

from sitesynth.common.datasets.masks import encode_mask
from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.datasets.records import IGNORE_INDEX, Annotation, Dataset, ImageRecord
from sitesynth.common.errors import SitesynthError
from sitesynth.evaluation.config import build_train_config
from sitesynth.evaluation.preprocessing import PADDING_VALUE
from sitesynth.evaluation.training.mixture import build_mixture, build_model_config
from sitesynth.evaluation.training.sampling import SampleSource

CAR_YAW = 70
FLIPPED_CAR_YAW = 290


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """One image with a car whose left half is red and right half is blue, and a green ignore region."""
    image = np.zeros((120, 200, 3), np.uint8)
    image[30:70, 50:80, 0] = 255
    image[30:70, 80:110, 2] = 255
    image[90:, 150:, 1] = 255
    car_mask = image[..., [0, 2]].any(2).astype(np.uint8)
    annotations = [
        Annotation("car", (50, 30, 60, 40), mask=encode_mask(car_mask), yaw=CAR_YAW),
        Annotation("car", (150, 90, 50, 30), ignored=True),
    ]
    path = save_image(tmp_path_factory.mktemp("samples") / "image.png", image)
    record = ImageRecord(1, path, (200, 120), annotations, read_semantic_map=lambda: car_mask)
    return Dataset(path, "coco", {"car": 1}, [record], semantic_classes=("road", "car"))


def build_samples(datasets, model, weights=(), fraction=1, **settings):
    train_config = build_train_config(model, overrides={"colour_jitter": 0} | settings)
    mixture = build_mixture(datasets, train_config, weights=weights, fraction=fraction)
    return SampleSource(mixture, build_model_config(mixture, train_config))


def compute_bounds(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@given(st.integers(0, 10**9), st.sampled_from([48, 96, 256, "whole"]))
def test_detection_target_is_aligned_with_the_image(dataset, index, crop_size):
    image, target = build_samples([dataset], "mask-rcnn", crop_size=crop_size)[index]
    is_red, is_green, is_blue = np.moveaxis(image > 127, 2, 0)
    is_car = image[..., 0].astype(int) + image[..., 2] - image[..., 1] > 127
    for box, mask, yaw in zip(target["boxes"], target["masks"], target["yaws"], strict=True):
        assert box == pytest.approx(compute_bounds(is_car), abs=1)
        assert compute_bounds(mask) == pytest.approx(box, abs=1)
        if is_red.any() and is_blue.any():
            is_flipped = compute_bounds(is_red)[0] >= compute_bounds(is_blue)[0]
            assert yaw == (FLIPPED_CAR_YAW if is_flipped else CAR_YAW)

    ignored_regions = [is_green] if len(target["boxes"]) else [is_green, is_car]
    for region in ignored_regions:
        if region.any():
            assert np.abs(target["ignore_boxes"] - compute_bounds(region)).max(1).min() <= 1


@given(st.integers(0, 10**9))
def test_semantic_target_is_aligned_with_the_image_and_ignores_padding(dataset, index):
    image, target = build_samples([dataset], "deeplab")[index]
    assert ((image == PADDING_VALUE).all(2) == (target["semantic"] == IGNORE_INDEX)).all()
    assert ((image[..., [0, 2]] > 127).any(2) == (target["semantic"] == 1)).mean() > 0.99


def test_pose_crop_is_flipped_with_its_yaw(dataset):
    samples = build_samples([dataset], "pose")
    crops = [samples[index] for index in range(12)]
    left_is_red_and_yaw = {(bool(image[56, 30, 0]), float(target["yaws"][0])) for image, target in crops}
    assert left_is_red_and_yaw == {(True, CAR_YAW), (False, FLIPPED_CAR_YAW)}


@pytest.mark.parametrize(("weights", "expected_fraction"), [((), 0.25), ((4, 1), 0.8)])
def test_datasets_are_sampled_by_size_or_by_weight(dataset, weights, expected_fraction):
    people = replace(dataset, category_ids={"person": 1}, images=[replace(dataset.images[0], annotations=[])] * 3)
    samples = build_samples([dataset, people], "faster-rcnn", weights, crop_size=32)
    unlabelled_classes = [samples[index].target["unlabelled_classes"].tolist() for index in range(200)]
    assert unlabelled_classes.count([False, False, True]) / 200 == pytest.approx(expected_fraction, abs=0.08)


def test_merged_frames_teach_background_only_for_the_categories_of_their_run(tmp_path):
    merged = read_dataset(merge_single_category_runs(tmp_path), "train")
    samples = build_samples([merged], "one-stage", crop_size="whole")
    targets = [samples[index].target for index in range(20)]
    labelled_and_unlabelled = {
        (*np.unique(target["labels"]), *np.flatnonzero(target["unlabelled_classes"])) for target in targets
    }
    assert labelled_and_unlabelled == {(1, 2), (2, 1)}
    with pytest.raises(SitesynthError, match="all categories are labelled"):
        build_samples([merged], "deeplab")


def test_augmented_frames_without_real_labels_teach_only_inserted_objects(tmp_path):
    root = copy_dataset("augmented", tmp_path / "augmented")
    remove_indexes(root)
    for path in root.glob("frames/**/*.jsonl"):
        lines = [line for line in path.read_text().splitlines() if '"inserted": false' not in line]
        path.write_text("\n".join(lines).replace('"real_objects_labelled": true', '"real_objects_labelled": false'))
    finalize_indexes(root)
    inserted_only = read_dataset(root, "train", format="coco")
    labelled = read_dataset(copy_dataset("augmented", tmp_path / "labelled") / "train.json")
    samples = build_samples([inserted_only, labelled], "one-stage", weights=(1, 1e-9), crop_size="whole")
    for image, target in map(samples.__getitem__, range(10)):
        assert target["labels"].tolist() == [2]
        assert target["unlabelled_classes"][1:].all()
        assert target["ignore_boxes"].tolist() == [[0, 0, *image.shape[1::-1]]]


def test_only_upside_down_crops_are_negatives_if_no_image_is_fully_labelled(dataset):
    dataset = replace(dataset, images=[replace(dataset.images[0], unlabelled_categories=frozenset({"car"}))])
    samples = build_samples([dataset], "mask-rcnn", crop_size="whole")
    cases = set()
    for image, target in map(samples.__getitem__, range(20)):
        is_upside_down = compute_bounds(image[..., 1] > 127)[1] == 0
        is_negative = not target["unlabelled_classes"][1] and not len(target["ignore_boxes"])
        cases.add((is_upside_down, is_negative, len(target["boxes"]), len(target["masks"])))
    assert cases == {(False, False, 1, 1), (True, True, 0, 0)}


def test_fraction_selects_a_seeded_subset(dataset):
    dataset = replace(dataset, images=[replace(dataset.images[0], id=image_id) for image_id in range(20)])

    def select_image_ids(seed):
        (subset,) = build_samples([dataset], "faster-rcnn", fraction=0.5, seed=seed).mixture.datasets
        return [record.id for record in subset.images]

    assert len(set(select_image_ids(0))) == 10
    assert select_image_ids(0) == select_image_ids(0)
    assert select_image_ids(0) != select_image_ids(1)


def test_downscale_probability_sets_the_fraction_of_small_samples(dataset):
    settings = {"image_size": 120, "crop_size": "whole", "scale_jitter": (1, 1), "aspect_jitter": (1, 1)}
    samples = build_samples([dataset], "one-stage", downscale_probability=0.25, **settings)
    scales = np.array([len(samples[index].image) / 120 for index in range(200)])
    assert np.mean(scales < 1) == pytest.approx(0.25, abs=0.08)
    assert scales.min() == pytest.approx(0.4, abs=0.05)


@pytest.fixture
def street(dataset):
    """Nine images with a small car, and one that also has a bus of twice the crop size."""
    car, bus = Annotation("car", (5, 5, 10, 8)), Annotation("bus", (50, 30, 80, 40))
    images = [replace(dataset.images[0], annotations=[car] if index else [car, bus]) for index in range(10)]
    return replace(dataset, images=images, category_ids={"car": 1, "bus": 5})


def sample_bus_boxes(street, **settings):
    settings |= {"image_size": 600, "crop_size": 192, "scale_jitter": (1, 1), "aspect_jitter": (1, 1)}
    samples = build_samples([street], "one-stage", partial_resize=True, **settings)
    targets = [samples[index].target for index in range(150)]
    return np.concatenate([target["boxes"][target["labels"] == 2] for target in targets])


def test_a_large_object_is_taught_whole_at_a_coarse_level_only(street):
    boxes = sample_bus_boxes(street, coarse_level_count=2)
    assert len(boxes)
    np.testing.assert_allclose(boxes[:, 2:] - boxes[:, :2], [(100, 50)] * len(boxes), atol=1)


def test_balance_categories_shows_a_rare_category_more_often(street):
    counts = [len(sample_bus_boxes(street, coarse_level_count=2, balance_categories=flag)) for flag in (False, True)]
    assert counts[1] > 2.5 * counts[0]
