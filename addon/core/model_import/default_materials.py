"""Position-based materials for models that have none, such as STL files."""

from typing import NamedTuple

import numpy as np

from ....assets.mesh import Mesh, X, Y, Z, normalize_vectors, select_above, select_below, select_between
from ....assets.model import Material
from ....assets.vehicles.materials import ALLOY, BLACK_GLOSS, HEAD_LAMP, PAINT, TAIL_LAMP, TRIM, TYRE
from ....common.arrays import Array, Points3D
from .surface_samples import compute_area_vectors
from .wheels import compute_wheel_distances


class _WindowBand(NamedTuple):
    """The extent of the windows, in fractions of the vehicle's height and of its length from the front."""

    bottom: float
    top: float
    length: float


_TOP = Material("top", roughness=0.8, paint_slot="main")
_TROUSERS = Material("trousers", roughness=0.8, paint_slot="second")
_SKIN = Material("skin", (0.45, 0.27, 0.18), roughness=0.6)
_HAIR = Material("hair", (0.03, 0.02, 0.012), roughness=0.7)
_WINDOW_BANDS = {
    "car": _WindowBand(0.66, 0.93, 1.0),
    "van": _WindowBand(0.58, 0.84, 0.36),
    "lorry": _WindowBand(0.5, 0.72, 0.16),
    "bus": _WindowBand(0.45, 0.8, 1.0),
}
_RIM_RADIUS_FRACTION = 0.75
_MAX_SIDE_NORMAL_Z = 0.95
_MAX_HEAD_LAMP_HEIGHT_M = 0.85
_TAIL_LAMP_RISE_M = 0.12
_LAMP_HALF_HEIGHT_M = 0.06


def assign_default_materials(vertices: Points3D, normals: Points3D, triangles: Array, category: str) -> Mesh:
    """Build a mesh with the typical materials of `category`, from geometry in model space."""
    size = np.ptp(vertices, axis=0)
    mesh = Mesh.from_triangles(vertices[triangles], normals[triangles], PAINT)
    if category == "person":
        return _assign_person_materials(mesh, height=size[Z])

    wheel_distances = compute_wheel_distances(vertices, triangles)
    rims = mesh[wheel_distances < _RIM_RADIUS_FRACTION].with_material(ALLOY)
    tyres = mesh[np.isfinite(wheel_distances) & (wheel_distances >= _RIM_RADIUS_FRACTION)].with_material(TYRE)
    wheels = rims + tyres
    body = mesh[np.isinf(wheel_distances)]
    if category in _WINDOW_BANDS:
        body = _assign_windows_and_lamps(body, size, _WINDOW_BANDS[category])
    return body + wheels


def _assign_person_materials(mesh: Mesh, height: float) -> Mesh:
    return (
        mesh.with_material(_TOP)
        .assign_material(_TROUSERS, select_below(Z, 0.5 * height))
        .assign_material(TRIM, select_below(Z, 0.05 * height))
        .assign_material(_SKIN, select_above(Z, 0.85 * height))
        .assign_material(_HAIR, select_above(Z, 0.95 * height))
    )


def _assign_windows_and_lamps(body: Mesh, size: Array, windows: _WindowBand) -> Mesh:
    """Assign glass and lamps on the non-horizontal faces of a vehicle of (length, width, height) `size`."""
    length, width, height = size
    is_side = abs(normalize_vectors(compute_area_vectors(body.positions))[:, Z]) < _MAX_SIDE_NORMAL_Z
    sides = body[is_side].assign_material(
        BLACK_GLOSS,
        *select_between(Z, windows.bottom * height, windows.top * height),
        select_above(X, (0.5 - windows.length) * length),
    )
    head_lamp_z = min(0.46 * height, _MAX_HEAD_LAMP_HEIGHT_M)
    for material, end_selector, lamp_z in (
        (HEAD_LAMP, select_above(X, length / 2 - 0.4), head_lamp_z),
        (TAIL_LAMP, select_below(X, 0.3 - length / 2), head_lamp_z + _TAIL_LAMP_RISE_M),
    ):
        height_selectors = select_between(Z, lamp_z - _LAMP_HALF_HEIGHT_M, lamp_z + _LAMP_HALF_HEIGHT_M)
        for side_selector in (select_above(Y, 0.24 * width), select_below(Y, -0.24 * width)):
            sides = sides.assign_material(material, end_selector, side_selector, *height_selectors)
    return sides + body[~is_side]
