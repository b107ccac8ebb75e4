"""Measure the PSNR of imported materials against plain Cycles renders of the original objects, on their pixels.

PYTHONPATH=tests python benchmarks/materials.py [MODEL.glb ...] [--sheet FILE.png] > /dev/null

Without files, it measures the samples in tests/support/material_samples.py. The results go to stderr.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from support import material_reference, material_samples
from support.model_import import SampleImporter

from sitesynth.addon.core.rendering.adaptive_sampling import QUALITY_PRESETS
from sitesynth.common.arrays import RgbImage
from sitesynth.common.images import write_image
from sitesynth.headless.workers.file_import import FileImporter

MODEL_HEIGHT_M = 1.2
"""Every model is scaled to this height, which also tests the conversion of bump distances."""

ModelLoader = Callable[[Path], tuple[list[Any], Path]]
"""Given a temporary directory, creates a model's objects, and returns them and the file to import."""


def load_sample(name: str, directory: Path) -> tuple[list[Any], Path]:
    objects = [material_samples.SAMPLE_BUILDERS[name]()]
    return objects, material_reference.write_blend_file(objects, directory / "sample.blend")


def load_gltf(path: Path, _directory: Path) -> tuple[list[Any], Path]:
    bpy.ops.import_scene.gltf(filepath=str(path))
    return list(bpy.context.selected_objects), path.absolute()


def measure_model(name: str, load: ModelLoader, importer: Any, options: argparse.Namespace) -> RgbImage:
    """Print the PSNR of one model, and return its render above the reference."""
    with material_reference.remove_new_datablocks():
        objects, path = load(importer.directory)
        record, (model,) = importer.load(path, height=MODEL_HEIGHT_M, **material_reference.IMPORT_SETTINGS)
        start_time = time.process_time()
        frame = material_reference.render_model(model, options.size, options.quality)
        cpu_seconds = time.process_time() - start_time
        metres_per_unit = record.canonical_pose.metres_per_unit
        reference = material_reference.render_reference(
            objects, frame.spec.camera, metres_per_unit, options.samples, importer.directory / "reference.exr"
        )
    comparison = material_reference.Comparison(frame.image, reference, frame.instance_id_map > 0)
    print(f"{name:34}{comparison.psnr_db:5.1f} dB{cpu_seconds:6.1f} CPU s  {'; '.join(record.notes)}", file=sys.stderr)
    return np.vstack([frame.image, reference])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="glTF files without animation")
    parser.add_argument("--quality", choices=QUALITY_PRESETS, default="default")
    parser.add_argument("--size", type=int, default=128, help="the side of the images in pixels")
    parser.add_argument("--samples", type=int, default=256, help="the samples per pixel of the reference")
    parser.add_argument("--sheet", type=Path, help="write the renders above their references to this image")
    options = parser.parse_args()

    loaders: dict[str, ModelLoader] = {path.name: partial(load_gltf, path) for path in options.files}
    loaders = loaders or {name: partial(load_sample, name) for name in material_samples.SAMPLE_BUILDERS}
    with tempfile.TemporaryDirectory() as directory, FileImporter(None) as file_importer:
        importer = SampleImporter(Path(directory), file_importer)
        columns = [measure_model(name, load, importer, options) for name, load in loaders.items()]
    if options.sheet:
        write_image(options.sheet, np.hstack(columns))


if __name__ == "__main__":
    main()
