"""Materials, settings, names and caching of imported models. A Blender worker reads the files."""

import shutil
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image
from support.files import get_real_data_path
from support.model_import import CAR_PATHS_WITH_MATERIALS, CAR_SIZE_M, open_sample_importer, select_corners

from sitesynth.addon.core.model_import import files
from sitesynth.addon.core.model_import.importer import ImportedModel, build_library
from sitesynth.addon.core.model_import.raw_model import sample_texture
from sitesynth.addon.core.model_import.source import ModelSource
from sitesynth.common.errors import SitesynthError
from sitesynth.headless.workers.file_import import ModelImportResult

pytestmark = pytest.mark.blender


@pytest.fixture(scope="module")
def importer(tmp_path_factory):
    with open_sample_importer(tmp_path_factory) as sample_importer:
        yield sample_importer


def compute_source_identity(path):
    return ModelSource(path=path).model_dump(mode="json", context={"digests": True})


@pytest.mark.parametrize("path", CAR_PATHS_WITH_MATERIALS)
def test_import_randomizes_only_body_paint(importer, path):
    materials = {material.name: material for material in importer.load(path).model.materials}
    assert [name for name, material in materials.items() if material.paint_slot] == ["Green"]
    assert materials["Green"].finish == "coat"
    assert materials["Pane"].finish == "window"
    assert materials["Ruby"].lamp == "tail"
    assert materials["Tyre"].colour == pytest.approx((0.02, 0.02, 0.02), abs=1e-3)


def test_import_assigns_default_materials_to_stl(importer):
    model = importer.load("formats/z-up-mm.stl").model
    tyre_corners = select_corners(model, lambda material: material.name == "tyre")
    assert tyre_corners[:, 2].max() == pytest.approx(0.64, abs=0.01)
    assert select_corners(model, lambda material: material.lamp == "head")[:, 0].min() > 1.5
    assert select_corners(model, lambda material: material.name == "black gloss")[:, 2].min() > 0.9
    assert np.ptp(select_corners(model, lambda material: material.paint_slot)[:, 0]) > 4


@pytest.mark.parametrize("path", ["atlas/meshes/model.obj", "formats/inches.ply"])
def test_import_segments_body_colour_in_texture_or_vertex_colours(importer, path):
    model = importer.load(path).model
    coverage_by_colour = defaultdict(list)
    for material_index, triangle in zip(model.material_indices, model.triangles, strict=True):
        material = model.materials[material_index]
        centroid_uv = model.uv[triangle].mean(axis=0, keepdims=True)
        colour_name = ("red", "green", "blue")[sample_texture(material.texture, centroid_uv).argmax()]
        coverage = sample_texture(material.paint_map, centroid_uv)[0, 0] if material.paint_slot else 0
        coverage_by_colour[colour_name].append(coverage)
    assert min(coverage_by_colour["green"]) == 1
    assert max(coverage_by_colour["red"]) == 0
    assert max(coverage_by_colour["blue"]) == 0


def test_import_settings_override_estimates(importer):
    settings = {"name": "Custom", "category": "van", "length": 5.25, "front": "-X", "paint": "pa*"}
    record, (model,) = importer.load("formats/metres.glb", **settings)
    assert record.name == "custom"
    assert record.canonical_pose.category == "van"
    assert record.randomized_materials == ["Pane"]
    assert model.size == pytest.approx(1.25 * np.array(CAR_SIZE_M), abs=0.005)
    assert select_corners(model, lambda material: material.name == "Ruby")[:, 0].min() > 2


def test_import_excludes_parts_by_name(importer):
    record, (model,) = importer.load("formats/metres.glb", exclude="RUBY")
    assert "Ruby" not in record.material_names
    assert "Ruby" not in {material.name for material in model.materials}


def test_unrecognized_model_is_listed_but_needs_a_category_in_a_scene(importer):
    result = ModelImportResult([importer.load("formats/metres.glb", exclude=["green", "pane"]).record], errors=[])
    result.check_readable()
    with pytest.raises(SitesynthError, match=r"metres\.glb: .* set its category to any name, or to clutter"):
        result.check_complete()


def test_import_keep_wildcard_disables_randomization(importer):
    assert importer.load("formats/metres.glb", keep="*").record.randomized_materials == []


def test_import_uses_configured_up_axis_and_unit(importer):
    assert importer.load("formats/z-up-mm.stl", up="y", unit="mm").model.size[2] == pytest.approx(1.8, abs=0.005)


