"""The export of a collection, and its reversal."""

import pytest

from sitesynth.common.errors import SitesynthError

bpy = pytest.importorskip("bpy")
from support.material_samples import add_material, add_object  # noqa: E402

from sitesynth.addon.blender.viewport.collection_export import export_collection  # noqa: E402

pytestmark = pytest.mark.blender


@pytest.fixture
def collection(tmp_path):
    """Yield a collection with one object, in a saved file."""
    collection = bpy.data.collections.new("Props")
    collection.objects.link(add_object("cube"))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "site.blend"))
    yield collection
    bpy.ops.wm.read_homefile(use_empty=True)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_revert_of_first_export_leaves_nothing(collection, tmp_path):
    export_collection(collection).revert()
    assert [path.name for path in tmp_path.iterdir()] == ["site.blend"]


def test_revert_restores_previous_export(collection):
    directory = export_collection(collection).directory
    expected_files = read_files(directory)
    collection.objects[0].scale.x = 2
    collection.objects.link(add_object("sphere"))
    export_collection(collection).revert()
    assert read_files(directory) == expected_files


def test_export_refuses_unsaved_texture_paint_of_its_objects_only(collection):
    image = bpy.data.images.new("Decal", 1, 1)
    image.pixels = 1, 0, 0, 1
    assert export_collection(collection).directory.exists()
    add_material(collection.objects[0], "Painted").add_node("TexImage", image=image)
    with pytest.raises(SitesynthError, match="image 'Decal' has unsaved changes; save or pack it first"):
        export_collection(collection)
