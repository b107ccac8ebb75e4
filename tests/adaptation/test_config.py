"""Parsing of the GAN's settings."""

import pytest

from sitesynth.adaptation.config import GanConfig, build_gan_config, parse_settings
from sitesynth.common.errors import SitesynthError

SETTINGS = [
    ("networks", "architecture", "Paper", "paper"),
    ("window", "crop_size", "48", 48),
    ("size", "image_size", "64 x 32", (64, 32)),
    ("edge", "blend_radius", "3", 3),
    ("margin", "mask_dilation", "5", 5),
    ("most_change", "max_pixel_delta", "30", 30),
    ("cycle", "cycle_loss_weight", "2", 2),
    ("fidelity", "l2_loss_weight", "1.5", 1.5),
    ("outline", "contour_loss_weight", ".25", 0.25),
    ("rest", "background_loss_weight", "0.2", 0.2),
    ("rate", "learning_rate", "1e-4", 1e-4),
    ("steady", "lr_decay_start", "0.75", 0.75),
    ("batch", "batch_size", "8", 8),
    ("side_batch", "auxiliary_batch_size", "null", None),
]


@pytest.mark.parametrize(("legacy_key", "key", "text", "expected"), SETTINGS)
def test_parse_settings_accepts_current_and_legacy_keys(legacy_key, key, text, expected):
    config = build_gan_config("default", parse_settings([f"{key}={text}"]))
    assert getattr(config, key) == expected
    assert build_gan_config("default", parse_settings([f"{legacy_key}={text}"])) == config


def test_parse_settings_keeps_last_value_in_either_spelling():
    assert parse_settings(["learning_rate=0.1", "RATE=0.2"]) == {"learning_rate": 0.2}


def test_build_gan_config_overrides_preset_with_legacy_key():
    assert build_gan_config("paper", {"rate": 0.1}).learning_rate == 0.1


def test_build_gan_config_replaces_preset_epochs_with_steps():
    assert build_gan_config("paper", {"steps": 5}).epochs is None


def test_paper_preset_has_published_hyperparameters():
    config = build_gan_config("paper")
    assert config.image_size == (1024, 512)
    assert config.epochs == 200
    assert config.cycle_loss_weight == 10
    assert config.background_loss_weight == 0.2
    assert config.l2_loss_weight == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lambda=1", "unknown key 'lambda'"),
        ("window=50", "crop_size: should be a multiple of 4, got 50"),
        ("size=64", "image_size: should be a list"),
        ("rate", "KEY=VALUE"),
        ("rate=", "learning_rate: should be a valid number"),
    ],
)
def test_build_gan_config_rejects_invalid_setting(text, message):
    with pytest.raises(SitesynthError, match=message):
        build_gan_config("default", parse_settings([text]))


def test_legacy_keys_map_to_fields():
    assert dict(GanConfig.legacy_keys) == {legacy_key: key for legacy_key, key, *_ in SETTINGS}
