"""User-supplied textures, backgrounds and HDRIs, which the scene file specifies as files or directories."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from ....assets import textures
from ....common import files
from ....common.arrays import Array
from ....common.errors import SitesynthError
from ....common.images import IMAGE_SUFFIXES, read_cropped_image

MAX_TEXTURES = 1000
MAX_BACKGROUND_IMAGES = 200_000
MAX_HDRIS = 500


def list_files(paths: Sequence[Path], max_count: int, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Expand each directory in `paths` to its files with one of `suffixes`.

    The order within a directory is lexicographic. It determines which file a seed selects, so it must not change.
    """
    file_paths = []
    for path in paths:
        matches = files.list_files(path, suffixes, natural_order=False) if path.is_dir() else [path]
        if not matches:
            raise SitesynthError(f"{path}: the directory has no {', '.join(sorted(suffixes))} file")
        file_paths += matches
    if len(file_paths) > max_count:
        raise SitesynthError(f"expected at most {max_count:,} files, got {len(file_paths):,}")
    return file_paths


def load_user_textures(paths: Sequence[Path]) -> Array:
    """Read textures as (N, size, size, 3) uint8, with the bottom row first as in the texture bank."""
    size = textures.TEXTURE_SIZE_PX, textures.TEXTURE_SIZE_PX
    images = [read_cropped_image(path, size)[::-1] for path in list_files(paths, MAX_TEXTURES)]
    return np.array(images, np.uint8).reshape(-1, *size, 3)
