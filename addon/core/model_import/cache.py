"""A content-addressed cache of the arrays that Blender reads from model and HDRI files.

An entry is stored at `<cache>/<reader>/<source digest>/v<CACHE_FORMAT_VERSION>/<dependency digest>.npz`. The digests
identify the input and are part of the identity of stored datasets, so they do not depend on the cache format.
"""

import hashlib
import json
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....common.arrays import Array
from ....common.files import compute_file_digest, get_cache_directory, open_atomic
from .files import DependencyResolver

CACHE_FORMAT_VERSION = 5
"""Increment it whenever a reader returns different arrays or keys for the same file."""
_DIGEST_SALT = 1
"""Changing it, like any other change to the digests, prevents stored runs with imported models from resuming."""
_DIGEST_LENGTH = 24
_REFERENCES_KEY = "side_files"
"""The key of the dependency list, which is the same in all cache formats."""
_DAMAGED_ENTRY_ERRORS = (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile)

NamedArrays = Mapping[str, Array]


@dataclass(frozen=True)
class ImportRequest:
    """A file for Blender to read.

    Attributes:
        reader: "model" or "panorama".
        file: The path of the main file.
        arguments: Options of the reader. For "model", the name patterns of the actions to sample.
    """

    reader: str
    file: Path
    arguments: tuple[str, ...] = ()

    def find_cache_entry(self) -> Path | None:
        """Return the path of an intact entry in the current format for the same content, or None."""
        return self._find_valid_entry(self._compute_entry_directory().glob("*.npz"))

    def write_cache_entry(self, arrays: NamedArrays, resolver: DependencyResolver) -> Path:
        """Store `arrays` with the references that `resolver` has recorded, and return the entry's path."""
        path = self._compute_entry_directory() / f"{self._compute_dependency_digest(resolver.references)}.npz"
        with open_atomic(path) as file:
            np.savez(file, **{**arrays, _REFERENCES_KEY: np.array(resolver.references, str)})
        return path

    def compute_digest(self) -> str:
        """Return a digest of the content that is equal across releases and machines.

        It covers the file's dependencies only once the file has been imported, because the cache entry lists them.
        Without an entry in the current format, an earlier one serves for that. It may list fewer textures.
        """
        source_directory = self._compute_source_directory()
        entry_path = self.find_cache_entry() or self._find_valid_entry(source_directory.rglob("*.npz"))
        return source_directory.name + (entry_path.stem if entry_path else "")

    def _compute_source_directory(self) -> Path:
        key = [_DIGEST_SALT, self.arguments, self.file.suffix.lower(), compute_file_digest(self.file)]
        return get_cache_directory() / self.reader / _compute_json_digest(key)

    def _compute_entry_directory(self) -> Path:
        return self._compute_source_directory() / f"v{CACHE_FORMAT_VERSION}"

    def _compute_dependency_digest(self, references: Iterable[str]) -> str:
        paths = map(DependencyResolver(self.file).resolve, references)
        return _compute_json_digest([compute_file_digest(path) if path else None for path in paths])

    def _find_valid_entry(self, entry_paths: Iterable[Path]) -> Path | None:
        """Return the first entry whose checksums are correct and whose dependencies are unchanged."""
        for path in sorted(entry_paths):
            with suppress(*_DAMAGED_ENTRY_ERRORS):
                with zipfile.ZipFile(path) as archive:
                    if archive.testzip() is not None:
                        continue
                references = read_cache_entry(path, _REFERENCES_KEY)[_REFERENCES_KEY].tolist()
                if path.stem == self._compute_dependency_digest(references):
                    return path
        return None


def read_cache_entry(path: Path, *keys: str) -> NamedArrays:
    """Read the arrays with `keys` from a cache entry, or all arrays if there are no keys."""
    with np.load(path, allow_pickle=False) as arrays:
        return {key: arrays[key] for key in keys or arrays.files}


def _compute_json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:_DIGEST_LENGTH]
