"""Random sampling of a person's skin, hair, clothing and accessories."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import TypeVar

from ..model import Material
from . import materials
from .clothes import (
    ABOVE_KNEE_HEIGHT_M,
    ANKLE_HEIGHT_M,
    HIP_HEIGHT_M,
    LONG_SLEEVE_HEIGHT_M,
    LOW_NECKLINE_HEIGHT_M,
    NECKLINE_HEIGHT_M,
    ROLLED_SLEEVE_HEIGHT_M,
    SEAT_HEIGHT_M,
    SHOE_HEIGHT_M,
    SHORT_SLEEVE_HEIGHT_M,
    SLEEVELESS_HEIGHT_M,
    WAISTLINE_HEIGHT_M,
    Garment,
)
from .extremities import ShoeMaterials
from .physique import Physique

T = TypeVar("T")

_JACKET = Garment(materials.TOP, NECKLINE_HEIGHT_M, SEAT_HEIGHT_M, LONG_SLEEVE_HEIGHT_M, thickness=0.014, looseness=0.9)
_TOPS = {
    "T-shirt": Garment(
        materials.TOP, NECKLINE_HEIGHT_M, HIP_HEIGHT_M, SHORT_SLEEVE_HEIGHT_M, thickness=0.007, looseness=0.8
    ),
    "shirt": Garment(
        materials.TOP, NECKLINE_HEIGHT_M, WAISTLINE_HEIGHT_M, ROLLED_SLEEVE_HEIGHT_M, thickness=0.005, looseness=0.7
    ),
    "jumper": Garment(
        materials.TOP, NECKLINE_HEIGHT_M, HIP_HEIGHT_M, LONG_SLEEVE_HEIGHT_M, thickness=0.009, looseness=0.6
    ),
    "hoodie": replace(_JACKET, hem_height=HIP_HEIGHT_M, thickness=0.012),
    "jacket": _JACKET,
    "open jacket": replace(_JACKET, opening_half_width=0.045),
    "padded jacket": replace(_JACKET, thickness=0.024, is_quilted=True),
    "parka": replace(_JACKET, hem_height=0.75, thickness=0.019, flare=0.02),
    "coat": replace(_JACKET, hem_height=ABOVE_KNEE_HEIGHT_M, looseness=1.0, flare=0.03),
    "dress": Garment(materials.TOP, LOW_NECKLINE_HEIGHT_M, 0.52, 1.325, looseness=0.15, flare=0.06),
}
_LOWER_GARMENTS = {
    "trousers": Garment(materials.LOWER_GARMENT, WAISTLINE_HEIGHT_M, SHOE_HEIGHT_M, looseness=0.85),
    "slim trousers": Garment(materials.LOWER_GARMENT, WAISTLINE_HEIGHT_M, ANKLE_HEIGHT_M, looseness=0.3),
    "shorts": Garment(materials.LOWER_GARMENT, WAISTLINE_HEIGHT_M, ABOVE_KNEE_HEIGHT_M, thickness=0.006, looseness=1.0),
    "skirt": Garment(materials.LOWER_GARMENT, WAISTLINE_HEIGHT_M, 0.58, looseness=0.2, flare=0.02),
    "long skirt": Garment(materials.LOWER_GARMENT, WAISTLINE_HEIGHT_M, 0.33, looseness=0.2, flare=0.05),
    "tights": Garment(materials.LOWER_GARMENT, WAISTLINE_HEIGHT_M, 0.0, thickness=0.001, looseness=0.0),
}
_BELT = Garment(materials.BLACK_LEATHER, WAISTLINE_HEIGHT_M, 0.98, thickness=0.008, looseness=0.6)
_BOOTS = Garment(materials.BLACK_LEATHER, top_height=0.37, hem_height=0.0, thickness=0.008, looseness=0.35)
_WARM_WEATHER_TOPS = ("T-shirt", "shirt", "dress")
_SKIN_WEIGHTS = dict(zip(materials.SKINS, (4, 4, 2, 1, 1), strict=True))
_CLOTH_WEIGHTS = {
    materials.BLACK: 5,
    materials.GREY: 2,
    materials.NAVY: 2,
    materials.RED: 1,
    materials.KHAKI: 1,
    materials.BLUE: 1,
    materials.WHITE: 1,
}
_SPORTS_SHOE_WEIGHTS = {
    ShoeMaterials(materials.WHITE, materials.WHITE): 2,
    ShoeMaterials(materials.GREY, materials.WHITE): 1,
    ShoeMaterials(materials.BLACK, materials.WHITE): 1,
    ShoeMaterials(materials.NAVY, materials.WHITE): 1,
}
_SHOE_WEIGHTS = _SPORTS_SHOE_WEIGHTS | {
    ShoeMaterials(materials.BLACK_LEATHER, materials.BLACK): 5,
    ShoeMaterials(materials.BROWN_LEATHER, materials.BLACK): 2,
    ShoeMaterials(materials.KHAKI, materials.BROWN_LEATHER): 1,
}


@dataclass(frozen=True)
class PersonAppearance:
    """The materials, garments and accessories of one person. None means that an accessory is absent."""

    skin: Material
    hair: Material
    hairstyle: str
    top_type: str
    garments: tuple[Garment, ...]
    """Ordered from the innermost to the outermost."""
    shoes: ShoeMaterials
    has_beard: bool
    has_glasses: bool
    hat_type: str | None
    hat_material: Material
    scarf_material: Material | None
    bag_type: str | None
    bag_material: Material


def sample_person_appearance(rng: Random, physique: Physique, activity: str) -> PersonAppearance:
    """Sample an appearance that suits `physique` and `activity`, which is a key of `POSE_FUNCTIONS` or "riding"."""
    is_child = physique.age == "child"
    skin = _sample_weighted(rng, _SKIN_WEIGHTS)
    top_type = _sample_top_type(rng, physique, activity)
    shoes = _sample_weighted(rng, _SPORTS_SHOE_WEIGHTS if activity == "running" or is_child else _SHOE_WEIGHTS)
    return PersonAppearance(
        skin=skin,
        hair=_sample_hair_material(rng, physique, skin),
        hairstyle=_sample_hairstyle(rng, physique),
        top_type=top_type,
        garments=_sample_garments(rng, physique, activity, top_type, shoes),
        shoes=shoes,
        has_beard=not is_child and not physique.is_female and rng.random() < 0.22,
        has_glasses=not is_child and rng.random() < 0.12,
        hat_type=_sample_hat_type(rng, physique, top_type),
        hat_material=_sample_weighted(rng, _CLOTH_WEIGHTS),
        scarf_material=_sample_scarf_material(rng, top_type),
        bag_type=_sample_bag_type(rng, physique, activity),
        bag_material=_sample_weighted(rng, _CLOTH_WEIGHTS | {materials.BROWN_LEATHER: 3}),
    )


def _sample_weighted(rng: Random, weights: Mapping[T, float]) -> T:
    return rng.choices(list(weights), list(weights.values()))[0]


def _sample_top_type(rng: Random, physique: Physique, activity: str) -> str:
    if activity == "running":
        return _sample_weighted(rng, {"T-shirt": 3, "jumper": 1, "hoodie": 1})
    weights = {
        "T-shirt": 3,
        "shirt": 1.2,
        "jumper": 2,
        "hoodie": 2,
        "jacket": 3,
        "open jacket": 3,
        "padded jacket": 1.5,
    }
    if physique.age == "elderly":
        del weights["T-shirt"], weights["hoodie"]
    if activity not in ("riding", "bending"):
        weights["parka"] = 1.5
        if physique.age != "child":
            weights["coat"] = 3 if physique.is_female else 1
        if physique.is_female:
            weights["dress"] = 2.5
    return _sample_weighted(rng, weights)


def _sample_lower_garment(rng: Random, physique: Physique, activity: str, top_type: str) -> Garment:
    weights: dict[str, float] = {"trousers": 6, "slim trousers": 2}
    if physique.is_adult_female:
        weights = {"trousers": 2, "slim trousers": 5}
    if top_type == "T-shirt":
        weights["shorts"] = 20 if activity == "running" else 5
    if top_type == "coat" and physique.is_female:
        weights["tights"] = 3
    if physique.is_female and _TOPS[top_type].flare is None and activity not in ("riding", "bending", "running"):
        weights |= {"skirt": 2, "long skirt": 1.2}
    return _LOWER_GARMENTS[_sample_weighted(rng, weights)]


def _sample_garments(
    rng: Random, physique: Physique, activity: str, top_type: str, shoes: ShoeMaterials
) -> tuple[Garment, ...]:
    """Sample all layers of clothing, ordered from the innermost to the outermost."""
    top = _TOPS[top_type]
    lower_garment = _sample_lower_garment(rng, physique, activity, top_type)
    garments = [top] if top_type == "dress" else [lower_garment, top]
    if top.opening_half_width:
        undershirt_material = _sample_weighted(rng, _CLOTH_WEIGHTS | {materials.WHITE: 5})
        garments.insert(1, replace(_TOPS["T-shirt"], material=undershirt_material, looseness=0.2))
    if garments[0].flare is not None and rng.random() < 0.4:
        garments.insert(0, replace(_LOWER_GARMENTS["tights"], material=materials.BLACK))
    if top_type == "shirt":
        garments.insert(-1, _BELT)
    elif top_type in ("jacket", "padded jacket", "hoodie", "jumper", "T-shirt") and rng.random() < 0.3:
        yoke = replace(top, hem_height=1.29, thickness=top.thickness + 0.001)
        stripe = replace(yoke, top_height=1.33, hem_height=1.245, sleeve_height=SLEEVELESS_HEIGHT_M)
        garments.append(replace(rng.choice((yoke, stripe)), material=_sample_weighted(rng, _CLOTH_WEIGHTS)))
    elif (
        physique.is_adult_female
        and lower_garment.looseness < 0.5
        and top.flare is not None
        and shoes not in _SPORTS_SHOE_WEIGHTS
    ):
        garments.insert(-1, replace(_BOOTS, material=shoes.upper))
    looseness_scale = (0.75 if physique.is_adult_female else 1) * rng.uniform(0.75, 1.2)
    return tuple(replace(garment, looseness=garment.looseness * looseness_scale) for garment in garments)


def _sample_hair_material(rng: Random, physique: Physique, skin: Material) -> Material:
    weights: dict[Material, float] = {materials.BLACK_HAIR: 3, materials.BROWN_HAIR: 1}
    if skin in materials.SKINS[:2]:  # the two lightest skin tones
        weights |= {materials.BROWN_HAIR: 4, materials.AUBURN_HAIR: 1.5, materials.FAIR_HAIR: 2}
    weights[materials.GREY_HAIR] = {"child": 0, "adult": 0.4, "elderly": 25}[physique.age]
    return _sample_weighted(rng, weights)


def _sample_hairstyle(rng: Random, physique: Physique) -> str:
    if physique.is_female:
        weights = {"long": 4, "bob": 3, "ponytail": 2.5, "bun": 1.5, "curly": 1}
        if physique.age == "elderly":
            del weights["long"], weights["ponytail"]
    else:
        balding_weight = {"child": 0, "adult": 1, "elderly": 8}[physique.age]
        weights = {"cropped": 2, "short": 5, "fringe": 2.5, "curly": 0.5, "balding": balding_weight}
    return _sample_weighted(rng, weights)


def _sample_hat_type(rng: Random, physique: Physique, top_type: str) -> str | None:
    weights = {None: 14, "cap": 1.3}
    if top_type not in _WARM_WEATHER_TOPS:
        weights["beanie"] = 1.6
    if physique.age == "elderly":
        weights["brimmed"] = 2
    return _sample_weighted(rng, weights)


def _sample_scarf_material(rng: Random, top_type: str) -> Material | None:
    if top_type in ("coat", "jacket", "open jacket") and rng.random() < 0.25:
        return _sample_weighted(rng, _CLOTH_WEIGHTS)
    return None


def _sample_bag_type(rng: Random, physique: Physique, activity: str) -> str | None:
    if activity in ("running", "bending"):
        return None
    weights = {None: 6, "backpack": 2.5}
    if physique.age != "child":
        weights |= {"shoulder bag": 3 if physique.is_female else 1, "hand bag": 1.2}
    return _sample_weighted(rng, weights)
