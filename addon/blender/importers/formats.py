"""Loading of a model file into Blender, without running its scripts or writing to its directory."""

import codecs
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy

from ....common.errors import SitesynthError
from ...core.model_import.files import DependencyResolver
from ..datablocks import find_nodes
from .gltf import GltfFile

_IDENTITY_AXES: dict[str, Any] = {"forward_axis": "Y", "up_axis": "Z"}
_HEADER_BYTES = 4096
_GIT_LFS_SIGNATURE = b"version https://git-lfs"
_BINARY_FBX_SIGNATURE = b"Kaydara FBX Binary"
_BLENDER_FBX_CREATOR = b"Blender (stable FBX IO)"
_INPUTS_BY_GLTF_EXTENSION = {
    "KHR_materials_iridescence": "Thin Film Thickness",
    "KHR_materials_dispersion": "Transmission Dispersion Scale",
}
_MTLLIB_PATTERN = re.compile(rb'(?m)^mtllib[ \t]+"?(.*?)"?[ \t\r]*$')
_SIMULATION_MODIFIERS = {"CLOTH", "SOFT_BODY", "FLUID", "DYNAMIC_PAINT", "PARTICLE_SYSTEM"}
"""These are disabled, because they can write a cache next to the file."""


def open_model(path: Path, resolver: DependencyResolver, notes: list[str]) -> None:
    """Replace the open Blender file with the model at `path`.

    Args:
        path: A file with one of `MODEL_SUFFIXES`.
        resolver: Locates and records the files that the model references.
        notes: Receives warnings for the user.

    Raises:
        SitesynthError: If the file is invalid, or this Blender has no importer for it.
    """
    _reset_blender()
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if header.startswith(_GIT_LFS_SIGNATURE):
        raise SitesynthError("the file is a Git LFS pointer; run 'git lfs pull' to download the model")

    if suffix == ".blend":
        _open_blend(path, resolver, notes)
    elif suffix in (".glb", ".gltf"):
        _open_gltf(path, resolver, notes)
    elif suffix == ".obj":
        _open_obj(path, resolver, notes)
    elif suffix == ".fbx":
        _open_fbx(path, header, notes)
    elif suffix in (".stl", ".ply"):
        _run_importer(f"wm.{suffix[1:]}_import", path, **_IDENTITY_AXES)
    else:
        _open_usd(path, resolver)


def _reset_blender() -> None:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    bpy.context.preferences.filepaths.use_scripts_auto_execute = False


def _run_importer(operator_id: str, path: Path, format_name: str = "", **options: Any) -> None:
    """Call an import operator with those `options` that this Blender supports. `format_name` is for error messages."""
    module_name, _, operator_name = operator_id.partition(".")
    module = getattr(bpy.ops, module_name)
    if operator_name not in dir(module):
        raise SitesynthError(
            f"this build of Blender ({bpy.app.version_string}) has no importer for {format_name or path.suffix}; "
            "use a build from blender.org, or convert the file to .glb"
        )
    operator = getattr(module, operator_name)
    supported_keys = operator.get_rna_type().properties.keys()
    try:
        status = operator(filepath=str(path), **{key: value for key, value in options.items() if key in supported_keys})
    except RuntimeError as error:  # the message of a Python importer contains its whole traceback
        lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Location:")]
        raise SitesynthError(f"Blender cannot import the file: {lines[-1].removeprefix('Error: ')}") from error
    if "FINISHED" not in status:
        raise SitesynthError(f"Blender cannot import the file: not a valid {path.suffix} file")


def _open_blend(path: Path, resolver: DependencyResolver, notes: list[str]) -> None:
    _run_importer("wm.open_mainfile", path, load_ui=False, use_scripts=False)
    for library in bpy.data.libraries:
        resolver.resolve(bpy.path.abspath(library.filepath))
        if library.is_missing:
            notes.append(f"linked library {library.filepath} was not found")
    if rigid_body_world := bpy.context.scene.rigidbody_world:
        rigid_body_world.enabled = False
    for obj in bpy.data.objects:
        for modifier in obj.modifiers:
            modifier.show_viewport = modifier.show_render and modifier.type not in _SIMULATION_MODIFIERS


