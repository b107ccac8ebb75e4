"""Face, hair, beard, glasses and hat meshes.

Surface coordinates are (azimuth in degrees, height in metres) on the head of the reference body.
"""

from dataclasses import dataclass
from functools import cache
from random import Random

import numpy as np

from ...common.arrays import Array
from ..mesh import Mesh, X, Y, Z, join_meshes
from ..model import Material
from ..primitives import build_superellipsoid, build_tube
from .body import parameterize_head
from .materials import BLACK, BLACK_LEATHER, LIPS_BY_SKIN, WHITE
from .skeleton import CHEST, HEAD, REFERENCE_HEIGHT_M, Rig, blend_skin_weights
from .surfaces import build_grid_surface

_EYE_COORDINATES = (22, 1.636)
_NOSE_COORDINATES = (0, 1.599)
_EAR_POSITION = (0.002, 0.077, 1.624)
_LEFT_AZIMUTHS_DEG = np.array([0, 18, 36, 50, 62, 76, 88, 104, 122, 142, 162, 180])
_AZIMUTHS_DEG = np.concatenate([_LEFT_AZIMUTHS_DEG, 360 - _LEFT_AZIMUTHS_DEG[-2:0:-1]])
_WIDEST_RING_HEIGHT_M = 1.656
"""The height from which hanging hair falls vertically."""

EdgeProfile = dict[float, float]
"""Maps azimuths, from 0 at the front to 180 at the back, to the height of a symmetric lower edge."""
_HAIRLINE: EdgeProfile = {
    0: 1.703,
    36: 1.705,
    50: 1.685,
    62: 1.655,
    76: 1.615,
    88: 1.648,
    104: 1.635,
    122: 1.55,
    142: 1.52,
}
_FRINGE_HAIRLINE: EdgeProfile = _HAIRLINE | {0: 1.676, 36: 1.68, 50: 1.672}
_PARTED_HAIRLINE: EdgeProfile = {0: 1.706, 18: 1.698, 36: 1.682, 50: 1.655}

_HAT_SHAPES: dict[str, tuple[EdgeProfile, float]] = {
    "beanie": ({0: 1.675, 90: 1.64, 180: 1.6}, 0.017),
    "cap": ({0: 1.678, 90: 1.66, 180: 1.645}, 0.013),
    "brimmed": ({0: 1.682, 180: 1.665}, 0.017),
    "helmet": ({0: 1.678, 90: 1.655, 180: 1.625}, 0.033),
    "full": ({0: 1.672, 50: 1.66, 62: 1.535, 180: 1.52}, 0.036),
}
"""The lower edge of each hat type, and its distance from the scalp in metres."""


@dataclass(frozen=True)
class Hairstyle:
    """The shape parameters of a hair mesh, in metres."""

    hairline: EdgeProfile
    thickness: float
    is_hanging: bool = False
    roughness: float = 0.002
    """The amplitude of random variations in thickness."""
    crown_height: float = REFERENCE_HEIGHT_M
    """The height above which the head is bald."""
    tail_path: tuple[tuple[float, float, float], ...] = ()
    """The (x, z, radius) points of a ponytail or a bun."""


HAIRSTYLES = {
    "cropped": Hairstyle(_HAIRLINE, 0.0075, roughness=0.0005),
    "short": Hairstyle(_HAIRLINE, 0.014, roughness=0.003),
    "fringe": Hairstyle(_FRINGE_HAIRLINE, 0.018, roughness=0.004),
    "curly": Hairstyle(_HAIRLINE, 0.032, roughness=0.007),
    "balding": Hairstyle(_HAIRLINE | {50: 1.7, 62: 1.7}, 0.006, crown_height=1.69),
    "bob": Hairstyle(_PARTED_HAIRLINE | {62: 1.56, 90: 1.535, 180: 1.53}, 0.018, is_hanging=True, roughness=0.003),
    "long": Hairstyle(
        _PARTED_HAIRLINE | {62: 1.51, 104: 1.48, 142: 1.38, 180: 1.36}, 0.015, is_hanging=True, roughness=0.003
    ),
    "ponytail": Hairstyle(
        _HAIRLINE,
        0.009,
        tail_path=((-0.08, 1.68, 0.016), (-0.12, 1.67, 0.022), (-0.138, 1.6, 0.03), (-0.135, 1.49, 0.01)),
    ),
    "bun": Hairstyle(
        _HAIRLINE,
        0.009,
        tail_path=((-0.07, 1.68, 0.025), (-0.1, 1.695, 0.042), (-0.125, 1.708, 0.037), (-0.14, 1.715, 0.015)),
    ),
}


