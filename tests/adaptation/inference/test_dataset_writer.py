"""The adapted copy of a dataset: its pixels, its other files, and resuming."""

import cv2
import numpy as np
import pytest
from support.adaptation import (
    delete_annotations,
    dilate_union,
    edit_json,
    read_masks,
    read_pixels,
    run_adaptation,
    write_random_adapter,
)
from support.files import read_directory_contents, read_json, save_image

pytest.importorskip("torch")
import torch

from sitesynth.adaptation.config import ApplyAdapterConfig, GanConfig
from sitesynth.adaptation.data.demonstration import write_demonstration_dataset
from sitesynth.adaptation.inference import translator as translator_module
from sitesynth.adaptation.inference.dataset_writer import AdaptedDatasetWriter
from sitesynth.adaptation.pipelines import apply_adapter
from sitesynth.common.datasets.masks import encode_mask
from sitesynth.common.errors import SitesynthError

pytestmark = pytest.mark.torch

ADDED_FILES = {"adaptation.json", "adaptation-sheet.png", ".lock", ".adapted.jsonl"}
BLEND_RADIUS = GanConfig().blend_radius
FIRST_IMAGE = "images/001.png"


class ErasingGenerator(torch.nn.Module):
    """Inpaints instances with the background, except those at the bottom edge, which it only brightens."""

    def forward(self, images, instance_masks):
        image = ((images[0].permute(1, 2, 0) + 1) * 127.5).round().byte().numpy().copy()
        inpaint_mask = cv2.dilate(instance_masks[0, 0].byte().numpy(), np.ones((3, 3)))
        if inpaint_mask[-1].any():
            return images + 0.05
        inpainted = cv2.inpaint(image, inpaint_mask, 3, cv2.INPAINT_TELEA)
        return torch.tensor(inpainted).permute(2, 0, 1)[None] / 127.5 - 1


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    return write_random_adapter(tmp_path_factory.mktemp("adapter"))


@pytest.fixture
def dataset(tmp_path):
    return write_demonstration_dataset(tmp_path / "synthetic", "synthetic", frame_count=4)


@pytest.fixture
def wide_dataset(tmp_path):
    """One frame of KITTI's size, with a person on a textured background and another truncated by a corner."""
    size = width, height = 1242, 375
    rng = np.random.default_rng(0)
    image = cv2.resize(rng.integers(90, 160, (94, 310, 3), np.uint8), size)
    annotations = []
    for annotation_id, centre in enumerate([(600, 180), (1234, 340)], 1):
        mask = cv2.ellipse(np.zeros((height, width), np.uint8), centre, (16, 55), 0, 0, 360, 1, -1) > 0
        image[mask] = cv2.resize(rng.integers(10, 70, (47, 155, 3), np.uint8), size)[mask]
        annotations.append({"id": annotation_id, "image_id": 1, "category_id": 2, "segmentation": encode_mask(mask)})
    directory = write_demonstration_dataset(tmp_path / "wide", "synthetic", frame_count=1)
    save_image(directory / FIRST_IMAGE, image)
    edit_json(directory / "train.json", lambda coco: coco["images"][0].update(width=width, height=height))
    edit_json(directory / "train.json", lambda coco: coco.update(annotations=annotations))
    return directory


def read_annotation_ids(directory):
    return [annotation["id"] for annotation in read_json(directory / "train.json")["annotations"]]


def test_apply_changes_only_pixels_near_instances(adapter, wide_dataset, tmp_path):
    (wide_dataset / "label_2").mkdir()
    (wide_dataset / "label_2" / "001.txt").write_bytes(b"Pedestrian 0 0\r\n")
    input_files = read_directory_contents(wide_dataset)
    run_adaptation("apply", adapter, wide_dataset, "--out", tmp_path / "out")

    output_files = read_directory_contents(tmp_path / "out")
    assert read_directory_contents(wide_dataset) == input_files
    assert set(output_files) - ADDED_FILES == set(input_files)
    assert [name for name in input_files if output_files[name] != input_files[name]] == [FIRST_IMAGE]
    adapted = read_pixels(tmp_path / "out" / FIRST_IMAGE)
    assert adapted.shape == (375, 1242, 3)
    is_changed = (adapted != read_pixels(wide_dataset / FIRST_IMAGE)).any(axis=2)
    masks = read_masks(wide_dataset / "train.json")[FIRST_IMAGE]
    assert is_changed[dilate_union(masks, 0)].mean() > 0.9
    assert not is_changed[~dilate_union(masks, BLEND_RADIUS)].any()


