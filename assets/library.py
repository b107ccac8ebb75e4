"""The registry of models available to a scene, keyed by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ..common.arrays import Array
from ..common.categories import CATEGORY_IDS, CATEGORY_SYNONYMS, sort_categories
from . import textures
from .model import Model
from .sloped_model import fit_to_slope
from .walk_pose import WalkPose

_POSED_MODEL_CACHE_SIZE = 512
"""More than the people of one frame, whose meshes are read several times."""
SHAPE_KIND = "shape"
"""The kind of geometric distractors, which are scaled to arbitrary sizes and never labelled."""
CLUTTER_KIND = "clutter"
"""The kind of distractors that keep their real-world size."""
UNKNOWN_KIND = "unknown"
"""The kind of an imported model that is no person or road vehicle, until the user sets its category."""


def is_category(kind: str) -> bool:
    """Return whether the models of `kind` can be labelled."""
    return kind not in (SHAPE_KIND, CLUTTER_KIND, UNKNOWN_KIND)


def is_custom_category(kind: str) -> bool:
    return is_category(kind) and kind not in CATEGORY_IDS


class PosedModel(NamedTuple):
    """A person whose mesh differs from the library's.

    Attributes:
        name: The name of the model.
        pose: Requires `LibraryEntry.build_posed`. None keeps the model's own pose.
        slope: The rise of the ground under the feet per unit of x and of y, in model space.
    """

    name: str
    pose: WalkPose | None
    slope: tuple[float, float] = (0.0, 0.0)


ModelKey: TypeAlias = str | PosedModel


@dataclass(frozen=True)
class LibraryEntry:
    """The metadata of a model, and the function that builds it."""

    kind: str
    """A category name, `SHAPE_KIND`, `CLUTTER_KIND` or `UNKNOWN_KIND`."""
    build: Callable[[], Model]
    groups: tuple[str, ...] = ()
    """Selectors that match this model and others, such as its family or pose."""
    build_posed: Callable[[WalkPose], Model] | None = None
    """For a person who can walk. All its results have the same triangles and materials."""


class AssetLibrary:
    """A collection of named models, each built on first access and then cached."""

    def __init__(self, entries: Mapping[str, LibraryEntry]) -> None:
        self.entries = dict(entries)
        self.custom_textures = np.empty((0, textures.TEXTURE_SIZE_PX, textures.TEXTURE_SIZE_PX, 3), np.uint8)
        self._model_cache: dict[str, Model] = {}
        self._get_posed_model = lru_cache(_POSED_MODEL_CACHE_SIZE)(self._build_posed_model)

    def __getitem__(self, key: ModelKey) -> Model:
        if isinstance(key, PosedModel):
            return self._get_posed_model(key)
        if key not in self._model_cache:
            self._model_cache[key] = self.entries[key].build()
        return self._model_cache[key]

    @cached_property
    def textures(self) -> Array:
        """The (n, size, size, 3) sRGB textures: the built-in bank followed by `custom_textures`."""
        return np.concatenate([textures.build_texture_bank(), self.custom_textures])

    def resolve_name(self, name: str) -> str:
        """Return the name of the model or group that `name` refers to: "lorry-3" for "truck-3", unless that exists."""
        family, separator, variant = name.partition("-")
        synonym = CATEGORY_SYNONYMS.get(family, family) + separator + variant
        return synonym if name not in self.entries and synonym in self.entries else name

    def list_categories(self) -> list[str]:
        """Return the categories that have models, in order of id."""
        return sort_categories(entry.kind for entry in self.entries.values() if is_category(entry.kind))

    def list_names(self, *kinds: str) -> list[str]:
        """Return the names of the models of any of `kinds`, in library order."""
        return [name for name, entry in self.entries.items() if entry.kind in kinds]

    def build_selector_index(self, kind: str) -> dict[str, list[str]]:
        """Map each model name and group of `kind` to the names of the models that it selects.

        A group takes precedence over a model of the same name, so "sedan" selects the whole family.
        """
        names_by_group: dict[str, list[str]] = {}
        for name in self.list_names(kind):
            for group in self.entries[name].groups:
                names_by_group.setdefault(group, []).append(name)
        return {name: [name] for name in self.list_names(kind)} | names_by_group

    def _build_posed_model(self, key: PosedModel) -> Model:
        if key.pose is None:
            model = self[key.name]
        else:
            build_posed = self.entries[key.name].build_posed
            assert build_posed
            model = build_posed(key.pose)
        return fit_to_slope(model, key.slope) if any(key.slope) else model


def build_variant_entries(kind: str, name: str, count: int, build: Callable[[int], Model]) -> dict[str, LibraryEntry]:
    """Build `count` entries in the group `name`, keyed "name", "name-2", "name-3" and so on.

    `build` is called with the 1-based variant number.
    """
    entries = {}
    for variant in range(1, count + 1):
        entry_name = name if variant == 1 else f"{name}-{variant}"
        entries[entry_name] = LibraryEntry(kind, partial(build, variant), (name,))
    return entries