def compute_face_landmarks() -> Array:
    """Compute the (5, 3) rest positions of the nose, left eye, right eye, left ear and right ear."""
    nose, eye = parameterize_head().evaluate(*np.transpose([_NOSE_COORDINATES, _EYE_COORDINATES]))
    return np.array([nose, eye, eye * (1, -1, 1), _EAR_POSITION, np.multiply(_EAR_POSITION, (1, -1, 1))])


@cache
def build_face(skin: Material, eyebrow_material: Material) -> Mesh:
    """Build the eyes, eyebrows, lips and ears in the rest pose."""
    head = parameterize_head()
    eyebrow_path = [(8, 1.652), (22, 1.656), (33, 1.655), (41, 1.65)]
    eyebrow = head.build_ribbon(eyebrow_path, (0.005, 0.0065, 0.005, 0.002), eyebrow_material, 0.002)
    lip_path = [(0, 1.566), (6, 1.566), (13, 1.566), (22, 1.567)]
    lips = head.build_ribbon(lip_path, (0.014, 0.014, 0.01, 0.002), LIPS_BY_SKIN[skin], 0.002)
    ear = build_superellipsoid((0, 0, 0), (0.032, 0.014, 0.06), skin, sides=8)
    ear = ear.rotate(Z, -22).rotate(Y, -12).translate(_EAR_POSITION)
    return join_meshes([_build_left_eye(), eyebrow, lips, ear]).add_mirror_image()


def build_hair(rig: Rig, style: Hairstyle, material: Material, is_under_hat: bool, rng: Random) -> Mesh:
    """Build the posed hair. Hanging hair is skinned to both the head and the chest."""
    crown_height = min(style.crown_height, 1.7) if is_under_hat else style.crown_height
    heights = _compute_grid_heights(style.hairline, crown_height, row_count=9)
    noise = np.array([rng.uniform(-1, 1) for _ in range(heights.size)]).reshape(heights.shape)
    thickness = min(style.thickness, 0.011) if is_under_hat else style.thickness
    offsets = thickness * np.interp(heights, (1.54, 1.7), (1 if style.is_hanging else 0.6, 1))
    offsets += style.roughness * (noise[0] if style.is_hanging else noise) * (heights < 1.745)
    offsets[0] = np.where(style.is_hanging & (heights[0] < 1.6), 0.6 * offsets[0], 0.001)
    if crown_height < REFERENCE_HEIGHT_M:
        offsets[-1] = 0
        offsets[:, heights[0] > crown_height - 0.002] = -0.003

    points = parameterize_head().evaluate(
        _AZIMUTHS_DEG, np.maximum(heights, _WIDEST_RING_HEIGHT_M) if style.is_hanging else heights, offsets
    )
    if style.is_hanging:
        drops = np.maximum(_WIDEST_RING_HEIGHT_M - heights, 0)
        points[..., Z] -= drops * (1 + 0.08 * noise[1])
        points[..., X] -= np.interp(drops, (0.08, 0.28), (0, 0.045))
        weights = blend_skin_weights(drops.ravel(), {0.08: HEAD, 0.26: CHEST})
        return build_grid_surface(rig.skin_points(points.reshape(-1, 3), weights).reshape(points.shape), material)
    mesh = build_grid_surface(points, material)
    if style.tail_path:
        x, z, radii = np.transpose(style.tail_path)
        mesh += build_tube(np.column_stack([x, np.zeros_like(x), z]), radii, material, sides=7)
    return rig.transform_mesh(HEAD, mesh)


def build_beard(material: Material) -> Mesh:
    """Build a beard and a moustache in the rest pose."""
    head = parameterize_head()
    azimuths = np.array([-80, -60, -46, -33, -22, -13, 0, 13, 22, 33, 46, 60, 80])
    top_heights = np.interp(abs(azimuths), (13, 33, 60, 80), (1.555, 1.574, 1.58, 1.62))
    heights = np.stack(np.broadcast_arrays(1.512, 1.521, 1.535, (top_heights + 1.535) / 2, top_heights))
    beard_grid = head.evaluate(azimuths, heights, np.array([[0.001], [0.006], [0.005], [0.004], [0.001]]))
    moustache_path = [(-28, 1.569), (-13, 1.578), (13, 1.578), (28, 1.569)]
    moustache = head.build_ribbon(moustache_path, 0.009, material, 0.003, subdivisions=2)
    return build_grid_surface(beard_grid, material, closed=False) + moustache


