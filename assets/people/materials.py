"""Materials for skin, hair, clothing and accessories."""

import numpy as np

from ...common.arrays import Array, Vector
from ..colour import linear_to_srgb
from ..model import Material
from .fabric_textures import build_crease_texture, build_hair_texture

_HAIR_TEXTURE = build_hair_texture()[..., None]


def _build_matte_material(name: str, colour: Vector) -> Material:
    return Material(name, colour, roughness=0.9)


def _build_hair_material(colour: Vector) -> Material:
    return Material("hair", colour, roughness=0.8, texture=linear_to_srgb(_HAIR_TEXTURE * colour))


def _build_paint_map(brightness: Array) -> Array:
    """Build a `Material.paint_map` with full coverage from an (H, W) `brightness` map."""
    return np.stack([np.ones_like(brightness), brightness], axis=-1)


_TOP_CREASES = build_crease_texture(1, angles_deg=(20, 70, 125))
TOP = Material("top", roughness=0.9, paint_slot="main", paint_map=_build_paint_map(_TOP_CREASES))
TOP_TRIM = Material("top's trim", roughness=0.9, paint_slot="main", paint_map=_build_paint_map(0.55 * _TOP_CREASES))
LOWER_GARMENT = Material(
    "lower garment",
    roughness=0.9,
    paint_slot="second",
    paint_map=_build_paint_map(build_crease_texture(2, angles_deg=(-20, 25, 80))),
)

BLACK = _build_matte_material("black cloth", (0.012, 0.012, 0.014))
GREY = _build_matte_material("grey cloth", (0.13, 0.13, 0.135))
WHITE = _build_matte_material("white cloth", (0.7, 0.7, 0.68))
NAVY = _build_matte_material("navy cloth", (0.018, 0.03, 0.08))
RED = _build_matte_material("red cloth", (0.3, 0.022, 0.025))
KHAKI = _build_matte_material("khaki cloth", (0.27, 0.21, 0.125))
BLUE = _build_matte_material("blue cloth", (0.2, 0.32, 0.5))
BROWN_LEATHER = Material("brown leather", (0.075, 0.032, 0.015), roughness=0.55)
BLACK_LEATHER = Material("black leather", (0.01, 0.01, 0.011), roughness=0.45)
HELMET = Material("helmet", (0.6, 0.6, 0.6), roughness=0.35)

SKINS = tuple(
    Material("skin", colour, roughness=0.6)
    for colour in ((0.6, 0.37, 0.28), (0.5, 0.29, 0.195), (0.37, 0.2, 0.115), (0.2, 0.1, 0.055), (0.085, 0.042, 0.026))
)
"""Skin tones, from light to dark."""
_PINK_LIPS = _build_matte_material("lips", (0.36, 0.135, 0.115))
LIPS_BY_SKIN = dict(zip(SKINS, (_PINK_LIPS, _PINK_LIPS, SKINS[3], BROWN_LEATHER, BROWN_LEATHER), strict=True))
BLACK_HAIR = _build_hair_material((0.012, 0.01, 0.009))
BROWN_HAIR = _build_hair_material((0.04, 0.022, 0.013))
AUBURN_HAIR = _build_hair_material((0.12, 0.05, 0.02))
FAIR_HAIR = _build_hair_material((0.3, 0.205, 0.1))
GREY_HAIR = _build_hair_material((0.36, 0.35, 0.33))
EYEBROWS_BY_HAIR = {FAIR_HAIR: AUBURN_HAIR, GREY_HAIR: GREY}
"""Darker eyebrow materials for light hair. Other eyebrows use the hair material."""
