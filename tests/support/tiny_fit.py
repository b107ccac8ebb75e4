"""The inputs of a fit that takes a few seconds: a tiny trained model, and footage that it detects objects in."""

import tarfile
from pathlib import Path

from support.files import RELEASE_0_5_0_DATA

TINY_MODEL_NAME = "tiny-model"
LEGACY_TRAIN_OVERRIDES = [
    "backbone=test_resnet",
    f"init={TINY_MODEL_NAME}",
    "frozen=0",
    "window=64",
    "batch=2",
]
TRAIN_OVERRIDES = {
    "backbone": "test_resnet",
    "init": TINY_MODEL_NAME,
    "freeze_stride": 0,
    "crop_size": 64,
    "batch_size": 2,
}
"""The same settings as LEGACY_TRAIN_OVERRIDES."""


def extract_archive(relative_path, directory="."):
    with tarfile.open(RELEASE_0_5_0_DATA / relative_path) as archive:
        archive.extractall(directory, filter="data")


def extract_tiny_model():
    """Extract a one-stage detector of red rectangles into the working directory, for use as teacher and as `init`."""
    extract_archive("detector/runs.tar.xz", "detector")
    Path("detector/finished").rename(TINY_MODEL_NAME)


def extract_fit_inputs():
    """Extract the tiny model, scene.toml, footage/ (1.jpg to 12.jpg at 96x64) and the fits of release 0.5.0."""
    extract_tiny_model()
    extract_archive("fit/fits.tar.xz")


def run_tiny_fit(output_directory, **options):
    """Run `fit` in this process, by default with the options of the fits of release 0.5.0."""
    from sitesynth.headless.pipelines.fit.config import FitConfig
    from sitesynth.headless.pipelines.fit.pipeline import run_fit

    defaults = {
        "footage": "footage",
        "scene": "scene.toml",
        "minutes": 0.4,
        "teacher": TINY_MODEL_NAME,
        "train_overrides": TRAIN_OVERRIDES | {"max_steps": 3},
        "device": "cpu",
    }
    return run_fit(FitConfig(output_directory=output_directory, **(defaults | options)))