def _open_gltf(path: Path, resolver: DependencyResolver, notes: list[str]) -> None:
    """Import a glTF file. If Blender cannot decode its Draco compression, import a decompressed copy."""
    gltf = GltfFile(path, resolver)
    options: dict[str, Any] = {"import_pack_images": False, "disable_bone_shape": True}
    try:
        _run_importer("import_scene.gltf", path, **options)
    except SitesynthError as error:
        if gltf.uses_meshopt:
            raise SitesynthError(
                "this build of Blender cannot decode meshopt compression; export the model without it, or decompress "
                "it with: gltfpack -i INPUT -o OUTPUT.glb -noq -kn -km"
            ) from error
        if not gltf.is_compressed:
            raise
        _reset_blender()
        with tempfile.TemporaryDirectory() as temporary_directory:
            _run_importer("import_scene.gltf", gltf.write_decompressed(Path(temporary_directory)), **options)
    for name, extension in gltf.list_extra_material_extensions():
        if not _is_extension_imported(name, extension):
            notes.append(f"material '{name}': this version of Blender does not import {extension}")


def _is_extension_imported(material_name: str, extension: str) -> bool:
    """Return whether a material has the shader input to which recent importers convert the glTF `extension`."""
    material = bpy.data.materials.get(material_name)
    shaders = find_nodes(material, "BSDF_PRINCIPLED") if material else []
    sockets = [shader.inputs.get(_INPUTS_BY_GLTF_EXTENSION.get(extension, "")) for shader in shaders]
    return any(socket and (socket.is_linked or socket.default_value) for socket in sockets)


def _open_fbx(path: Path, header: bytes, notes: list[str]) -> None:
    if header.startswith(_BINARY_FBX_SIGNATURE):
        _run_importer("import_scene.fbx", path, use_image_search=False)
    else:
        _run_importer("wm.fbx_import", path, format_name="ASCII FBX (Blender 4.5 or later), or the file is damaged")
    if _BLENDER_FBX_CREATOR in header:
        return
    # Blender stores metalness as Phong's reflection factor, which other programs set even for skin and cloth.
    for material in bpy.data.materials:
        for node in find_nodes(material, "BSDF_PRINCIPLED"):
            socket = node.inputs["Metallic"]
            if socket.default_value and not socket.is_linked:
                socket.default_value = 0
                notes.append(f"material '{material.name}': its reflection factor is ignored; for metal, use glTF")


def _open_obj(path: Path, resolver: DependencyResolver, notes: list[str]) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        import_path = _prepare_obj(path, Path(temporary_directory), resolver, notes)
        _run_importer("wm.obj_import", import_path, use_split_groups=True, **_IDENTITY_AXES)
    # Blender reads "Tf 1 1 1" as glass, but 3ds Max writes it for every material. Real glass also sets "d".
    for material in bpy.data.materials:
        for node in find_nodes(material, "BSDF_PRINCIPLED"):
            node.inputs["Transmission Weight"].default_value = 0


def _prepare_obj(path: Path, temporary_directory: Path, resolver: DependencyResolver, notes: list[str]) -> Path:
    """Return `path`, or a corrected copy if the file has a byte order mark or a wrong material library path."""
    resolver.resolve(f"{path.stem}.mtl")  # Blender loads this library even if it is not declared
    content = path.read_bytes()
    needs_copy = content.startswith(codecs.BOM_UTF8)  # Blender would skip the first line, which may be a vertex

    def copy_material_library(statement: re.Match[bytes]) -> bytes:
        nonlocal needs_copy
        reference = statement[1].decode(errors="replace").replace("\\", "/")
        library_path = resolver.resolve(reference)
        if library_path is None:
            notes.append(f"material library {reference} was not found")
            return statement[0]
        needs_copy |= library_path != path.parent / reference
        shutil.copyfile(library_path, temporary_directory / library_path.name)
        return b"mtllib " + os.fsencode(library_path.name)

    content = _MTLLIB_PATTERN.sub(copy_material_library, content.removeprefix(codecs.BOM_UTF8))
    if not needs_copy:
        return path
    copy_path = temporary_directory / path.name
    copy_path.write_bytes(content)
    return copy_path


def _open_usd(path: Path, resolver: DependencyResolver) -> None:
    _run_importer(
        "wm.usd_import",
        path,
        import_textures_mode="IMPORT_PACK",
        create_world_material=False,
        import_guide=False,
        import_proxy=False,
        apply_unit_conversion_scale=False,
    )
    # Record the referenced layers as dependencies, if this Blender bundles the USD Python module.
    with suppress(ImportError):
        if hasattr(bpy.utils, "expose_bundled_modules"):
            bpy.utils.expose_bundled_modules()
        from pxr import Usd  # type: ignore[import-not-found]

        stage = Usd.Stage.Open(str(path))
        layer_paths = [layer.realPath for layer in stage.GetUsedLayers() if layer != stage.GetRootLayer()]
        for layer_path in sorted(filter(None, layer_paths)):
            resolver.resolve(layer_path)
