"""Noise-free shadows of the objects on the layout.

Each pair of a light and an instance gets a small shadow map. Ambient occlusion (AO) does not depend on the pose, so it
is traced once per model. A pixel is darkened by the fraction of its irradiance that the objects block, so a pixel that
the layout already shades from a light gets no second shadow from that light.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ....assets.library import AssetLibrary
from ....common.arrays import Array, Mask, Points3D, Vector
from ..geometry import polygons
from ..geometry.camera import Camera, build_look_at_camera, build_pixel_grid
from ..site.frame_spec import FrameSpec, Instance, Light, Lighting
from ..site.gbuffer import GBuffer
from ..site.layout.faces import NO_FACE, Layout
from ..site.layout.terrain import FLAT_TERRAIN, Terrain
from .amodal_masks import build_camera_probe, get_candidate_pixels
from .decals import project_decal
from .scene_lamps import compute_lamp_irradiance, list_shadow_lights
from .tracer import ModelProbe, RayTracer

_PIXELS_PER_TEXEL = 2.8
"""The size of a shadow map's texel in the camera image."""
_MIN_BLUR_SIGMA_TEXELS = 0.6
"""Sufficient to hide the aliasing of a shadow map."""
_SHADOW_MAP_SIZE_RANGE_TEXELS = (48, 256)
_MAX_SHADOW_LENGTH_M = 40.0
_MIN_PENUMBRA_WIDTH_M = 0.15
_SURFACE_TOLERANCE_M = 0.05
_RECEIVER_SAMPLE_COUNT = 16
_RECEIVER_MARGIN_M = 0.3
_AO_MAP_SIZE_TEXELS = 40
_AO_RAY_COUNT = 16
_AO_MARGIN_FACTOR = 1.2
"""The margin of an AO map around its model, as a multiple of the smaller of the model's width and height."""
_AO_FADE_HEIGHT_M = 0.5
_LIGHT_FRACTION_STRIDE_PX = 4
"""The lights' fractions of the irradiance vary slowly, so they are computed on a subsampled grid."""
_MAX_SHADOWED_VISIBILITY = 0.99
_GOLDEN_ANGLE_RAD = 2.399963
_R2_SEQUENCE_COEFFICIENTS = (0.7548777, 0.5698403)


@dataclass(frozen=True)
class ShadowLayer:
    """A sparse image of shadows.

    Attributes:
        flat_indices: (N,) indices into the flattened image.
        attenuation: (N, 3) factors on the linear RGB of those pixels.
    """

    flat_indices: Array
    attenuation: Array


class _ShadowMapView(NamedTuple):
    """A light's view of one instance, and the `window` of the camera image that its shadow may reach."""

    light_index: int
    light: Light
    instance: Instance
    window: polygons.ImageSlices
    light_camera: Camera
    texels: Array


class _ShadowMap(NamedTuple):
    view: _ShadowMapView
    depths: Array
    """The instance's depth at each of `view.texels`, or infinity."""


class _SparseOcclusion(NamedTuple):
    """The fractions of a light that are blocked at `flat_indices` of the image."""

    flat_indices: Array
    values: Array


