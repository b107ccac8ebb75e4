"""The ground map: the regions in which objects are placed, and their distributions of position and heading."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry
from shapely.ops import substring

from ....common.arrays import Array, Points2D
from ....common.errors import SitesynthError, prefix_errors
from ....common.images import read_mask
from ..config import conversion
from ..config.schema import RegionConfig
from ..geometry import polygons
from ..geometry.camera import Camera
from .border_extension import extend_along_edges
from .layout.faces import Layout
from .layout.terrain import Terrain

OFFSCREEN_MARGIN_M = 6.0
"""How far a region extends beyond the image border, so that some objects are truncated."""
BAY_WIDTH_M = 2.6
_BORDER_FRACTION = 0.01
"""A region that is drawn within this fraction of the longer image side from the border is extended beyond it."""
_REJECTION_BATCH_SIZES = (8, 128, 2048)
_QUEUE_GAP_RANGE_M = (0.6, 2.5)
_QUEUE_WEIGHT_FACTOR = 5.0
_DASH_LENGTH_M = 3
_DASH_PERIOD_M = 9
_LANE_ARROW_START_M = 2
_LANE_ARROW_SPACING_M = 10
_MAX_PARKING_OFFSET_M = 0.15
_REVERSE_PARKING_PROBABILITY = 0.3

GroundPose = tuple[float, float, float]
"""(x, y) in metres, and the yaw in degrees."""
PoseSampler = Callable[[float], GroundPose]
"""Samples a candidate pose, given the length of the object in metres."""


class Region:
    """A polygon on the ground, in which positions are uniformly distributed."""

    def __init__(self, config: RegionConfig, shape: BaseGeometry) -> None:
        self.config = config
        self.shape = shape
        self.weight = shape.area * config.density
        shapely.prepare(shape)

    @property
    def categories(self) -> Sequence[str]:
        return self.config.categories

    def build_pose_sampler(self, rng: np.random.Generator) -> tuple[float, PoseSampler]:
        """Return the region's sampling weight and its pose sampler, both for one frame."""

        def sample_pose(object_length: float) -> GroundPose:
            x, y = self.sample_point(rng)
            if yaws := self.config.yaw:
                return x, y, self._jitter_yaw(yaws[rng.integers(len(yaws))], rng)
            return x, y, rng.uniform(0, 360)

        return self.weight, sample_pose

    def sample_point(self, rng: np.random.Generator) -> Array:
        """Sample a (2,) point, uniformly over the polygon."""
        # Rejection sampling is reproducible. A triangulation would depend on rounding, and so on the numpy version.
        lower, upper = np.reshape(self.shape.bounds, (2, 2))
        for batch_size in _REJECTION_BATCH_SIZES:
            points = lower + rng.random((batch_size, 2)) * (upper - lower)
            accepted_points = points[shapely.contains_xy(self.shape, *points.T)]
            if len(accepted_points):
                return accepted_points[0]
        return shapely.get_coordinates(self.shape.representative_point())[0]

    def contains_footprint(self, contact_points: Points2D) -> bool:
        """Check whether an object at a sampled pose, with these ground contact points, is inside the region."""
        return self.config.containment == "centre" or bool(shapely.contains_xy(self.shape, *contact_points.T).all())

    def get_markings(self) -> list[BaseGeometry]:
        """Return the road markings, as lines on the ground."""
        return []

    def get_heading_poses(self) -> list[GroundPose]:
        """Return poses that represent the region's headings."""
        centre = self.shape.representative_point()
        return [(centre.x, centre.y, yaw) for yaw in self.config.yaw]

    def _jitter_yaw(self, yaw: float, rng: np.random.Generator) -> float:
        return yaw + rng.uniform(-self.config.jitter, self.config.jitter)


