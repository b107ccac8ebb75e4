"""Texture atlases: rectangle packing for layout faces, and square grids of equal tiles."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...common.arrays import Array, RgbImage
from ..core.site.layout.faces import Face

_PADDING_PX = 1


class AtlasTile(NamedTuple):
    """The (x, y) origin and (width, height) of one image in an atlas, in texels, without its padding."""

    origin: Array
    size: Array


class TextureAtlas(NamedTuple):
    image: RgbImage
    tiles: list[AtlasTile]

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) in texels."""
        return self.image.shape[1], self.image.shape[0]


def pack_atlas(images: Sequence[RgbImage]) -> TextureAtlas:
    """Pack `images` into rows by decreasing height. Edge padding prevents filtering across neighbouring tiles."""
    padding = ((_PADDING_PX, _PADDING_PX), (_PADDING_PX, _PADDING_PX), (0, 0))
    padded_images = [np.pad(image, padding, "edge") for image in images]
    total_area = sum(image.shape[0] * image.shape[1] for image in padded_images)
    atlas_width = max(int(np.sqrt(total_area)), *(image.shape[1] for image in padded_images))

    origins = {}
    x = y = row_height = 0
    for index in sorted(range(len(images)), key=lambda index: -len(padded_images[index])):
        height, width = padded_images[index].shape[:2]
        if x + width > atlas_width:
            x, y, row_height = 0, y + row_height, 0
        origins[index] = x, y
        x += width
        row_height = max(row_height, height)

    atlas_image = np.zeros((y + row_height, atlas_width, 3), np.uint8)
    tiles = []
    for index, padded_image in enumerate(padded_images):
        left, top = origins[index]
        height, width = padded_image.shape[:2]
        atlas_image[top : top + height, left : left + width] = padded_image
        tiles.append(AtlasTile(np.add((left, top), _PADDING_PX), np.subtract((width, height), 2 * _PADDING_PX)))
    return TextureAtlas(atlas_image, tiles)


def triangulate_textured_face(face: Face, tile: AtlasTile) -> tuple[Array, Array]:
    """Return a face's (T, 3, 3) world triangles and (T, 3, 2) texel coordinates. `tile` covers its bounding box."""
    triangles = face.triangulate()
    return triangles, tile.origin + face.compute_uv(triangles) * tile.size


def build_grid_atlas(tiles: Array) -> tuple[Array, int]:
    """Arrange (N, S, S, C) tiles row by row in a square grid, and return its image and its number of columns."""
    tile_count, tile_size, _, channel_count = tiles.shape
    column_count = math.ceil(math.sqrt(tile_count))
    grid = np.resize(tiles, (column_count, column_count, tile_size, tile_size, channel_count))
    return grid.swapaxes(1, 2).reshape(column_count * tile_size, -1, channel_count), column_count
