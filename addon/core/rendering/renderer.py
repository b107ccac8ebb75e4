"""The renderer of a site, which composites traced objects, shadows and weather over its background."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ....assets.colour import linear_to_srgb, srgb_to_linear
from ....common.arrays import Array, DepthMap, IdMap, Mask, Points3D, RgbImage
from ..geometry import polygons
from ..site import projective_texturing
from ..site.backgrounds.illumination import Illumination, estimate_illumination
from ..site.backgrounds.procedural import render_random_background
from ..site.frame_spec import FrameSpec
from ..site.gbuffer import GBuffer, raycast_layout
from ..site.site import Site
from . import vehicle_lamps, weather
from .adaptive_sampling import QUALITY_PRESETS, ObjectLayer, QualityPreset, trace_objects
from .amodal_masks import AmodalMask, trace_amodal_masks
from .environment_maps import build_environment_images, select_environment_map
from .keypoints import trace_keypoints
from .post_effects import apply_post_effects, apply_thermal_emission, compute_mean_level, sharpen_objects
from .shadows import ShadowLayer, ShadowRenderer
from .tracer import RayTracer

_BACKGROUND_CACHE_SIZE = 8
_ROLLOFF_KNEE = 0.7
_ROLLOFF_LIMIT = 1.1


@dataclass(frozen=True)
class RenderedFrame:
    """An image with its ground truth.

    Attributes:
        spec: The specification that was rendered.
        image: The final image, before JPEG compression.
        depth: In metres, as in `Camera.compute_depths`, or 0 where there is neither an object nor a layout face.
        instance_id_map: The 1-based index in `spec.instances` at each pixel, or 0.
        amodal_masks: A mask for each instance, or None if it is unlabelled or not visible.
        keypoints: The (17, 3) keypoints of each person, by index in `spec.instances`.
        ignore_mask: Where the background may contain unlabelled real objects.
    """

    spec: FrameSpec
    image: RgbImage
    depth: DepthMap
    instance_id_map: IdMap
    amodal_masks: list[AmodalMask | None]
    keypoints: dict[int, Array]
    ignore_mask: Mask


class _BakedBackground(NamedTuple):
    """A background in the site's camera, and the texture that it gives each layout face."""

    image: RgbImage
    face_images: list[Array]


class _BackgroundLayer(NamedTuple):
    """A frame without its objects, in the frame's camera."""

    image: RgbImage
    gbuffer: GBuffer
    ignore_mask: Mask


