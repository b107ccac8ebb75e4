"""Geometric distractors: unlabelled primitives that serve as negatives. Each fits in a 1 m cube."""

from functools import partial

from .library import SHAPE_KIND, LibraryEntry
from .model import Material, Model
from .primitives import build_box, build_superellipsoid, lathe_profile

DISTRACTOR_MATERIAL = Material("surface", roughness=0.55, paint_slot="main")


def build_entries() -> dict[str, LibraryEntry]:
    shape_names = ("cone", "sphere", "cube", "cylinder")
    return {name: LibraryEntry(SHAPE_KIND, partial(_build_shape, name)) for name in shape_names}


def _build_shape(name: str) -> Model:
    if name == "cube":
        return build_box((0, 0, 0), (1, 1, 1), DISTRACTOR_MATERIAL).to_model()
    if name == "sphere":
        return build_superellipsoid((0, 0, 0), (1, 1, 1), DISTRACTOR_MATERIAL, sides=32).to_model()
    top_radius = 0.02 if name == "cone" else 0.4
    return lathe_profile((0, 0, 0), (0, 0, 1), [(0, 0.4), (1, top_radius)], DISTRACTOR_MATERIAL, sides=32).to_model()
