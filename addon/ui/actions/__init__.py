"""The implementation of the operators. Submodules need third-party libraries, so they are imported on first access."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import (
        dimension_drag,
        drawing,
        drawing_session,
        driving,
        editing,
        export,
        files,
        generation,
        installation,
        jobs,
        layout_meshes,
        lifting,
        populations,
        scene_setup,
        sun,
        training,
    )

__all__ = [
    "dimension_drag",
    "drawing",
    "drawing_session",
    "driving",
    "editing",
    "export",
    "files",
    "generation",
    "installation",
    "jobs",
    "layout_meshes",
    "lifting",
    "populations",
    "scene_setup",
    "sun",
    "training",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f".{name}", __name__)
