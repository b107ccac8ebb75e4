"""Wet-road reflections and haze, applied in place to a linear RGB image."""

from collections.abc import Sequence

import cv2
import numpy as np

from ....assets.textures import TEXTURE_SIZE_PX, sample_fractal_noise
from ....common.arrays import Array, DepthMap, LinearImage, Points3D
from ..geometry import polygons
from ..site.frame_spec import FrameSpec
from ..site.gbuffer import GBuffer
from .amodal_masks import get_candidate_pixels
from .tracer import MAX_RAY_BATCH_SIZE, RayTracer

_REFLECTION_STRIDE_PX = 2
"""Reflections are blurred, so they are traced on a subsampled grid."""
_REFLECTION_GAIN = 0.7
_MAX_REFLECTED_RADIANCE = 2
"""Few rays hit a lamp, so lamps are clamped to this value and `vehicle_lamps` draws their reflections."""
_BLUR_REFERENCE_HEIGHT_PX = 720
_RAY_ORIGIN_OFFSET_M = np.array([0, 0, 0.005])
_WETNESS_PERIOD_M = 24.0
"""The period of the pattern of wetter and drier patches."""
_HAZE_REFERENCE_DEPTH_M = 100.0
_MAX_HAZE_DEPTH_M = 300.0
"""Pixels near or above the horizon mostly show trees and buildings, which are assumed to be within this depth."""
_AIRLIGHT_PERCENTILE = 90


def compute_wetness_map(spec: FrameSpec, gbuffer: GBuffer) -> Array:
    """Compute the (H, W) specular reflectance of the wet ground. It is highest at grazing angles, and 0 elsewhere."""
    noise = sample_fractal_noise(np.random.default_rng(spec.seed), 1.5)
    puddle_texture = np.clip(noise * 1.6, 0, 1).astype(np.float32)
    x, y, _ = cv2.split(gbuffer.positions * np.float32(TEXTURE_SIZE_PX / _WETNESS_PERIOD_M) % TEXTURE_SIZE_PX)
    puddles = cv2.remap(puddle_texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)

    viewpoint = gbuffer.camera.position.astype(np.float32)
    offsets = viewpoint - gbuffer.positions
    incidence_cosines = abs(offsets[..., 2]) / np.maximum(np.linalg.norm(offsets, axis=2), 1e-3)
    fresnel_factors = 0.25 + 0.75 * (1 - incidence_cosines) ** 4
    return gbuffer.layout.is_ground(gbuffer.face_index) * puddles * fresnel_factors * np.float32(spec.weather.wetness)


def add_object_reflections(
    image: LinearImage, tracer: RayTracer, gbuffer: GBuffer, hulls: Sequence[Points3D], wetness_map: Array, seed: int
) -> None:
    """Add the blurred reflections of the objects, whose convex hulls in world coordinates are `hulls`."""
    camera, layout, stride = gbuffer.camera, gbuffer.layout, _REFLECTION_STRIDE_PX
    reflection_mask = np.zeros(wetness_map.shape, bool)
    for hull in hulls:
        x, y = get_candidate_pixels(camera, polygons.project_convex_hull(camera, layout.terrain.mirror_points(hull))).T
        reflection_mask[y, x] = True
    face_indices = gbuffer.face_index[::stride, ::stride]
    sample_mask = reflection_mask[::stride, ::stride] & layout.is_ground(face_indices)

    positions = gbuffer.positions[::stride, ::stride][sample_mask].astype(float)
    normals = layout.compute_normals(camera.position, positions, face_indices[sample_mask])
    rays = positions - camera.position
    directions = rays - 2 * np.einsum("ij,ij->i", rays, normals)[:, None] * normals
    colours = np.zeros((len(positions), 4), np.float32)
    for start in range(0, len(positions), MAX_RAY_BATCH_SIZE):
        batch = slice(start, start + MAX_RAY_BATCH_SIZE)
        colours[batch] = tracer.trace_rays(positions[batch] + _RAY_ORIGIN_OFFSET_M, directions[batch], seed).colour.T

    layer: Array = np.zeros((*sample_mask.shape, 4), np.float32)
    layer[sample_mask] = np.minimum(colours, _MAX_REFLECTED_RADIANCE)
    blur_scale = camera.size[1] / _BLUR_REFERENCE_HEIGHT_PX
    layer = cv2.GaussianBlur(layer, (0, 0), 0.4 + 0.5 * blur_scale, sigmaY=0.6 + 2 * blur_scale)
    layer = cv2.warpAffine(layer, np.eye(2, 3) * stride, camera.size, borderMode=cv2.BORDER_REPLICATE)
    layer = layer * wetness_map[..., None]
    image += _REFLECTION_GAIN * layer[..., :3] - image * layer[..., 3:]


def apply_haze(image: LinearImage, spec: FrameSpec, depth: DepthMap) -> None:
    """Replace the fraction `spec.weather.haze` of the light per 100 m with airlight, the image's bright colour."""
    airlight = np.percentile(image[::8, ::8], _AIRLIGHT_PERCENTILE, axis=(0, 1)).astype(np.float32)
    path_lengths = np.where(depth > 0, np.tanh(depth / _MAX_HAZE_DEPTH_M), 1) * _MAX_HAZE_DEPTH_M
    transmission = np.exp(path_lengths * np.float32(np.log1p(-spec.weather.haze) / _HAZE_REFERENCE_DEPTH_M))
    transmission = cv2.GaussianBlur(transmission, (0, 0), 0.6)[..., None]  # the depth map is not antialiased
    image += (1 - transmission) * (airlight - image)
