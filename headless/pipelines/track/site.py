"""What a fit and the options tell about the site: its camera, its scene and images of its view."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....addon.core.config.conversion import build_camera
from ....addon.core.config.loader import find_scene_file, read_scene_config, read_scene_geometry
from ....addon.core.config.schema import SceneConfig
from ....addon.core.geometry.camera import Camera
from ....addon.core.site.backgrounds.loader import is_still_image
from ....common.arrays import RgbImage
from ....common.errors import SitesynthError, prefix_errors
from ....common.footage import sample_evenly
from ....common.images import check_aspect_ratio, read_image, resize_image
from ....tracking.analytics.zones import build_zones
from ....tracking.calibration.known_scale import KnownHeight, KnownScale, parse_known_length
from ....tracking.calibration.observations import BoxTrack
from ....tracking.calibration.posterior import CameraPosterior
from ....tracking.calibration.provenance import is_camera_calibrated
from ....tracking.calibration.refinement import refine_camera
from ..fit.layout import FitLayout
from ..fit.references import MAX_BACKGROUND_COUNT, read_reference_images
from .config import TrackConfig
from .source import FrameSource


@dataclass(frozen=True)
class TrackingSite:
    """The knowledge before tracking. The camera and the images have the size of the frames.

    Attributes:
        reference_images: Images of the view that `camera` describes, of which the first is the best. May be empty.
    """

    camera: Camera
    scene: SceneConfig | None
    reference_images: list[RgbImage]
    is_calibrated: bool
    known_scale: KnownScale | None

    @property
    def background(self) -> RgbImage | None:
        return next(iter(self.reference_images), None)

    def estimate_posterior(self, tracks: Sequence[BoxTrack]) -> CameraPosterior:
        return refine_camera(self.camera, tracks, self.is_calibrated, self.known_scale, self.background)


def load_tracking_site(config: TrackConfig, model_camera: Camera | None, source: FrameSource) -> TrackingSite:
    """Read the scene of `--scene` or else of the fit, whose camera takes precedence over `model_camera`."""
    layout = FitLayout(config.model if config.model.is_dir() else config.model.parent)
    is_fit = layout.manifest_path.exists()
    scene_path = config.scene or (layout.scene_path if is_fit and layout.scene_path.exists() else None)
    scene, camera, is_calibrated = None, model_camera, is_fit  # a fit without a scene file was given one
    if scene_path:
        scene = read_scene_geometry(scene_path)
        with prefix_errors(scene_path):
            camera = build_camera(scene.camera)
            build_zones(scene, camera)  # an invalid line is reported before any frame is processed
        is_calibrated = is_camera_calibrated(find_scene_file(scene_path).read_text(encoding="utf-8-sig"), scene.camera)
    if camera is None:
        raise SitesynthError(f"{config.model}: the model has no camera, since it is not from a fit; give --scene")
    check_aspect_ratio(source.size, camera.size, Path(source.name))

    if config.scene and not (is_fit and model_camera and _is_same_camera(camera, model_camera)):
        images = _read_backgrounds(config.scene)  # it may have been calibrated after the camera moved
    else:
        images = read_reference_images(layout) if is_fit else []
    camera = camera.resize(source.size)
    known_scale = _build_known_scale(config)
    if known_scale:
        known_scale.check_camera(camera)
    images = [resize_image(image, source.size) for image in images]
    return TrackingSite(camera, scene, images, is_calibrated, known_scale)


def _is_same_camera(camera: Camera, other: Camera) -> bool:
    parameters, other_parameters = camera.to_json(), other.resize(camera.size).to_json()
    return all(np.allclose(parameters[key], other_parameters[key]) for key in ("K", "R", "t"))


def _read_backgrounds(scene_path: Path) -> list[RgbImage]:
    paths = [background.path for background in read_scene_config(scene_path).backgrounds if is_still_image(background)]
    return [read_image(path) for path in sample_evenly(paths, MAX_BACKGROUND_COUNT)]


def _build_known_scale(config: TrackConfig) -> KnownScale | None:
    if isinstance(config.known_length, tuple):
        return parse_known_length(",".join(map(str, config.known_length)))
    if config.known_length is not None:
        return parse_known_length(config.known_length)
    return None if config.camera_height_m is None else KnownHeight(config.camera_height_m)
