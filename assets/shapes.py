"""Solids defined by bounds or by side-view outlines, mesh repetition, and pseudo-text."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import Array
from .mesh import Mesh
from .model import Material
from .primitives import build_box, loft_rings

Interval = tuple[float | Array, float | Array]

_UNIT_CUBE = build_box((0.5, 0.5, 0.5), (1, 1, 1), Material("cube"))
_GLYPH_STROKES = np.array(
    [(0, 1, 0, 5), (2.4, 3.4, 0, 5), (1.2, 2.2, 0, 5), (0, 3.4, 0, 1), (0, 3.4, 2, 3), (0, 3.4, 4, 5)]
)
"""The (left, right, bottom, top) of each stroke, in fifths of the glyph height."""
_GLYPHS = ("0145", "0135", "035", "0345", "045", "014", "2", "03", "25", "013", "015", "235", "")
"""The stroke indices of each glyph, as digits. The last glyph is a space."""


def build_block(x: Interval, y: Interval, z: Interval, material: Material) -> Mesh:
    """Build an axis-aligned box from a pair of bounds per axis, in either order.

    Array bounds are broadcast against each other, and yield one box per element.
    """
    bounds = np.sort(np.stack(np.broadcast_arrays(*x, *y, *z), axis=-1).reshape(-1, 1, 1, 3, 2))
    positions = bounds[..., 0] + _UNIT_CUBE.positions * (bounds[..., 1] - bounds[..., 0])
    return Mesh.from_triangles(
        positions.reshape(-1, 3, 3), np.tile(_UNIT_CUBE.corners[..., 3:], (len(bounds), 1, 1)), material
    )


def span_around(centre: float | Array, size: float) -> Interval:
    """Return the interval of length `size` centred on `centre`."""
    return centre - size / 2, centre + size / 2


def extrude_outline(
    outline: Sequence[tuple[float, float]] | Array, y_range: tuple[float, float], material: Material
) -> Mesh:
    """Extrude an (x, z) polygon over `y_range`. The polygon must be star-shaped about the mean of its vertices."""
    return loft_rings(np.array([[(x, y, z) for x, z in outline] for y in y_range], float), material)


def loft_superellipses(sections: ArrayLike, material: Material, squareness: float = 0.3) -> Mesh:
    """Loft a smooth body that is symmetric about y = 0.

    Each row of `sections` is (x0, z0, x1, z1, width): the end points of a cross-section in side view, and its extent
    in y. Cross-sections are ellipses, which approach rectangles as `squareness` goes from 0 to 1.
    """
    smoothed_sections = smooth_path(sections)
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    circle = np.array([np.cos(angles), np.sin(angles)]).round(9)
    u, v = np.sign(circle) * abs(circle) ** (1 - squareness) / 2
    x, z = (smoothed_sections[:, [axis]] * (0.5 - u) + smoothed_sections[:, [axis + 2]] * (0.5 + u) for axis in (0, 1))
    return loft_rings(np.stack([x, smoothed_sections[:, [4]] * v, z], axis=-1), material)


def smooth_path(path: ArrayLike) -> Array:
    """Apply one iteration of Chaikin's corner cutting to an (n, d) polyline, keeping its end points."""
    points = np.asarray(path, float)
    cut_points = np.stack([0.75 * points[:-1] + 0.25 * points[1:], 0.25 * points[:-1] + 0.75 * points[1:]], axis=1)
    return np.concatenate([points[:1], cut_points.reshape(-1, points.shape[1])[1:-1], points[-1:]])


def repeat_mesh(mesh: Mesh, x: ArrayLike = 0, y: ArrayLike = 0, z: ArrayLike = 0) -> Mesh:
    """Copy `mesh` to each offset (x, y, z). The three coordinates are broadcast against each other."""
    offsets = np.stack(np.broadcast_arrays(x, y, z, 0, 0, 0), axis=-1).reshape(-1, 1, 1, 6)
    return Mesh((mesh.corners + offsets).reshape(-1, 3, 6), np.tile(mesh.materials, len(offsets)))


def build_lettering(rng: np.random.Generator, width: float, height: float, material: Material) -> Mesh:
    """Build a line of random glyphs that resemble capital letters, centred on the origin and facing +X."""
    glyph_count = max(round(width / height / 0.9), 2)
    glyphs = [_GLYPHS[index] for index in (0, *rng.integers(len(_GLYPHS), size=glyph_count - 1))]
    glyph_indices, stroke_indices = np.array(
        [(index, int(stroke)) for index, glyph in enumerate(glyphs) for stroke in glyph]
    ).T
    left, right, bottom, top = _GLYPH_STROKES[stroke_indices].T
    glyph_y = (glyph_indices / glyph_count - 0.5) * width
    unit_width = width / glyph_count / 4.5
    # Vertical strokes are offset to avoid z-fighting with the horizontal strokes that they cross.
    front_x = np.where(top - bottom > 1, 0.003, 0.0)
    y_range = (glyph_y + left * unit_width, glyph_y + right * unit_width)
    z_range = ((bottom / 5 - 0.5) * height, (top / 5 - 0.5) * height)
    return extract_front_faces(build_block((-1, front_x), y_range, z_range, material))


def extract_front_faces(boxes: Mesh) -> Mesh:
    """Keep only the triangles of axis-aligned `boxes` that face +X."""
    normal_x = boxes.corners[:, 0, 3]
    return boxes[normal_x > 0.5]
