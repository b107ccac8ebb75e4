"""Dependency checks for glTF files, and Draco decoding, which many builds of Blender lack."""

import base64
import json
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from ....common.arrays import Array
from ....common.errors import SitesynthError
from ...core.model_import.files import DependencyResolver

_DRACO_EXTENSION = "KHR_draco_mesh_compression"
_MESHOPT_EXTENSIONS = {"EXT_meshopt_compression", "KHR_meshopt_compression"}
_IMPORTED_MATERIAL_EXTENSIONS = {
    "KHR_materials_anisotropy",
    "KHR_materials_clearcoat",
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_sheen",
    "KHR_materials_specular",
    "KHR_materials_transmission",
    "KHR_materials_unlit",
    "KHR_materials_volume",
}
"""Those that the importer of every supported Blender version converts to nodes."""
_COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_GLB_SIGNATURE = b"glTF"
_GLB_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8


class GltfFile:
    """A parsed .gltf or .glb file.

    Attributes:
        is_compressed: Whether the file uses Draco mesh compression.
        uses_meshopt: Whether it uses meshopt compression, which only some builds of Blender decode.

    Raises:
        SitesynthError: If the file is invalid, or an external buffer is missing.
    """

    def __init__(self, path: Path, resolver: DependencyResolver) -> None:
        self._path = path
        try:
            json_chunk, self._binary_chunk = _split_chunks(path.read_bytes())
            self._document = json.loads(json_chunk)
            self._buffer_uris = [unquote(buffer.get("uri", "")) for buffer in self._document.get("buffers", ())]
            extensions = self._document.get("extensionsUsed", ())
            self.is_compressed = _DRACO_EXTENSION in extensions
            self.uses_meshopt = not _MESHOPT_EXTENSIONS.isdisjoint(extensions)
        except (ValueError, AttributeError, TypeError, struct.error) as error:
            raise SitesynthError(f"not a valid glTF file: {error}") from error
        for uri in filter(_is_file_uri, self._buffer_uris):
            if resolver.resolve(uri) != path.parent / uri:
                raise SitesynthError(f"geometry buffer {uri} was not found relative to the file")

    def list_extra_material_extensions(self) -> list[tuple[str, str]]:
        """Return (material name, extension) for each material extension that Blender may ignore."""
        return [
            (material.get("name") or f"Material_{index}", extension)
            for index, material in enumerate(self._document.get("materials", ()))
            for extension in material.get("extensions", ())
            if extension not in _IMPORTED_MATERIAL_EXTENSIONS
        ]

    def write_decompressed(self, output_directory: Path) -> Path:
        """Write a copy without Draco compression, and return the path of its .gltf file. Call it at most once."""
        try:
            import DracoPy  # type: ignore[import-not-found, import-untyped, unused-ignore]
        except ImportError as error:
            raise SitesynthError(
                "this build of Blender cannot decode Draco compression; install DracoPy, use a build from "
                "blender.org, or export the model without compression"
            ) from error
        document = self._document
        buffers = [self._read_buffer(uri) for uri in self._buffer_uris]
        try:
            for mesh in document["meshes"]:
                for primitive in mesh["primitives"]:
                    self._decompress_primitive(primitive, buffers, DracoPy.decode)
        except Exception as error:  # DracoPy's exceptions have no common base class
            raise SitesynthError(f"invalid Draco data: {error!r}") from error

        for key in ("extensionsUsed", "extensionsRequired"):
            document[key] = [name for name in document.get(key, ()) if name != _DRACO_EXTENSION]
        for image in document.get("images", ()):
            if _is_file_uri(image.get("uri", "")):
                image["uri"] = quote((self._path.parent / unquote(image["uri"])).as_posix())
        document["buffers"] = []
        for index, content in enumerate(buffers):
            file_name = f"{index}.bin"
            (output_directory / file_name).write_bytes(content)
            document["buffers"].append({"uri": file_name, "byteLength": len(content)})
        output_path = output_directory / "model.gltf"
        output_path.write_text(json.dumps(document))
        return output_path

    def _decompress_primitive(
        self, primitive: dict[str, Any], buffers: list[bytes], decode: Callable[[bytes], Any]
    ) -> None:
        """Remove the primitive's Draco extension, if any, and append its decoded arrays to `buffers`."""
        extension = primitive.get("extensions", {}).pop(_DRACO_EXTENSION, None)
        if not extension:
            return
        view = self._document["bufferViews"][extension["bufferView"]]
        offset = view.get("byteOffset", 0)
        mesh = decode(buffers[view["buffer"]][offset : offset + view["byteLength"]])
        self._store_accessor_data(primitive["indices"], np.ravel(mesh.faces), buffers)
        for name, attribute_id in extension["attributes"].items():
            values = mesh.get_attribute_by_unique_id(attribute_id)["data"]
            self._store_accessor_data(primitive["attributes"][name], values, buffers)

    def _store_accessor_data(self, accessor_index: int, values: Array, buffers: list[bytes]) -> None:
        """Append `values` as a new buffer, and point the accessor to it."""
        accessor, buffer_views = self._document["accessors"][accessor_index], self._document["bufferViews"]
        content = values.astype(_COMPONENT_DTYPES[accessor["componentType"]]).tobytes()
        accessor.update(bufferView=len(buffer_views), byteOffset=0, count=len(values))
        buffer_views.append({"buffer": len(buffers), "byteLength": len(content)})
        buffers.append(content)

    def _read_buffer(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return (self._path.parent / uri).read_bytes() if uri else self._binary_chunk


def _is_file_uri(uri: str) -> bool:
    return bool(uri) and not uri.startswith("data:")


def _split_chunks(content: bytes) -> tuple[bytes, bytes]:
    """Return the JSON and binary chunks of a file. A .gltf file has only JSON."""
    if not content.startswith(_GLB_SIGNATURE):
        return content, b""
    (json_length,) = struct.unpack_from("<I", content, _GLB_HEADER_BYTES)
    json_start = _GLB_HEADER_BYTES + _CHUNK_HEADER_BYTES
    json_end = json_start + json_length
    return content[json_start:json_end], content[json_end + _CHUNK_HEADER_BYTES :]
