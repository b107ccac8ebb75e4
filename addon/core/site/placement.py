"""Collision-free placement of objects by rejection sampling."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import shapely

from ....assets.library import AssetLibrary, is_category
from ....common.arrays import Points2D, Points3D
from ..geometry import polygons
from ..geometry.camera import Camera
from .frame_spec import Instance
from .grounding import ground_instance, is_supported
from .layout.faces import Layout
from .layout.obstacles import Obstacle
from .regions import PoseSampler

MAX_PLACEMENT_ATTEMPTS = 60
"""The number of poses that are sampled for an object before it is dropped."""
MIN_CLEARANCE_M = 0.1
"""The minimum distance between footprints."""
FOOTPRINT_CORNER_INDICES = [0, 2, 6, 4]
"""The bottom corners in `Instance.get_box_corners`, in polygon order."""
_MAX_CONSECUTIVE_FAILURES = 5
"""After this many consecutive objects are dropped, so is the remainder of their population."""
_CONTACT_FOOTPRINT_SCALE = 0.75
"""The ground contact points of an object are the corners of its footprint, scaled by this about its centre."""
_CAMERA_CLEARANCE_M = 0.5
_GROUP_ATTEMPT_COUNT = 20
_GROUP_GAP_RANGE_M = (0.0, 0.25)
"""Between the sides of two footprints. Companions need no clearance."""
_GROUP_OFFSET_STD_M = 0.3
"""Along the heading."""
_GROUP_YAW_STD_DEG = 12

PoseValidator = Callable[[Instance], Instance | None]
"""The last check of a pose. Returns None to reject it, or the instance, possibly raised onto uneven ground."""


class PlacementRegion(Protocol):
    """An area in which objects can be placed. See `regions.Region` for the methods."""

    @property
    def categories(self) -> Sequence[str]: ...

    def build_pose_sampler(self, rng: np.random.Generator) -> tuple[float, PoseSampler]: ...

    def contains_footprint(self, contact_points: Points2D, /) -> bool: ...


RegionT = TypeVar("RegionT", bound=PlacementRegion)


class _RegionSampler(NamedTuple):
    region: PlacementRegion
    weight: float
    sample_pose: PoseSampler


def get_regions_for_category(kind: str, regions: Sequence[RegionT]) -> list[RegionT]:
    """Return the regions that list `kind`. Distractors use all regions. Others but people fall back on the cars'."""
    if not is_category(kind):
        return list(regions)
    matching_regions = [region for region in regions if kind in region.categories]
    if matching_regions or kind in ("car", "person"):
        return matching_regions
    return get_regions_for_category("car", regions)


def _accept_pose(instance: Instance) -> Instance:
    return instance


