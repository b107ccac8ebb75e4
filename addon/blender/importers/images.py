"""Decoding of the images that a file's materials use."""

from typing import Any

import bpy
import cv2
import numpy as np

from ....assets.shader_graph import ShaderImage
from ....common.arrays import Array
from ....common.errors import SitesynthError
from ...core.model_import.files import DependencyResolver

MAX_TEXTURE_SIZE_PX = 2048

_FIRST_UDIM_TILE = 1001
_UDIM_COLUMN_COUNT = 10
_MAX_FLOAT16 = float(np.finfo(np.float16).max)


class ImageReader:
    """Reads each image datablock once. It modifies the datablocks, so the open file must not be saved.

    Attributes:
        reduced_names: The file name of each image datablock that was larger than `MAX_TEXTURE_SIZE_PX`.
    """

    def __init__(self, resolver: DependencyResolver) -> None:
        self._resolver = resolver
        self._results: dict[Any, ShaderImage | SitesynthError] = {}
        self.reduced_names: dict[Any, str] = {}

    def read_image(self, image: Any) -> ShaderImage:
        """Return the RGBA pixels of an image. The tiles of a UDIM image are joined as in `get_tile_grid_size`.

        Raises:
            SitesynthError: If the image's file is missing or cannot be decoded.
        """
        if image not in self._results:
            try:
                self._results[image] = self._decode_image(image)
            except SitesynthError as error:
                self._results[image] = error
        result = self._results[image]
        if isinstance(result, SitesynthError):
            raise result
        return result

    def _decode_image(self, image: Any) -> ShaderImage:
        if image.source == "TILED":
            pixels = self._read_tiles(image)
        elif image.source == "GENERATED" or image.packed_file:
            pixels = self._read_pixels(image, image, _get_file_name(image))
        else:
            pixels = self._read_file(image, _get_file_path(image))
        colour_space = image.colorspace_settings.name.lower()
        is_srgb = pixels.dtype == np.uint8 and "srgb" in colour_space and "linear" not in colour_space
        return ShaderImage(pixels, is_srgb, image.alpha_mode)

    def _read_tiles(self, image: Any) -> Array:
        """Join the tiles of a UDIM image into one image, in which each tile has the size of the first."""
        packed_tiles = {packed.tile_number: packed.packed_file.data for packed in image.packed_files}
        tiles = {}
        for tile in image.tiles:
            row, column = divmod(tile.number - _FIRST_UDIM_TILE, _UDIM_COLUMN_COUNT)
            path = _get_file_path(image).replace("<UDIM>", str(tile.number))
            path = path.replace("<UVTILE>", f"u{column + 1}_v{row + 1}")
            tiles[row, column] = self._read_file(image, path, packed_tiles.get(tile.number))

        column_count, row_count = get_tile_grid_size(image)
        first_tile = next(iter(tiles.values()))
        side = min(max(first_tile.shape[:2]), 2 * MAX_TEXTURE_SIZE_PX // max(column_count, row_count))
        grid = np.zeros((row_count, side, column_count, side, 4), first_tile.dtype)
        for (row, column), pixels in tiles.items():
            grid[row, :, column] = resize_texture(pixels, side, side)
        return grid.reshape(row_count * side, column_count * side, 4)

    def _read_file(self, image: Any, reference: str, content: bytes | None = None) -> Array:
        """Decode the file at `reference`, or its packed `content`, with the colour settings of `image`."""
        name = reference.rpartition("/")[2] or image.name
        file_image = bpy.data.images.new("texture", 1, 1)
        if content:
            file_image.pack(data=content, data_len=len(content))
        elif path := reference and self._resolver.resolve(reference):
            file_image.filepath_raw = str(path.absolute())
        else:
            raise SitesynthError(f"texture {name} was not found")
        file_image.source = "FILE"
        file_image.colorspace_settings.name = image.colorspace_settings.name or "sRGB"
        file_image.alpha_mode = image.alpha_mode
        return self._read_pixels(image, file_image, name)

    def _read_pixels(self, image: Any, decoded_image: Any, name: str) -> Array:
        """Return the (H, W, 4) uint8 or float16 pixels of `decoded_image`, which is `image` or one of its files."""
        original_size = tuple(decoded_image.size)
        if not all(original_size):
            raise SitesynthError(f"texture {name} cannot be decoded; convert it to PNG or JPEG")
        width, height = (min(side, MAX_TEXTURE_SIZE_PX) for side in original_size)
        if (width, height) != original_size:
            decoded_image.scale(width, height)
            self.reduced_names[image] = name
        pixels = np.empty((height, width, 4), np.float32)
        decoded_image.pixels.foreach_get(pixels.ravel())
        is_float = decoded_image.is_float
        decoded_image.buffers_free()
        if is_float:
            return np.nan_to_num(pixels).clip(-_MAX_FLOAT16, _MAX_FLOAT16).astype(np.float16)
        return (pixels * 255 + 0.5).astype(np.uint8)


def get_tile_grid_size(image: Any) -> tuple[int, int]:
    """Return the number of (columns, rows) of unit UV squares that an image covers. It is (1, 1) except for UDIM."""
    if image.source != "TILED":
        return 1, 1
    rows, columns = np.divmod([tile.number - _FIRST_UDIM_TILE for tile in image.tiles], _UDIM_COLUMN_COUNT)
    return int(columns.max()) + 1, int(rows.max()) + 1


def resize_texture(pixels: Array, width: int, height: int) -> Array:
    """Resize (H, W, C) uint8 or float16 pixels with a box filter."""
    if pixels.shape[:2] == (height, width):
        return pixels
    source = pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32)
    return cv2.resize(source, (width, height), interpolation=cv2.INTER_AREA).astype(pixels.dtype)


def _get_file_path(image: Any) -> str:
    return str(bpy.path.abspath(image.filepath, library=image.library)).replace("\\", "/")


def _get_file_name(image: Any) -> str:
    return _get_file_path(image).rpartition("/")[2] or str(image.name)
