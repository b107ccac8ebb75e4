"""Conversion of `[[layout.meshes]]` to faces, obstacles and the terrain."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np
import shapely

from .....common.arrays import Array
from .....common.errors import SitesynthError, prefix_errors
from ...config.field_types import MAX_COORDINATE_M
from ...config.schema import LayoutMeshConfig
from ...geometry import polygons
from .faces import FaceKind, MeshFace
from .mesh_files import read_mesh_file
from .obstacles import GROUND_TOLERANCE_M, MAX_STEP_HEIGHT_M, Obstacle, build_mesh_obstacles, build_terrain_obstacles
from .terrain import Terrain
from .triangles import compute_area_normals, compute_normals, is_walkable_slope

MAX_TRIANGLE_COUNT = 500_000
"""Of all layout meshes together."""
MIN_WALKABLE_HEIGHT_M = -50
"""The tracer keeps its probe copies of the models below this."""
_MIN_TRIANGLE_AREA_M2 = 5e-9
_PROJECTION_PLANES = np.eye(3)[[[1, 2], [0, 2], [0, 1]]]
"""(3, 2, 3) the two axes that are perpendicular to x, to y and to z."""
_FACE_MARGIN_M = 1e-3
_MIN_SKIRT_SEGMENT_M = 0.25
_MAX_SKIRT_SEGMENT_COUNT = 4000
_GROUND_TEST_GRID_SIZE = 48
_MIN_WALKABLE_FRACTION = 0.7
_MIN_GROUND_AREA_M2 = 2.0


class MeshGeometry:
    """The geometry of all layout meshes. It does not depend on the camera, and its parts are built on first use.

    Attributes:
        terrain: The surface of the walkable meshes.
    """

    def __init__(self, configs: Sequence[LayoutMeshConfig]) -> None:
        self._configs = configs
        meshes: list[Array] = []
        for number, config in enumerate(configs, 1):
            with prefix_errors(format_mesh_key(number, config)):
                meshes.append(_load_triangles(config, sum(map(len, meshes))))
        self._meshes = meshes
        self.terrain = Terrain([mesh for config, mesh in self._iter_meshes() if config.walkable])

    @cached_property
    def faces(self) -> list[MeshFace]:
        """Without the triangles of an obstacle that lie on or below the terrain."""
        faces = []
        for config, triangles in self._iter_meshes():
            if config.walkable:
                is_ground = is_walkable_slope(compute_normals(triangles))
                faces += [_build_face("ground", triangles[is_ground], 2)] if is_ground.any() else []
                faces += _split_by_direction(triangles[~is_ground])
            else:
                faces += _split_by_direction(triangles[self._compute_clearances(triangles).max(1) > GROUND_TOLERANCE_M])
        return [*faces, *_split_by_direction(_build_skirt(self.terrain))]

    @cached_property
    def obstacles(self) -> list[Obstacle]:
        obstacles = []
        for config, triangles in self._iter_meshes():
            if config.walkable:
                obstacles += build_terrain_obstacles(self.terrain, triangles)
            else:
                clearances = self._compute_clearances(triangles)
                is_above_ground = clearances.max(axis=1) > GROUND_TOLERANCE_M
                obstacles += build_mesh_obstacles(triangles[is_above_ground], clearances[is_above_ground].min(axis=1))
        return obstacles

    @cached_property
    def unmarked_ground(self) -> dict[str, shapely.Polygon]:
        """The bounding rectangle of each mesh that resembles ground but is not walkable, by its key in the scene."""
        return {
            format_mesh_key(number, config): shapely.box(*mesh.min(axis=(0, 1))[:2], *mesh.max(axis=(0, 1))[:2])
            for number, (config, mesh) in enumerate(zip(self._configs, self._meshes, strict=True), 1)
            if not config.walkable and resembles_ground(mesh)
        }

    def _iter_meshes(self) -> Iterator[tuple[LayoutMeshConfig, Array]]:
        return ((config, mesh) for config, mesh in zip(self._configs, self._meshes, strict=True) if len(mesh))

    def _compute_clearances(self, triangles: Array) -> Array:
        """Compute the (T, 3) height of each corner above the terrain."""
        return triangles[..., 2] - self.terrain.compute_heights(triangles[..., :2])


def load_mesh_geometry(configs: Sequence[LayoutMeshConfig]) -> MeshGeometry:
    """Return the geometry of `configs`. It is cached, since the panel rebuilds the layout after every edit."""
    file_versions = tuple(config.path.stat().st_mtime_ns for config in configs if config.path)
    return _load_mesh_geometry(tuple(configs), file_versions)


def format_mesh_key(number: int, config: LayoutMeshConfig) -> str:
    return f"layout.meshes.{number} ({config.name})" if config.name else f"layout.meshes.{number}"


def resembles_ground(triangles: Array) -> bool:
    """Check whether (T, 3, 3) triangles are mostly walkable from above, not level with z = 0, and a step from it."""
    triangles = _drop_degenerate_triangles(triangles)
    plan_areas = abs(compute_area_normals(triangles)[:, 2])
    if plan_areas @ is_walkable_slope(compute_normals(triangles)) <= plan_areas.sum() / 2:
        return False  # spares foliage the ray casting
    lower, upper = triangles[..., :2].min(axis=(0, 1)), triangles[..., :2].max(axis=(0, 1))
    fractions = (np.mgrid[:_GROUND_TEST_GRID_SIZE, :_GROUND_TEST_GRID_SIZE].T + 0.5) / _GROUND_TEST_GRID_SIZE
    surface = Terrain([triangles]).sample_surface(lower + fractions * (upper - lower))
    is_walkable = surface.is_on_mesh & is_walkable_slope(surface.normals)
    heights = surface.heights[is_walkable]
    return bool(
        is_walkable.mean() * np.prod(upper - lower) >= _MIN_GROUND_AREA_M2
        and len(heights) >= _MIN_WALKABLE_FRACTION * surface.is_on_mesh.sum()
        and abs(heights).max() > GROUND_TOLERANCE_M
        and heights.min() <= MAX_STEP_HEIGHT_M
    )


@lru_cache(maxsize=2)
def _load_mesh_geometry(configs: tuple[LayoutMeshConfig, ...], file_versions: tuple[int, ...]) -> MeshGeometry:
    return MeshGeometry(configs)


def _load_triangles(config: LayoutMeshConfig, previous_count: int) -> Array:
    """Load and validate the (T, 3, 3) triangles of a mesh that follows meshes of `previous_count` triangles."""
    triangles = read_mesh_file(config.path) if config.path else np.array(config.vertices)[np.array(config.triangles)]
    check_triangle_count(previous_count + len(triangles))
    if not (max_coordinate := abs(triangles).max()) <= MAX_COORDINATE_M:
        raise SitesynthError(
            f"vertices must be within {MAX_COORDINATE_M} m of the origin, got {max_coordinate:g}; check the unit"
        )
    if config.walkable and (min_height := triangles[..., 2].min()) < MIN_WALKABLE_HEIGHT_M:
        raise SitesynthError(f"a walkable mesh must stay above z = {MIN_WALKABLE_HEIGHT_M} m, got {min_height:g}")
    return _drop_degenerate_triangles(triangles)


def check_triangle_count(triangle_count: int) -> None:
    if triangle_count > MAX_TRIANGLE_COUNT:
        raise SitesynthError(
            f"the layout meshes must have at most {MAX_TRIANGLE_COUNT:,} triangles in total, "
            f"got {triangle_count:,}; decimate them"
        )


def _drop_degenerate_triangles(triangles: Array) -> Array:
    return triangles[np.linalg.norm(compute_area_normals(triangles), axis=1) > _MIN_TRIANGLE_AREA_M2]


def _split_by_direction(triangles: Array) -> list[MeshFace]:
    """Group triangles into up to six faces, by the signed axis that is nearest to their normal."""
    normals = compute_area_normals(triangles)
    directions = np.hstack([normals, -normals]).argmax(axis=1)
    return [
        _build_face("roof" if direction % 3 == 2 else "wall", triangles[directions == direction], direction % 3)
        for direction in np.unique(directions)
    ]


def _build_face(kind: FaceKind, triangles: Array, axis_index: int) -> MeshFace:
    """Build a face whose texture is projected onto `triangles` along the world axis `axis_index`."""
    axes = _PROJECTION_PLANES[axis_index]
    lower, upper = axes @ triangles.min(axis=(0, 1)), axes @ triangles.max(axis=(0, 1))
    return MeshFace(kind, np.zeros(3), axes, shapely.box(*lower - _FACE_MARGIN_M, *upper + _FACE_MARGIN_M), triangles)


def _build_skirt(terrain: Terrain) -> Array:
    """Build (T, 3, 3) vertical triangles that close the gap between the plane z = 0 and the meshes that replace it."""
    area = terrain.sunken_area
    segment_length = max(_MIN_SKIRT_SEGMENT_M, area.length / _MAX_SKIRT_SEGMENT_COUNT)
    triangles = [np.empty((0, 3, 3))]
    for polygon in polygons.extract_polygons(area.segmentize(segment_length)):
        for ring in shapely.get_rings(polygon):
            rim = terrain.to_world(shapely.get_coordinates(ring))
            base = rim * (1, 1, 0)
            triangles += [np.stack([rim[:-1], rim[1:], base[1:]], 1), np.stack([rim[:-1], base[1:], base[:-1]], 1)]
    return _drop_degenerate_triangles(np.concatenate(triangles))
