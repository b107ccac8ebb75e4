"""Ignore regions over real objects that may remain in the backgrounds, so that none is trained on as a negative."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
import shapely

from ....common.arrays import Array, Mask
from ....common.images import build_disc_kernel
from ..geometry import polygons
from ..geometry.camera import build_pixel_grid
from .background_model import BackgroundModel
from .camera_estimation import CameraEstimate
from .foreground import compute_gradient_magnitude
from .frame_sampling import FrameSample
from .observations import ObjectObservation
from .regions import RegionEstimate, compute_ground_depths, get_max_depth
from .scene_geometry import SceneGeometry
from .shape_priors import compute_depths_at_height
from .traffic_statistics import get_region_category

_OBJECT_SIZES_M = {"car": 2.2, "person": 1.0}
"""The side of the square that an object approximately fills."""
_OBJECT_CENTRE_HEIGHT_M = 0.7
_MAX_OBJECT_HEIGHT_M = 2.5
_MIN_OBJECT_SIZE_PX = 6
_MAX_WINDOW_RADIUS_PX = 200
_GRID_STRIDE_PX = 4
_NOISE_THRESHOLD = 11
"""In grey levels."""
_EDGE_THRESHOLD = 6
"""In grey levels per pixel."""
_MIN_UNSTABLE_EDGE_DENSITY = 0.4
"""A blurred trace of traffic has fewer edges, and is harmless as a negative."""
_PARKED_EDGE_DENSITY_RANGE = (0.2, 0.4)
_DEFAULT_PARKED_EDGE_DENSITY = 0.3
_MAX_EDGE_DENSITY_SAMPLE_COUNT = 200
_FAR_BOUNDARY_DEPTH_FRACTION = 0.98
_FAR_ROAD_EXTENSION_FACTOR = 4
_VEHICLE_HALF_LENGTH_M = 1.5
_TRAVELLED_WIDTH_M = 1.2


def build_ignore_mask(
    geometry: SceneGeometry, sample: FrameSample, models: Sequence[BackgroundModel], regions: Sequence[RegionEstimate]
) -> Mask:
    """Build the mask of the ignore regions, at the sample's working size.

    Detected objects have been removed from the backgrounds, so only traffic that is too distant to detect remains.
    Without a detector, queues and parked cars are also sought by their edges.
    """
    mask = np.zeros(sample.working_size[::-1], bool)
    for category in dict.fromkeys(map(get_region_category, geometry.categories)):
        builder = _IgnoreMaskBuilder(geometry.estimate, category, models)
        if not geometry.estimate.camera.fisheye:  # it compresses the distance into the rim of its circle
            mask |= builder.mask_distant_road(regions)
        if geometry.detected_objects is None:
            mask |= builder.mask_unstable_areas(regions)
            if category == "car":
                mask |= builder.mask_parked_candidates(sample, geometry.observations)
    return geometry.estimate.camera.fill_outside_circle(mask)


class _IgnoreMaskBuilder:
    """Builds one mask for each cause of real objects in the background."""

    def __init__(self, estimate: CameraEstimate, category: str, models: Sequence[BackgroundModel]) -> None:
        self._camera = camera = estimate.camera
        self._road_direction = estimate.road_direction
        self._category = category
        self._shape = camera.size[::-1]
        self._models = models
        self._grid_pixels = build_pixel_grid(camera.size)[::_GRID_STRIDE_PX, ::_GRID_STRIDE_PX]
        depths = compute_depths_at_height(camera, self._grid_pixels.reshape(-1, 2), _OBJECT_CENTRE_HEIGHT_M)
        depths = depths.reshape(self._grid_pixels.shape[:2])
        self._object_sizes_px = _OBJECT_SIZES_M[category] * camera.focal[0] / depths

    @cached_property
    def _edge_mask(self) -> Mask:
        return np.mean([compute_gradient_magnitude(model.image) for model in self._models], axis=0) > _EDGE_THRESHOLD

    def mask_unstable_areas(self, regions: Sequence[RegionEstimate]) -> Mask:
        """Mask the areas where traffic is so dense that the ground is rarely visible."""
        traffic_mask = np.zeros(self._shape, np.uint8)
        for region in regions:
            if region.category == self._category:
                self._fill_projected_volume(traffic_mask, shapely.get_coordinates(region.shape), _MAX_OBJECT_HEIGHT_M)
        edge_density = cv2.blur(self._edge_mask.astype(np.float32), (11, 11))
        temporal_noise = np.mean([model.temporal_noise for model in self._models], axis=0)
        is_unstable = (temporal_noise > _NOISE_THRESHOLD) & (edge_density > _MIN_UNSTABLE_EDGE_DENSITY)
        mask = is_unstable.view(np.uint8) & cv2.dilate(traffic_mask, build_disc_kernel(8))
        mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, build_disc_kernel(2))
        return cv2.dilate(mask, build_disc_kernel(4)) > 0

    def mask_distant_road(self, regions: Sequence[RegionEstimate]) -> Mask:
        """Mask the continuation of each car region beyond the ground map, where distant cars hide the ground."""
        mask = np.zeros(self._shape, np.uint8)
        min_depth = _FAR_BOUNDARY_DEPTH_FRACTION * get_max_depth(self._camera, self._category)
        for region in regions:
            if not region.category == self._category == "car":
                continue
            vertices = shapely.get_coordinates(region.shape)
            far_vertices = vertices[compute_ground_depths(self._camera, vertices) > min_depth]
            if not len(far_vertices):
                continue
            if self._road_direction is None:
                offsets = far_vertices - self._camera.position[:2]
            else:
                offsets = self._road_direction[:2] * np.sign(self._road_direction[1]) * far_vertices[:, 1:]
            extension = np.concatenate([far_vertices, far_vertices + _FAR_ROAD_EXTENSION_FACTOR * offsets])
            self._fill_projected_volume(mask, extension, _MAX_OBJECT_HEIGHT_M)
        return mask > 0

    def mask_parked_candidates(self, sample: FrameSample, observations: Sequence[ObjectObservation]) -> Mask:
        """Mask each car-sized window that nothing moved through, and that has the edge density of a moving car."""
        edge_integral = cv2.integral(self._edge_mask.view(np.uint8) & ~self._mask_travelled_ground(observations))
        windows = self._build_object_windows()
        left, top, right, bottom = np.moveaxis(windows, -1, 0)
        edge_counts = edge_integral[bottom, right] - edge_integral[bottom, left]
        edge_counts -= edge_integral[top, right] - edge_integral[top, left]
        areas = np.maximum((right - left) * (bottom - top), 1)
        is_candidate = edge_counts > self._estimate_edge_density_threshold(sample, observations) * areas
        is_candidate &= self._object_sizes_px > _MIN_OBJECT_SIZE_PX
        mask = np.zeros(self._shape, bool)
        for x0, y0, x1, y1 in windows[is_candidate]:
            mask[y0:y1, x0:x1] = True
        return mask

    def _mask_travelled_ground(self, observations: Sequence[ObjectObservation]) -> Array:
        mask = np.zeros(self._shape, np.uint8)
        square = _TRAVELLED_WIDTH_M * polygons.UNIT_BOX_CORNERS[::2, :2]
        for observation in observations:
            if observation.category:
                half_length = 0 if observation.category == "person" else _VEHICLE_HALF_LENGTH_M
                offset = half_length * observation.heading
                self._fill_projected_volume(
                    mask, observation.position + np.array([offset, -offset])[:, None] + square, 0
                )
        return mask

    def _build_object_windows(self) -> Array:
        """Return an object-sized (left, top, right, bottom) window around each grid pixel, clipped to the image."""
        radii = np.clip(self._object_sizes_px / 2, _GRID_STRIDE_PX / 2, _MAX_WINDOW_RADIUS_PX)[..., None]
        top_left = np.clip(self._grid_pixels - radii, 0, self._camera.size)
        bottom_right = np.clip(self._grid_pixels + radii, 0, self._camera.size)
        return np.concatenate([top_left, bottom_right], axis=-1).astype(int)

    def _estimate_edge_density_threshold(self, sample: FrameSample, observations: Sequence[ObjectObservation]) -> float:
        """Return a fraction of edge pixels that is slightly below that of the least textured moving objects."""
        frames_by_index = dict(zip(sample.frame_indices, sample.frames, strict=True))
        observations = [observation for observation in observations if observation.category == self._category]
        densities = []
        for observation in observations[::3][:_MAX_EDGE_DENSITY_SAMPLE_COUNT]:
            left, top, width, height = np.maximum(observation.bbox, 0).astype(int)
            crop = frames_by_index[observation.frame_index][top : top + height, left : left + width]
            if crop.size:
                densities.append(np.mean(compute_gradient_magnitude(crop) > _EDGE_THRESHOLD))
        if not densities:
            return _DEFAULT_PARKED_EDGE_DENSITY
        return float(np.clip(0.8 * np.percentile(densities, 15), *_PARKED_EDGE_DENSITY_RANGE))

    def _fill_projected_volume(self, mask: Array, ground_points: Array, height_m: float) -> None:
        """Fill the projection of a prism over the convex hull of (..., 2) `ground_points`, in place."""
        ground_points = ground_points.reshape(-1, 2)
        vertices = np.concatenate([np.pad(ground_points, ((0, 0), (0, 1)), constant_values=z) for z in (0, height_m)])
        silhouette = polygons.project_convex_hull(self._camera, vertices)
        if len(silhouette):
            cv2.fillPoly(mask, [silhouette.round().astype(np.int32)], (1,))