class ObjectPlacer:
    """Places the objects of one frame inside the camera's frustum, without overlapping footprints.

    It accepts only poses that the terrain supports, but leaves their height and tilt to `ground_instance`.
    """

    def __init__(
        self,
        regions: Sequence[PlacementRegion],
        layout: Layout,
        library: AssetLibrary,
        camera: Camera,
        rng: np.random.Generator,
    ) -> None:
        self._library = library
        self._camera = camera
        self._rng = rng
        self._terrain = layout.terrain
        self._samplers = [_RegionSampler(region, *region.build_pose_sampler(rng)) for region in regions]
        camera_footprint = shapely.Point(camera.position[:2]).buffer(_CAMERA_CLEARANCE_M)
        camera_height = camera.position[2] - float(layout.terrain.compute_heights(camera.position[:2]))
        obstacles = [*layout.obstacles, Obstacle(camera_footprint, camera_height - _CAMERA_CLEARANCE_M)]
        self._obstacle_footprints = np.array([obstacle.footprint for obstacle in obstacles])
        self._obstacle_base_heights = np.array([obstacle.base_height for obstacle in obstacles])
        self._obstacle_bounds = shapely.bounds(self._obstacle_footprints)
        self._image_polygon = polygons.build_image_outline(camera)

    def reserve_footprint(self, instance: Instance) -> None:
        """Make a placed object an obstacle to later ones."""
        footprint = shapely.Polygon(self._get_box_corners(instance)[FOOTPRINT_CORNER_INDICES, :2])
        self._obstacle_footprints = np.append(self._obstacle_footprints, np.array([footprint]))
        self._obstacle_base_heights = np.append(self._obstacle_base_heights, 0)
        self._obstacle_bounds = np.vstack([self._obstacle_bounds, footprint.bounds])

    def place_instances(
        self,
        instances: Sequence[Instance],
        kind: str,
        validate_pose: PoseValidator = _accept_pose,
        group_probability: float = 0,
    ) -> list[Instance]:
        """Place each of `instances`, with `group_probability` beside the previous one, and return those that fit."""
        placed_instances: list[Instance] = []
        failure_count = 0
        for instance in instances:
            placed = None
            if group_probability and placed_instances and self._rng.random() < group_probability:
                placed = self._place_beside(instance, placed_instances[-1], kind, validate_pose)
            if placed := placed or self.place_instance(instance, kind, validate_pose):
                placed_instances.append(placed)
                failure_count = 0
            else:
                failure_count += 1
                if failure_count == _MAX_CONSECUTIVE_FAILURES:
                    break
        return placed_instances

    def place_instance(
        self, instance: Instance, kind: str, validate_pose: PoseValidator = _accept_pose
    ) -> Instance | None:
        """Return `instance` at a valid pose in a region for `kind`, or None if every attempt is rejected."""
        regions = get_regions_for_category(kind, [sampler.region for sampler in self._samplers])
        region_ids = set(map(id, regions))
        samplers = [sampler for sampler in self._samplers if id(sampler.region) in region_ids and sampler.weight > 0]
        if not samplers:
            return None
        cumulative_weights = np.cumsum([sampler.weight for sampler in samplers])
        object_length = self._library[instance.model].size[0] * instance.scale[0]
        for _ in range(MAX_PLACEMENT_ATTEMPTS):
            sampler = samplers[np.searchsorted(cumulative_weights, self._rng.uniform(0, cumulative_weights[-1]))]
            x, y, yaw = sampler.sample_pose(object_length)
            candidate = replace(instance, position=(float(x), float(y), 0.0), yaw=float(yaw % 360))
            if placed := self._reserve_valid_pose(candidate, [sampler.region], MIN_CLEARANCE_M, validate_pose):
                return placed
        return None

    def _place_beside(
        self, instance: Instance, companion: Instance, kind: str, validate_pose: PoseValidator
    ) -> Instance | None:
        """Return `instance` to the left or right of `companion` and facing the same way, or None if neither is free."""
        regions = get_regions_for_category(kind, [sampler.region for sampler in self._samplers])
        mean_width = np.mean([self._library[item.model].size[1] * item.scale[1] for item in (instance, companion)])
        forward = np.array([np.cos(np.radians(companion.yaw)), np.sin(np.radians(companion.yaw))])
        left = np.array([-forward[1], forward[0]])
        for _ in range(_GROUP_ATTEMPT_COUNT):
            distance = self._rng.choice([-1, 1]) * (mean_width + self._rng.uniform(*_GROUP_GAP_RANGE_M))
            x, y = companion.position[:2] + distance * left + self._rng.normal(0, _GROUP_OFFSET_STD_M) * forward
            yaw = self._rng.normal(companion.yaw, _GROUP_YAW_STD_DEG)
            candidate = replace(instance, position=(float(x), float(y), 0.0), yaw=yaw % 360)
            if placed := self._reserve_valid_pose(candidate, regions, 0, validate_pose):
                return placed
        return None

    def _reserve_valid_pose(
        self, candidate: Instance, regions: Sequence[PlacementRegion], clearance_m: float, validate_pose: PoseValidator
    ) -> Instance | None:
        """Reserve and return `candidate` if its pose is valid and inside one of `regions`."""
        corners, centre = self._get_box_corners(candidate), candidate.position[:2]
        contact_points = centre + (corners[FOOTPRINT_CORNER_INDICES, :2] - centre) * _CONTACT_FOOTPRINT_SCALE
        if (
            any(region.contains_footprint(contact_points) for region in regions)
            and self._is_collision_free(corners, clearance_m)
            and is_supported(candidate, self._terrain, self._library)
            and self._is_in_frustum(candidate, corners)
            and (placed := validate_pose(candidate))
        ):
            self.reserve_footprint(placed)
            return placed
        return None

    def _get_box_corners(self, instance: Instance) -> Points3D:
        return instance.get_box_corners(self._library[instance.model])

    def _is_collision_free(self, corners: Points3D, clearance_m: float) -> bool:
        lower, upper = corners.min(axis=0), corners.max(axis=0)
        is_nearby = (
            (self._obstacle_bounds[:, :2] < upper[:2] + clearance_m).all(axis=1)
            & (self._obstacle_bounds[:, 2:] > lower[:2] - clearance_m).all(axis=1)
            & (self._obstacle_base_heights < upper[2])
        )
        if not is_nearby.any():
            return True
        footprint = shapely.Polygon(corners[FOOTPRINT_CORNER_INDICES, :2])
        return not shapely.dwithin(self._obstacle_footprints[is_nearby], footprint, clearance_m).any()

    def _is_in_frustum(self, instance: Instance, corners: Points3D) -> bool:
        if not self._terrain.is_flat:
            corners = self._get_box_corners(ground_instance(instance, self._terrain, self._library))
        silhouette = shapely.MultiPoint(polygons.project_convex_hull(self._camera, corners)).convex_hull
        return self._image_polygon.intersects(silhouette)