@pytest.mark.parametrize(
    ("path", "settings", "expected_message"),
    [
        ("formats/z-up-mm.stl", {"unit": "m"}, r"mm\.stl: the longest side must be from 0\.1 to 60 m, got 4\.2e\+03 m"),
        (
            "formats/metres.glb",
            {"paint": "blue"},
            "no material or part matches 'blue'; available materials: Green, Pane",
        ),
        ("formats/metres.glb", {"name": "sedan"}, "name 'sedan' is already used"),
    ],
)
def test_import_rejects_inapplicable_setting(importer, path, settings, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        importer.load(path, **settings)


def test_import_rejects_oversized_file(importer, monkeypatch):
    monkeypatch.setattr(files, "MAX_MODEL_FILE_BYTES", 100)
    with pytest.raises(SitesynthError, match="file size must be <="):
        importer.load("formats/metres.glb")


def test_cache_is_keyed_by_content_including_textures(importer, tmp_path):
    original_directory = importer.directory / "atlas"
    record = importer.load(original_directory).record
    copied_directory = shutil.copytree(original_directory, tmp_path / "copy")
    request = record.source.build_import_request(copied_directory / "meshes/model.obj")
    assert request.find_cache_entry() == record.cache_path
    assert compute_source_identity(copied_directory) == compute_source_identity(original_directory)

    Image.new("RGB", (4, 4), (9, 9, 200)).save(copied_directory / "Textures/colours.png")
    assert (importer.load(copied_directory).model.materials[0].texture == (9, 9, 200)).all()
    assert compute_source_identity(copied_directory) != compute_source_identity(original_directory)


def test_cache_replaces_corrupt_entry(importer):
    record = importer.load("atlas").record
    content = record.cache_path.read_bytes()
    for corrupt_content in (b"", content[:500], content[:400] + b"damage" + content[406:]):
        record.cache_path.write_bytes(corrupt_content)
        assert importer.load("atlas").record == record


def test_import_models_assigns_unique_names_in_directory(importer, tmp_path):
    for name in ("Sedan.GLB", "Red Car/scene.glb", "a/x.glb", "b/x.glb", ".trash/y.glb", "._x.glb", "z.blend1"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(importer.directory / "formats/metres.glb", tmp_path / name)
    records = importer.import_sources(
        ModelSource(path=tmp_path, name="fleet"), ModelSource(path=tmp_path / "b/x.glb", height=3)
    )
    assert [record.name for record in records] == ["sedan-glb", "red-car", "x", "x-glb"]
    assert [round(record.sizes[0][2], 2) for record in records] == [1.5, 1.5, 1.5, 3]
    assert build_library(records).build_selector_index("car")["fleet"] == ["sedan-glb", "red-car", "x"]


@pytest.mark.slow
def test_import_models_needs_no_settings_for_third_party_files(importer):
    records = importer.import_sources(ModelSource(path=get_real_data_path("cad")))
    expected_forward_axes = {"cesiummilktruck": "+x", "concept_037": "+y", "prius_yup_cm": "+z"}
    assert len(records) == 14
    for record in records:
        assert isinstance(record, ImportedModel), record
        pose = record.canonical_pose
        length, _, height = record.sizes[0]
        assert pose.up_axis == ("+y" if "yup" in record.name else "+z")
        assert pose.forward_axis == expected_forward_axes.get(record.name, "-y")
        assert (pose.category == "person") == ("people" in record.file.parts)
        if pose.category == "person":
            assert 1.6 < height < 1.8
        else:
            assert 3.5 < length < 5
        assert record.randomized_materials


def test_custom_model_replaces_a_distractor_but_no_labelled_model(importer):
    record, _ = importer.load("formats/metres.glb", category="zorb", name="traffic-cone")
    assert build_library([record]).list_names("zorb") == ["traffic-cone"]
    with pytest.raises(SitesynthError, match="name 'sedan' is already used"):
        importer.load("formats/metres.glb", category="zorb", name="sedan")


def test_recolour_randomizes_only_the_dominant_material_of_a_custom_model(importer):
    expected = importer.load("formats/metres.glb").record.randomized_materials
    assert importer.load("formats/metres.glb", category="zorb").record.randomized_materials == []
    assert importer.load("formats/metres.glb", category="zorb", recolour=True).record.randomized_materials == expected


def test_import_refuses_too_many_custom_categories(importer):
    sources = [ModelSource(path=importer.directory, category=f"class {index}") for index in range(201)]
    with pytest.raises(SitesynthError, match="at most 200 custom categories are supported, got 201"):
        importer.import_sources(*sources)
