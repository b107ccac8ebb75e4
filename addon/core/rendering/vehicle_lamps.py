"""The secondary effects of vehicle lamps: beams on the ground, lens bloom, and reflections in a wet road.

Each function modifies a linear RGB image in place.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....assets.library import AssetLibrary
from ....assets.model import LAMP_COLOURS
from ....common.arrays import Array, IdMap, LinearImage, Points3D
from ..geometry import polygons
from ..geometry.camera import Camera
from ..site.frame_spec import FrameSpec, Instance
from ..site.gbuffer import GBuffer
from ..site.layout.terrain import Terrain
from .decals import ImagePatch, project_decal

_MIN_AMBIENT_LEVEL = 0.05
"""A beam's gain on the image is its irradiance divided by the white level, which is clamped to this value."""
_BEAM_HEIGHT_M = 1.5
_BLOOM_GAIN = 0.5
_BLOOM_CORE_RADIUS_M = 0.11
_BLOOM_RADIUS_FACTOR = 12
"""The outer radius of a bloom, as a multiple of its core radius."""
_MIN_BLOOM_DEPTH_M = 0.5
_OFFSCREEN_COORDINATE_PX = -9
_REFLECTION_GAIN = 0.3
_REFLECTION_ASPECT_RATIO = 7.0
_REFLECTION_SCALE = 1.6
"""The depth of the centre of a lamp's streak, as a multiple of that of its mirror image."""


class _Beam(NamedTuple):
    """The pattern that a pair of lamps casts on the ground.

    Attributes:
        texture: A decal with values in [0, 1].
        half_extent: (2,) half its length and width in metres.
        strength: The peak irradiance per unit of lamp intensity.
    """

    texture: Array
    half_extent: Array
    strength: float


def _build_beam_texture() -> Array:
    """Build the (48, 96) pattern of a low beam, which starts just ahead of the bumper, widens and fades along +x."""
    y, x = np.meshgrid(np.linspace(-1, 1, 48), np.linspace(0, 1, 96), indexing="ij")
    width = 0.12 + 0.6 * x
    irradiance = (1 - np.exp(-((x / 0.09) ** 2))) / (1 + (x / 0.2) ** 2) * np.exp(-((y / width) ** 2))
    irradiance *= (1 - x**2) * (1 - y**4)
    return (irradiance / irradiance.max()).astype(np.float32)


_BEAMS = {
    "head": _Beam(_build_beam_texture(), np.array([16.0, 7.0]), strength=0.1),
    "tail": _Beam(_build_beam_texture()[:, ::-1].copy(), np.array([2.5, 2.5]), strength=0.08),
}


@dataclass(frozen=True)
class _LampGroup:
    """The "head" or "tail" lamps of one instance, with their (N, 3) `positions` in model space."""

    instance_number: int
    instance: Instance
    kind: str
    intensity: float
    positions: Points3D

    @property
    def direction_sign(self) -> int:
        return 1 if self.kind == "head" else -1

    @property
    def colour(self) -> Array:
        return np.array(LAMP_COLOURS[self.kind], np.float32)

    def compute_radiance(self, viewpoint: Array) -> Array:
        """Compute the linear RGB towards `viewpoint`, which is highest on the lamps' axis and 0 behind them."""
        view_vector = viewpoint - self.instance.to_world(self.positions[0])
        axial_distance = self.direction_sign * view_vector @ self.instance.matrix[:, 0] / self.instance.scale[0]
        cosine = max(float(axial_distance / np.linalg.norm(view_vector)), 0)
        return self.colour * (self.intensity * (0.15 * cosine + 0.85 * cosine**10))


