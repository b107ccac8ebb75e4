"""Training, resuming and the identity of a run."""

import pytest
from support.adaptation import (
    TINY_GAN_OPTIONS,
    call_before_step,
    delete_annotations,
    edit_json,
    read_pixels,
    read_scalars,
    run_adaptation,
    train_until_step,
    write_domain_datasets,
    write_random_adapter,
)
from support.files import read_directory_contents, save_image

pytest.importorskip("torch")
import torch

from sitesynth.adaptation.config import TrainAdapterConfig, build_gan_config
from sitesynth.adaptation.models.checkpoint import read_gan_checkpoint
from sitesynth.adaptation.models.discriminators import FrozenFeatureExtractor
from sitesynth.adaptation.pipelines import train_adapter
from sitesynth.adaptation.trainer import compute_learning_rate
from sitesynth.common.errors import SitesynthError
from sitesynth.common.files import write_json

pytestmark = pytest.mark.torch


@pytest.fixture
def options(tmp_path):
    return [*write_domain_datasets(tmp_path), *TINY_GAN_OPTIONS]


def has_same_weights(first_run, second_run):
    first, second = (read_gan_checkpoint(run / "adapter.safetensors").weights for run in (first_run, second_run))
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def test_learning_rate_follows_published_schedule():
    config = build_gan_config("paper")
    learning_rates = [compute_learning_rate(config, 0, epoch / 200) for epoch in (0, 100, 150, 200)]
    assert learning_rates == pytest.approx([2e-4, 2e-4, 1e-4, 0])


@pytest.mark.slow
def test_training_resumes_exactly_after_interrupt_and_divergence(options, tmp_path, monkeypatch):
    options = [*options, "--steps", 6, "--save-every", 0, "--out"]
    reference, resumed = tmp_path / "reference", tmp_path / "resumed"
    run_adaptation("train", *options, reference)
    train_until_step(monkeypatch, 2, *options, resumed)
    with monkeypatch.context() as patch, pytest.raises(SitesynthError, match=r"not finite at step 5.*earlier step"):
        call_before_step(patch, 4, lambda trainer: trainer.model.generators["real"].filters.data.fill_(torch.nan))
        run_adaptation("train", *options, resumed)
    checkpoint = read_gan_checkpoint(resumed / "checkpoint.safetensors")
    assert checkpoint.metadata.step == 4
    assert all(tensor.isfinite().all() for tensor in checkpoint.weights.values())
    assert all(tensor.isfinite().all() for tensor in checkpoint.optimizer_state.values())
    with pytest.raises(SitesynthError, match="seed is 1, but the saved run used 0"):
        run_adaptation("train", *options, resumed, "--seed", 1)

    run_adaptation("train", *options, resumed)
    assert has_same_weights(resumed, reference)
    assert not (resumed / "checkpoint.safetensors").exists()
    assert read_scalars(resumed, "discriminator/real person") == read_scalars(reference, "discriminator/real person")
    assert [step for step, _ in read_scalars(resumed, "learning_rate")] == [1, 2, 3, 4, 5, 6]
    assert len(list((resumed / "sheets").glob("*.png"))) == 6


def test_training_depends_on_seed(options, tmp_path):
    for seed in (0, 1):
        run_adaptation("train", *options, "--steps", 1, "--seed", seed, "--out", tmp_path / f"seed-{seed}")
    assert not has_same_weights(tmp_path / "seed-0", tmp_path / "seed-1")


def test_train_adapter_returns_result_of_complete_run_without_retraining(options, tmp_path):
    gan_config = build_gan_config("default", {"pretrained": False, "crop_size": 32, "steps": 2})
    config = TrainAdapterConfig(tmp_path / "synthetic", tmp_path / "real", tmp_path / "run", gan_config, device="cpu")
    result = train_adapter(config)
    assert result.adapter_path == tmp_path / "run" / "adapter.safetensors"
    assert result.categories == ("person",)
    assert result.step_count == 2
    assert train_adapter(config) == result


def test_training_resumes_manifest_that_lacks_newer_setting(options, tmp_path, monkeypatch):
    options = [*options, "--steps", 2, "--out", tmp_path / "run"]
    train_until_step(monkeypatch, 1, *options)
    edit_json(tmp_path / "run" / "adaptation-run.json", lambda manifest: manifest["job"].pop("contour_loss_weight"))
    with pytest.raises(SitesynthError, match=r"contour_loss_weight is 0\.5, but the saved run used 0\.12"):
        run_adaptation("train", *options, "--set", "contour_loss_weight=0.5")
    run_adaptation("train", *options)
    assert read_gan_checkpoint(tmp_path / "run").metadata.step == 2


