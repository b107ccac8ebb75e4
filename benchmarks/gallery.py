"""Render the manual's contact sheets of the built-in models.

python benchmarks/gallery.py [--out DIR] > /dev/null
"""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sitesynth.addon.blender.cycles.tracer import CyclesTracer
from sitesynth.addon.core.config.randomization import TextureRandomization
from sitesynth.addon.core.randomization.appearance import sample_material
from sitesynth.addon.core.rendering.thumbnails import ThumbnailRenderer
from sitesynth.assets.catalogue import build_builtin_library
from sitesynth.assets.textures import TEXTURE_COUNT
from sitesynth.common.images import write_image
from sitesynth.common.visualization import tile_images

DEFAULT_OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
MATERIAL_SEED = 5
CAMERA_TILT_DEG = 14
JPEG_QUALITY = 88
CAR_MODELS = ("sedan", "hatchback", "suv", "estate", "mpv", "coupe", "pickup", "hatchback-4")
OTHER_MODELS = (
    *("van", "lorry", "lorry-3", "lorry-9", "bus", "bus-4"),
    *("motorcycle", "motorcycle-3", "bicycle", "bicycle-3", "skip", "bench"),
)


@dataclass(frozen=True)
class SheetLayout:
    """A contact sheet.

    Attributes:
        views: The model name and the yaw in degrees of each cell.
        crop: The numpy index of the part of each square render that is kept.
    """

    views: Sequence[tuple[str, int]]
    column_count: int
    render_side_px: int
    crop: Any


SHEET_LAYOUTS = {
    "cars": SheetLayout(
        views=[(name, yaw) for name in CAR_MODELS for yaw in (318, 140)],
        column_count=4,
        render_side_px=400,
        crop=np.s_[90:310],
    ),
    "people": SheetLayout(
        views=[(f"person-{index}", 215 + 47 * index % 110) for index in range(1, 19)],
        column_count=9,
        render_side_px=420,
        crop=np.s_[20:400, 120:300],
    ),
    "others": SheetLayout(
        views=[(name, 318) for name in OTHER_MODELS], column_count=6, render_side_px=270, crop=np.s_[:]
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--out", type=Path, default=DEFAULT_OUTPUT_DIRECTORY, metavar="DIR", help="default: docs/images"
    )
    output_directory = parser.parse_args().out

    library = build_builtin_library()
    rng = np.random.default_rng(MATERIAL_SEED)
    natural_colours = TextureRandomization(probability=0, natural_colour_probability=1)
    materials = {
        name: sample_material(natural_colours, entry.kind, TEXTURE_COUNT, rng)
        for name, entry in library.entries.items()
    }
    with CyclesTracer(library, threads=os.cpu_count() or 1) as tracer:
        for sheet_name, layout in SHEET_LAYOUTS.items():
            renderer = ThumbnailRenderer(library, tracer, layout.render_side_px, tilt=CAMERA_TILT_DEG)
            cells = [renderer.render_preview(name, yaw, materials[name])[layout.crop] for name, yaw in layout.views]
            write_image(output_directory / f"{sheet_name}.jpg", tile_images(cells, layout.column_count), JPEG_QUALITY)


if __name__ == "__main__":
    main()
