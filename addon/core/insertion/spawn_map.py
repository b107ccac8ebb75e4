"""The spawn map and the collision map: a bird's-eye grid of the free and the occupied ground."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ....common.arrays import Array, Mask, Points3D, Vector
from ..geometry.camera import Camera, build_pixel_grid
from ..site.placement import FOOTPRINT_CORNER_INDICES
from . import class_groups
from .depth import PointCloud, build_point_cloud
from .driving_frame import DrivingFrame
from .kerb_detection import segment_road_and_pavement
from .scenario import MAX_DISTANCE_M
from .terrain import Terrain, estimate_terrain

CELL_SIZE_M = 0.2
_GRID_SIZE = round((MAX_DISTANCE_M + 4) / CELL_SIZE_M)
_MIN_OBSTACLE_HEIGHT_M = 0.28
_MAX_OBSTACLE_HEIGHT_M = 2.0
# The obstacle points in a cell are noise if both their area and their count are below these.
_MIN_OBSTACLE_AREA_M2 = 0.006
_MIN_OBSTACLE_POINT_COUNT = 4
_MIN_CLEARANCE_M = 0.4
"""The distance from obstacles, in addition to the depth error."""
_GROUND_KERNEL_SIZE_PX = (5, 3)
_MIN_GROUND_FRACTION = 0.3
"""Of the pixels under the kernel."""
_MIN_MEASURED_GROUND_FRACTION = 0.8
"""Of the pixels under the kernel that have a depth."""
_VISIBILITY_DEPTH_TOLERANCE = 0.03
"""A fraction of the depth."""


@dataclass(frozen=True, eq=False)
class SpawnMap:
    """A (G, G) grid on the ground. Rows run forwards from the camera, and columns from its right to its left.

    Attributes:
        frame: The frame that the map describes.
        cloud: Its point cloud.
        terrain: Its ground surface.
        points: (G, G, 3) world coordinates of the cell centres, on the ground.
        pixel_indices: (G, G) flat indices of the cell centres in the cloud's grid, or -1 outside the image.
        visible_mask: The cells in which the camera sees unobstructed ground.
        collision_mask: The cells that contain an obstacle.
    """

    frame: DrivingFrame
    cloud: PointCloud
    terrain: Terrain
    points: Array
    pixel_indices: Array
    visible_mask: Mask
    collision_mask: Mask

    @cached_property
    def offsets(self) -> Array:
        """The (G, G, 2) offsets of the cells from the camera, as (forward, left) in metres."""
        return _compute_cell_offsets()

    @cached_property
    def distances(self) -> Array:
        """The (G, G) horizontal distances of the cells from the camera in metres."""
        return np.hypot(self.offsets[..., 0], self.offsets[..., 1])

    @cached_property
    def clearance_mask(self) -> Mask:
        """The cells that are far enough from all obstacles for a person."""
        min_clearances = _MIN_CLEARANCE_M + self.frame.relative_depth_error * self.distances
        return compute_distance_field(self.collision_mask) > min_clearances

    @cached_property
    def free_mask(self) -> Mask:
        """The cells in which a person may be placed."""
        return self.visible_mask & self.clearance_mask

    @cached_property
    def surface_masks(self) -> dict[str, Mask]:
        """The visible cells of the "road" and of the "pavement", from the labels or else from the kerbs."""
        if self.frame.instance_ids is None:
            road_mask, pavement_mask = segment_road_and_pavement(
                self.points[..., 2], self.visible_mask, self.collision_mask, CELL_SIZE_M
            )
        else:
            cell_ids = self.sample_image(self.cloud.subsample_image(self.frame.instance_ids))
            road_mask, pavement_mask = class_groups.IS_ROAD[cell_ids], class_groups.IS_PAVEMENT[cell_ids]
        return {"road": road_mask & self.visible_mask, "pavement": pavement_mask & self.visible_mask}

    def sample_image(self, image: Array) -> Array:
        """Sample a single-channel `image` of the cloud's shape at each cell. Cells outside the image get 0."""
        return _sample_pixels(image, self.pixel_indices)

    def get_cell_indices(self, positions: Array) -> tuple[Array, Array]:
        """Return the rows and columns of the cells nearest to the (..., 2) world `positions`."""
        cells = _world_to_grid(self.frame.camera, positions).round().clip(0, _GRID_SIZE - 1).astype(int)
        columns, rows = np.moveaxis(cells, -1, 0)
        return rows, columns

    def project_to_ground(self, x: float, y: float) -> Vector:
        return x, y, float(self.points[self.get_cell_indices(np.array([x, y]))][2])

    def get_footprint_cells(self, corners: Points3D) -> tuple[Array, Array]:
        """Return the rows and columns, with repeats, of the cells under a box with (8, 3) `corners`."""
        rear_right, rear_left, _, front_right = corners[FOOTPRINT_CORNER_INDICES, :2]
        edges = np.array([rear_left - rear_right, front_right - rear_right])
        width_count, length_count = np.ceil(np.linalg.norm(edges, axis=1) / CELL_SIZE_M * 1.5).astype(int) + 1
        unit_grid = build_pixel_grid((width_count, length_count)).reshape(-1, 2) / (width_count - 1, length_count - 1)
        return self.get_cell_indices(rear_right + unit_grid @ edges)


