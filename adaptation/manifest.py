"""The identity of an adapter training run: its configuration, and digests of its data."""

from pathlib import Path
from typing import Any

from ..common.cli import logger
from ..common.files import compute_fingerprint
from ..common.run_directory import RunManifest, read_manifest
from ..common.training.checkpoint import CHECKPOINT_FILENAME
from .config import GanConfig
from .data.domains import TrainingData

MANIFEST_FILENAME = "adaptation-run.json"
SETTINGS_KEY = "job"

_LEGACY_REAL_DIGEST_KEY = "real data"
_LEGACY_KEYS = {
    **GanConfig.legacy_keys,
    "synthetic data": "synthetic_patch_digest",
    _LEGACY_REAL_DIGEST_KEY: "real_patch_digest",
}


def build_training_manifest(data: TrainingData, config: GanConfig, output_directory: Path) -> RunManifest:
    """Build the manifest of a run. It has no paths, so the datasets may be moved before the run is resumed."""
    path = output_directory / MANIFEST_FILENAME
    settings = config.model_dump() | {"categories": data.categories}
    added_digests: dict[str, Any] = {}
    for domain in (data.synthetic, data.real):
        settings[f"{domain.name}_patch_digest"] = domain.compute_patch_digest()
        added_digests[f"{domain.name}_frame_digest"] = domain.frame_digest
        if config.image_size:  # whole-frame training also samples the frames that the digests do not cover
            frame_paths = list(dict.fromkeys(frame.path for frame in domain.frames))
            added_digests[f"{domain.name}_file_digest"] = compute_fingerprint(frame_paths)

    saved_digest = _read_legacy_footage_digest(path) if data.real.source.is_footage else None
    if saved_digest not in (None, settings["real_patch_digest"]):
        logger.warning(
            "%s: the frames differ from those that sitesynth 0.5.0 read for this run. Resuming, because that release "
            "ordered and decoded footage differently.",
            data.real.source.path,
        )
        settings["real_patch_digest"] = saved_digest
    return RunManifest(
        path,
        settings | added_digests,
        defaults=GanConfig.get_defaults() | added_digests,  # release 0.5.0 stored only the patch digests
        legacy_keys=_LEGACY_KEYS,
        settings_key=SETTINGS_KEY,
    )


def _read_legacy_footage_digest(manifest_path: Path) -> int | None:
    """Return the digest of the real domain if the manifest is that of a run that release 0.5.0 left incomplete."""
    if not manifest_path.with_name(CHECKPOINT_FILENAME).exists():
        return None
    saved_settings = (read_manifest(manifest_path) or {}).get(SETTINGS_KEY)
    return saved_settings.get(_LEGACY_REAL_DIGEST_KEY) if isinstance(saved_settings, dict) else None
