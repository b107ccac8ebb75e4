"""Masks of the real surfaces in front of an inserted object.

Depth determines what is in front, but its edges are inaccurate: stereo matching widens foreground objects and leaves
holes beside them, and LiDAR has gaps. The edges are therefore taken from the labels or, without labels, from GrabCut.
"""

import cv2
import numpy as np

from ....common.arrays import Array, DepthMap, IdMap, Mask, RgbImage
from ....common.images import build_disc_kernel
from ..geometry.polygons import ImageSlices
from . import class_groups
from .driving_frame import DrivingFrame

_MAX_OCCLUDER_DEPTH_RATIO = 0.985
"""A measurement is in front of an object if it is below this fraction of the object's depth."""
_MIN_OCCLUDER_HEIGHT_M = 0.14
"""A lower point, relative to the object's base, is either ground or the base of a taller occluder."""
_FULL_OCCLUSION_THRESHOLD = 0.6
"""If more than this fraction of a labelled component is in front, all of it is."""
_NO_OCCLUSION_THRESHOLD = 0.3
"""If at most this fraction of a labelled component is in front, none of it is."""
_MAX_INTERIOR_WEIGHT = 30
_MAX_GRABCUT_PIXELS = 30_000
"""A larger window is downscaled for GrabCut."""
_MIN_GRABCUT_CLASS_PIXELS = 20
_GRABCUT_ITERATION_COUNT = 2
_GRABCUT_MODEL_SHAPE = (1, 65)


def compute_coarse_occlusion_mask(
    frame: DrivingFrame, window: ImageSlices, object_depth: DepthMap | float, base_height: float
) -> Mask:
    """Compute the occluders within `window` from depth, without edge refinement.

    Args:
        frame: The real frame.
        window: The rows and columns of the result.
        object_depth: The depth of the inserted object, as a scalar or with the shape of `window`.
        base_height: The world z of the object's base.
    """
    depth = _fill_depth_holes(frame.depth[window])
    heights = frame.camera.position[2] - frame.compute_ray_slopes(*window) * depth
    is_nearer = (depth > 0) & (depth < _MAX_OCCLUDER_DEPTH_RATIO * object_depth)
    is_elevated = is_nearer & (heights > base_height + _MIN_OCCLUDER_HEIGHT_M)
    if not is_elevated.any():
        return is_elevated

    # Extend the elevated occluders downwards, to include their bases.
    row_count = round(1.5 * _MIN_OCCLUDER_HEIGHT_M * frame.camera.focal[1] / float(np.median(depth[is_elevated]))) + 1
    extended_mask = cv2.dilate(is_elevated.view(np.uint8), np.ones((row_count, 1)), anchor=(0, row_count - 1)) > 0
    occluder_mask = is_nearer & extended_mask
    if frame.instance_ids is not None:
        return occluder_mask & class_groups.IS_OBSTACLE[frame.instance_ids[window]]

    # Fill holes, because glass and glossy surfaces get the depth of what they transmit or reflect.
    contours, _ = cv2.findContours(occluder_mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(occluder_mask.shape, np.uint8), contours, -1, (1,), cv2.FILLED) > 0


