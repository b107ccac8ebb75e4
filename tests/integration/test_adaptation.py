"""The adaptation commands as separate processes, and on the output of `generate` and `augment`."""

import os
import shutil
import socket
import sys

import numpy as np
import pytest
from support.adaptation import (
    TINY_GAN_OPTIONS,
    dilate_union,
    read_masks,
    read_pixels,
    read_scalars,
    run_adaptation,
    write_domain_datasets,
    write_random_adapter,
)
from support.commands import run_cli
from support.driving_frames import write_cityscapes
from support.files import ROOT, read_directory_contents

pytest.importorskip("torch")

from sitesynth.adaptation.config import GanConfig
from sitesynth.adaptation.data.annotated_frames import read_coco_frames
from sitesynth.adaptation.data.instances import IGNORE_CLASS, build_class_map
from sitesynth.adaptation.models.checkpoint import read_gan_checkpoint

pytestmark = pytest.mark.torch

BLEND_RADIUS = GanConfig().blend_radius
JPEG_BLOCK_SIZE_PX = 16


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    return write_random_adapter(tmp_path_factory.mktemp("adapter"))


def compute_blue_cast(dataset):
    """Return the mean difference between the blue and red channels of the instances."""
    masks_by_file = read_masks(dataset / "train.json")
    colours = [read_pixels(dataset / name)[dilate_union(masks, 0)].mean(0) for name, masks in masks_by_file.items()]
    red, _, blue = np.mean(colours, axis=0)
    return blue - red


@pytest.mark.slow
def test_demonstration_learns_real_colour_cast_in_minimal_clone(tmp_path):
    clone = tmp_path / "my clone-1"
    for package in ("adaptation", "common"):
        shutil.copytree(ROOT / package, clone / package)
    shutil.copy(ROOT / "__init__.py", clone)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    program = [sys.executable, "-m", "adaptation.train"]
    log = run_cli("--steps", 60, program=program, cwd=clone, env=environment).stderr
    assert "DEMONSTRATION on generated data" in log
    assert "The preservation check restored" in log

    output_directory = clone / "out" / "adaptation-demo"
    synthetic, adapted, real = (compute_blue_cast(output_directory / name) for name in ("synthetic", "adapted", "real"))
    assert synthetic + 5 < adapted < real


@pytest.mark.parametrize("module", ["adaptation.train", "sitesynth.adaptation.train"])
def test_train_reports_missing_option(tmp_path, module):
    result = run_cli("--synthetic", tmp_path, program=[sys.executable, "-m", module], cwd=ROOT, status=1)
    assert result.stderr == "sitesynth: error: --real is required\n"


def test_entry_scripts_import_no_third_party_library():
    code = "import sys, sitesynth.adaptation.train, sitesynth.adaptation.apply; print(*sys.modules)"
    modules = run_cli("-c", code, program=[sys.executable, "-P"]).stdout.split()
    assert not {"numpy", "pydantic", "torch", "cv2", "bpy"}.intersection(modules)


@pytest.mark.slow
def test_two_processes_train_on_same_samples_as_one(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        _, port = probe.getsockname()
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    launcher += ["--main_process_ip", "127.0.0.1", "--main_process_port", port, "-m", "adaptation.train"]
    options = [*write_domain_datasets(tmp_path), *TINY_GAN_OPTIONS, "--set", "auxiliary_batch_size=null", "--steps", 3]
    assert "on cpu x 2" in run_cli(*options, "--out", tmp_path / "distributed", program=launcher, cwd=ROOT).stderr
    run_adaptation("train", *options, "--out", tmp_path / "single", "--set", "batch_size=4")
    for tag in ("cycle/real", "discriminator/real person"):
        distributed, single = (np.array(read_scalars(tmp_path / name, tag)) for name in ("distributed", "single"))
        assert distributed == pytest.approx(single, rel=0.05)  # each process samples its own dither


@pytest.mark.blender
@pytest.mark.slow
def test_apply_adapts_generated_cars_and_preserves_jpeg_background(tiny_data, adapter, tmp_path):
    dataset, output_directory = tiny_data.parent, tmp_path / "out"
    domain_options = ["--synthetic", dataset, "--real", tiny_data]
    run_adaptation("train", *domain_options, *TINY_GAN_OPTIONS, "--steps", 1, "--out", tmp_path / "run")
    run_adaptation("apply", adapter, dataset, "--out", output_directory)

    prefixes = ("train", "instances", "semantic", "frames", "run", "report", "sheet")
    assert read_directory_contents(output_directory, *prefixes) == read_directory_contents(dataset, *prefixes)
    for file_name, masks in read_masks(tiny_data).items():
        difference = np.abs(read_pixels(dataset / file_name) - read_pixels(output_directory / file_name))
        assert difference[dilate_union(masks, 0)].mean() > 2
        assert difference[~dilate_union(masks, BLEND_RADIUS + JPEG_BLOCK_SIZE_PX)].mean() < 0.3


@pytest.mark.blender
@pytest.mark.slow
def test_apply_changes_only_inserted_objects_of_augmented_frames(adapter, tmp_path):
    pytest.importorskip("bpy")
    cityscapes, dataset, output_directory = write_cityscapes(tmp_path / "real"), tmp_path / "inserted", tmp_path / "out"
    placements = ["--place=person-3,9,0,90", "--place=suv-7,13,-5.5,0"]
    run_cli("augment", cityscapes, "--out", dataset, *placements, "--workers", 1)
    for run_name, real in (("cityscapes", cityscapes), ("augmented", dataset)):
        domain_options = ["--synthetic", dataset, "--real", real]
        run_adaptation("train", *domain_options, *TINY_GAN_OPTIONS, "--steps", 1, "--out", tmp_path / run_name)
        assert read_gan_checkpoint(tmp_path / run_name).metadata.categories == ("car", "person")
    run_adaptation("apply", adapter, dataset, "--out", output_directory)

    [(file_name, inserted_masks)] = read_masks(dataset / "train.json", inserted=True).items()
    is_changed = (read_pixels(dataset / file_name) != read_pixels(output_directory / file_name)).any(axis=2)
    assert len(inserted_masks) == 2
    assert all(is_changed[mask].mean() > 0.9 for mask in inserted_masks)
    assert not is_changed[~dilate_union(inserted_masks, BLEND_RADIUS)].any()
    prefixes = ("gtFine", "disparity", "train")
    assert read_directory_contents(output_directory, *prefixes) == read_directory_contents(dataset, *prefixes)
    image, instances = read_coco_frames(dataset / "train.json")[0].read()
    real_class_map = build_class_map(instances, ["person"], "real", image.shape)
    assert (real_class_map[dilate_union(inserted_masks, 0)] == IGNORE_CLASS).all()
