"""Unique library names for imported models."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ....common.errors import SitesynthError
from .name_matching import normalize_name

_GENERIC_NAME_PATTERN = re.compile(
    "((scene|model|mesh|meshe|untitled|export|object|source|src|asset|file|main|default|transformed|final|low|high|"
    "poly|lod|gltf|glb|obj|fbx|stl|ply|usd|blend|binary|draco|embedded)s? ?)+"
)
_MAX_PARENT_LEVELS = 3


def derive_model_title(path: Path) -> str:
    """Return the file's stem or, if it is generic like "scene", the nearest directory name that is not."""
    names = [path.stem, *(parent.name for parent in path.parents[:_MAX_PARENT_LEVELS] if parent.name)]
    return next((name for name in names if not _GENERIC_NAME_PATTERN.fullmatch(normalize_name(name))), path.stem)


def slugify_title(title: str) -> str:
    return "-".join(title.lower().split()) or "model"


def list_pose_names(name: str, pose_count: int) -> list[str]:
    """Return the library names of a model's poses: "name", "name-2", "name-3" and so on."""
    return [name, *(f"{name}-{pose_number}" for pose_number in range(2, pose_count + 1))]


class NameRegistry:
    """The names in use by models, poses and groups, which have one namespace."""

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self._reserved_names = set(reserved_names)

    def reserve_name(self, name: str, pose_count: int = 1) -> str:
        """Reserve the names of all poses and return `name`. Raise SitesynthError if any of them is in use."""
        if not self._is_available(name, pose_count):
            raise SitesynthError(f"name '{name}' is already used by another model or group")
        self._reserved_names.update(list_pose_names(name, pose_count))
        return name

    def generate_name(self, path: Path, pose_count: int) -> str:
        """Reserve and return the first available name that is derived from `path`."""
        name = next(name for name in _iter_candidate_names(path) if self._is_available(name, pose_count))
        return self.reserve_name(name, pose_count)

    def _is_available(self, name: str, pose_count: int) -> bool:
        return self._reserved_names.isdisjoint(list_pose_names(name, pose_count))


def _iter_candidate_names(path: Path) -> Iterator[str]:
    """Yield names such as "sedan", "sedan-obj", "sedan-obj2" and "sedan-obj3", without end."""
    name = slugify_title(derive_model_title(path))
    yield name
    name_with_format = f"{name}-{path.suffix[1:].lower()}"
    yield name_with_format
    for counter in itertools.count(2):
        yield f"{name_with_format}{counter}"
