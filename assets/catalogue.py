"""The library of built-in models."""

from dataclasses import replace
from functools import cache

from . import clutter, distractors
from .library import AssetLibrary, LibraryEntry
from .people import pedestrians
from .vehicles import bicycles, buses, cars, lorries, motorcycles


def build_builtin_library() -> AssetLibrary:
    return AssetLibrary(_build_builtin_entries())


@cache
def _build_builtin_entries() -> dict[str, LibraryEntry]:
    """Collect the entries of all generators. Builders are memoized, so all libraries in a process share the models."""
    generator_modules = (cars, pedestrians, lorries, buses, motorcycles, bicycles, distractors, clutter)
    return {
        name: replace(entry, build=cache(entry.build))
        for module in generator_modules
        for name, entry in module.build_entries().items()
    }