@cache
def build_glasses() -> Mesh:
    """Build dark glasses in the rest pose."""
    lens_xy = [(0.116, 0.008), (0.114, 0.032), (0.104, 0.062)]
    lens_heights = [(1.628, 1.618, 1.626), (1.648, 1.648, 1.648)]
    lens_grid = np.array([np.column_stack([lens_xy, heights]) for heights in lens_heights])
    frame_path = [(0.117, 0, 1.644), (0.105, 0.066, 1.644), (0.07, 0.077, 1.644), (0, 0.081, 1.644)]
    frame = build_tube(frame_path, 0.003, BLACK_LEATHER, sides=3)
    return (build_grid_surface(lens_grid, BLACK_LEATHER, closed=False) + frame).add_mirror_image()


@cache
def build_hat(hat_type: str, material: Material) -> Mesh:
    """Build a "beanie", "cap", "brimmed" hat, cycling "helmet" or "full"-face helmet in the rest pose."""
    head = parameterize_head()
    lower_edge, offset = _HAT_SHAPES[hat_type]
    heights = _compute_grid_heights(lower_edge, REFERENCE_HEIGHT_M, row_count=7)
    points = head.evaluate(_AZIMUTHS_DEG, heights, offset)
    if hat_type == "brimmed":
        points[..., Z] += np.interp(heights, (1.685, 1.72, 1.75), (0, 0.03, 0.005))
    inner_rim = head.evaluate(_AZIMUTHS_DEG, heights[0])
    mesh = build_grid_surface(np.concatenate([inner_rim[None], points]), material)

    cos, sin = np.cos(np.radians(_AZIMUTHS_DEG)), np.sin(np.radians(_AZIMUTHS_DEG))
    if hat_type == "brimmed":
        brim_edge = points[0] + 0.04 * np.column_stack([cos, sin, -0.3 * cos])
        mesh += build_grid_surface(np.stack([brim_edge, points[0]]), material)
    elif hat_type == "full":
        shield_offsets = np.array([[0.012], [0.034], [0.04], [0.04], [0.03]])
        shield = head.evaluate(np.linspace(-66, 66, 9), _WIDEST_RING_HEIGHT_M, shield_offsets)
        shield[..., Z] = np.array([[1.5], [1.535], [1.59], [1.64], [1.68]])
        mesh += build_grid_surface(shield[:3], material, closed=False)  # chin guard
        mesh += build_grid_surface(shield[2:], BLACK_LEATHER, closed=False)  # visor
    elif hat_type == "cap":
        front_columns = np.arange(-4, 5)
        peak_base = points[0, front_columns]
        peak_offsets = np.sqrt(cos[front_columns, None] - 0.46) * (0.095, 0, -0.016)
        mesh += build_grid_surface(np.stack([peak_base + peak_offsets, peak_base]), material, closed=False)
    return mesh


@cache
def _build_left_eye() -> Mesh:
    head = parameterize_head()
    azimuth, height = _EYE_COORDINATES
    sclera = head.build_ribbon(
        [(azimuth + offset, height) for offset in (-9, 0, 10)], (0.002, 0.008, 0.002), WHITE, 0.001
    )
    iris = head.build_ribbon([(azimuth + offset, height) for offset in (-5, 0, 5)], (0.007, 0.01, 0.007), BLACK, 0.002)
    eyelid_path = [(12, height + 0.001), (azimuth, height + 0.005), (33, height + 0.001)]
    return join_meshes([sclera, iris, head.build_ribbon(eyelid_path, 0.003, BLACK, 0.002)])


def _compute_grid_heights(lower_edge: EdgeProfile, crown_height: float, row_count: int) -> Array:
    """Compute (row_count, azimuth_count) heights from `lower_edge` to `crown_height`, denser near the crown."""
    key_azimuths = sorted(lower_edge)
    edge_heights = np.interp(
        np.minimum(_AZIMUTHS_DEG, 360 - _AZIMUTHS_DEG), key_azimuths, [lower_edge[azimuth] for azimuth in key_azimuths]
    )
    fractions = np.append([1, 0.93], np.linspace(1, 0, row_count - 1)[1:] ** 1.6 * 0.93)
    return crown_height - np.maximum(crown_height - edge_heights, 0.001) * fractions[:, None]
