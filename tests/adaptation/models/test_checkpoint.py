"""Validation of adapter files."""

import pytest

pytest.importorskip("torch")

from sitesynth.adaptation.models.checkpoint import METADATA_KEY, read_gan_checkpoint
from sitesynth.common.errors import SitesynthError
from sitesynth.common.training.checkpoint import Checkpoint, write_checkpoint

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"format": "pt"}, "not a sitesynth adapter"),
        ({METADATA_KEY: '{"format": 3, "settings": {"future_key": 1}}'}, "newer sitesynth, in format 3"),
        ({METADATA_KEY: '{"format": 2, "settings": {}}'}, "invalid metadata: categories: missing"),
        ({METADATA_KEY: "{"}, "invalid metadata"),
    ],
)
def test_read_gan_checkpoint_rejects_unknown_metadata(tmp_path, metadata, message):
    write_checkpoint(Checkpoint({}, metadata), tmp_path / "adapter.safetensors")
    with pytest.raises(SitesynthError, match=f"adapter.safetensors: .*{message}"):
        read_gan_checkpoint(tmp_path)