def test_complete_run_rejects_adapted_copy_with_same_annotations(options, tmp_path):
    options = [*options, "--steps", 1, "--out", tmp_path / "run"]
    run_adaptation("train", *options)
    adapter = write_random_adapter(tmp_path / "adapter")
    run_adaptation("apply", adapter, tmp_path / "synthetic", "--out", tmp_path / "adapted")
    with pytest.raises(SitesynthError, match=r"cannot resume .*synthetic_patch_digest is"):
        run_adaptation("train", *options, "--synthetic", tmp_path / "adapted")


@pytest.mark.parametrize("sampling_options", [[], ["--set", "image_size=48x32"]], ids=["crops", "whole frames"])
def test_complete_run_rejects_changed_background_pixel(options, tmp_path, sampling_options):
    options = [*options, *sampling_options, "--steps", 1, "--out", tmp_path / "run"]
    run_adaptation("train", *options)
    image = read_pixels(tmp_path / "real" / "images" / "002.png").astype("uint8")
    image[-1, -1] = 0
    save_image(tmp_path / "real" / "images" / "002.png", image)
    with pytest.raises(SitesynthError, match=r"cannot resume .*real_frame_digest is"):
        run_adaptation("train", *options)


def test_complete_run_accepts_reformatted_but_not_deleted_annotations(options, tmp_path):
    options = [*options, "--steps", 1, "--out", tmp_path / "run"]
    run_adaptation("train", *options)
    edit_json(tmp_path / "synthetic" / "train.json", lambda coco: None, indent=4)
    run_adaptation("train", *options)
    delete_annotations(tmp_path / "synthetic" / "train.json", 3)
    with pytest.raises(SitesynthError, match=r"cannot resume .*synthetic_patch_digest is"):
        run_adaptation("train", *options)


@pytest.mark.slow
def test_paper_preset_trains_for_epochs_and_applies_at_any_size(tmp_path):
    options = ["--preset", "paper", "--set", "size=48x32", "--set", "epochs=1", "--device", "cpu"]
    run_adaptation("train", *write_domain_datasets(tmp_path, frame_count=2), *options, "--out", tmp_path / "run")
    assert read_gan_checkpoint(tmp_path / "run").metadata.step == 2
    assert [value for _, value in read_scalars(tmp_path / "run", "learning_rate")] == pytest.approx([2e-4, 2e-4])

    apply_options = ["--out", tmp_path / "out", "--whole-frame", "--no-guard"]
    run_adaptation("apply", tmp_path / "run", tmp_path / "synthetic", *apply_options)
    original, adapted = (read_pixels(tmp_path / name / "images" / "001.png") for name in ("synthetic", "out"))
    assert adapted.shape == original.shape
    assert (adapted != original).mean() > 0.5


@pytest.mark.parametrize("extra_options", [["--precision", "bf16"], ["--discriminators", "single"]])
def test_training_uses_whole_time_budget(options, tmp_path, extra_options):
    run_adaptation("train", *options, *extra_options, "--minutes", 0.015, "--out", tmp_path / "run")
    checkpoint = read_gan_checkpoint(tmp_path / "run" / "adapter.safetensors")
    assert 0.9 <= checkpoint.metadata.seconds < 20
    assert checkpoint.weights["generators.real.filters"][:3].any()  # initialized to zero


@pytest.mark.network
@pytest.mark.slow
def test_training_with_feature_extractor_resumes_exactly_without_download(options, tmp_path, monkeypatch):
    options = [*options, "--set", "pretrained=true", "--steps", 3, "--out"]
    run_adaptation("train", *options, tmp_path / "reference")
    train_until_step(monkeypatch, 1, *options, tmp_path / "resumed")
    monkeypatch.delattr(FrozenFeatureExtractor, "load_pretrained_weights")
    monkeypatch.delattr(FrozenFeatureExtractor, "calibrate_norms")
    run_adaptation("train", *options, tmp_path / "resumed")
    assert has_same_weights(tmp_path / "resumed", tmp_path / "reference")


@pytest.mark.parametrize(
    ("extra_options", "message"),
    [(["--minutes", "nan"], "minutes: should be a finite number"), (["--precision", "fp16"], "needs a GPU")],
)
def test_training_rejects_invalid_option(options, tmp_path, extra_options, message):
    with pytest.raises(SitesynthError, match=message):
        run_adaptation("train", *options, *extra_options, "--out", tmp_path / "run")


def test_training_never_writes_into_input(options, tmp_path):
    files = read_directory_contents(tmp_path)
    with pytest.raises(SitesynthError, match="contains other files"):
        run_adaptation("train", *options, "--out", tmp_path / "real")
    assert read_directory_contents(tmp_path) == files


def test_training_rejects_manifest_of_newer_format(options, tmp_path):
    write_json(tmp_path / "run" / "adaptation-run.json", {"format": 2, "job": {}})
    with pytest.raises(SitesynthError, match="newer sitesynth"):
        run_adaptation("train", *options, "--out", tmp_path / "run")