def compute_occlusion_mask(
    frame: DrivingFrame, window: ImageSlices, object_depth: DepthMap | float, base_height: float, object_mask: Mask
) -> Mask:
    """Compute `compute_coarse_occlusion_mask` with refined edges near `object_mask`, the object within `window`."""
    occluder_mask = compute_coarse_occlusion_mask(frame, window, object_depth, base_height)
    tolerance_px = frame.edge_tolerance_px
    if not tolerance_px:
        return occluder_mask
    speckle_kernel = build_disc_kernel(max(tolerance_px // 5, 1))
    occluder_mask = cv2.morphologyEx(occluder_mask.view(np.uint8), cv2.MORPH_OPEN, speckle_kernel) > 0
    if not (_dilate_mask(occluder_mask, tolerance_px) & object_mask).any():
        return occluder_mask
    if frame.instance_ids is not None:
        return _refine_with_labels(occluder_mask, frame.instance_ids[window])
    return _refine_with_grabcut(occluder_mask, frame.image[window], tolerance_px, object_mask)


def _fill_depth_holes(depth: DepthMap) -> DepthMap:
    """Fill each horizontal hole with the greater of its end depths, since it is background that one camera missed."""
    is_known = depth > 0
    columns = np.arange(depth.shape[1])
    left_columns = np.maximum.accumulate(np.where(is_known, columns, 0), axis=1)
    right_columns = np.minimum.accumulate(np.where(is_known, columns, columns[-1])[:, ::-1], axis=1)[:, ::-1]
    left_depth = np.take_along_axis(depth, left_columns, axis=1)
    right_depth = np.take_along_axis(depth, right_columns, axis=1)
    return np.maximum(left_depth, right_depth)


def _refine_with_labels(occluder_mask: Mask, instance_ids: IdMap) -> Mask:
    """Classify each labelled component as a whole, unless it is partly in front and not an instance, such as a wall."""
    refined_mask = np.zeros_like(occluder_mask)
    for instance_id in np.unique(instance_ids[occluder_mask]):
        label_count, component_map = cv2.connectedComponents((instance_ids == instance_id).view(np.uint8))
        # Depth is least reliable near the edges, so they get the lowest weight.
        weights = cv2.distanceTransform((component_map > 0).view(np.uint8), cv2.DIST_L1, 3)
        weights = weights.clip(0, _MAX_INTERIOR_WEIGHT)
        for label in range(1, label_count):
            component_mask = component_map == label
            front_fraction = np.average(occluder_mask[component_mask], weights=weights[component_mask])
            if front_fraction <= _NO_OCCLUSION_THRESHOLD:
                continue
            if front_fraction > _FULL_OCCLUSION_THRESHOLD or class_groups.IS_INSTANCE[instance_id]:
                refined_mask |= component_mask
            else:
                refined_mask |= component_mask & occluder_mask
    return refined_mask


def _refine_with_grabcut(occluder_mask: Mask, image: RgbImage, tolerance_px: int, object_mask: Mask) -> Mask:
    """Segment a band along the edge of `occluder_mask` by colour, where it is near `object_mask`."""
    region_mask = _dilate_mask(_dilate_mask(occluder_mask, tolerance_px) & object_mask, 2 * tolerance_px)
    left, top, width, height = cv2.boundingRect(region_mask.view(np.uint8))
    window = slice(top, top + height), slice(left, left + width)
    labels = _build_grabcut_labels(occluder_mask, window, tolerance_px)

    scale = min(np.sqrt(_MAX_GRABCUT_PIXELS / labels.size), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    labels = np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
    foreground_count = np.count_nonzero(labels & cv2.GC_FGD)  # both foreground labels have this bit
    if min(foreground_count, labels.size - foreground_count) < _MIN_GRABCUT_CLASS_PIXELS:
        return occluder_mask

    colours = cv2.convertScaleAbs(np.sqrt(cv2.resize(image[window], size, interpolation=cv2.INTER_AREA) * 255.0))
    colour_models = np.zeros(_GRABCUT_MODEL_SHAPE), np.zeros(_GRABCUT_MODEL_SHAPE)
    cv2.setRNGSeed(0)
    cv2.grabCut(colours, labels, (0, 0, 0, 0), *colour_models, _GRABCUT_ITERATION_COUNT, cv2.GC_INIT_WITH_MASK)
    foreground = cv2.resize((labels & cv2.GC_FGD).astype(np.float32), (width, height), interpolation=cv2.INTER_LINEAR)
    refined_mask = occluder_mask.copy()
    refined_mask[window] = cv2.GaussianBlur(foreground, (0, 0), max(tolerance_px / 10, 0.6)) > 0.5
    return refined_mask


def _build_grabcut_labels(occluder_mask: Mask, window: ImageSlices, tolerance_px: int) -> Array:
    """Build GrabCut's initial labels within `window`, which are uncertain near the edge of `occluder_mask`."""
    edge_distances = cv2.distanceTransform(occluder_mask.view(np.uint8), cv2.DIST_L2, 3).clip(0, 1e3)[window]
    # The thresholds follow the local width, so that a pole that is thinner than the band keeps a foreground core.
    half_widths = cv2.dilate(edge_distances, build_disc_kernel(tolerance_px))
    probable_distances = np.minimum(0.4 * tolerance_px, 0.4 * half_widths)
    certain_distances = np.minimum(1.2 * tolerance_px, np.maximum(0.85 * half_widths, 0.6 * tolerance_px))
    is_near_occluder = _dilate_mask(occluder_mask, tolerance_px // 2)[window]
    labels = np.where(is_near_occluder, cv2.GC_PR_BGD, cv2.GC_BGD).astype(np.uint8)
    labels[edge_distances > probable_distances] = cv2.GC_PR_FGD
    labels[edge_distances > certain_distances] = cv2.GC_FGD
    return labels


def _dilate_mask(mask: Mask, radius_px: int) -> Mask:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3) <= radius_px
