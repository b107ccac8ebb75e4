"""Output directories of resumable runs: locks, the run manifest and the resume check."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from .errors import OutputConflictError, SitesynthError
from .files import remove_path_directories, remove_temporary_files, write_json

MANIFEST_FORMAT = 1
DATASET_MANIFEST_NAME = "run.json"
WORK_DIRECTORY_NAME = ".sitesynth"
DIGEST_LENGTH = 16
MAX_REPORTED_VALUE_LENGTH = 80

_SYSTEM_FILE_NAMES = frozenset({"Thumbs.db", "desktop.ini", "lost+found"})
# Release 0.5.0 stored a digest of the package version under this key. The version is not part of a run's identity.
_VERSION_KEY = "sitesynth"


@contextmanager
def lock_run_directory(directory: Path, manifest_name: str) -> Iterator[None]:
    """Create `directory`, lock it exclusively, and remove the temporary files of killed processes.

    Raises:
        SitesynthError: If another process holds the lock, or if the directory has files but not `manifest_name`.
    """
    _check_directory_usable(directory, manifest_name)
    with _acquire_lock(directory / ".lock", directory):
        remove_temporary_files(directory)
        yield


@contextmanager
def lock_shard(directory: Path, shard_name: str) -> Iterator[Path]:
    """Lock one shard of a dataset directory, and yield an empty temporary directory for it on the same file system.

    Different shards may write to `directory` concurrently.

    Raises:
        SitesynthError: If another process holds the shard's lock, or if the directory has files but no run.json.
    """
    _check_directory_usable(directory, DATASET_MANIFEST_NAME)
    temporary_directory = directory / WORK_DIRECTORY_NAME / shard_name
    with _acquire_lock(directory / WORK_DIRECTORY_NAME / f"{shard_name}.lock", directory):
        shutil.rmtree(temporary_directory, ignore_errors=True)  # a killed process may have left files
        temporary_directory.mkdir(exist_ok=True)
        try:
            yield temporary_directory
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)


@contextmanager
def lock_output_file(path: Path) -> Iterator[None]:
    """Create the parent of `path`, and hold a lock file beside it. Raise SitesynthError if another process does."""
    lock_path = path.parent / f".{path.name}.lock"
    with _acquire_lock(lock_path, path):
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, filelock removes it
                lock_path.unlink()


def lock_shared_files(directory: Path) -> BaseFileLock:
    """Return the blocking lock to hold while writing files that all shards of a dataset directory share."""
    return FileLock(directory / WORK_DIRECTORY_NAME / "folder.lock")


def _check_directory_usable(directory: Path, manifest_name: str) -> None:
    if not directory.exists() or (directory / manifest_name).exists():
        return
    if not directory.is_dir():
        raise SitesynthError(f"{directory}: the output must be a directory, but it is a file")
    names = (path.name for path in directory.iterdir())
    has_files = any(not name.startswith(".") and name not in _SYSTEM_FILE_NAMES for name in names)
    # Another shard may have written the manifest while the directory was listed.
    if has_files and not (directory / manifest_name).exists():
        raise OutputConflictError(f"{directory}: the directory contains other files; choose a new or empty directory")


@contextmanager
def _acquire_lock(lock_path: Path, output_path: Path) -> Iterator[None]:
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_path).acquire(blocking=False)
    except Timeout:
        raise SitesynthError(f"{output_path}: locked by another sitesynth process") from None
    with lock:
        yield


def read_manifest(path: Path, max_format: int = MANIFEST_FORMAT) -> dict[str, Any] | None:
    """Return the content of a run manifest, or None if there is none.

    Raises:
        SitesynthError: If the file is damaged, or its format is newer than `max_format`.
    """
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise build_damaged_manifest_error(path) from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise build_damaged_manifest_error(path)
    if content["format"] > max_format:
        raise SitesynthError(f"{path}: written by a newer sitesynth, in format {content['format']}; upgrade sitesynth")
    return content


def build_damaged_manifest_error(path: Path) -> SitesynthError:
    return SitesynthError(f"{path}: damaged, or not written by sitesynth; choose a new output directory")


def get_setting_digests(content: Mapping[str, Any]) -> dict[str, str]:
    """Return the digests in the content of a manifest. They are equal for all shards of a run, across releases."""
    return {key: digest for key, digest in content.get("digests", {}).items() if key != _VERSION_KEY}


@dataclass(frozen=True)
class RunManifest:
    """The identity of a requested run, and the JSON file that stores it.

    Users share the file, so it has no absolute path; see `remove_path_directories`.

    Attributes:
        path: The manifest file, in the output directory.
        settings: The JSON-compatible values that must be unchanged for the run to resume.
        defaults: The values to assume for settings that an older manifest lacks; None for any not listed. It is nested
            like `settings`, with one table standing for all entries of a list of tables.
        legacy_keys: Maps the top-level keys of earlier releases to those of `settings`.
        use_digests: Store and compare a digest of each setting, as datasets do. A digest depends on key order.
        readable_settings: With `use_digests`, the form of the settings to store for users and to quote in errors, for
            example with paths where `settings` has digests of file content.
        settings_key: The key of the settings in the file.
        format_version: The format that is written, and the newest that is read.
    """

    path: Path
    settings: Mapping[str, Any]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    legacy_keys: Mapping[str, str] = field(default_factory=dict)
    use_digests: bool = False
    readable_settings: Mapping[str, Any] | None = None
    settings_key: str = "settings"
    format_version: int = MANIFEST_FORMAT

    def write(self, details: Mapping[str, Any] | None = None, temporary_directory: Path | None = None) -> None:
        """Write the manifest. `details` are further top-level entries, which are not part of the run's identity."""
        settings = self._serialize_settings()
        content: dict[str, Any] = {"format": self.format_version}
        if self.use_digests:
            if "seed" in settings:
                content["seed"] = settings["seed"]
            if self.readable_settings is not None:
                content[self.settings_key] = self.readable_settings
            content |= details or {}
            content["digests"] = {key: _compute_digest(value) for key, value in settings.items()}
        else:
            content |= {self.settings_key: remove_path_directories(settings, add_digest=True), **(details or {})}
        content = remove_path_directories(_round_trip_json(content))
        write_json(self.path, content, indent=1, temporary_directory=temporary_directory)

    def check_resumable(self, hint: str = "") -> dict[str, Any] | None:
        """Compare the settings with the saved manifest. Return its content, or None if there is none.

        Raises:
            SitesynthError: If the manifest is damaged or a setting differs. `hint` is appended in the latter case.
        """
        content = read_manifest(self.path, self.format_version)
        if content is None:
            return None
        if differences := self.find_differences(content):
            remedy = f"Choose a new output directory, or use the settings in {self.path.name}"
            if hint:
                remedy += f"; {hint}"
            raise OutputConflictError(f"cannot resume {self.path.parent}: {'; '.join(differences)}. {remedy}")
        return content

    def find_differences(self, content: Mapping[str, Any]) -> list[str]:
        """Describe each setting that differs from `content`, the content of a saved manifest."""
        saved_table = content.get("digests" if self.use_digests else self.settings_key)
        if not isinstance(saved_table, dict):
            raise build_damaged_manifest_error(self.path)
        saved = {self.legacy_keys.get(key, key): value for key, value in saved_table.items()}
        defaults = _round_trip_json(self.defaults)
        differences: list[str] = []
        for key, value in self._serialize_settings().items():
            default = defaults.get(key)
            if self.use_digests and key in saved:
                differences += self._compare_digest(key, value, saved[key], default, content)
            else:
                # Earlier releases stored absolute paths, so both values are converted.
                value, saved_value = remove_path_directories([value, saved.get(key, default)], add_digest=True)
                differences += _compare_values(key, value, saved_value, default)
        return differences

    def _serialize_settings(self) -> dict[str, Any]:
        return {key: value for key, value in _round_trip_json(self.settings).items() if key != _VERSION_KEY}

    def _compare_digest(
        self, key: str, value: Any, saved_digest: str, default: Any, content: Mapping[str, Any]
    ) -> list[str]:
        readable_saved = content.get(self.settings_key)
        saved_values = {**content, **(readable_saved if isinstance(readable_saved, dict) else {})}
        saved_value = saved_values.get(key)
        if saved_digest in (_compute_digest(value), _compute_digest(_drop_added_defaults(value, saved_value, default))):
            return []
        differences = []
        if self.readable_settings is not None and key in self.readable_settings:
            value, saved_value = remove_path_directories([_round_trip_json(self.readable_settings[key]), saved_value])
            differences = _compare_values(key, value, saved_value, default)
        elif _compute_digest(saved_value) == saved_digest:
            differences = _compare_values(key, value, saved_value, default)
        return differences or [f"{key} differs from the saved run, in its value or in the content of its files"]


