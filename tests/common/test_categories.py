"""Category names and the Cityscapes class table."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sitesynth.common.categories import (
    CITYSCAPES_CLASSES,
    COCO_CATEGORY_NAMES,
    assign_category_ids,
    get_cityscapes_class_id,
    list_exported_names,
    normalize_category,
    parse_category,
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Pedestrian", "person"),
        (" TRUCK ", "lorry"),
        ("motorbike", "motorcycle"),
        ("Traffic_Light", "traffic light"),
        ("car", "car"),
    ],
)
def test_normalize_category_resolves_spelling_and_synonyms(name, expected):
    assert normalize_category(name) == expected


def test_cityscapes_classes_match_official_table():
    official_labels = pytest.importorskip("cityscapesscripts.helpers.labels").labels
    expected = [
        (label.id, label.name, label.color, None if label.ignoreInEval else label.trainId, label.hasInstances)
        for label in official_labels
        if label.id >= 0
    ]
    assert [(*row, row.has_instances) for row in CITYSCAPES_CLASSES] == expected


@pytest.mark.parametrize(("instance_id", "expected"), [(0, 0), (26, 26), (26000, 26), (33999, 33)])
def test_get_cityscapes_class_id_accepts_classes_and_instances(instance_id, expected):
    assert get_cityscapes_class_id(instance_id) == expected


def test_assign_category_ids_keeps_fixed_ids():
    assert assign_category_ids(["cone", "person", "pallet"]) == {"cone": 8, "person": 2, "pallet": 9}


@pytest.mark.torch
def test_coco_category_names_match_torchvision():
    pytest.importorskip("torch")
    from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

    names = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    expected = {index: normalize_category(name) for index, name in enumerate(names) if index and name != "N/A"}
    assert expected == COCO_CATEGORY_NAMES


@pytest.mark.parametrize(
    ("text", "message"), [(" _ ", "1 to 64"), ("x" * 65, "1 to 64"), ("a\0b", "control"), ("DontCare", "reserved")]
)
def test_parse_category_rejects_unusable_names(text, message):
    with pytest.raises(ValueError, match=message):
        parse_category(text)


@given(st.text("aAß_ .,/'\"\tÜ"))
def test_normalize_category_is_idempotent(text):
    assert normalize_category(normalize_category(text)) == normalize_category(text)


def test_list_exported_names_keeps_classes_distinct():
    assert list_exported_names(["car", "lorry", "trafficcone"]) == ["car", "truck", "trafficcone"]
    assert list_exported_names(["lorry", "truck"]) == ["lorry", "truck"]
