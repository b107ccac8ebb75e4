"""Amodal masks: the full silhouette of each instance, including its occluded and off-screen parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ....common.arrays import Array, IdMap, Mask, Points2D
from ..geometry import polygons
from ..geometry.camera import Camera
from ..site.frame_spec import Instance
from .tracer import ModelProbe, RayTracer

_MAX_OFFSCREEN_RAYS = 40_000
"""Per instance. A larger off-screen part is sampled on a coarser grid."""


@dataclass(frozen=True)
class AmodalMask:
    """The silhouette of an instance, as three disjoint (N, 2) lists of integer (x, y) pixels.

    Attributes:
        visible_pixels: Where the instance is the nearest surface.
        occluded_pixels: Where another surface is in front of it.
        offscreen_pixels: Outside the image, or outside a fisheye's image circle.
        offscreen_stride: The spacing of `offscreen_pixels` along each axis.
    """

    visible_pixels: Array
    occluded_pixels: Array
    offscreen_pixels: Array
    offscreen_stride: int


def build_camera_probe(instance: Instance, camera: Camera, pixels: Array) -> ModelProbe:
    """Build the camera rays through (N, 2) `pixels` in the instance's model space. Their hit distances are depths."""
    world_to_model = np.linalg.inv(instance.matrix)
    origin = world_to_model @ (camera.position - instance.position)
    return ModelProbe(instance.model_key, origin, camera.compute_rays(pixels) @ world_to_model.T)


def get_candidate_pixels(camera: Camera, outline: Points2D) -> Array:
    """Return the (N, 2) image pixels that an object with the projected convex hull `outline` may cover."""
    window = polygons.compute_bounding_slices(camera, outline)
    pixels = polygons.sample_polygon_pixels(outline, within=window) if window else np.empty((0, 2), int)
    return pixels.compress(camera.contains_pixels(pixels), axis=0) if camera.fisheye else pixels


def trace_amodal_masks(
    tracer: RayTracer,
    camera: Camera,
    instances: Sequence[Instance],
    outlines: Sequence[Points2D],
    instance_id_map: IdMap,
    occluder_mask: Mask | None = None,
) -> list[AmodalMask | None]:
    """Trace the amodal mask of each instance.

    Args:
        tracer: A tracer that has the instances' models.
        camera: The camera of the frame.
        instances: The instances of the frame.
        outlines: The projected convex hull of each instance.
        instance_id_map: The 1-based index in `instances` of the nearest instance at each pixel, or 0.
        occluder_mask: Where something other than an instance may occlude an instance that is above the ground.
            Defaults to the whole image.

    Returns:
        A mask for each instance, or None if it is unlabelled or has no visible pixel.
    """
    candidates: dict[int, AmodalMask] = {}
    probes = []
    for index, (instance, outline) in enumerate(zip(instances, outlines, strict=True)):
        pixels = get_candidate_pixels(camera, outline)
        flat_indices = pixels @ (1, camera.size[0])
        nearest_ids = instance_id_map.take(flat_indices)
        is_visible = nearest_ids == index + 1
        if not instance.category or not is_visible.any():
            continue
        may_be_occluded = ~is_visible
        if occluder_mask is not None and instance.position[2] >= 0:
            may_be_occluded &= (nearest_ids > 0) | occluder_mask.take(flat_indices)
        occluded_pixels = pixels.compress(may_be_occluded, axis=0)
        offscreen_pixels, stride = _get_offscreen_pixels(camera, outline)
        candidates[index] = AmodalMask(pixels.compress(is_visible, axis=0), occluded_pixels, offscreen_pixels, stride)
        probes.append(build_camera_probe(instance, camera, np.concatenate([occluded_pixels, offscreen_pixels])))

    masks: list[AmodalMask | None] = [None] * len(instances)
    for (index, candidate), depths in zip(candidates.items(), tracer.trace_probes(probes), strict=True):
        is_occluded_hit, is_offscreen_hit = np.split(np.isfinite(depths), [len(candidate.occluded_pixels)])
        masks[index] = replace(
            candidate,
            occluded_pixels=candidate.occluded_pixels[is_occluded_hit],
            offscreen_pixels=candidate.offscreen_pixels[is_offscreen_hit],
        )
    return masks


def _get_offscreen_pixels(camera: Camera, outline: Points2D) -> tuple[Array, int]:
    """Return a grid of (N, 2) pixels inside `outline` and outside the image, and its stride."""
    offscreen_area = _estimate_offscreen_area(camera, outline)
    if offscreen_area <= 0:
        return np.empty((0, 2), int), 1
    stride = int(np.ceil(np.sqrt(offscreen_area / _MAX_OFFSCREEN_RAYS)))
    pixels = polygons.sample_polygon_pixels(outline, stride)
    return pixels[~camera.contains_pixels(pixels)], stride


def _estimate_offscreen_area(camera: Camera, outline: Points2D) -> float:
    """Estimate the area of `outline` outside the image, in square pixels. It is positive if there is any."""
    if camera.fisheye:
        if camera.contains_pixels(outline).all():
            return 0
        return max(shapely.MultiPoint(outline).convex_hull.difference(polygons.build_image_outline(camera)).area, 1)
    min_corner, max_corner = outline.min(0), outline.max(0)
    onscreen_area = np.prod(np.clip(max_corner, 0, camera.size) - np.clip(min_corner, 0, camera.size))
    return float(np.prod(max_corner - min_corner) - onscreen_area)
