"""Insertion of objects other than people and cars."""

import io

import numpy as np
import pytest
from PIL import Image
from support.driving_frames import HEIGHT, STREET, WIDTH, write_cityscapes, write_kitti
from support.insertion import build_stereo_spawn_map
from support.scenes import build_box_model

from sitesynth.addon.core.insertion.frame_sampler import sample_insertion_spec
from sitesynth.addon.core.insertion.result import InsertedObject, InsertionResult
from sitesynth.addon.core.insertion.sources.discovery import open_source_dataset
from sitesynth.addon.core.site.frame_spec import Instance
from sitesynth.assets.catalogue import build_builtin_library
from sitesynth.assets.library import AssetLibrary, LibraryEntry
from sitesynth.common.categories import CATEGORY_IDS
from sitesynth.common.errors import SitesynthError
from sitesynth.headless.pipelines.augment import build_scenario

CRATE_ENTRY = LibraryEntry("wooden crate", lambda: build_box_model(0.6, 0.4, 0.5))
LIBRARY = AssetLibrary(build_builtin_library().entries | {"crate": CRATE_ENTRY})


def build_augmented_files(root, category):
    """Insert one rectangle of `category` into the first frame, in a dataset with the category "wooden crate"."""
    dataset = open_source_dataset(root, "train", 256)
    source_frame = dataset.read_frame(dataset.list_frame_names()[0])
    inserted_ids = np.zeros((HEIGHT, WIDTH), np.uint8)
    inserted_ids[100:180, 250:270] = 1
    annotation = {"bbox": [250, 100, 20, 80], "iscrowd": 0}
    inserted_object = InsertedObject(Instance(1, "crate", category, (9, 0, 0)), np.ones(3), annotation)
    depth, category_ids = np.full((HEIGHT, WIDTH), 7.5), CATEGORY_IDS | {"wooden crate": 8}
    insertion = InsertionResult(
        STREET.camera_view.image, inserted_ids, depth, [inserted_object], (), None, category_ids
    )
    return source_frame.build_augmented_files(insertion)


def test_custom_models_are_inserted_by_default_and_ignore_the_case(tmp_path):
    scenario = build_scenario(models=f"Wooden Crate={tmp_path}", people=0, case="emerging", heading=30)
    models = scenario.select_models(LIBRARY, {"crate"})
    spawn_map = build_stereo_spawn_map(tmp_path)
    spec = sample_insertion_spec(spawn_map, scenario, models, LIBRARY, seed=0)
    assert {instance.category for instance in spec.instances} == {"wooden crate"}
    assert spec.instances[0].yaw == pytest.approx((spawn_map.frame.camera.heading + 30) % 360)


def test_scenario_counts_trucks_as_lorries():
    assert build_scenario(objects=["truck=1-2"], people=0).count_ranges == {"lorry": (1, 2)}


@pytest.mark.parametrize(
    ("objects", "message"), [("truk=1", "unknown category 'truk'"), ("car=1", "with cars"), ("truck", "CATEGORY=N")]
)
def test_scenario_rejects_invalid_objects(objects, message):
    with pytest.raises(SitesynthError, match=message):
        build_scenario(objects=objects).select_models(LIBRARY, set())


@pytest.mark.parametrize(("category", "expected_id"), [("wooden crate", 5), ("lorry", 27000), ("train", 31000)])
def test_cityscapes_labels_a_category_as_its_namesake_or_as_dynamic(tmp_path, category, expected_id):
    augmented = build_augmented_files(write_cityscapes(tmp_path, modalities=["gtFine"]), category)
    assert Image.open(io.BytesIO(augmented.files[augmented.instances_file])).getpixel((260, 150)) == expected_id


def test_kitti_reads_and_writes_the_type_of_a_custom_category(tmp_path):
    label_path = write_kitti(tmp_path, modalities=["label_2"]) / "training/label_2/000000.txt"
    label_path.write_text(label_path.read_text().replace("Car", "Wooden_crate", 1))
    augmented = build_augmented_files(tmp_path, "wooden crate")
    assert augmented.files["training/label_2/000000.txt"].count(b"Wooden_crate ") == 2
    assert [entry["iscrowd"] for entry in augmented.real_annotations if entry["category_id"] == 8] == [0, 1]
