"""Projection and visibility of people's COCO keypoints."""

import numpy as np

from ....assets.keypoints import KEYPOINT_DEPTHS_M, KEYPOINT_NAMES
from ....assets.library import AssetLibrary
from ....common.arrays import Array
from ..site.frame_spec import FrameSpec
from ..site.layout.faces import Layout
from .tracer import RayTracer

# COCO's visibility flags. A keypoint that is absent has 0.
OCCLUDED = 1
VISIBLE = 2

_BODY_DEPTH_WEIGHTS = (1, 1, 0.5)
"""Limbs and torso are upright, so a ray from above travels further through them than a horizontal ray."""


def trace_keypoints(tracer: RayTracer, spec: FrameSpec, library: AssetLibrary, layout: Layout) -> dict[int, Array]:
    """Trace the keypoints of each labelled person whose model has them.

    A keypoint lies inside the body. It is visible if the camera ray to it hits nothing but the surface that covers it.

    Returns:
        (17, 3) rows of (x, y, visibility), by index in `spec.instances`. A keypoint outside the image is all zeros.
    """
    points_by_index = {
        index: instance.to_world(model_points)
        for index, instance in enumerate(spec.instances)
        if instance.category == "person" and (model_points := library[instance.model_key].keypoints) is not None
    }
    if not points_by_index:
        return {}
    camera = spec.camera
    points = np.concatenate(list(points_by_index.values()))
    pixels = camera.project_points(points)
    is_in_image = camera.contains_pixels(pixels)
    instance_indices = np.repeat(list(points_by_index), len(KEYPOINT_NAMES))[is_in_image]
    body_depths = [np.multiply(KEYPOINT_DEPTHS_M, spec.instances[index].scale[0]) for index in points_by_index]
    max_hit_distances = np.concatenate(body_depths)[is_in_image]

    directions = points[is_in_image] - camera.position
    hits = tracer.trace_rays(camera.position, directions, 0)
    hit_offsets = points[is_in_image] - hits.position.T
    has_hit_in_front = (hits.instance_number > 0) & (np.einsum("ij,ij->i", hit_offsets, directions) > 0)
    is_hit_close = np.linalg.norm(hit_offsets * _BODY_DEPTH_WEIGHTS, axis=1) < max_hit_distances
    is_covering_surface = (hits.instance_number == instance_indices + 1) & is_hit_close
    is_clear_of_layout = layout.compute_hit_distances(camera.position, directions) >= 1
    is_visible = (~has_hit_in_front | is_covering_surface) & is_clear_of_layout

    keypoints = np.zeros((len(points), 3))
    keypoints[is_in_image] = np.c_[pixels[is_in_image], np.where(is_visible, VISIBLE, OCCLUDED)]
    return dict(zip(points_by_index, keypoints.reshape(len(points_by_index), -1, 3), strict=True))