class LaneRegion(Region):
    """A lane along whose centreline objects are oriented. In some frames they form a queue."""

    def __init__(self, config: RegionConfig, centreline: shapely.LineString) -> None:
        super().__init__(config, centreline.buffer(config.width / 2, cap_style="flat"))
        self.centreline = centreline

    def build_pose_sampler(self, rng: np.random.Generator) -> tuple[float, PoseSampler]:
        lane_length = self.centreline.length
        has_queue = rng.random() < self.config.traffic_jam_probability
        queue_end = rng.uniform(0, lane_length)

        def sample_pose(object_length: float) -> GroundPose:
            nonlocal queue_end
            if has_queue:
                arc_length = (queue_end - object_length / 2) % lane_length
                queue_end -= object_length + rng.uniform(*_QUEUE_GAP_RANGE_M)
            else:
                arc_length = rng.uniform(0, lane_length)
            x, y, yaw = self._interpolate_pose(arc_length, rng.triangular(-1, 0, 1) * self.config.width / 5)
            return x, y, self._jitter_yaw(yaw, rng)

        return self.weight * (_QUEUE_WEIGHT_FACTOR if has_queue else 1), sample_pose

    def contains_footprint(self, contact_points: Points2D) -> bool:
        return True

    def get_markings(self) -> list[BaseGeometry]:
        edges = shapely.get_parts([self.centreline.offset_curve(side * self.config.width / 2) for side in (-1, 1)])
        return [
            substring(edge, start, start + _DASH_LENGTH_M)
            for edge in edges
            for start in np.arange(0, edge.length, _DASH_PERIOD_M)
        ]

    def get_heading_poses(self) -> list[GroundPose]:
        arc_lengths = np.arange(_LANE_ARROW_START_M, self.centreline.length, _LANE_ARROW_SPACING_M)
        return [self._interpolate_pose(arc_length, 0) for arc_length in arc_lengths]

    def _interpolate_pose(self, arc_length: float, left_offset: float) -> GroundPose:
        arc_lengths = np.clip([arc_length - 1, arc_length, arc_length + 1], 0, self.centreline.length)
        points = shapely.get_coordinates(shapely.line_interpolate_point(self.centreline, arc_lengths))
        previous_point, (x, y), next_point = points
        angle = np.arctan2(*(next_point - previous_point)[::-1])
        return x - left_offset * np.sin(angle), y + left_offset * np.cos(angle), np.degrees(angle)


class ParkingRegion(Region):
    """A row of parking bays. Each object is centred in a bay, and faces into or out of it."""

    def __init__(self, config: RegionConfig, corners: Points2D) -> None:
        if not shapely.Polygon(corners).is_valid:
            raise SitesynthError("the outline of the bays intersects itself; list its four corners in polygon order")
        super().__init__(config, shapely.Polygon(corners))
        row_length = float(np.linalg.norm(corners[1] - corners[0]))
        bay_count = config.bays or max(1, round(row_length / BAY_WIDTH_M))
        self._dividers = np.linspace(corners[[0, 3]], corners[[1, 2]], bay_count + 1)

    def build_pose_sampler(self, rng: np.random.Generator) -> tuple[float, PoseSampler]:
        bay_poses = self.get_heading_poses()

        def sample_pose(object_length: float) -> GroundPose:
            x, y, yaw = bay_poses[rng.integers(len(bay_poses))]
            offset_x, offset_y = rng.uniform(-_MAX_PARKING_OFFSET_M, _MAX_PARKING_OFFSET_M, 2)
            if rng.random() < _REVERSE_PARKING_PROBABILITY:
                yaw += 180
            return x + offset_x, y + offset_y, self._jitter_yaw(yaw, rng)

        return self.weight, sample_pose

    def contains_footprint(self, contact_points: Points2D) -> bool:
        return True

    def get_markings(self) -> list[BaseGeometry]:
        return [shapely.LineString(divider) for divider in self._dividers]

    def get_heading_poses(self) -> list[GroundPose]:
        centrelines = [(divider + next_divider) / 2 for divider, next_divider in pairwise(self._dividers)]
        return [
            (*(entrance + rear) / 2, np.degrees(np.arctan2(*(rear - entrance)[::-1]))) for entrance, rear in centrelines
        ]


