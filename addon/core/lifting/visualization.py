"""The figure of a lifting result: the detections, and the rebuilt scene from the camera, the side and above."""

from collections.abc import Sequence

import numpy as np

from ....common.arrays import Array, Points3D, RgbImage
from ....common.images import ImageSize, get_image_size, resize_image
from ....common.visualization import (
    GREY,
    YELLOW,
    draw_arrow,
    draw_caption,
    draw_polyline,
    get_category_colour,
    tile_images,
)
from ..geometry.camera import Camera, rotation_from_angles
from ..randomization.lighting import build_base_lighting
from ..rendering.renderer import Renderer
from ..rendering.tracer import RayTracer
from ..site.backgrounds.illumination import Illumination
from ..site.backgrounds.loader import load_backgrounds
from ..site.frame_spec import FrameSpec, Instance, Lighting
from ..site.gbuffer import raycast_layout
from ..site.layout.faces import NO_FACE
from ..site.site import Site
from .lifter import LiftingResult

MAX_PANEL_SIZE_PX = 960
"""The longer side of each of the figure's four panels."""

_PANEL_CAPTIONS = ("Detections", "Rebuilt", "Side view", "Top view")
_PANEL_BORDER_PX = 2
_UNOBSERVED_GREY_LEVEL = 64
_SIDE_VIEW_OFFSETS_DEG = ((50, 15), (-50, 15), (25, 30), (-25, 30))
"""The candidate pan and tilt of the side view, relative to the site's camera."""
_MAX_SIDE_VIEW_TILT_DEG = 50
_VIEW_MARGIN_M = 1.5
_VIEW_FOCAL_RATIO = 1.2
"""The focal length of a view, relative to its longer side."""
_MIN_ARROW_LENGTH_M = 0.8


def build_view_cameras(site: Site, instances: Sequence[Instance]) -> tuple[Camera, Camera]:
    """Build cameras that frame `instances`: the side view in which the layout occludes the fewest, and a top view."""
    camera = site.camera
    corners = np.vstack([instance.get_box_corners(site.library[instance.model]) for instance in instances])
    centres = corners.reshape(-1, 8, 3).mean(axis=1)
    pan = camera.heading - 90
    tilt = float(np.degrees(np.arcsin(-camera.rotation[2, 2])))

    def count_visible_instances(view_camera: Camera) -> int:
        hit_distances = site.layout.compute_hit_distances(view_camera.position, centres - view_camera.position)
        return int((hit_distances > 1).sum())

    side_rotations = [
        rotation_from_angles(pan + pan_offset, min(tilt + tilt_offset, _MAX_SIDE_VIEW_TILT_DEG), 0)
        for pan_offset, tilt_offset in _SIDE_VIEW_OFFSETS_DEG
    ]
    side_cameras = [_build_framing_camera(corners, rotation, camera.size) for rotation in side_rotations]

    extent_x, extent_y, _ = np.ptp(corners @ rotation_from_angles(pan, 90, 0).T, axis=0)
    needs_quarter_turn = (extent_y > extent_x) == (camera.size[0] > camera.size[1])
    top_rotation = rotation_from_angles(pan + 90 if needs_quarter_turn else pan, 90, 0)
    return max(side_cameras, key=count_visible_instances), _build_framing_camera(corners, top_rotation, camera.size)


def build_neutral_lighting(site: Site) -> Lighting:
    """Build the site's lighting in white at full strength, since the lifted colours include the image's lighting."""
    return build_base_lighting(site.scene.light, Illumination((1.0, 1.0, 1.0), (0.0, 0.0, 0.0)))


def render_views(site: Site, tracer: RayTracer, instances: Sequence[Instance]) -> list[RgbImage]:
    """Return the empty background, and the camera, side and top views. What the site's camera does not see is grey."""
    background = next(load_backgrounds(site))
    renderer = Renderer(site, tracer, lambda _: background)
    views = [background]
    for camera in (site.camera, *build_view_cameras(site, instances)):
        frame = renderer.render_frame(FrameSpec(camera, tuple(instances), build_neutral_lighting(site)))
        if camera is not site.camera:
            gbuffer = raycast_layout(site.layout, camera)
            is_in_image = site.camera.contains_pixels(site.camera.project_points(gbuffer.positions))
            is_observed = is_in_image & (gbuffer.face_index != NO_FACE)
            frame.image[~is_observed & (frame.instance_id_map == 0)] = _UNOBSERVED_GREY_LEVEL
        views.append(frame.image)
    return views


def draw_lifting_result(site: Site, result: LiftingResult, views: Sequence[RgbImage]) -> RgbImage:
    """Draw the figure, from the site that `result` was lifted onto and the `views` of `render_views`."""
    panel_size = get_image_size(views[0])
    camera = site.camera.resize(panel_size)
    panels = [view.copy() for view in views]
    if result.image is not None:
        panels[0] = resize_image(result.image, panel_size)
    for lifted in result.lifted_detections:
        left, top, right, bottom = lifted.box
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        colour = get_category_colour(lifted.detection.category) if lifted.instance else GREY
        draw_polyline(panels[0], (corners + 0.5) * panel_size / site.camera.size - 0.5, colour, closed=True)
        if instance := lifted.instance:
            length, _, height = site.library[instance.model].size
            arrow = np.array([(0, 0, height / 2), (max(length / 2, _MIN_ARROW_LENGTH_M), 0, height / 2)])
            start, end = camera.project_points(instance.to_world(arrow))
            draw_arrow(panels[0], start, end, YELLOW)
    for panel, caption in zip(panels, _PANEL_CAPTIONS, strict=True):
        draw_caption(panel, caption)
    border = (_PANEL_BORDER_PX, _PANEL_BORDER_PX)
    return tile_images([np.pad(panel, (border, border, (0, 0))) for panel in panels], 2)


def _build_framing_camera(points: Points3D, rotation: Array, size: ImageSize) -> Camera:
    """Build the nearest camera with the (3, 3) `rotation` that shows all `points`, with a margin."""
    focal, half_size = _VIEW_FOCAL_RATIO * max(size), np.divide(size, 2)
    rotated_points = points @ rotation.T
    centre = (rotated_points.min(axis=0) + rotated_points.max(axis=0)) / 2
    required_distances = (abs(rotated_points - centre)[:, :2] + _VIEW_MARGIN_M) * focal / half_size
    depth = (rotated_points[:, 2:] - required_distances).min()
    position = np.append(centre[:2], depth) @ rotation
    return Camera(size, (focal, focal), (half_size[0] - 0.5, half_size[1] - 0.5), rotation, position)
