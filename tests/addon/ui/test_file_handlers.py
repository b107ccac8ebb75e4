"""Dropping files on the viewport. The window test performs a drop."""

import shutil

import pytest
from support.panel import capture_operator_error, get_partial_scene, ops

from sitesynth.addon.core.model_import.files import MODEL_SUFFIXES
from sitesynth.addon.ui import file_handlers
from sitesynth.common.images import IMAGE_SUFFIXES
from sitesynth.common.video import VIDEO_SUFFIXES

pytestmark = pytest.mark.blender


@pytest.mark.parametrize(
    ("handler", "expected_suffixes"),
    [
        (file_handlers.BackgroundFileHandler, IMAGE_SUFFIXES | VIDEO_SUFFIXES),
        (file_handlers.FootageFileHandler, VIDEO_SUFFIXES),
        (file_handlers.ModelFileHandler, set(MODEL_SUFFIXES) - {".blend"}),
    ],
)
def test_handler_accepts_the_suffixes_of_its_reader(handler, expected_suffixes):
    assert set(handler.bl_file_extensions.split(";")) == expected_suffixes


def test_several_photos_are_loaded_together_or_not_at_all(loaded_photo):
    directory = loaded_photo.parent
    shutil.copy(loaded_photo, directory / "noon.png")
    (directory / "notes.png").write_text("plain text")
    arguments = {"filepath": str(loaded_photo), "directory": str(directory)}
    files = [{"name": name} for name in ("photo.png", "noon.png", "notes.png")]
    assert "notes.png" in capture_operator_error(ops.load_background, files=files, **arguments)
    ops.load_background(files=files[:2], **arguments)
    assert get_partial_scene().document["backgrounds"] == [
        {"path": str(directory / file["name"])} for file in files[:2]
    ]
