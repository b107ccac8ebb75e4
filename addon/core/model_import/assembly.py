"""Merging of a file's mesh objects into one indexed mesh, without backdrops, helper parts and twin faces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ....assets.colour import linear_to_srgb
from ....common.arrays import Array, RgbImage
from ....common.errors import SitesynthError
from .cleanup import remove_helper_parts
from .material_features import is_transmissive
from .name_matching import GLASS_PATTERN, has_keyword
from .raw_model import MIN_OPAQUE_ALPHA, PbrMaterial, RawModel
from .surface_samples import SurfaceSamples
from .topology import hash_columns
from .twin_faces import remove_twin_faces

_MIN_EXTENT_RATIO = 1e-4
_MAX_SHEET_THICKNESS_RATIO = 0.02
_MAX_BACKDROP_PARTS = 6
_MAX_TRANSPARENT_FRACTION = 0.6


@dataclass(frozen=True, eq=False)
class MeshPart:
    """One object of a file as T unindexed triangles in P poses, in the file's coordinates.

    Attributes:
        positions: (P, T, 3, 3) corner positions.
        normals: (P, T, 3, 3) corner normals.
        uv: (T, 3, 2) texture coordinates.
        material_indices: (T,) indices into the file's materials.
        vertex_colours: (N, 3, 3) linear corner colours of the N triangles that have them.
        has_vertex_colours: (T,) mask of those triangles.
        attributes: The (T, 3, 2 or 4) corner values that the materials' graphs read, by name.
    """

    name: str
    positions: Array
    normals: Array
    uv: Array
    material_indices: Array
    vertex_colours: Array
    has_vertex_colours: Array
    attributes: dict[str, Array] = field(default_factory=dict)

    @property
    def triangle_count(self) -> int:
        return len(self.uv)


def assemble_raw_model(
    parts: Sequence[MeshPart],
    materials: list[PbrMaterial],
    pose_actions: list[str],
    bone_names: list[str],
    joint_positions: Array,
    notes: list[str],
) -> RawModel:
    """Merge `parts`, bake their vertex colours to textures, and weld duplicate vertices.

    The minimum corner of the rest pose moves to the origin. The other arguments are fields of `RawModel`.

    Raises:
        SitesynthError: If the geometry is empty, degenerate or not finite.
    """
    if not parts:
        raise SitesynthError("no visible triangles: the file is empty, damaged, or has only points and lines")
    if not all(np.isfinite(part.positions).all() for part in parts):
        raise SitesynthError("vertex coordinates must be finite, got NaN or infinity")
    if backdrops := _find_backdrops(parts):
        notes = [*notes, f"excluded as a backdrop: {', '.join(part.name for part in backdrops)}"]
        parts = [part for part in parts if part not in backdrops]

    positions = np.concatenate([part.positions for part in parts], axis=1).reshape(len(pose_actions), -1, 3)
    normals = np.concatenate([part.normals for part in parts], axis=1).reshape(len(pose_actions), -1, 3)
    materials, material_indices, uv = _merge_materials(parts, materials)
    extents = np.ptp(positions[0], axis=0)
    if np.median(extents) <= _MIN_EXTENT_RATIO * extents.max():
        raise SitesynthError("degenerate geometry: the model is a point or a line")

    origin = positions[0].min(axis=0)
    attributes = _merge_attributes(parts)
    corner_keys = _hash_corners(positions, normals, uv, attributes.values())
    _, unique_corners, vertex_indices = np.unique(corner_keys, return_index=True, return_inverse=True)
    raw_model = RawModel(
        vertices=(positions[:, unique_corners] - origin).astype(np.float32),
        normals=normals[:, unique_corners],
        uv=uv[unique_corners],
        triangles=vertex_indices.reshape(-1, 3).astype(np.int32),
        material_indices=material_indices.astype(np.int32),
        part_indices=np.repeat(np.arange(len(parts), dtype=np.int32), [part.triangle_count for part in parts]),
        joint_positions=joint_positions - origin,
        materials=materials,
        part_names=[part.name for part in parts],
        bone_names=bone_names,
        pose_actions=pose_actions,
        notes=notes,
        origin=origin,
        attributes={name: values[unique_corners] for name, values in attributes.items()},
    )
    return _repair_opacity(remove_twin_faces(remove_helper_parts(raw_model)))


def _merge_materials(
    parts: Sequence[MeshPart], file_materials: Sequence[PbrMaterial]
) -> tuple[list[PbrMaterial], Array, Array]:
    """Return the materials in use, (T,) indices into them, and (3 T, 2) texture coordinates.

    Triangles with vertex colours get a copy of their material, with the colours baked into its texture.
    """
    uv = np.nan_to_num(np.concatenate([part.uv for part in parts]), posinf=0, neginf=0)
    material_indices = np.concatenate([part.material_indices for part in parts])
    vertex_colours = np.concatenate([part.vertex_colours for part in parts])
    has_vertex_colours = np.concatenate([part.has_vertex_colours for part in parts])

    materials = list(file_materials)
    for index in np.unique(material_indices[has_vertex_colours]):
        mask = has_vertex_colours & (material_indices == index)
        texture, uv[mask] = _bake_vertex_colours(vertex_colours[mask[has_vertex_colours]])
        material_indices[mask] = len(materials)
        materials.append(replace(materials[index], texture=texture, opacity_texture=None))
    used_indices, material_indices = np.unique(material_indices, return_inverse=True)
    return [materials[index] for index in used_indices], material_indices, uv.reshape(-1, 2)


def _merge_attributes(parts: Sequence[MeshPart]) -> dict[str, Array]:
    """Return the (3 T, C) corner values of each attribute, which are 0 in the parts that lack it."""
    component_counts = {name: values.shape[2] for part in parts for name, values in part.attributes.items()}
    attributes = {}
    for name, count in component_counts.items():
        values = [part.attributes.get(name, np.zeros((part.triangle_count, 3, count), np.float32)) for part in parts]
        attributes[name] = np.concatenate(values).reshape(-1, count)
    return attributes


def _hash_corners(positions: Array, normals: Array, uv: Array, attributes: Iterable[Array]) -> Array:
    """Hash the quantized attributes of N corners to (N,) int64. Positions and normals are (P, N, 3)."""
    rest_positions = positions[0]
    max_extent = np.ptp(rest_positions, axis=0).max()
    scaled_positions = (rest_positions - rest_positions.min(axis=0)) / max_extent * 1e6
    # Corners that coincide at rest but separate in another pose must remain distinct vertices.
    last_pose_projection = positions[-1] @ (1, 2, 3)
    last_pose_projection *= 1e4 / max_extent
    keys = hash_columns([*scaled_positions.T, *(normals[0] * 1e3).T, *(uv * 1e6).T, last_pose_projection])
    for values in attributes:
        keys = hash_columns([keys >> 32, keys & 0xFFFFFFFF, *(values * 1e6).T])
    return keys


def _repair_opacity(raw_model: RawModel) -> RawModel:
    """Correct implausible opacity.

    Some exporters write alpha 0 for opaque materials, and some textures store gloss in their alpha channel.
    """
    materials = [material if material.alpha else _remove_alpha(material) for material in raw_model.materials]
    raw_model = replace(raw_model, materials=materials)
    transparent_fraction = np.mean(SurfaceSamples.from_raw_model(raw_model).alphas < MIN_OPAQUE_ALPHA)
    if transparent_fraction < _MAX_TRANSPARENT_FRACTION:
        return raw_model
    loss = f"its alpha is ignored, because {transparent_fraction:.0%} of the model's surface was transparent"
    for index, material in enumerate(materials):
        has_alpha = material.alpha < 1 or material.opacity_texture is not None
        is_glass = has_keyword(material.name, GLASS_PATTERN) or (material.graph and is_transmissive(material.graph))
        if has_alpha and not is_glass:
            materials[index] = replace(_remove_alpha(material), opacity_texture=None, losses=(*material.losses, loss))
    return replace(raw_model, materials=materials)


def _remove_alpha(material: PbrMaterial) -> PbrMaterial:
    return replace(material, alpha=1.0, graph=material.graph and material.graph.remove_alpha())


def _find_backdrops(parts: Sequence[MeshPart]) -> list[MeshPart]:
    """Return the widest parts, if each is a sheet that covers the other parts, or is low-poly and much larger."""
    lower_bounds = np.array([part.positions[0].min(axis=(0, 1)) for part in parts])
    upper_bounds = np.array([part.positions[0].max(axis=(0, 1)) for part in parts])
    extents = upper_bounds - lower_bounds
    triangle_counts = np.array([part.triangle_count for part in parts])
    order_by_area = np.argsort(-np.sort(extents)[:, 1:].prod(axis=1), kind="stable")
    for backdrop_count in range(min(_MAX_BACKDROP_PARTS, len(parts) - 1), 0, -1):
        candidates, remainder = order_by_area[:backdrop_count], order_by_area[backdrop_count:]
        model_extents = upper_bounds[remainder].max(axis=0) - lower_bounds[remainder].min(axis=0)
        if model_extents.min() <= _MAX_SHEET_THICKNESS_RATIO * model_extents.max():
            continue
        median_extents = np.median(extents[candidates], axis=1)
        is_sheet = extents[candidates].min(axis=1) < _MAX_SHEET_THICKNESS_RATIO * median_extents
        covers_model = (extents[candidates] >= model_extents).sum(axis=1) >= 2
        is_oversized = median_extents > 2 * model_extents.max()
        is_low_poly = triangle_counts[candidates] < triangle_counts[remainder].sum() / 2
        if ((is_sheet & covers_model) | (is_oversized & is_low_poly)).all():
            return [parts[index] for index in candidates]
    return []


def _bake_vertex_colours(colours: Array) -> tuple[RgbImage, Array]:
    """Convert (N, 3, 3) linear corner colours to a texture and (N, 3, 2) texture coordinates.

    Each distinct triangle gets a 2 x 2 tile, and spans three of its texel centres. The fourth texel is extrapolated,
    so that bilinear filtering reproduces barycentric interpolation.
    """
    a, b, c = colours.swapaxes(0, 1)
    tiles = linear_to_srgb(np.stack([a, b, c, b + c - a], axis=1)).reshape(-1, 12)
    _, unique_tiles, tile_indices = np.unique(tiles.view("V12").ravel(), return_index=True, return_inverse=True)
    grid_size = int(np.ceil(np.sqrt(len(unique_tiles))))
    texture_size = 2 * grid_size
    tile_grid = np.resize(tiles[unique_tiles], (grid_size, grid_size, 2, 2, 3))
    texture = tile_grid.swapaxes(1, 2).reshape(texture_size, texture_size, 3)
    tile_origins = 2 * np.stack([tile_indices % grid_size, tile_indices // grid_size], axis=1)
    texel_centres = tile_origins[:, None] + [(0.5, 0.5), (1.5, 0.5), (0.5, 1.5)]
    return texture, texel_centres / texture_size
