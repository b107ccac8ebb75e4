"""Discovery and validation of model files, and resolution of the files that they reference."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from ....common.errors import SitesynthError

MODEL_SUFFIXES = (".glb", ".gltf", ".obj", ".fbx", ".stl", ".ply", ".usd", ".usda", ".usdc", ".usdz", ".blend")
SUFFIXES_WITHOUT_UP_AXIS = (".obj", ".stl", ".ply")
SUFFIXES_WITHOUT_UNIT = SUFFIXES_WITHOUT_UP_AXIS
MAX_MODEL_FILES = 5000
MAX_MODEL_FILE_BYTES = 2_000_000_000
_UNSUPPORTED_SUFFIX_PATTERN = re.compile(
    r"\.(dae|zae|kmz|3ds|max|skp|c4d|m[ab]|abc|lwo|x3d|wrl|3mf|off|ste?p|ige?s|ifc|3dm|sld(prt|asm))", re.IGNORECASE
)
_MAX_LISTED_FILES = 10
_MAX_INDEXED_FILES_PER_DIRECTORY = 20_000
_TEXTURE_DIRECTORY_PATTERN = re.compile("tex|material|image|maps", re.IGNORECASE)


def find_model_files(path: Path) -> list[Path]:
    """Return `[path]` for a file, or all model files under a directory in a platform-independent order."""
    if not path.is_dir():
        return [path]
    candidates = (file for file in _walk_files(path) if file.suffix.lower() in MODEL_SUFFIXES)
    model_files = list(islice(candidates, MAX_MODEL_FILES + 1))
    if not model_files:
        hint = describe_unsupported_files(path) or f"supported formats: {', '.join(MODEL_SUFFIXES)}"
        raise SitesynthError(f"{path}: no model files in the directory; {hint}")
    if len(model_files) > MAX_MODEL_FILES:
        raise SitesynthError(f"{path}: the directory exceeds the limit of {MAX_MODEL_FILES:,} model files")
    return model_files


def describe_unsupported_files(directory: Path) -> str:
    """Name the models under `directory` that exist only in an unsupported format, or return "" if there are none."""
    paths = list(_walk_files(directory))
    supported_stems = {path.with_suffix("") for path in paths if path.suffix.lower() in MODEL_SUFFIXES}
    names = [
        path.relative_to(directory).as_posix()
        for path in paths
        if _UNSUPPORTED_SUFFIX_PATTERN.fullmatch(path.suffix) and path.with_suffix("") not in supported_stems
    ]
    if not names:
        return ""
    remainder = f" and {len(names) - _MAX_LISTED_FILES} more" if len(names) > _MAX_LISTED_FILES else ""
    return (
        f"unsupported model formats are skipped: {', '.join(names[:_MAX_LISTED_FILES])}{remainder}; export them as one "
        f"of {', '.join(MODEL_SUFFIXES)}"
    )


def check_model_file(path: Path) -> None:
    """Raise SitesynthError if the suffix, file type or size is invalid. The content is not read."""
    if path.suffix.lower() not in MODEL_SUFFIXES:
        raise SitesynthError(f"unsupported model format '{path.suffix}'; export as one of {', '.join(MODEL_SUFFIXES)}")
    if not path.is_file():
        raise SitesynthError("not a regular file")
    size_bytes = path.stat().st_size
    if size_bytes == 0:
        raise SitesynthError("the file is empty")
    if size_bytes > MAX_MODEL_FILE_BYTES:
        raise SitesynthError(f"file size must be <= {MAX_MODEL_FILE_BYTES / 1e9:g} GB, got {size_bytes / 1e9:.1f} GB")


class DependencyResolver:
    """Locates the textures, buffers and libraries that a model file references.

    Attributes:
        references: Every reference passed to `resolve`, normalized, in order of first use.
    """

    def __init__(self, model_path: Path) -> None:
        self._directory = model_path.parent
        self.references: list[str] = []

    def resolve(self, reference: str) -> Path | None:
        """Return the file at `reference`, or else a nearby file with the same name in any letter case, or None.

        A URL or UNC path is never accessed. Only its file name is used.
        """
        reference = reference.replace("\\", "/")
        if Path(reference).is_relative_to(self._directory.parent):  # a relative reference stays valid after a move
            reference = Path(os.path.relpath(reference, self._directory)).as_posix()
        if reference not in self.references:
            self.references.append(reference)
        is_remote = "://" in reference or reference.startswith("//")
        path = self._directory / reference
        if not is_remote and os.path.isfile(path):  # noqa: PTH113 (Path.is_file can raise OSError)
            return path
        return self._nearby_files_by_name.get(reference.rpartition("/")[2].lower())

    @cached_property
    def _nearby_files_by_name(self) -> dict[str, Path]:
        """Files by lower-case name.

        In order of precedence: under the model's directory, under sibling texture directories, in the parent directory.
        """
        parent = self._directory.parent
        _, directory_names, file_names = next(os.walk(parent), ("", [], []))
        paths = list(islice(_walk_files(self._directory), _MAX_INDEXED_FILES_PER_DIRECTORY))
        for name in sorted(filter(_TEXTURE_DIRECTORY_PATTERN.search, directory_names)):
            paths += islice(_walk_files(parent / name), _MAX_INDEXED_FILES_PER_DIRECTORY)
        paths += [parent / name for name in sorted(file_names)]
        return {path.name.lower(): path for path in reversed(paths) if path.is_file()}


def _walk_files(directory: Path) -> Iterator[Path]:
    """Yield files recursively in sorted order, except hidden ones such as the "._" metadata files of macOS."""
    for parent, directory_names, file_names in os.walk(directory):
        directory_names[:] = sorted(name for name in directory_names if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(file_names) if not name.startswith("."))