def build_spawn_map(frame: DrivingFrame) -> SpawnMap:
    camera = frame.camera
    cloud = build_point_cloud(frame)
    terrain = estimate_terrain(frame, cloud)
    positions = camera.position[:2] + _compute_cell_offsets() @ _get_grid_axes(camera)
    points = np.dstack([positions, terrain.interpolate_heights(positions)])

    # The terrain is smooth, so add the local residuals of the ground points, which include the kerbs.
    ground_weights = terrain.ground_mask.astype(np.float32)
    ground_fractions = cv2.blur(ground_weights, _GROUND_KERNEL_SIZE_PX)
    residual_sums = cv2.blur(ground_weights * terrain.point_heights, _GROUND_KERNEL_SIZE_PX)
    residuals = residual_sums / np.maximum(ground_fractions, _MIN_GROUND_FRACTION)
    points[..., 2] += _sample_pixels(residuals, _compute_pixel_indices(camera, cloud, points))
    pixel_indices = _compute_pixel_indices(camera, cloud, points)

    # A cell is visible if the ground at its pixel has the cell's depth, to within the depth step between image rows.
    ground_depth = cv2.blur(ground_weights * cloud.depth, _GROUND_KERNEL_SIZE_PX) / np.maximum(ground_fractions, 1e-3)
    cell_depths = camera.world_to_camera(points)[..., 2].clip(0)
    row_steps = _sample_pixels(abs(np.gradient(ground_depth, axis=0)), pixel_indices).clip(0, 0.1 * cell_depths)
    depth_errors = abs(_sample_pixels(ground_depth, pixel_indices) - cell_depths)
    has_matching_depth = depth_errors < _VISIBILITY_DEPTH_TOLERANCE * cell_depths + row_steps
    walkable_mask = _build_walkable_mask(frame, cloud, ground_fractions)
    visible_mask = _sample_pixels(walkable_mask, pixel_indices) & has_matching_depth
    collision_mask = _build_collision_mask(frame, cloud, terrain)
    return SpawnMap(frame, cloud, terrain, points, pixel_indices, visible_mask, collision_mask)


def compute_distance_field(cell_mask: Mask) -> Array:
    """Compute the distance in metres from each cell to the nearest cell of `cell_mask`."""
    return cv2.distanceTransform((~cell_mask).view(np.uint8), cv2.DIST_L2, 5).clip(0, 1e4) * CELL_SIZE_M


