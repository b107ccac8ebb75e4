"""Adapters, training runs and adapted datasets that release 0.5.0 wrote.

The runs were trained with `LEGACY_OPTIONS` on the stored datasets. To keep the files small, the generator had 4 base
channels, and the discriminators an eighth of theirs. tensor_shapes.json lists the keys of the full-size networks.
"""

import shutil

import numpy as np
import pytest
from support.adaptation import delete_annotations, read_masks, read_pixels, run_adaptation
from support.files import RELEASE_0_5_0_DATA, read_directory_contents, read_json, save_image

pytest.importorskip("torch")
import torch

from sitesynth.adaptation.config import build_gan_config
from sitesynth.adaptation.data.demonstration import write_demonstration_dataset
from sitesynth.adaptation.models.checkpoint import read_gan_checkpoint, upgrade_format_1_key
from sitesynth.adaptation.models.cyclegan import MaskedCycleGan
from sitesynth.adaptation.models.discriminators import MaskedPatchGan
from sitesynth.adaptation.models.generators import DynamicFilterGenerator
from sitesynth.common.errors import SitesynthError

pytestmark = pytest.mark.torch

DATA = RELEASE_0_5_0_DATA / "adaptation"
IMAGE_NAMES = ["images/001.png", "images/002.png", "images/003.png"]
LEGACY_SETTINGS = ["pretrained=false", "window=32", "batch=2", "rate=0.02", "rest=0.3", "most_change=40"]
LEGACY_OPTIONS = ["--device=cpu", "--precision=fp32", "--steps=8", *(f"--set={text}" for text in LEGACY_SETTINGS)]


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A writable copy of the stored files, with the networks narrowed to their size."""
    initialize = MaskedPatchGan.__init__

    def initialize_narrow(self, in_channels, hidden_layers, **options):
        narrow_layers = [spec._replace(out_channels=spec.out_channels // 8) for spec in hidden_layers]
        initialize(self, in_channels, narrow_layers, **options)

    monkeypatch.setattr(MaskedPatchGan, "__init__", initialize_narrow)
    monkeypatch.setattr(DynamicFilterGenerator, "BASE_CHANNELS", 4)
    return shutil.copytree(DATA, tmp_path / "release")


def train_on_stored_data(release, run_name, *extra_options):
    paths = ["--synthetic", release / "synthetic", "--real", release / "real", "--out", release / run_name]
    run_adaptation("train", *paths, *LEGACY_OPTIONS, *extra_options)


def apply_to_stored_data(release, run_name, output_name):
    run_adaptation("apply", release / run_name, release / "synthetic", "--out", release / output_name, "--device=cpu")


def assert_same_adapted_images(directory):
    for name in IMAGE_NAMES:
        expected = read_pixels(DATA / "adapted" / name)
        difference = np.abs(read_pixels(directory / name) - expected)
        assert np.abs(expected - read_pixels(DATA / "synthetic" / name)).max() > 3
        # Convolutions round differently on other CPUs.
        assert difference.max() <= 1
        assert difference.mean() < 0.001


def assert_same_final_weights(run_directory):
    weights = read_gan_checkpoint(run_directory / "adapter.safetensors").weights
    expected = read_gan_checkpoint(DATA / "finished_run").weights
    assert weights.keys() == expected.keys()
    errors = torch.cat([(weights[key] - expected[key]).abs().flatten() for key in expected])
    assert errors.mean() < 1e-5


@pytest.mark.parametrize(("architecture", "preset"), [("light", "default"), ("paper", "paper")])
def test_legacy_keys_match_full_size_networks(architecture, preset):
    legacy_shapes = read_json(DATA / "tensor_shapes.json")[architecture]
    with torch.device("meta"):
        model = MaskedCycleGan(build_gan_config(preset, {"discriminators": "single"}), [1, 1])
    shapes = {key: list(tensor.shape) for key, tensor in model.state_dict().items()}
    assert shapes == {upgrade_format_1_key(key): shape for key, shape in legacy_shapes.items()}


def test_legacy_adapter_has_current_setting_names():
    metadata = read_gan_checkpoint(DATA / "finished_run").metadata
    assert metadata.categories == ("person",)
    assert metadata.step == 8
    assert metadata.gan_config.learning_rate == 0.02
    assert metadata.gan_config.background_loss_weight == 0.3
    assert metadata.gan_config.max_pixel_delta == 40


def test_legacy_adapter_produces_same_pixels(release):
    apply_to_stored_data(release, "finished_run", "out")
    assert_same_adapted_images(release / "out")
    assert read_json(release / "out" / "adaptation.json") == read_json(DATA / "adapted" / "adaptation.json")


def test_legacy_checkpoint_can_be_applied(release):
    apply_to_stored_data(release, "stopped_run", "out")
    assert read_json(release / "out" / "adaptation.json")["objects"] == 6


def test_legacy_stopped_run_resumes_to_same_weights(release):
    train_on_stored_data(release, "stopped_run")
    assert_same_final_weights(release / "stopped_run")
    assert not (release / "stopped_run" / "checkpoint.safetensors").exists()


def test_legacy_finished_run_is_not_retrained(release):
    train_on_stored_data(release, "finished_run")
    contents = read_directory_contents(release / "finished_run", "adapt")
    assert contents == read_directory_contents(DATA / "finished_run")


@pytest.mark.parametrize("run_name", ["stopped_run", "finished_run"])
def test_legacy_run_rejects_changed_renamed_setting(release, run_name):
    with pytest.raises(SitesynthError, match=r"learning_rate is 0\.001, but the saved run used 0\.02"):
        train_on_stored_data(release, run_name, "--set=learning_rate=0.001")


@pytest.mark.parametrize("domain", ["synthetic", "real"])
def test_legacy_run_rejects_changed_data(release, domain):
    delete_annotations(release / domain / "train.json", 1)
    with pytest.raises(SitesynthError, match=f"{domain}_patch_digest is"):
        train_on_stored_data(release, "stopped_run")


def test_legacy_stopped_run_resumes_on_footage_that_decodes_differently(release):
    """Release 0.5.0 read 1.png to 12.png in lexicographic order, so its digest cannot be reproduced."""
    (release / "footage").mkdir()
    background = np.random.default_rng(0).integers(0, 30, (128, 192, 3), np.uint8)
    mask, _ = read_masks(DATA / "synthetic" / "train.json")[IMAGE_NAMES[0]]
    for frame_number in range(1, 13):
        image = background.copy()
        image[np.roll(mask, 8 * frame_number, axis=1)] = 200
        save_image(release / "footage" / f"{frame_number}.png", image)
    train_on_stored_data(release, "stopped_run", "--real", release / "footage")
    assert read_gan_checkpoint(release / "stopped_run").metadata.step == 8


def test_legacy_half_adapted_dataset_is_completed(release):
    output_directory = release / "half_adapted"
    first_image_mtime = (output_directory / IMAGE_NAMES[0]).stat().st_mtime_ns
    apply_to_stored_data(release, "finished_run", "half_adapted")
    assert_same_adapted_images(output_directory)
    assert (output_directory / IMAGE_NAMES[0]).stat().st_mtime_ns == first_image_mtime
    assert (output_directory / "train.json").read_bytes() == (DATA / "synthetic" / "train.json").read_bytes()
    assert read_json(output_directory / "adaptation.json") == read_json(DATA / "adapted" / "adaptation.json")


def test_legacy_half_adapted_dataset_honours_deleted_annotations(release):
    delete_annotations(release / "synthetic" / "train.json", 1, 2)
    apply_to_stored_data(release, "finished_run", "half_adapted")
    original = read_pixels(DATA / "synthetic" / IMAGE_NAMES[0])
    assert np.array_equal(read_pixels(release / "half_adapted" / IMAGE_NAMES[0]), original)


def test_demonstration_dataset_is_unchanged(tmp_path):
    dataset = write_demonstration_dataset(tmp_path, "synthetic", frame_count=3)
    assert read_json(dataset / "train.json") == read_json(DATA / "synthetic" / "train.json")
