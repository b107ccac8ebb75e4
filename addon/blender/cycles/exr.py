"""A reader for the uncompressed, 32-bit scanline EXR files that `RayPortalCamera` renders.

No library works in every Blender: the OpenEXR wheel crashes in an application that links another copy of OpenEXR, and
Linux distributions build Blender without the OpenImageIO module.
"""

import struct

import numpy as np

from ....common.arrays import Array

_MULTIPART_FLAG = 0x1000
_FILE_PREFIX_BYTES = 8
"""The magic number and the version field."""
_SCANLINE_PREFIX_BYTES = 8
"""The y coordinate and the data size."""
_PART_NUMBER_BYTES = 4
_CHANNEL_DESCRIPTOR_BYTES = 16
"""The pixel type, flags and sampling rates that follow a channel's name."""


def read_channels(content: bytes) -> dict[str, Array]:
    """Decode the (H, W) float32 pixels of each channel in all parts of a file, with the top row first.

    Raises:
        ValueError: If the file is truncated.
    """
    is_multipart = bool(int.from_bytes(content[4:_FILE_PREFIX_BYTES], "little") & _MULTIPART_FLAG)
    header, offset = _parse_header(content, _FILE_PREFIX_BYTES)
    headers = [header]
    prefix_bytes = _SCANLINE_PREFIX_BYTES
    if is_multipart:
        while content[offset : offset + 1] != b"\0":
            header, offset = _parse_header(content, offset)
            headers.append(header)
        offset += 1
        prefix_bytes += _PART_NUMBER_BYTES

    channels: dict[str, Array] = {}
    for header in headers:
        left, top, right, bottom = struct.unpack("<4i", header["dataWindow"])
        width, height = right - left + 1, bottom - top + 1
        names = _parse_channel_names(header["channels"])
        offset_table = np.frombuffer(content, "<u8", height, offset)
        offset += offset_table.nbytes
        if not offset_table.all():
            raise ValueError("the scanline offset table is incomplete")
        scanlines = [
            np.frombuffer(content, "<f4", len(names) * width, scanline_offset + prefix_bytes)
            for scanline_offset in offset_table.tolist()
        ]
        planes = np.array(scanlines).reshape(height, -1, width).swapaxes(0, 1)
        channels |= dict(zip(names, planes, strict=True))
    return channels


def _parse_header(content: bytes, offset: int) -> tuple[dict[str, bytes], int]:
    """Return the raw attribute values of the header at `offset`, and the offset after its terminator."""
    attributes = {}
    while (name_end := content.index(b"\0", offset)) > offset:
        name = content[offset:name_end].decode()
        size_offset = content.index(b"\0", name_end + 1) + 1  # skips the type name
        value_offset = size_offset + 4
        offset = value_offset + int.from_bytes(content[size_offset:value_offset], "little")
        attributes[name] = content[value_offset:offset]
    return attributes, offset + 1


def _parse_channel_names(channel_list: bytes) -> list[str]:
    names = []
    offset = 0
    while (name_end := channel_list.index(b"\0", offset)) > offset:
        names.append(channel_list[offset:name_end].decode())
        offset = name_end + 1 + _CHANNEL_DESCRIPTOR_BYTES
    return names
