"""Imported node trees: their rendering, what is reported as lost, and their interaction with randomized paint."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support.model_import import open_sample_importer
from support.scenes import build_centred_instance, build_site, open_renderer

from sitesynth.addon.core.model_import.source import ModelSource
from sitesynth.addon.core.site.frame_spec import MaterialSpec
from sitesynth.assets.colour import linear_to_srgb

bpy = pytest.importorskip("bpy")
from support import material_reference, material_samples  # noqa: E402
from support.material_samples import add_material, add_object  # noqa: E402

pytestmark = pytest.mark.blender

MIN_PSNR_DB = 30
WEDGE_OBJ = """mtllib wedge.mtl
usemtl Wall
v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nvt 0 0\nvt 1 0\nvt 0 1
f 1/1 3/2 2/3\nf 1/1 2/2 4/3\nf 1/1 4/2 3/3\nf 2/1 3/2 4/3
"""


@pytest.fixture(scope="module")
def importer(tmp_path_factory):
    with open_sample_importer(tmp_path_factory) as sample_importer:
        yield sample_importer


@pytest.fixture
def import_objects(importer, tmp_path):
    """Yield a function that imports objects of the open file. The datablocks of the test are removed afterwards."""

    def load(*objects, **settings):
        path = material_reference.write_blend_file(objects, tmp_path / "sample.blend")
        return importer.load(path, **material_reference.IMPORT_SETTINGS | settings)

    with material_reference.remove_new_datablocks():
        yield load


def write_obj_with_bump_map(directory, colour):
    (directory / "wedge.obj").write_text(WEDGE_OBJ)
    (directory / "wedge.mtl").write_text("newmtl Wall\nKd 0.5 0.5 0.5\nmap_Bump -bm 1 bump.png\n")
    Image.new("RGB", (4, 4), colour).save(directory / "bump.png")
    return directory / "wedge.obj"


def list_node_types(model):
    return {node.type for material in model.materials for node in material.graph.nodes}


@pytest.mark.cycles
@pytest.mark.parametrize(
    "name", ["normal-mapped metal", "noise with bump", "group with mix shader", "box projection with displacement"]
)
def test_imported_material_matches_plain_cycles_render(import_objects, tmp_path, name):
    obj = material_samples.SAMPLE_BUILDERS[name]()
    record, (model,) = import_objects(obj, height=3)
    frame = material_reference.render_model(model, side_px=48)
    metres_per_unit = record.canonical_pose.metres_per_unit
    reference = material_reference.render_reference([obj], frame.spec.camera, metres_per_unit, 48, tmp_path / "a.exr")
    assert record.notes == []
    assert material_reference.Comparison(frame.image, reference, frame.instance_id_map > 0).psnr_db > MIN_PSNR_DB


@pytest.mark.cycles
def test_paint_keeps_maps_and_frames_do_not_depend_on_earlier_ones(import_objects):
    model = import_objects(material_samples.build_normal_mapped_metal(), paint="brass").model
    site = build_site({"size": [48, 32], "focal": 200}, {"ball": model})
    ball = build_centred_instance(site, "ball", 0, 0, 10, material=MaterialSpec((0.05, 0.1, 0.9)))
    car = build_centred_instance(site, "sedan", 0, 0, 20)
    with open_renderer(site, background=100) as render:
        frames = [render([instance])[0] for instance in (car, ball, car, replace(ball, yaw=90), ball)]
    red, _, blue = frames[1].image[frames[1].instance_id_map > 0].mean(axis=0)
    assert "NormalMap" in list_node_types(model)
    assert blue > 2 * red
    assert np.array_equal(frames[0].image, frames[2].image)
    assert np.array_equal(frames[1].image, frames[4].image)


def test_import_names_each_lost_feature(import_objects):
    obj = add_object("cube")
    nodes = add_material(obj, "Odd")
    missing_image = bpy.data.images.new("scratches", 1, 1)
    missing_image.source, missing_image.filepath = "FILE", "/missing/scratches.png"
    inputs = {
        "Base Color": nodes.add_node("TexNoise", {"Vector": nodes.add_node("TexCoord").outputs["Window"]}),
        "Roughness": nodes.add_node("TexImage", image=missing_image),
        "Normal": nodes.add_node("NormalMap", space="OBJECT"),
    }
    surface = nodes.add_node("AddShader", {0: nodes.add_node("BsdfPrincipled", inputs), 1: nodes.add_node("Holdout")})
    nodes.connect_outputs(surface, nodes.add_node("VolumeScatter"))
    record, (model,) = import_objects(obj)
    assert record.notes == [
        "material 'Odd': Window texture coordinates are not supported",
        "material 'Odd': texture scratches.png was not found",
        "material 'Odd': a normal map in object or world space is not supported",
        "material 'Odd': node 'Holdout' (Holdout) is not supported",
        "material 'Odd': the volume shader is not rendered",
    ]
    assert list_node_types(model) == {"AddShader", "BsdfPrincipled", "TexNoise", "Attribute", "UVMap"}


def test_procedural_colour_of_a_vehicle_is_randomized_only_on_request(import_objects):
    obj = material_samples.build_brick_with_bump()
    record, (model,) = import_objects(obj, category="car", unit="m")
    assert record.randomized_materials == []
    assert "material 'Brick': its procedural colour is kept; add it to 'paint' to randomize it" in record.notes
    assert "TexBrick" in list_node_types(model)

    record, (model,) = import_objects(obj, category="car", unit="m", paint="brick")
    assert record.randomized_materials == ["Brick"]
    assert "Bump" in list_node_types(model)


def test_vehicle_paint_keeps_maps_and_is_reported(import_objects):
    record, (model,) = import_objects(material_samples.build_normal_mapped_metal(), category="car", unit="m")
    assert record.randomized_materials == ["Brass"]
    assert "material 'Brass': its base colour is randomized; add it to 'keep' to prevent that" in record.notes
    assert "NormalMap" in list_node_types(model)


def test_udim_tiles_are_joined(import_objects):
    (material,) = import_objects(material_samples.build_float_udim()).model.materials
    (image,) = material.graph.images
    assert image.pixels.shape == (256, 512, 4)
    assert image.pixels[0, [0, -1], :3] == pytest.approx(np.array([(0.05, 0.2, 0.6), (1, 0, 0)]), abs=0.01)
    assert np.array_equal(material.texture, linear_to_srgb(image.pixels[..., :3].astype(np.float32)))


def test_changed_normal_map_invalidates_cache_and_height_map_becomes_bump(importer, tmp_path):
    path = write_obj_with_bump_map(tmp_path, (128, 128, 255))
    record, (model,) = importer.load(path, category="prop", unit="m")
    digest = ModelSource(path=path).build_import_request(path).compute_digest()
    assert "NormalMap" in list_node_types(model)

    write_obj_with_bump_map(tmp_path, (90, 90, 90))
    record, (model,) = importer.load(path, category="prop", unit="m")
    assert ModelSource(path=path).build_import_request(path).compute_digest() != digest
    assert "Bump" in list_node_types(model)
    assert record.notes == ["material 'Wall': its normal map is greyscale, so it is used as a bump map"]


def test_gltf_import_names_ignored_material_extension(importer, tmp_path):
    document = json.loads((importer.directory / "formats/separate.gltf").read_text())
    document["materials"][0]["extensions"] = {"KHR_materials_diffuse_transmission": {}}
    (tmp_path / "separate.bin").write_bytes((importer.directory / "formats/separate.bin").read_bytes())
    (tmp_path / "leaf.gltf").write_text(json.dumps(document))
    assert importer.load(tmp_path / "leaf.gltf").record.notes == [
        "material 'Green': this version of Blender does not import KHR_materials_diffuse_transmission"
    ]


@pytest.mark.parametrize(("creator", "expected_metallic"), [(b"Blender (stable", 1), (b"FBX SDK (stable", 0)])
def test_fbx_reflection_factor_is_metalness_only_from_blender(importer, tmp_path, creator, expected_metallic):
    content = (importer.directory / "metal.fbx").read_bytes()
    (tmp_path / "metal.fbx").write_bytes(content.replace(b"Blender (stable", creator))
    record, (model,) = importer.load(tmp_path / "metal.fbx", category="prop")
    (tyre,) = (material for material in model.materials if material.name == "Tyre")
    assert tyre.graph.nodes[tyre.graph.surface.node_index].values["Metallic"] == expected_metallic
    assert any("'Tyre': its reflection factor is ignored" in note for note in record.notes) != expected_metallic
