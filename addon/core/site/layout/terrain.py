"""The surface on which objects stand: the top of the walkable meshes, and elsewhere the plane z = 0."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely.geometry.base import BaseGeometry

from .....common.arrays import Array, Mask, Points2D, Points3D
from ...config.schema import GroundShapeConfig
from ...geometry import ground_plane, polygons
from ...geometry.camera import Camera
from ...geometry.fisheye_ground import clip_to_ground
from .ray_caster import TriangleRayCaster
from .triangles import compute_area_normals, find_boundary_edges, is_walkable_slope

_UP = np.array([0.0, 0.0, 1.0])
_MIN_SUNKEN_DEPTH_M = 0.005
_MAX_SUNKEN_PROBE_COUNT = 20_000
"""The number of triangles at which a mesh is tested for a surface below z = 0."""
_CORNER_INSET_FRACTION = 0.02
_OUTLINE_INSET_M = 1e-3
"""Keeps the boundary of the sunken area on its meshes, so that it has their heights."""
_MIN_PLAN_AREA_M2 = 1e-10
_RAYS_PER_IMAGE_SIDE = 100
"""The density of the rays along the edges of a back-projected polygon."""
_MAX_RAYS_PER_EDGE = 400
_SHAPE_TOLERANCE_M = 0.01


class SurfaceSamples(NamedTuple):
    """The terrain at (..., 2) points."""

    heights: Array
    normals: Array
    """(..., 3) upward unit normals."""
    is_on_mesh: Mask

    @property
    def gradients(self) -> Array:
        """(..., 2) the rise per metre along x and y, or zero where the surface is too steep to stand on."""
        is_walkable = is_walkable_slope(self.normals)[..., None]
        return -self.normals[..., :2] / np.where(is_walkable, self.normals[..., 2:], np.inf)


class Terrain:
    """A height field, made of the (T, 3, 3) triangles of each walkable mesh. Without any, it is the plane z = 0.

    Attributes:
        is_flat: Whether there is no walkable mesh.
        sunken_area: The outline of the meshes whose top reaches below z = 0. They replace the plane there.
    """

    def __init__(self, meshes: Sequence[Array] = ()) -> None:
        self.is_flat = not meshes
        self._caster = TriangleRayCaster(np.concatenate(meshes)) if meshes else None
        self._max_height = max((mesh[..., 2].max() for mesh in meshes), default=0.0)
        outlines = [self._compute_outline(mesh) for mesh in meshes if self._is_sunken(mesh)]
        self.sunken_area = shapely.union_all(outlines).buffer(-_OUTLINE_INSET_M, join_style="mitre")
        shapely.prepare(self.sunken_area)

    def sample_surface(self, points: ArrayLike) -> SurfaceSamples:
        """Sample the top surface at (..., 2) points."""
        flat_points, shape = np.reshape(points, (-1, 2)), np.shape(points)[:-1]
        heights, normals = np.zeros(len(flat_points)), np.tile(_UP, (len(flat_points), 1))
        is_on_mesh = np.zeros(len(flat_points), bool)
        if self._caster:
            origin_height = self._max_height + 1
            hits = self._caster.cast_rays(np.insert(flat_points.astype(float), 2, origin_height, axis=1), -normals)
            is_on_mesh = hits.is_hit
            heights[is_on_mesh] = origin_height - hits.distances[is_on_mesh]
            mesh_normals = self._caster.normals[hits.triangle_indices[is_on_mesh]]
            normals[is_on_mesh] = mesh_normals * np.copysign(1, mesh_normals[:, 2:])
        return SurfaceSamples(heights.reshape(shape), normals.reshape(*shape, 3), is_on_mesh.reshape(shape))

    def compute_heights(self, points: ArrayLike) -> Array:
        """Compute the (...) z of the surface at (..., 2) points."""
        return np.zeros(np.shape(points)[:-1]) if self.is_flat else self.sample_surface(points).heights

    def to_world(self, points: ArrayLike) -> Points3D:
        """Convert (..., 2) points to (..., 3) points on the surface."""
        return np.concatenate([points, self.compute_heights(points)[..., None]], axis=-1)

    def mirror_points(self, points: Points3D, scale: float = 1.0) -> Points3D:
        """Mirror (N, 3) points in the tangent plane under their centre, with their distance from it times `scale`."""
        centre = points.mean(axis=0)[:2]
        surface = self.sample_surface(centre)
        clearances = (points - np.append(centre, surface.heights)) @ surface.normals
        return points - (1 + scale) * clearances[:, None] * surface.normals

    def compute_hit_distances(self, origins: Array, rays: Points3D) -> Array:
        """Compute the (N,) distances to the surface in multiples of (N, 3) `rays`, with infinity for a miss."""
        with np.errstate(divide="ignore", invalid="ignore"):
            plane_distances = -origins[..., 2] / rays[:, 2]
            x, y, _ = (origins + plane_distances[:, None] * rays).T
        plane_distances[~(plane_distances >= 0)] = np.inf
        if not self._caster:
            return plane_distances
        hits = self._caster.cast_rays(origins, rays)
        is_plane_replaced = hits.is_hit & shapely.contains_xy(self.sunken_area, x, y)
        return np.where(is_plane_replaced, hits.distances, np.minimum(hits.distances, plane_distances))

    def backproject_pixels(self, camera: Camera, pixels: Points2D) -> Points3D:
        """Back-project (N, 2) pixels to (N, 3) points on the surface. A pixel that does not show it gives NaN."""
        return self._intersect_rays(camera, camera.compute_rays(pixels))

    def backproject_points(self, camera: Camera, pixels: Points2D) -> Points2D:
        """Back-project (N, 2) pixels to the (N, 2) x and y of the surface.

        Raises:
            SitesynthError: If a pixel does not show the surface.
        """
        points = np.full(pixels.shape, np.nan) if self.is_flat else self.backproject_pixels(camera, pixels)[:, :2]
        if (is_miss := np.isnan(points[:, 0])).any():
            points[is_miss] = ground_plane.backproject_points(camera, pixels[is_miss])
        return points

    def locate_points(self, config: GroundShapeConfig, camera: Camera) -> Points2D:
        """Return the (N, 2) x and y of the vertices of a shape of the scene file."""
        if config.pixels:
            return self.backproject_points(camera, np.array(config.pixels))
        return np.array(config.world)

    def backproject_shape(self, camera: Camera, shape: BaseGeometry) -> BaseGeometry:
        """Back-project a shape in pixels to x and y. A polygon's edges follow the surface; a line's stay straight."""
        if self.is_flat:
            return ground_plane.backproject_shape(camera, shape)
        if isinstance(shape, shapely.LineString):
            return self._backproject_line(camera, shape)
        if camera.fisheye:  # a ring that encloses the zenith would turn inside out
            shape = clip_to_ground(camera, shape, ground_plane.compute_max_ground_depth(camera))
        parts = [
            self._backproject_ring(camera, polygon.exterior).difference(
                shapely.union_all([self._backproject_ring(camera, ring) for ring in polygon.interiors])
            )
            for polygon in polygons.extract_polygons(shapely.make_valid(shape))
        ]
        return shapely.union_all(parts)

    def compute_visible_ground(self, camera: Camera) -> BaseGeometry:
        """Compute the area of the surface that the image covers, including what is hidden behind a crest."""
        if self.is_flat:
            return ground_plane.compute_visible_ground(camera)
        image_border = polygons.subdivide_image_shape(camera, polygons.build_image_outline(camera))
        image_border = image_border.segmentize(max(camera.size) / 16)
        return self.backproject_shape(camera, image_border)

    def _intersect_rays(self, camera: Camera, rays: Points3D) -> Points3D:
        """Return the (N, 3) points at which the camera's `rays` hit the surface, or NaN beyond the maximum depth."""
        distances = self.compute_hit_distances(camera.position, rays)
        distances[distances > ground_plane.compute_max_ground_depth(camera)] = np.nan
        return camera.position + rays * distances[:, None]

    def _backproject_line(self, camera: Camera, line: shapely.LineString) -> BaseGeometry:
        """Back-project the vertices of `line`. An end above the horizon moves to the last point on the surface."""
        vertex_rays = camera.compute_rays(shapely.get_coordinates(line))
        ends = []
        for start_ray, end_ray in pairwise(vertex_rays):
            points = self._intersect_rays(camera, np.linspace(start_ray, end_ray, _MAX_RAYS_PER_EDGE))[:, :2]
            if len(points := points[np.isfinite(points[:, 0])]):
                ends += [points[0], points[-1]]
        return shapely.remove_repeated_points(shapely.LineString(ends))

    def _backproject_ring(self, camera: Camera, ring: shapely.LinearRing) -> BaseGeometry:
        """Back-project the inside of `ring`. Its parts above the horizon move to the maximum depth."""
        pixels = shapely.get_coordinates(ring)
        edge_lengths = np.linalg.norm(np.diff(pixels, axis=0), axis=1) / max(camera.size)
        ray_counts = np.ceil(edge_lengths * _RAYS_PER_IMAGE_SIDE).clip(1, _MAX_RAYS_PER_EDGE)
        # Interpolating rays, and not pixels, keeps edges straight on a plane whatever the lens.
        vertex_indices = np.arange(len(pixels))
        positions = np.interp(np.arange(ray_counts.sum() + 1), np.append(0, ray_counts.cumsum()), vertex_indices)
        rays = np.transpose([np.interp(positions, vertex_indices, axis) for axis in camera.compute_rays(pixels).T])
        points = self._intersect_rays(camera, rays)[:, :2]
        is_miss = np.isnan(points[:, 0])
        if is_miss.all():
            return shapely.Polygon()
        points[is_miss] = camera.position[:2] + rays[is_miss, :2] * ground_plane.compute_max_ground_depth(camera)
        polygon = shapely.Polygon(points[np.isfinite(points[:, 0])])
        return shapely.make_valid(polygon, method="structure", keep_collapsed=False).simplify(_SHAPE_TOLERANCE_M)

    def _is_sunken(self, triangles: Array) -> bool:
        """Check whether the top surface is below z = 0 over any of `triangles`. A buried underside does not count."""
        low_triangles = triangles[triangles[..., 2].min(axis=1) < -_MIN_SUNKEN_DEPTH_M]
        low_triangles = low_triangles[abs(compute_area_normals(low_triangles)[:, 2]) > _MIN_PLAN_AREA_M2]
        probes = low_triangles[:: len(low_triangles) // _MAX_SUNKEN_PROBE_COUNT + 1, :, :2]
        probes = probes + _CORNER_INSET_FRACTION * (probes.mean(axis=1, keepdims=True) - probes)
        return bool((self.compute_heights(probes) < -_MIN_SUNKEN_DEPTH_M).any())

    def _compute_outline(self, triangles: Array) -> BaseGeometry:
        """Compute the area that `triangles` cover from above, from their silhouette edges, which are few."""
        plan_areas = compute_area_normals(triangles)[:, 2]
        upward_triangles = np.concatenate(
            [triangles[plan_areas > _MIN_PLAN_AREA_M2], triangles[plan_areas < -_MIN_PLAN_AREA_M2, ::-1]]
        )
        edges = shapely.multilinestrings(find_boundary_edges(upward_triangles)[..., :2])
        cells = shapely.get_parts(shapely.polygonize(shapely.get_parts(shapely.union_all(edges))))
        is_covered = self.sample_surface(shapely.get_coordinates(shapely.point_on_surface(cells))).is_on_mesh
        return shapely.union_all(cells[is_covered])


FLAT_TERRAIN = Terrain()