def apply_lamp_beams(image: LinearImage, spec: FrameSpec, gbuffer: GBuffer, library: AssetLibrary) -> None:
    """Brighten the surfaces within the lamps' beams. `gbuffer.positions` must include the visible objects."""
    irradiance = np.zeros_like(image)
    for lamps in _iter_active_lamps(spec, library):
        beam = _BEAMS[lamps.kind]
        centre_x = lamps.positions[0, 0] + lamps.direction_sign * beam.half_extent[0]
        if patch := project_decal(gbuffer, lamps.instance, beam.texture, centre_x, beam.half_extent, _BEAM_HEIGHT_M):
            peak_irradiance = lamps.colour * (beam.strength * lamps.intensity * len(lamps.positions) / 2)
            irradiance[patch.window] += patch.values[..., None] * peak_irradiance
    image *= 1 + irradiance / np.maximum(spec.lighting.white_level, _MIN_AMBIENT_LEVEL).astype(np.float32)


def add_lamp_reflections(
    image: LinearImage, spec: FrameSpec, library: AssetLibrary, terrain: Terrain, wetness_map: Array
) -> None:
    """Add a vertical streak below each lamp, weighted by the (H, W) reflectance `wetness_map`."""
    for lamps in _iter_active_lamps(spec, library):
        mirrored_viewpoint = spec.camera.position * (1, 1, -1) + (0, 0, 2 * lamps.instance.contact.height)
        colour = _REFLECTION_GAIN * lamps.compute_radiance(mirrored_viewpoint)
        for position in terrain.mirror_points(lamps.instance.to_world(lamps.positions), _REFLECTION_SCALE):
            if sprite := _render_glare_sprite(spec.camera, position, _REFLECTION_ASPECT_RATIO):
                image[sprite.window] += (sprite.values * wetness_map[sprite.window])[..., None] * colour


def add_lamp_bloom(image: LinearImage, spec: FrameSpec, library: AssetLibrary, instance_id_map: IdMap) -> None:
    """Add bloom around each lamp, in proportion to its visibility in `instance_id_map`."""
    camera = spec.camera
    for lamps in _iter_active_lamps(spec, library):
        colour = _BLOOM_GAIN * spec.weather.bloom * lamps.compute_radiance(camera.position)
        for position in lamps.instance.to_world(lamps.positions):
            pixel = np.nan_to_num(camera.project_points(position[None]), nan=_OFFSCREEN_COORDINATE_PX)
            lamp_window = polygons.compute_bounding_slices(camera, pixel)
            if lamp_window and (sprite := _render_glare_sprite(camera, position, aspect_ratio=1)):
                visibility = np.mean(instance_id_map[lamp_window] == lamps.instance_number)
                image[sprite.window] += (sprite.values * visibility)[..., None] * colour


def _iter_active_lamps(spec: FrameSpec, library: AssetLibrary) -> Iterator[_LampGroup]:
    for instance_number, instance in enumerate(spec.instances, 1):
        for kind, intensity in zip(LAMP_COLOURS, instance.lamp_intensities, strict=True):
            if intensity and len(positions := library[instance.model].lamp_positions[kind]):
                yield _LampGroup(instance_number, instance, kind, intensity, positions)


def _render_glare_sprite(camera: Camera, position: Array, aspect_ratio: float) -> ImagePatch | None:
    """Render an elliptical falloff from 1 at the world `position` to 0. `aspect_ratio` is its height over its width."""
    depth = camera.compute_depths(position)
    if depth < _MIN_BLOOM_DEPTH_M:
        return None
    centre = camera.project_points(position)
    core_radii = np.array([1, aspect_ratio]) * (0.7 + _BLOOM_CORE_RADIUS_M * camera.focal[0] / depth)
    radius_factor = _BLOOM_RADIUS_FACTOR / aspect_ratio**0.6
    window = polygons.compute_bounding_slices(camera, centre + np.outer((-radius_factor, radius_factor), core_radii))
    if not window:
        return None
    y, x = np.ogrid[window]
    squared_radii = ((x - centre[0]) / core_radii[0]) ** 2 + ((y - centre[1]) / core_radii[1]) ** 2
    falloff = (1 + squared_radii).astype(np.float32) ** -1.5
    return ImagePatch(window, np.maximum(falloff - (1 + radius_factor**2) ** -1.5, 0))
