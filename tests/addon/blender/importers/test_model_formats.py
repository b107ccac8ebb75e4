"""Reading of geometry, materials and rigs from each model format, in a Blender worker."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support.commands import run_cli
from support.model_import import CAR_PATHS, CAR_SIZE_M, open_sample_importer, select_corners

from sitesynth.addon.blender.importers.gltf import GltfFile
from sitesynth.addon.core.model_import.files import DependencyResolver
from sitesynth.addon.core.model_import.importer import build_library
from sitesynth.assets.keypoints import KEYPOINT_NAMES
from sitesynth.common.errors import SitesynthError

pytestmark = pytest.mark.blender


@pytest.fixture(scope="module")
def importer(tmp_path_factory):
    with open_sample_importer(tmp_path_factory) as sample_importer:
        yield sample_importer


def compute_signed_volume(corners):
    """Return the volume that (3 N, 3) triangle corners enclose, which is positive if the triangles face outwards."""
    return np.linalg.det(corners.reshape(-1, 3, 3).astype(float)).sum() / 6


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


@pytest.mark.parametrize("path", CAR_PATHS)
def test_import_normalizes_any_format_unit_and_axes(importer, path):
    initial_modification_times = read_modification_times(importer.directory)
    record, (model,) = importer.load(path)
    roof_vertices = model.vertices[model.vertices[:, 2] > 1.49]
    assert record.canonical_pose.category == "car"
    assert model.size == pytest.approx(CAR_SIZE_M, abs=0.005)
    assert model.vertices.min(axis=0) == pytest.approx((-2.1, -0.9, 0), abs=0.005)
    assert roof_vertices[:, 0].max() == pytest.approx(0.2, abs=0.005)
    assert read_modification_times(importer.directory) == initial_modification_times


def test_blend_import_applies_parent_transforms_and_excludes_backdrop(importer):
    record, (model,) = importer.load("formats/studio.blend")
    tyre_corners = select_corners(model, lambda material: material.name == "Tyre")
    assert np.unique(tyre_corners[tyre_corners[:, 2] < 1e-3, 0].round(3)) == pytest.approx([-1.3, 1.3])
    assert model.vertices.min(axis=0)[:2] == pytest.approx(-model.vertices.max(axis=0)[:2], abs=1e-5)
    assert record.notes == ["excluded as a backdrop: Plane"]


def test_blend_import_keeps_mirrored_parts_facing_outwards(importer):
    model = importer.load("formats/studio.blend").model
    tyre_corners = select_corners(model, lambda material: material.name == "Tyre")
    for quadrant in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        wheel_corners = tyre_corners[(tyre_corners[:, :2] * quadrant > 0).all(axis=1)]
        assert compute_signed_volume(wheel_corners) == pytest.approx(np.pi * 0.32**2 * 0.2, rel=0.05)
    corners = model.vertices[model.triangles]
    face_normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    assert (np.sum(face_normals * model.normals[model.triangles[:, 0]], axis=1) > 0).all()


def test_blend_import_does_not_run_scripts_or_drivers(importer):
    assert importer.load("scripted.blend").model.size == pytest.approx(CAR_SIZE_M, abs=0.005)
    assert list(importer.directory.glob("ran-*")) == []

    # Control: with scripts enabled, the same file creates both marker files.
    code = "import bpy, os, sys; bpy.ops.wm.open_mainfile(filepath=sys.argv[1], use_scripts=True); os._exit(0)"
    run_cli("-c", code, importer.directory / "scripted.blend", program=[sys.executable])
    marker_paths = sorted(importer.directory.glob("ran-*"))
    for path in marker_paths:
        path.unlink()
    assert [path.name for path in marker_paths] == ["ran-driver", "ran-script"]


def test_obj_import_accepts_byte_order_mark_and_windows_paths(importer, tmp_path):
    lines = (importer.directory / "formats/y-up-cm.obj").read_text().splitlines()
    first_vertex_index = next(index for index, line in enumerate(lines) if line.startswith("v "))
    lines = [lines[first_vertex_index], "mtllib Materials\\PAINTS.MTL", *lines[first_vertex_index + 1 :]]
    (tmp_path / "custom.obj").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    shutil.copy(importer.directory / "formats/y-up-cm.mtl", tmp_path / "paints.mtl")
    record, (model,) = importer.load(tmp_path / "custom.obj")
    assert record.randomized_materials == ["Green"]
    assert record.notes == []
    assert model.vertices == pytest.approx(importer.load("formats/y-up-cm.obj").model.vertices, abs=1e-4)


def test_gltf_write_decompressed_decodes_draco(importer, tmp_path):
    draco = pytest.importorskip("DracoPy")
    car = importer.load("formats/metres.glb").model
    compressed_mesh = draco.encode(car.vertices[:, [1, 2, 0]], car.triangles)
    extensions = {"KHR_draco_mesh_compression": {"bufferView": 0, "attributes": {"POSITION": 0}}}
    document = {
        "asset": {"version": "2.0"},
        "extensionsUsed": list(extensions),
        "buffers": [{"uri": "car.bin", "byteLength": len(compressed_mesh)}],
        "bufferViews": [{"buffer": 0, "byteLength": len(compressed_mesh)}],
        "accessors": [{"componentType": 5126, "type": "VEC3"}, {"componentType": 5123, "type": "SCALAR"}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1, "extensions": extensions}]}],
        "nodes": [{"mesh": 0}],
        "scenes": [{"nodes": [0]}],
    }
    (tmp_path / "car.bin").write_bytes(compressed_mesh)
    path = tmp_path / "car.gltf"
    path.write_text(json.dumps(document))
    decompressed_path = GltfFile(path, DependencyResolver(path)).write_decompressed(tmp_path)
    assert importer.load(decompressed_path).record.sizes[0] == pytest.approx(CAR_SIZE_M, abs=0.005)


def test_import_keeps_alpha_cutout_and_downscales_texture(importer):
    sign = next(material for material in importer.load("sign.glb").model.materials if material.name == "Sign")
    assert sign.texture.shape == (8, 1024, 3)
    assert sign.alpha[:, :500].min() == 1
    assert sign.alpha[:, 524:].max() == 0


def test_import_treats_zero_alpha_as_opaque(importer):
    assert {material.alpha for material in importer.load("zero-alpha.fbx").model.materials} == {1}


@pytest.mark.parametrize("path", ["walker.blend", "walker.glb", "walker.fbx"])
def test_rig_import_samples_walk_action_at_constant_scale(importer, path):
    record, poses = importer.load(path)
    assert record.canonical_pose.category == "person"
    assert set(record.actions) == {"Walk"}
    assert record.randomized_materials == ["Pants", "Shirt"]
    assert list(record.build_entries()) == ["walker", *(f"walker-{pose_number}" for pose_number in range(2, 9))]
    assert build_library([record]).entries["walker-8"].groups == ("walker", "imported")

    keypoints = dict(zip(KEYPOINT_NAMES, np.stack([pose.keypoints for pose in poses], axis=1), strict=True))
    assert np.isnan(keypoints["nose"]).all()
    assert (keypoints["left_hip"][:, 1] > keypoints["right_hip"][:, 1]).all()
    assert np.ptp(keypoints["left_ankle"][:, 0] - keypoints["right_ankle"][:, 0]) > 0.6
    assert np.ptp(np.linalg.norm(keypoints["left_hip"] - keypoints["left_knee"], axis=1)) < 1e-3
    for pose in poses:
        assert 1.6 < pose.size[2] < 1.8
        assert pose.vertices[:, 2].min() == pytest.approx(0, abs=1e-5)


def test_rig_import_samples_requested_action(importer):
    assert min(pose.size[2] for pose in importer.load("walker.glb", actions="death").poses) < 1.2


def test_rig_import_rejects_unknown_action(importer):
    with pytest.raises(SitesynthError, match="no action matches 'swim'; available actions: Death, Walk"):
        importer.load("walker.glb", actions="swim")


def test_rig_import_generates_walk_for_t_pose(importer):
    lengths, widths, _ = np.transpose([pose.size for pose in importer.load("t-pose.glb").poses])
    assert widths.max() < 0.75
    assert lengths.min() < 0.4
    assert lengths.max() > 0.7


@pytest.mark.parametrize("path", CAR_PATHS)
def test_import_error_names_truncated_file(importer, tmp_path, path):
    truncated_path = tmp_path / Path(path).name
    truncated_path.write_bytes((importer.directory / path).read_bytes()[:70])
    with pytest.raises(SitesynthError) as error:
        importer.load(truncated_path)
    assert str(error.value).startswith(f"{truncated_path}: ")
    assert "Traceback" not in str(error.value)


def test_gltf_import_rejects_missing_buffer(importer, tmp_path):
    with pytest.raises(SitesynthError, match=r"buffer separate\.bin was not found"):
        importer.load(shutil.copy(importer.directory / "formats/separate.gltf", tmp_path))


def test_gltf_import_gives_remedy_for_meshopt_that_blender_cannot_decode(importer, tmp_path):
    document = json.loads((importer.directory / "formats/separate.gltf").read_text())
    document["extensionsUsed"] = document["extensionsRequired"] = ["EXT_meshopt_compression"]
    document["buffers"] = [{"byteLength": 4, "extensions": {"EXT_meshopt_compression": {"fallback": True}}}]
    (tmp_path / "packed.gltf").write_text(json.dumps(document))
    with pytest.raises(SitesynthError, match="cannot decode meshopt compression; export the model without it"):
        importer.load(tmp_path / "packed.gltf")


def test_import_warns_about_missing_texture(importer, tmp_path):
    directory = shutil.copytree(importer.directory / "atlas/meshes", tmp_path / "without-textures")
    missing_texture_note, replacement_note = importer.load(directory).record.notes
    assert missing_texture_note == "material 'Atlas': texture Colours.PNG was not found"
    assert replacement_note.startswith("material 'Atlas': it is the only one and is plain, so default materials")
