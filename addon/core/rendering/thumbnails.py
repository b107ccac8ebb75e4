"""Preview images of single models on a uniform ground."""

from dataclasses import replace

import cv2
import numpy as np

from ....assets.library import AssetLibrary, is_category
from ....common.arrays import RgbImage
from ....common.visualization import YELLOW, draw_caption
from ..config.loader import build_scene_config
from ..geometry.camera import build_look_at_camera
from ..randomization.lighting import build_base_lighting
from ..site.frame_spec import FrameSpec, Instance, MaterialSpec
from ..site.site import Site
from .renderer import Renderer
from .tracer import RayTracer

_GROUND_COLOUR = (150, 150, 148)
_CAMERA_DISTANCE_M = 14.0
_CAMERA_TARGET = np.array([0, 0, 1.0])
_VIEW_RADIUS_M = 2.0
_SCALED_DIAGONAL_M = 3.9
_SKYLINE_INDEX = 3
_THUMBNAIL_YAW_DEG = 318
_THUMBNAIL_MATERIAL = MaterialSpec((0.04, 0.16, 0.45), (0.3, 0.2, 0.08))
_TITLE_HEIGHT_PX = 22
_SUBPIXEL_BITS = 3
_ARROW_VERTICES_M = np.array(
    [(0.1, 0.07), (0.55, 0.07), (0.55, 0.24), (0.95, 0), (0.55, -0.24), (0.55, -0.07), (0.1, -0.07)]
)
"""On the ground, relative to the front of the scaled model."""


class ThumbnailRenderer:
    """Renders square images in which a model is scaled to fill the view.

    Args:
        library: The models.
        tracer: A tracer for `library`.
        side: The width and height of the images in pixels.
        tilt: The camera's angle below the horizontal, in degrees.
        quality: A key of `QUALITY_PRESETS`.
    """

    def __init__(
        self, library: AssetLibrary, tracer: RayTracer, side: int = 320, tilt: float = 18, quality: str = "high"
    ) -> None:
        camera_offset = _CAMERA_DISTANCE_M * np.array([0, -np.cos(np.radians(tilt)), np.sin(np.radians(tilt))])
        camera = build_look_at_camera(camera_offset + _CAMERA_TARGET, _CAMERA_TARGET, _VIEW_RADIUS_M, side)
        scene_settings = {
            "format": 1,
            "camera": {"size": camera.size, "focal": camera.focal, "position": camera.position.tolist(), "tilt": tilt},
            "light": {"azimuth": 235, "elevation": 48, "sun": 0.75, "sky": 0.55, "softness": 6},
            "output": {"quality": quality},
        }
        self._site = Site(build_scene_config([scene_settings]), library)
        self._renderer = Renderer(self._site, tracer, lambda _: np.full((side, side, 3), _GROUND_COLOUR, np.uint8))

    def render_preview(
        self, model_name: str, yaw: float, material: MaterialSpec, show_heading: bool = False
    ) -> RgbImage:
        """Render a model, optionally with an arrow at its front. It faces right at yaw 0, and the camera at 270."""
        site = self._site
        size = site.library[model_name].size
        margin_factor, arrow_offset = (1.12, 0.3) if show_heading else (1.0, 0.0)
        scale = _SCALED_DIAGONAL_M / float(max(margin_factor * np.linalg.norm(size), 1.4 * size[2]))
        x = -arrow_offset * float(np.cos(np.radians(yaw)))
        # This y puts the centre of the model on the optical axis.
        y = float(np.clip((1 - scale * size[2] / 2) / np.tan(np.radians(site.scene.camera.tilt)), -2, 2))
        instance = Instance(1, model_name, None, (x, y, 0.0), yaw, (scale, scale, scale), material)
        lighting = replace(build_base_lighting(site.scene.light), skyline_index=_SKYLINE_INDEX)
        image = self._renderer.render_frame(FrameSpec(site.camera, (instance,), lighting)).image
        if show_heading:
            self._draw_heading_arrow(image, instance)
        return image

    def render_thumbnail(self, model_name: str) -> RgbImage:
        """Render a captioned three-quarter view, in which the randomized materials are blue and brown."""
        library = self._site.library
        kind = library.entries[model_name].kind
        image = self.render_preview(model_name, _THUMBNAIL_YAW_DEG, _THUMBNAIL_MATERIAL, is_category(kind))
        dimensions = " x ".join(f"{length:.2f}" for length in library[model_name].size)
        draw_caption(image[:_TITLE_HEIGHT_PX], model_name)
        draw_caption(image, f"{kind}, {dimensions} m")
        return image

    def _draw_heading_arrow(self, image: RgbImage, instance: Instance) -> None:
        front_x = self._site.library[instance.model].size[0] / 2
        vertices = np.pad(_ARROW_VERTICES_M / instance.scale[0] + (front_x, 0), ((0, 0), (0, 1)))
        pixels = self._site.camera.project_points(instance.to_world(vertices))
        fixed_point_polygon = (2**_SUBPIXEL_BITS * pixels).round().astype(np.int32)
        cv2.fillPoly(image, [fixed_point_polygon], YELLOW, cv2.LINE_AA, _SUBPIXEL_BITS)
        cv2.polylines(image, [fixed_point_polygon], True, (0, 0, 0), 1, cv2.LINE_AA, _SUBPIXEL_BITS)