def build_regions(configs: Sequence[RegionConfig], camera: Camera, layout: Layout) -> list[Region]:
    """Build the regions. `camera` must have the image size that the pixel coordinates in `configs` refer to."""
    visible_ground = layout.terrain.compute_visible_ground(camera)
    blocked_ground = shapely.union_all(
        [obstacle.footprint for obstacle in layout.obstacles if obstacle.base_height == 0]
    )
    regions = []
    for number, config in enumerate(configs, 1):
        with prefix_errors(f"regions.{number}"):
            region = _build_region(config, camera, layout.terrain, visible_ground)
            if region.shape.intersection(visible_ground).difference(blocked_ground).area == 0:
                raise SitesynthError(
                    "the region has no free ground in view; it is outside the image, too steep, or under a box or a "
                    "mesh that is not walkable"
                )
        regions.append(region)
    return regions


def list_unmarked_ground(layout: Layout, regions: Sequence[Region]) -> list[str]:
    """Return the keys of the meshes under `regions` that resemble a ramp or a pavement, but are not walkable."""
    return [
        key for key, area in layout.unmarked_ground.items() if any(region.shape.intersects(area) for region in regions)
    ]


def _build_region(config: RegionConfig, camera: Camera, terrain: Terrain, visible_ground: BaseGeometry) -> Region:
    if config.heading == "bays":
        return ParkingRegion(config, terrain.locate_points(config, camera))
    if config.heading == "lane":
        return LaneRegion(config, _build_lane_centreline(config, camera, terrain, visible_ground))
    return Region(config, _build_region_polygon(config, camera, terrain, visible_ground))


def _build_region_polygon(
    config: RegionConfig, camera: Camera, terrain: Terrain, visible_ground: BaseGeometry
) -> BaseGeometry:
    if config.mask:
        mask = read_mask(config.mask, camera.size)
        if not mask.any():
            raise SitesynthError(f"{config.mask}: the mask is empty; it must be white where objects may be placed")
        shape = terrain.backproject_shape(camera, polygons.subdivide_image_shape(camera, polygons.mask_to_shape(mask)))
    elif config.pixels:
        shape = terrain.backproject_shape(camera, conversion.build_polygon(config.pixels))
    else:
        shape = conversion.build_polygon(config.world or ())
    if not config.world:
        shape = extend_along_edges(shape, _compute_interior(camera, terrain, visible_ground), OFFSCREEN_MARGIN_M)
    shape = shape.intersection(visible_ground.buffer(OFFSCREEN_MARGIN_M))
    shape = shapely.MultiPolygon(polygons.extract_polygons(shape))
    if shape.is_empty:
        raise SitesynthError("the region has no ground in view; it is above the horizon or outside the image")
    return shape


def _build_lane_centreline(
    config: RegionConfig, camera: Camera, terrain: Terrain, visible_ground: BaseGeometry
) -> shapely.LineString:
    line: BaseGeometry = shapely.LineString(config.pixels or config.world)
    if config.pixels:
        line = terrain.backproject_shape(camera, line)
    if line.length == 0:
        raise SitesynthError("the lane has zero length on the ground; it is above the horizon, or its points coincide")
    points = shapely.get_coordinates(shapely.remove_repeated_points(line))
    if config.pixels:
        interior = _compute_interior(camera, terrain, visible_ground)
        for end_index, neighbour_index in ((0, 1), (-1, -2)):
            if not shapely.contains_xy(interior, *points[end_index]):
                direction = points[end_index] - points[neighbour_index]
                points[end_index] += direction / np.linalg.norm(direction) * OFFSCREEN_MARGIN_M
    line = polygons.trim_line_to_area(shapely.LineString(points), visible_ground.buffer(OFFSCREEN_MARGIN_M))
    if line.is_empty:
        raise SitesynthError("the lane is entirely outside the image")
    return line


def _compute_interior(camera: Camera, terrain: Terrain, visible_ground: BaseGeometry) -> BaseGeometry:
    """Return the ground that is visible, without a thin band along the image border."""
    image_interior = polygons.build_image_outline(camera).buffer(-_BORDER_FRACTION * max(camera.size))
    ground_interior = terrain.backproject_shape(camera, image_interior.segmentize(max(camera.size) / 16))
    return visible_ground.intersection(ground_interior.buffer(1e-3))
