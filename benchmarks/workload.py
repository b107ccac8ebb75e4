"""The rendering workload of the speed comparison, 20 cars at 1440x810, and its image quality metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.site.site import Site
from sitesynth.common.arrays import Array
from sitesynth.common.config import parse_override

SCENE_NAME = "virat1"
SCENE_OVERRIDES = [
    'populations=[{category="car", count=20}]',
    "randomize.distractors=false",
    # Post-processing would mask the renderer's noise.
    "randomize.sensor=false",
    "randomize.lights.contrast=1",
    "randomize.lights.brightness=1",
]


@dataclass(frozen=True)
class BlenderProcTask:
    """The input of blenderproc_job.py, which is passed as JSON.

    Attributes:
        output_prefix: The duration of each frame is written to PREFIX.json.
        scene_seed: The seed of the frame specifications.
        is_timed: Write a COCO dataset to PREFIX/, instead of each image and its object mask to PREFIX-INDEX.npz.
        borders: By frame index, the (min x, min y, max x, max y) in [0, 1] of the only region to render.
    """

    output_prefix: str
    scene_seed: int
    frame_indices: Sequence[int]
    sample_count: int
    denoiser: str | None
    thread_count: int
    is_timed: bool = False
    cycles_seed: int = 0
    borders: Sequence[list[float]] = ()


def build_workload_site(background_path: Path | None) -> Site:
    layers = [parse_override(override) for override in SCENE_OVERRIDES]
    if background_path:
        layers.append({"backgrounds": [{"path": background_path.absolute()}]})
    return Site(read_scene_config(SCENE_NAME, layers))


def build_workload_arguments(background_path: Path | None) -> list[str]:
    """Return the options of `sitesynth generate` that select the same site as `build_workload_site`."""
    arguments = ["--scene", SCENE_NAME, *(f"--set={override}" for override in SCENE_OVERRIDES)]
    if background_path:
        arguments += ["--background", str(background_path)]
    return arguments


def compute_psnr(images: Sequence[Array], references: Sequence[Array], masks: Sequence[Array]) -> float:
    """Compute the PSNR in decibels of 8-bit sRGB images, over the masked pixels of all images together."""
    errors = [
        image[mask].astype(float) - reference[mask]
        for image, reference, mask in zip(images, references, masks, strict=True)
    ]
    return float(10 * np.log10(255**2 / np.mean(np.concatenate(errors) ** 2)))