class ShadowRenderer:
    """Renders shadow layers, and caches the AO map of each model."""

    def __init__(self, tracer: RayTracer, library: AssetLibrary) -> None:
        self._tracer = tracer
        self._library = library
        self._ao_maps: dict[str, Array] = {}

    def render_shadows(self, spec: FrameSpec, gbuffer: GBuffer) -> ShadowLayer:
        """Render the shadows that the instances of `spec` cast on the surfaces of `gbuffer`."""
        light_count, lamp_count = len(spec.lighting.lights), len(spec.lighting.lamps)
        visibilities = np.ones((1 + light_count, *gbuffer.face_index.shape), np.float32)
        self._apply_ambient_occlusion(visibilities[0], spec, gbuffer)
        shadow_maps = self._trace_shadow_maps(spec, gbuffer)
        for light_index in range(light_count):
            _apply_shadow_maps(visibilities[1 + light_index], shadow_maps[light_index], gbuffer)
        is_shadowed = (visibilities.min(axis=0) < _MAX_SHADOWED_VISIBILITY) & (gbuffer.face_index != NO_FACE)
        # A scene may have a hundred lamps, each of which shadows few pixels.
        lamp_occlusions = [
            _compute_sparse_occlusion(shadow_maps[light_count + lamp_index], gbuffer)
            for lamp_index in range(lamp_count)
        ]
        for occlusion in lamp_occlusions:
            is_shadowed.put(occlusion.flat_indices, True)
        flat_indices = np.flatnonzero(is_shadowed)

        stride = _LIGHT_FRACTION_STRIDE_PX
        y, x = np.divmod(flat_indices, gbuffer.camera.size[0])
        cell_mask = np.zeros(gbuffer.face_index[::stride, ::stride].shape, bool)
        cell_indices = y // stride * cell_mask.shape[1] + x // stride
        cell_mask.put(cell_indices, True)
        compacted_indices = (np.cumsum(cell_mask) - 1).take(cell_indices)
        light_fractions = _compute_light_fractions(gbuffer, spec.lighting, cell_mask)

        attenuation = np.ones((len(flat_indices), 3), np.float32)
        for fractions, visibility in zip(light_fractions[: 1 + light_count], visibilities, strict=True):
            attenuation -= fractions.take(compacted_indices, axis=0) * (1 - visibility.take(flat_indices))[:, None]
        for fractions, occlusion in zip(light_fractions[1 + light_count :], lamp_occlusions, strict=True):
            rows = np.searchsorted(flat_indices, occlusion.flat_indices)
            attenuation[rows] -= fractions[compacted_indices[rows]] * occlusion.values[:, None]
        return ShadowLayer(flat_indices, attenuation)

    def compute_shadow_window(self, spec: FrameSpec) -> polygons.ImageSlices | None:
        """Compute the window of the image that the shadows may reach, or None if they are all outside it."""
        volumes = []
        for instance in spec.instances:
            corners = instance.get_box_corners(self._library[instance.model_key])
            volumes += [_compute_shadow_volume(corners, light, FLAT_TERRAIN) for light in spec.lighting.lights]
            ao_size = (*2 * self._get_ao_half_extent(instance.model), _AO_FADE_HEIGHT_M)
            volumes.append(instance.to_world(polygons.UNIT_BOX_CORNERS * ao_size))
        outline = polygons.project_convex_hull(spec.camera, np.concatenate(volumes))
        return polygons.compute_bounding_slices(spec.camera, outline)

    def _apply_ambient_occlusion(self, sky_visibility: Array, spec: FrameSpec, gbuffer: GBuffer) -> None:
        """Multiply the (H, W) `sky_visibility` in place by the fraction that each instance leaves unoccluded."""
        if uncached_models := {instance.model for instance in spec.instances} - set(self._ao_maps):
            self._trace_ao_maps(sorted(uncached_models))
        for instance in spec.instances:
            ao_map, half_extent = self._ao_maps[instance.model], self._get_ao_half_extent(instance.model)
            if patch := project_decal(gbuffer, instance, ao_map, 0, half_extent, _AO_FADE_HEIGHT_M):
                sky_visibility[patch.window] *= 1 - patch.values

    def _trace_shadow_maps(self, spec: FrameSpec, gbuffer: GBuffer) -> defaultdict[int, list[_ShadowMap]]:
        """Trace the maps of the shadows that are in view, and group them by the keys of `list_shadow_lights`."""
        camera = gbuffer.camera
        views = []
        for instance in spec.instances:
            model = self._library[instance.model_key]
            corners = instance.get_box_corners(model)
            for light_index, light in list_shadow_lights(spec.lighting, corners).items():
                shadow_volume = _compute_shadow_volume(corners, light, gbuffer.layout.terrain)
                shadow_outline = polygons.project_convex_hull(camera, shadow_volume)
                if window := polygons.compute_bounding_slices(camera, shadow_outline):
                    light_camera = _build_light_camera(camera, corners, light)
                    outline = polygons.project_convex_hull(light_camera, instance.to_world(model.hull_vertices))
                    texels = get_candidate_pixels(light_camera, outline)
                    views.append(_ShadowMapView(light_index, light, instance, window, light_camera, texels))

        probes = [build_camera_probe(view.instance, view.light_camera, view.texels) for view in views]
        shadow_maps = defaultdict(list)
        for view, depths in zip(views, self._tracer.trace_probes(probes), strict=True):
            shadow_maps[view.light_index].append(_ShadowMap(view, depths))
        return shadow_maps

    def _get_ao_half_extent(self, model_name: str) -> Array:
        """Return half the length and width, in metres, of the ground that a model's AO map covers."""
        size = self._library[model_name].size
        return size[:2] / 2 + _AO_MARGIN_FACTOR * max(size[1:].min(), 0.05)

    def _trace_ao_maps(self, model_names: list[str]) -> None:
        """Trace and cache the cosine-weighted fraction of the sky that each model occludes from the ground."""
        size = _AO_MAP_SIZE_TEXELS
        texel_centres = (build_pixel_grid((size, size)).reshape(-1, 1, 2) + 0.5) / size * 2 - 1
        # A low-discrepancy offset gives adjacent texels different directions, which the blur below averages.
        sequence_offsets = (texel_centres @ _R2_SEQUENCE_COEFFICIENTS * size / 2) % 1
        radii = np.sqrt((np.arange(_AO_RAY_COUNT) + sequence_offsets) / _AO_RAY_COUNT)
        angles = _GOLDEN_ANGLE_RAD * np.arange(_AO_RAY_COUNT) + 2 * np.pi * (sequence_offsets * 7 % 1)
        directions = np.stack([radii * np.cos(angles), radii * np.sin(angles), np.sqrt(1 - radii**2)], axis=-1)
        origins = np.pad(texel_centres.repeat(_AO_RAY_COUNT, axis=1), ((0, 0), (0, 0), (0, 1)), constant_values=-1e-3)
        probes = [
            ModelProbe(name, (origins * (*self._get_ao_half_extent(name), 1)).reshape(-1, 3), directions.reshape(-1, 3))
            for name in model_names
        ]
        border_fade = np.clip((1 - abs(texel_centres).max(axis=-1)) * 4, 0, 1).reshape(size, size)
        for name, distances in zip(model_names, self._tracer.trace_probes(probes), strict=True):
            occlusion = np.isfinite(distances).reshape(size, size, _AO_RAY_COUNT).mean(axis=-1)
            self._ao_maps[name] = (cv2.GaussianBlur(occlusion, (0, 0), 0.7) * border_fade).astype(np.float32)