def _build_walkable_mask(frame: DrivingFrame, cloud: PointCloud, ground_fractions: Array) -> Mask:
    """Return the pixels of the cloud that show walkable ground, given the local fraction of ground points."""
    measured_fractions = cv2.blur((cloud.depth > 0).astype(np.float32), _GROUND_KERNEL_SIZE_PX)
    mask = ground_fractions > _MIN_GROUND_FRACTION
    mask &= ground_fractions > _MIN_MEASURED_GROUND_FRACTION * measured_fractions
    if frame.instance_ids is not None:
        labelled_mask = class_groups.IS_WALKABLE[cloud.subsample_image(frame.instance_ids)]
        mask &= cv2.erode(labelled_mask.view(np.uint8), np.ones((3, 3))) > 0
    if frame.exclusion_mask is not None:
        mask &= ~cloud.subsample_image(frame.exclusion_mask)
    return mask


def _build_collision_mask(frame: DrivingFrame, cloud: PointCloud, terrain: Terrain) -> Mask:
    """Return the cells that contain obstacle points or the footprint of a labelled box."""
    camera, heights = frame.camera, terrain.point_heights
    is_obstacle = (cloud.depth > 0) & ~terrain.ground_mask
    is_obstacle &= (heights > _MIN_OBSTACLE_HEIGHT_M) & (heights < _MAX_OBSTACLE_HEIGHT_M)
    if frame.instance_ids is not None:
        is_obstacle &= class_groups.IS_OBSTACLE[cloud.subsample_image(frame.instance_ids)]

    cells = _world_to_grid(camera, cloud.points[is_obstacle][:, :2]).round().astype(int)
    is_on_grid = ((cells >= 0) & (cells < _GRID_SIZE)).all(axis=1)
    flat_indices = cells[is_on_grid] @ (1, _GRID_SIZE)
    point_areas = (cloud.depth[is_obstacle][is_on_grid] * (cloud.stride / camera.focal[1])) ** 2
    cell_areas = np.bincount(flat_indices, point_areas, minlength=_GRID_SIZE**2)
    point_counts = np.bincount(flat_indices, minlength=_GRID_SIZE**2)
    is_occupied = (cell_areas > _MIN_OBSTACLE_AREA_M2) | (point_counts >= _MIN_OBSTACLE_POINT_COUNT)

    mask = is_occupied.reshape(_GRID_SIZE, _GRID_SIZE).view(np.uint8)
    for corners in frame.boxes:
        footprint = _world_to_grid(camera, corners[FOOTPRINT_CORNER_INDICES, :2])
        cv2.fillConvexPoly(mask, footprint.round().astype(np.int32), (1,))
    return mask > 0


def _compute_cell_offsets() -> Array:
    return (build_pixel_grid((_GRID_SIZE, _GRID_SIZE))[..., ::-1] - (0, _GRID_SIZE // 2)) * CELL_SIZE_M


def _get_grid_axes(camera: Camera) -> Array:
    """Return the camera's horizontal forward and left directions in the world, as the rows of a (2, 2) matrix."""
    cos, sin = np.cos(np.radians(camera.heading)), np.sin(np.radians(camera.heading))
    return np.array([[cos, sin], [-sin, cos]])


def _world_to_grid(camera: Camera, positions: Array) -> Array:
    """Convert (..., 2) world positions to fractional (column, row) coordinates."""
    offsets = (positions - camera.position[:2]) @ _get_grid_axes(camera).T
    return offsets[..., ::-1] / CELL_SIZE_M + (_GRID_SIZE // 2, 0)


def _compute_pixel_indices(camera: Camera, cloud: PointCloud, points: Array) -> Array:
    """Project (..., 3) world points to flat indices in the cloud's grid, or to -1 outside it."""
    x, y = np.moveaxis((camera.project_points(points) / cloud.stride).round(), -1, 0)
    height, width = cloud.depth.shape
    return np.where((x >= 0) & (x < width) & (y >= 0) & (y < height), y * width + x, -1).astype(int)


def _sample_pixels(image: Array, pixel_indices: Array) -> Array:
    return image.take(pixel_indices) * (pixel_indices >= 0)