@contextmanager
def open_run_directory(
    manifest: RunManifest, has_results: Callable[[], bool], *, details: Mapping[str, Any] | None = None, hint: str = ""
) -> Iterator[None]:
    """Lock the directory of `manifest`, and start or resume the run in it.

    Args:
        manifest: The requested run.
        has_results: Whether the directory has anything to resume; called under the lock. Until it does, the manifest
            is replaced, so that a corrected command can reuse the directory.
        details: See `RunManifest.write`.
        hint: See `RunManifest.check_resumable`.
    """
    with lock_run_directory(manifest.path.parent, manifest.path.name):
        if has_results():
            manifest.check_resumable(hint)
        else:
            read_manifest(manifest.path, manifest.format_version)  # never replace a file that is not a manifest
            manifest.write(details)
        yield


def _compare_values(name: str, value: Any, saved_value: Any, default: Any) -> list[str]:
    """Describe the differences between two JSON values, by dotted key. List indices start at 1."""
    differences = []
    if isinstance(value, dict) and isinstance(saved_value, dict):
        defaults = default if isinstance(default, dict) else {}
        for key in value | saved_value:
            saved_item = saved_value.get(key, defaults.get(key))
            differences += _compare_values(f"{name}.{key}", value.get(key), saved_item, defaults.get(key))
    elif _is_table_list_pair(value, saved_value):
        for index, (item, saved_item) in enumerate(zip(value, saved_value, strict=True), 1):
            differences += _compare_values(f"{name}.{index}", item, saved_item, default)
    elif value != saved_value:
        differences.append(f"{name} is {_format_value(value)}, but the saved run used {_format_value(saved_value)}")
    return differences


def _drop_added_defaults(value: Any, saved_value: Any, default: Any) -> Any:
    """Remove from `value` the nested settings that `saved_value` lacks and that have their default value."""
    if not isinstance(default, dict):
        return value
    if _is_table_list_pair(value, saved_value):
        return [_drop_added_defaults(*items, default) for items in zip(value, saved_value, strict=True)]
    if not (isinstance(value, dict) and isinstance(saved_value, dict)):
        return value
    return {
        key: _drop_added_defaults(item, saved_value.get(key), default.get(key))
        for key, item in value.items()
        if key in saved_value or key not in default or item != default[key]
    }


def _is_table_list_pair(first: Any, second: Any) -> bool:
    if not (isinstance(first, list) and isinstance(second, list) and len(first) == len(second)):
        return False
    return all(isinstance(item, dict) for item in first + second)


def _format_value(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_REPORTED_VALUE_LENGTH else f"{text[:MAX_REPORTED_VALUE_LENGTH]}..."


def _round_trip_json(value: Any) -> Any:
    """Convert tuples to lists and mappings to dictionaries, as they are read from a manifest."""
    return json.loads(json.dumps(value, default=dict))


def _compute_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:DIGEST_LENGTH]