def _apply_shadow_maps(visibility: Array, shadow_maps: list[_ShadowMap], gbuffer: GBuffer) -> None:
    """Multiply the (H, W) `visibility` of one light in place by the fraction that each instance leaves unoccluded."""
    for view, depths in shadow_maps:
        visibility[view.window] *= 1 - _sample_shadow_map(gbuffer.positions[view.window], view, depths, view.light)


def _compute_sparse_occlusion(shadow_maps: list[_ShadowMap], gbuffer: GBuffer) -> _SparseOcclusion:
    visibility = np.ones(gbuffer.face_index.shape, np.float32)
    _apply_shadow_maps(visibility, shadow_maps, gbuffer)
    flat_indices = np.flatnonzero((visibility < _MAX_SHADOWED_VISIBILITY) & (gbuffer.face_index != NO_FACE))
    return _SparseOcclusion(flat_indices, 1 - visibility.take(flat_indices))


def _compute_shadow_volume(corners: Points3D, light: Light, terrain: Terrain) -> Points3D:
    """Compute (16, 3) points that enclose a box with (8, 3) `corners` and its shadow, including the penumbra."""
    rays = corners - light.position
    ray_lengths = np.linalg.norm(rays, axis=1, keepdims=True)
    descent_rates = np.maximum(-rays[:, 2:] / ray_lengths, 1e-6)
    drops = corners[:, 2:] - _find_lowest_receiver(corners, rays / ray_lengths, terrain)
    shadow_corners = corners + rays / ray_lengths * np.minimum(drops / descent_rates, _MAX_SHADOW_LENGTH_M)
    shadow_length = np.linalg.norm(shadow_corners - corners, axis=1).max()
    penumbra_width = _MIN_PENUMBRA_WIDTH_M + shadow_length * np.tan(np.radians(light.angular_diameter))
    volume = np.vstack([corners, shadow_corners])
    volume[:, :2] += np.sign(volume - volume.mean(axis=0))[:, :2] * penumbra_width
    return volume


def _find_lowest_receiver(corners: Points3D, directions: Points3D, terrain: Terrain) -> float:
    """Return a z below the terrain that lies in the shadow of a box, given the (8, 3) light rays at its `corners`."""
    if terrain.is_flat:
        return 0.0
    top_corners, top_directions = corners[1::2], directions[1::2]
    lengths = np.minimum(terrain.compute_hit_distances(top_corners, top_directions), _MAX_SHADOW_LENGTH_M)
    points = np.linspace(top_corners, top_corners + top_directions * lengths[:, None], _RECEIVER_SAMPLE_COUNT)
    return float(terrain.compute_heights(points[..., :2]).min()) - _RECEIVER_MARGIN_M


def _build_light_camera(camera: Camera, corners: Points3D, light: Light) -> Camera:
    """Build the light's view of a box, at a resolution that matches the box's size in `camera`."""
    centre = corners.mean(axis=0)
    radius = 1.15 * float(np.linalg.norm(corners[0] - centre))
    diameter_px = 2 * radius * max(camera.focal) / max(float(np.linalg.norm(centre - camera.position)), radius)
    map_size = int(np.clip(diameter_px / _PIXELS_PER_TEXEL, *_SHADOW_MAP_SIZE_RANGE_TEXELS))
    return build_look_at_camera(np.array(light.position), centre, radius, map_size)


