"""The visualization of an estimated scene: its overlay on the background, above a real frame with its observations."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ....common.arrays import RgbImage
from ....common.images import resize_image
from ....common.visualization import GREY, YELLOW, draw_arrow, draw_caption, draw_polyline, get_category_colour
from ..geometry.camera import Camera
from ..site.overlay import draw_site_overlay
from ..site.site import Site
from .frame_sampling import FrameSample
from .observations import ObjectObservation
from .shape_priors import SHAPE_PRIORS, project_shape


def draw_scene_estimate(
    site: Site, background: RgbImage, sample: FrameSample, camera: Camera, observations: Sequence[ObjectObservation]
) -> RgbImage:
    """Draw the scene, and the frame with the most classified objects. `camera` is at the sample's working size."""
    counts_by_frame = Counter(observation.frame_index for observation in observations if observation.category)
    ((frame_index, _),) = counts_by_frame.most_common(1)
    frame = sample.frames[sample.frame_indices.index(frame_index)].copy()
    for observation in observations:
        if observation.frame_index == frame_index:
            _draw_observation(frame, camera, observation)
    frame = resize_image(frame, site.camera.size)
    draw_caption(frame, f"frame {frame_index + 1}; yellow: shape priors under the estimated camera")
    return np.vstack([draw_site_overlay(site, background), frame])


def _draw_observation(frame: RgbImage, camera: Camera, observation: ObjectObservation) -> None:
    """Draw the contour and, for a classified object, the box of its projected shape prior and any tracked heading."""
    colour = get_category_colour(observation.category) if observation.category else GREY
    draw_polyline(frame, observation.contour, colour, closed=True)
    if observation.category is None:
        return
    shape = next(shape for shape in SHAPE_PRIORS if shape.category == observation.category)
    vertices = project_shape(camera, shape, observation.position, observation.yaw)
    left, top = vertices.min(axis=0)
    right, bottom = vertices.max(axis=0)
    draw_polyline(frame, np.array([(left, top), (right, top), (right, bottom), (left, bottom)]), YELLOW, closed=True)
    if observation.is_tracked:
        tip = observation.position + 2 * shape.height * observation.heading
        start, end = camera.project_points(np.array([(*observation.position, 0), (*tip, 0)]))
        draw_arrow(frame, start, end, colour)