class Renderer:
    """Renders the frames of one site. A frame does not depend on those rendered before it.

    Args:
        site: The scene with its layout and models.
        tracer: A tracer for `site.library`.
        read_background: Maps a background index to its image.
        quality: Defaults to the scene's output quality.
    """

    def __init__(
        self,
        site: Site,
        tracer: RayTracer,
        read_background: Callable[[int], RgbImage],
        quality: QualityPreset | None = None,
    ) -> None:
        self._site = site
        self._tracer = tracer
        self._quality = quality or QUALITY_PRESETS[site.scene.output.quality]
        tracer.set_environment_images(build_environment_images(site.hdris, site.scene.light.panorama))
        self._shadow_renderer = ShadowRenderer(tracer, site.library)
        self._face_textures = projective_texturing.build_face_textures(site.gbuffer)
        self._get_background = lru_cache(_BACKGROUND_CACHE_SIZE)(
            lambda index: self._bake_textures(read_background(index))
        )
        self._uploaded_background: _BakedBackground | None = None
        self._last_layer: tuple[object, _BackgroundLayer] | None = None
        self._illuminations: dict[int, Illumination] = {}

    def get_illumination(self, background_index: int) -> Illumination:
        """Return the cached illumination estimate of a background, for `sample_frame_spec`."""
        if background_index not in self._illuminations:
            image = self._get_background(background_index).image
            self._illuminations[background_index] = estimate_illumination(image, self._site.gbuffer)
        return self._illuminations[background_index]

    def render_frame(self, spec: FrameSpec) -> RenderedFrame:
        site, camera, tracer = self._site, spec.camera, self._tracer
        background = self._get_background_layer(spec)
        gbuffer = background.gbuffer
        # In a clip, passing objects must not change the exposure of the background.
        pivot_level = compute_mean_level(background.image) if spec.clip_frame else None
        tracer.update_scene(spec.instances, spec.lighting, select_environment_map(spec.lighting, background.image))
        hulls = [instance.to_world(site.library[instance.model_key].hull_vertices) for instance in spec.instances]
        outlines = [polygons.project_convex_hull(camera, hull) for hull in hulls]
        objects = trace_objects(tracer, camera, outlines, self._quality, spec.seed)

        is_hit = objects.instance_number > 0
        hit_indices = objects.pixels[is_hit] @ (1, camera.size[0])
        instance_id_map = np.zeros(gbuffer.face_index.shape, np.uint16)
        instance_id_map.put(hit_indices, objects.instance_number[is_hit])
        depth = gbuffer.depth.copy()
        depth.put(hit_indices, objects.depth[is_hit])

        shadows = self._shadow_renderer.render_shadows(spec, gbuffer)
        has_active_lamps = any(any(instance.lamp_intensities) for instance in spec.instances)
        if levels := spec.effects.thermal_levels:
            image = _composite_sparse_layers(spec, background.image.copy(), shadows, objects)
            instance_ids = np.array([0, *(instance.id for instance in spec.instances)])
            image = apply_thermal_emission(image, background.image, instance_ids[instance_id_map], levels, spec.seed)
        elif spec.weather.wetness or spec.weather.haze or has_active_lamps:
            image = self._composite_with_weather(spec, background, shadows, objects, hulls, depth, instance_id_map)
        else:
            image = _composite_sparse_layers(spec, background.image, shadows, objects)

        is_layout_occluder = gbuffer.face_index > 0
        amodal_masks = trace_amodal_masks(tracer, camera, spec.instances, outlines, instance_id_map, is_layout_occluder)
        keypoints = trace_keypoints(tracer, spec, site.library, site.layout)
        sharpen_objects(image, instance_id_map, spec.effects.sharpen)
        noise_seed = spec.clip_frame.noise_seed if spec.clip_frame else spec.seed
        image = apply_post_effects(image, spec.effects, noise_seed, pivot_level)
        return RenderedFrame(spec, image, depth, instance_id_map, amodal_masks, keypoints, background.ignore_mask)

    def _composite_with_weather(
        self,
        spec: FrameSpec,
        background: _BackgroundLayer,
        shadows: ShadowLayer,
        objects: ObjectLayer,
        hulls: Sequence[Points3D],
        depth: DepthMap,
        instance_id_map: IdMap,
    ) -> RgbImage:
        """Composite the whole image in linear RGB, with wet-road reflections, vehicle lamps and haze."""
        gbuffer, library = background.gbuffer, self._site.library
        linear_image = srgb_to_linear(background.image)
        flat_image = linear_image.reshape(-1, 3)
        flat_image[shadows.flat_indices] *= shadows.attenuation
        if spec.weather.wetness:
            wetness_map = weather.compute_wetness_map(spec, gbuffer)
            weather.add_object_reflections(linear_image, self._tracer, gbuffer, hulls, wetness_map, spec.seed)
            vehicle_lamps.add_lamp_reflections(linear_image, spec, library, gbuffer.layout.terrain, wetness_map)
        object_indices = objects.pixels @ (1, spec.camera.size[0])
        flat_image[object_indices] = composite_over(objects.colour, flat_image.take(object_indices, axis=0), spec)
        vehicle_lamps.apply_lamp_beams(linear_image, spec, _merge_object_positions(gbuffer, objects), library)
        if spec.weather.haze:
            weather.apply_haze(linear_image, spec, depth)
        vehicle_lamps.add_lamp_bloom(linear_image, spec, library, instance_id_map)
        return spec.camera.fill_outside_circle(linear_to_srgb(linear_image), background.image)

    def _bake_textures(self, image: RgbImage) -> _BakedBackground:
        return _BakedBackground(image, [texture.bake_texture(image) for texture in self._face_textures])

    def _get_background_layer(self, spec: FrameSpec) -> _BackgroundLayer:
        """Return a copy of the frame's background. Consecutive frames of a clip share one rendering of it."""
        key = spec.camera, spec.background_index, spec.has_random_background, spec.seed
        if self._last_layer is None or self._last_layer[0] != key:
            self._last_layer = key, self._render_background(spec)
        layer = self._last_layer[1]
        return layer._replace(image=layer.image.copy())

    def _render_background(self, spec: FrameSpec) -> _BackgroundLayer:
        """Texture the tracer's layout with the frame's background, and return it in the frame's camera."""
        site = self._site
        if spec.has_random_background:
            background = self._bake_textures(
                render_random_background(site.gbuffer, spec.seed, site.library.textures, site.background_image_paths)
            )
            ignore_mask = np.zeros_like(site.ignore_mask)
        else:
            background = self._get_background(spec.background_index)
            ignore_mask = site.ignore_mask
        if background is not self._uploaded_background:
            self._tracer.set_layout([texture.face for texture in self._face_textures], background.face_images)
            self._uploaded_background = background
        if spec.camera is site.camera:
            return _BackgroundLayer(background.image, site.gbuffer, ignore_mask)

        gbuffer = raycast_layout(site.layout, spec.camera)
        source_pixels = projective_texturing.compute_source_pixels(gbuffer, site.camera)
        image = projective_texturing.reproject_background(
            background.image, site.gbuffer, gbuffer, source_pixels, self._face_textures, background.face_images
        )
        ignore_mask = spec.camera.fill_outside_circle(projective_texturing.reproject_mask(ignore_mask, source_pixels))
        return _BackgroundLayer(image, gbuffer, ignore_mask)