def test_apply_whole_frame_is_independent_of_tiling(adapter, wide_dataset, tmp_path, monkeypatch):
    run_adaptation("apply", adapter, wide_dataset, "--out", tmp_path / "instances")
    run_adaptation("apply", adapter, wide_dataset, "--out", tmp_path / "whole", "--whole-frame")
    monkeypatch.setattr(translator_module, "TILE_SIZE_PX", 150)
    run_adaptation("apply", adapter, wide_dataset, "--out", tmp_path / "tiled", "--whole-frame")

    original, instances_only, whole, tiled = (
        read_pixels(tmp_path / name / FIRST_IMAGE) for name in ("wide", "instances", "whole", "tiled")
    )
    masks = read_masks(wide_dataset / "train.json")[FIRST_IMAGE]
    assert (whole != original).any(axis=2)[~dilate_union(masks, BLEND_RADIUS)].mean() > 0.9
    assert np.abs(whole - instances_only)[dilate_union(masks, 0)].max() <= 1
    assert np.abs(whole - tiled).max() <= 1


@pytest.mark.parametrize(
    ("check_preservation", "expected_restored"), [(True, [{"file_name": FIRST_IMAGE, "annotation": 1}]), (False, [])]
)
def test_writer_restores_erased_instance(adapter, wide_dataset, tmp_path, check_preservation, expected_restored):
    translator = translator_module.Translator(adapter, "cpu")
    translator.generator = ErasingGenerator()
    result = AdaptedDatasetWriter(wide_dataset, tmp_path / "out").write(translator, check_preservation)

    original, adapted = read_pixels(wide_dataset / FIRST_IMAGE), read_pixels(tmp_path / "out" / FIRST_IMAGE)
    erased_mask, brightened_mask = read_masks(wide_dataset / "train.json")[FIRST_IMAGE]
    erased_region = dilate_union([erased_mask], BLEND_RADIUS + 1)
    assert np.array_equal(original[erased_region], adapted[erased_region]) == check_preservation
    assert (original[brightened_mask] != adapted[brightened_mask]).all()
    manifest = read_json(tmp_path / "out" / "adaptation.json")
    assert manifest["objects"] == result.instance_count == 2
    assert manifest["kept_unadapted"] == result.restored_count == len(expected_restored)
    assert manifest["unadapted"] == expected_restored


def test_apply_completes_interrupted_copy(adapter, dataset, tmp_path):
    complete, interrupted = tmp_path / "complete", tmp_path / "interrupted"
    run_adaptation("apply", adapter, dataset, "--out", complete)
    run_adaptation("apply", adapter, dataset, "--out", interrupted)
    (interrupted / "train.json").unlink()
    (interrupted / "images" / "004.png").unlink()
    journal_path = interrupted / ".adapted.jsonl"
    journal_path.write_bytes(journal_path.read_bytes().partition(b"003.png")[0])
    first_image_mtime = (interrupted / FIRST_IMAGE).stat().st_mtime_ns

    run_adaptation("apply", adapter, dataset, "--out", interrupted)
    prefixes = ("adaptation", "images", "train")
    assert read_directory_contents(interrupted, *prefixes) == read_directory_contents(complete, *prefixes)
    assert (interrupted / FIRST_IMAGE).stat().st_mtime_ns == first_image_mtime