def _sample_shadow_map(positions: Array, view: _ShadowMapView, depths: Array, light: Light) -> Array:
    """Return the (h, w) fraction of `light` that an instance blocks at the (h, w, 3) world `positions`.

    `depths` has the instance's depth at each of `view.texels`, or infinity.
    """
    is_hit = np.isfinite(depths)
    if not is_hit.any():
        return np.zeros(positions.shape[:2], np.float32)
    light_camera = view.light_camera
    x, y = view.texels[is_hit].T
    mean_depth = float(depths[is_hit].mean())
    coverage = np.zeros(light_camera.size, np.float32)
    coverage[y, x] = 1
    relative_depth = np.zeros(light_camera.size, np.float32)
    relative_depth[y, x] = depths[is_hit] - mean_depth

    # Contact hardening: blend from a sharp map at the occluder to a soft map at `softening_distance` behind it.
    softening_distance = float(np.ptp(depths[is_hit])) + 0.5
    penumbra_width = softening_distance * np.tan(np.radians(light.angular_diameter))
    soft_sigma = _MIN_BLUR_SIGMA_TEXELS + penumbra_width / 3 * light_camera.focal[0] / mean_depth
    sharp_map = cv2.GaussianBlur(coverage, (0, 0), _MIN_BLUR_SIGMA_TEXELS)
    soft_map = cv2.GaussianBlur(coverage, (0, 0), soft_sigma)
    relative_depth[:] = cv2.GaussianBlur(relative_depth, (0, 0), soft_sigma) / np.maximum(soft_map, 1e-6)

    world_to_light = np.c_[light_camera.rotation, -light_camera.rotation @ light_camera.position]
    map_x, map_y = cv2.split(cv2.perspectiveTransform(positions, light_camera.intrinsic_matrix @ world_to_light))
    map_samples = cv2.remap(cv2.merge([sharp_map, soft_map, relative_depth]), map_x, map_y, cv2.INTER_LINEAR)
    sharp_occlusion, soft_occlusion, occluder_depth = cv2.split(map_samples)
    distance_behind = cv2.transform(positions, world_to_light[2:] - (0, 0, 0, mean_depth)) - occluder_depth
    softness = np.clip(distance_behind / softening_distance, 0, 1)
    occlusion = sharp_occlusion + (soft_occlusion - sharp_occlusion) * softness
    return occlusion * np.clip(distance_behind * 5 + 2, 0, 1)  # a wall between the light and the instance stays lit


def _compute_light_fractions(gbuffer: GBuffer, lighting: Lighting, cell_mask: Mask) -> Array:
    """Compute the (1 + L, N, 3) fractions of the sky, each light and each lamp in the irradiance of the empty layout.

    `cell_mask` selects N pixels of the subsampled grid.
    """
    stride, layout = _LIGHT_FRACTION_STRIDE_PX, gbuffer.layout
    positions = gbuffer.positions[::stride, ::stride][cell_mask].astype(float)
    face_indices = gbuffer.face_index[::stride, ::stride][cell_mask]
    normals = layout.compute_normals(gbuffer.camera.position, positions, face_indices)

    irradiances = [(0.75 + 0.25 * normals[..., 2:]) * lighting.sky]
    for light in lighting.lights:
        rays = positions - light.position
        distances = np.sqrt(np.einsum("ij,ij->i", rays, rays))
        strengths = np.maximum(-np.einsum("ij,ij->i", rays, normals) / distances, 0)
        if not light.is_sun:
            strengths *= (light.position[2] / distances) ** 2
        is_unoccluded = _is_light_unoccluded(layout, light.position, positions)
        irradiances.append((strengths * is_unoccluded)[..., None] * light.colour)
    for lamp in lighting.lamps:
        is_unoccluded = _is_light_unoccluded(layout, lamp.position, positions)
        irradiances.append(compute_lamp_irradiance(lamp, positions, normals) * is_unoccluded[:, None])
    contributions = np.array(irradiances, np.float32)
    return contributions / np.maximum(contributions.sum(axis=0), 1e-6)


def _is_light_unoccluded(layout: Layout, light_position: Vector, positions: Points3D) -> Mask:
    """Return whether the layout leaves each of (N, 3) `positions` on its surface visible from a light."""
    rays = positions - light_position
    min_ray_parameters = 1 - _SURFACE_TOLERANCE_M / np.linalg.norm(rays, axis=1)
    return layout.compute_hit_distances(np.array(light_position), rays) > min_ray_parameters