def composite_over(foreground: Array, background: Array, spec: FrameSpec) -> Array:
    """Composite (..., 4) premultiplied linear RGBA over (..., 3) linear RGB.

    The foreground gets the black level and the highlight roll-off of `spec`.
    """
    colour, alpha = foreground[..., :3], foreground[..., 3:]
    if spec.effects.highlight_rolloff:
        excess = np.maximum(colour - _ROLLOFF_KNEE, 0)
        colour = colour - excess * excess / (excess + _ROLLOFF_LIMIT - _ROLLOFF_KNEE)
    return colour + background + (np.array(spec.lighting.black_level, np.float32) - background) * alpha


def _composite_sparse_layers(spec: FrameSpec, image: RgbImage, shadows: ShadowLayer, objects: ObjectLayer) -> RgbImage:
    """Composite into `image` in place and return it. Converting only the changed pixels to linear is much faster."""
    flat_image = image.reshape(-1, 3)
    unshadowed_colour = srgb_to_linear(flat_image.take(shadows.flat_indices, axis=0))
    flat_image[shadows.flat_indices] = linear_to_srgb(unshadowed_colour * shadows.attenuation)
    object_indices = objects.pixels @ (1, spec.camera.size[0])
    background_colour = srgb_to_linear(flat_image.take(object_indices, axis=0))
    flat_image[object_indices] = linear_to_srgb(composite_over(objects.colour, background_colour, spec))
    return image


def _merge_object_positions(gbuffer: GBuffer, objects: ObjectLayer) -> GBuffer:
    """Return a copy of `gbuffer` with the world positions of the objects wherever one is visible."""
    camera, positions = gbuffer.camera, gbuffer.positions.copy()
    is_hit = objects.instance_number > 0
    x, y = objects.pixels[is_hit].T
    positions[y, x] = camera.position + camera.compute_rays(objects.pixels[is_hit]) * objects.depth[is_hit, None]
    return replace(gbuffer, positions=positions)