def test_apply_rejects_output_of_different_run(adapter, dataset, tmp_path):
    output_directory = tmp_path / "out"
    other_dataset = write_demonstration_dataset(tmp_path / "other", "real", frame_count=4)
    run_adaptation("apply", adapter, dataset, "--out", output_directory)
    with pytest.raises(SitesynthError, match="whole_frame is true, but the saved run used false"):
        run_adaptation("apply", adapter, dataset, "--out", output_directory, "--whole-frame")
    with pytest.raises(SitesynthError, match="was not adapted from"):
        run_adaptation("apply", adapter, other_dataset, "--out", output_directory)
    with pytest.raises(SitesynthError, match="already adapted"):
        run_adaptation("apply", adapter, output_directory, "--out", tmp_path / "twice")


def test_apply_never_writes_into_input(adapter, dataset, tmp_path):
    other_dataset = write_demonstration_dataset(tmp_path / "other", "real", frame_count=1)
    (dataset / "images").rename(tmp_path / "linked")
    (dataset / "images").symlink_to(tmp_path / "linked")
    files = read_directory_contents(tmp_path)
    for output_directory in (dataset, dataset / "adapted", tmp_path, tmp_path / "linked" / "adapted"):
        with pytest.raises(SitesynthError, match="must not equal, contain or be inside the input"):
            run_adaptation("apply", adapter, dataset, "--out", output_directory)
    with pytest.raises(SitesynthError, match="contains other files"):
        run_adaptation("apply", adapter, dataset, "--out", other_dataset)
    with pytest.raises(SitesynthError, match=r"train\.json: .*header"):
        run_adaptation("apply", dataset / "train.json", dataset, "--out", tmp_path / "out")
    assert read_directory_contents(tmp_path) == files


def test_apply_rejects_image_outside_dataset(adapter, dataset, tmp_path):
    write_demonstration_dataset(tmp_path / "other", "real", frame_count=1)
    edit_json(dataset / "train.json", lambda coco: coco["images"][0].update(file_name=f"../other/{FIRST_IMAGE}"))
    with pytest.raises(SitesynthError, match="is hidden or outside"):
        run_adaptation("apply", adapter, dataset, "--out", tmp_path / "out")


@pytest.mark.parametrize("is_applied_before_edit", [False, True])
def test_apply_honours_annotations_deleted_from_input(adapter, dataset, tmp_path, is_applied_before_edit):
    config = ApplyAdapterConfig(adapter, dataset, tmp_path / "out")
    deleted_mask, kept_mask = read_masks(dataset / "train.json")[FIRST_IMAGE]
    if is_applied_before_edit:
        apply_adapter(config)
    delete_annotations(dataset / "train.json", 1, 3, 4)
    result = apply_adapter(config)

    assert result.instance_count == 5
    assert (tmp_path / "out" / "train.json").read_bytes() == (dataset / "train.json").read_bytes()
    assert (tmp_path / "out" / "images/002.png").read_bytes() == (dataset / "images/002.png").read_bytes()
    is_changed = (read_pixels(tmp_path / "out" / FIRST_IMAGE) != read_pixels(dataset / FIRST_IMAGE)).any(axis=2)
    assert not is_changed[deleted_mask].any()
    assert is_changed[kept_mask].mean() > 0.9


def test_apply_honours_image_entry_deleted_from_input(adapter, dataset, tmp_path):
    config = ApplyAdapterConfig(adapter, dataset, tmp_path / "out")
    apply_adapter(config)
    delete_annotations(dataset / "train.json", 7, 8)
    edit_json(dataset / "train.json", lambda coco: coco["images"].pop())
    assert apply_adapter(config).frame_count == 3
    assert read_annotation_ids(tmp_path / "out") == [1, 2, 3, 4, 5, 6]


def test_apply_keeps_annotations_edited_in_output(adapter, dataset, tmp_path):
    config = ApplyAdapterConfig(adapter, dataset, tmp_path / "out")
    apply_adapter(config)
    delete_annotations(tmp_path / "out" / "train.json", 1, 2, 3)
    apply_adapter(config)
    assert read_annotation_ids(tmp_path / "out") == [4, 5, 6, 7, 8]
