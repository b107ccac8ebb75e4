"""Export in the panel."""

import bpy
import pytest
from pycocotools.coco import COCO
from support.panel import capture_operator_error, get_settings, ops
from support.stored_datasets import copy_dataset

from sitesynth.addon.ui.actions import jobs

pytestmark = pytest.mark.blender


def test_export_requires_a_dataset(loaded_photo):
    assert "press Generate first" in capture_operator_error(ops.export)


def test_export_skips_a_default_directory_that_has_other_files(loaded_photo, tmp_path):
    get_settings().panel.out = str(copy_dataset("finished", tmp_path / "dataset"))
    notes_path = tmp_path / "dataset-coco" / "notes.txt"
    notes_path.parent.mkdir()
    notes_path.touch()
    bpy.context.scene.sitesynth_export.format = "coco"
    ops.export()
    assert jobs.current_job.result_message == "Exported 4 frames to dataset-coco-2"
    assert list(notes_path.parent.iterdir()) == [notes_path]
    annotation_paths = [path for path in (tmp_path / "dataset-coco-2").rglob("*.json") if path.name != "run.json"]
    assert sum(len(COCO(path).imgs) for path in annotation_paths) == 4
