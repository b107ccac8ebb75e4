"""Rendering and compositing of inserted objects into a real frame.

Each instance is traced in isolation, with the lighting at its position, on a horizontal plane at its base height.
"""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from ....assets.colour import linear_to_srgb, srgb_to_linear
from ....assets.library import AssetLibrary
from ....common.arrays import Array, DepthMap, IdMap, Mask, Points2D, Points3D, RgbImage
from ....common.categories import assign_category_ids
from ..config.schema import OutputConfig
from ..dataset.annotations import build_instance_annotation
from ..geometry import polygons
from ..geometry.camera import Camera, build_pixel_grid
from ..rendering.adaptive_sampling import ObjectLayer, QualityPreset, trace_objects
from ..rendering.amodal_masks import trace_amodal_masks
from ..rendering.environment_maps import build_environment_images, select_environment_map
from ..rendering.keypoints import OCCLUDED, trace_keypoints
from ..rendering.renderer import composite_over
from ..rendering.sensor import SensorModel
from ..rendering.shadows import ShadowRenderer
from ..rendering.tracer import ModelProbe, RayTracer
from ..site.frame_spec import FrameSpec, Instance, PostEffects, to_vector
from ..site.gbuffer import GBuffer
from ..site.layout.faces import NO_FACE
from .driving_frame import GROUND_PLANE_LAYOUT, DrivingFrame
from .illumination import LightEstimator, has_direct_sunlight
from .occlusion import compute_coarse_occlusion_mask, compute_occlusion_mask
from .result import InsertedObject, InsertionResult

_ROAD_COLOUR = (105, 105, 105)
"""The sRGB emission of the ground plane, for lighting with a white level of 1."""
_BLUR_MARGIN_PX = 8
_OCCLUSION_EDGE_SIGMA_PX = 0.6
_MIN_RAY_SLOPE = 1e-4


@dataclass(frozen=True)
class _InstanceLayer:
    """One rendered instance, within an (h, w) window of the frame.

    Attributes:
        spec: The instance alone, translated vertically together with the camera so that its base is at z = 0.
        base_height: The z of the instance's base in the frame's world.
        window: The rows and columns of the frame.
        colour: (h, w, 4) premultiplied linear RGBA, for a white level of 1.
        gain: (3,) the white level at the instance's position.
        coverage_mask: Where the ray through the pixel's centre hits the instance.
        depth: The instance's depth within `coverage_mask`, and elsewhere its minimum depth in the same column.
        keypoints: (17, 3) in frame coordinates, with self-occlusion only. None if the model has none.
    """

    spec: FrameSpec
    base_height: float
    window: polygons.ImageSlices
    colour: Array
    gain: Array
    coverage_mask: Mask
    depth: DepthMap
    keypoints: Array | None


@dataclass(frozen=True)
class _FrameBuffers:
    """The outputs that layers are composited into. `depth` is infinite where there is no inserted object."""

    image: RgbImage
    instance_id_map: IdMap
    depth: DepthMap


class Compositor:
    """Inserts the instances of a frame specification. A frame does not depend on those composited before it."""

    def __init__(self, library: AssetLibrary, tracer: RayTracer, quality: QualityPreset) -> None:
        self._library = library
        self._tracer = tracer
        self._quality = quality
        self._category_ids = assign_category_ids(library.list_categories())
        tracer.set_environment_images(build_environment_images(()))
        tracer.set_layout(GROUND_PLANE_LAYOUT.faces, [np.full((2, 2, 3), _ROAD_COLOUR, np.uint8)])
        self._shadow_renderer = ShadowRenderer(tracer, library)

    def insert_objects(
        self, frame: DrivingFrame, spec: FrameSpec, light_estimator: LightEstimator, sensor: SensorModel
    ) -> InsertionResult:
        """Composite the instances of `spec` and their shadows into a copy of the image, and label the visible ones."""
        layers = {
            instance.id: layer
            for instance in spec.instances
            if (layer := self._render_layer(frame, spec, instance, light_estimator))
        }
        shape = frame.depth.shape
        buffers = _FrameBuffers(frame.image.copy(), np.zeros(shape, np.uint8), np.full(shape, np.inf, np.float32))
        for layer in layers.values():
            self._apply_shadow(buffers.image, frame, layer.spec, light_estimator)

        rng = np.random.default_rng(spec.seed)
        occluder_masks = {}
        for instance_id in sorted(layers, key=lambda instance_id: -layers[instance_id].depth.mean()):
            occluder_masks[instance_id] = _composite_layer(buffers, frame, layers[instance_id], sensor, rng)

        camera = frame.camera
        outlines = [self._project_outline(camera, instance) for instance in spec.instances]
        amodal_masks = trace_amodal_masks(self._tracer, camera, spec.instances, outlines, buffers.instance_id_map)
        objects = []
        for instance, amodal_mask in zip(spec.instances, amodal_masks, strict=True):
            if amodal_mask:
                model = self._library[instance.model]
                keypoints = _occlude_keypoints(layers[instance.id], occluder_masks[instance.id], buffers.depth)
                annotation = build_instance_annotation(
                    instance, model, amodal_mask, keypoints, camera, OutputConfig(), self._category_ids
                )
                objects.append(InsertedObject(instance, model.size * instance.scale, annotation))

        image = buffers.image if objects else frame.image  # discard the shadows too if every object is fully occluded
        raycast = partial(self._raycast_instances, [inserted_object.instance for inserted_object in objects])
        return InsertionResult(
            image, buffers.instance_id_map, buffers.depth, objects, spec.placement_counts, raycast, self._category_ids
        )

    def _project_outline(self, camera: Camera, instance: Instance) -> Points2D:
        return polygons.project_convex_hull(camera, instance.to_world(self._library[instance.model].hull_vertices))

    def _render_layer(
        self, frame: DrivingFrame, spec: FrameSpec, instance: Instance, light_estimator: LightEstimator
    ) -> _InstanceLayer | None:
        """Render one instance without occluders. Return None if it covers no pixel."""
        rng = np.random.default_rng(spec.seed)  # all instances of a frame get the same overcast direction
        lighting, gain = light_estimator.estimate_lighting(np.array(instance.position), rng)
        lit_spec = replace(spec, lighting=lighting, effects=PostEffects(highlight_rolloff=True))
        isolated_spec = _isolate_instance(lit_spec, instance)
        camera = isolated_spec.camera
        outline = self._project_outline(camera, isolated_spec.instances[0])
        if not polygons.compute_bounding_slices(camera, outline):
            return None

        environment = select_environment_map(lighting, frame.image)
        environment = replace(environment, ground_colour=to_vector(environment.ground_colour / gain))
        self._tracer.update_scene(isolated_spec.instances, lighting, environment)
        sparse_layer = trace_objects(self._tracer, camera, [outline], self._quality, spec.seed)
        if not sparse_layer.instance_number.any():
            return None

        margin = _BLUR_MARGIN_PX + 2 * frame.edge_tolerance_px
        window = polygons.compute_bounding_slices(camera, np.array([outline.min(0) - margin, outline.max(0) + margin]))
        assert window
        colour, depth = _densify_layer(sparse_layer, window)
        keypoints = trace_keypoints(self._tracer, isolated_spec, self._library, GROUND_PLANE_LAYOUT).get(0)
        return _InstanceLayer(
            spec=isolated_spec,
            base_height=instance.position[2],
            window=window,
            colour=colour,
            gain=gain,
            coverage_mask=np.isfinite(depth),
            depth=_fill_from_column_minima(depth),
            keypoints=keypoints,
        )

    def _apply_shadow(
        self, image: RgbImage, frame: DrivingFrame, isolated_spec: FrameSpec, light_estimator: LightEstimator
    ) -> None:
        """Darken `image` in place by the shadow of one instance."""
        window = self._shadow_renderer.compute_shadow_window(isolated_spec)
        if not window:
            return
        gbuffer = _build_shadow_gbuffer(frame, isolated_spec, window)
        shadow = self._shadow_renderer.render_shadows(isolated_spec, gbuffer)
        crop = image[window]
        indices = np.divmod(shadow.flat_indices, crop.shape[1])
        sunlit_fractions = light_estimator.compute_sunlit_fraction(isolated_spec.lighting, crop)[indices]
        attenuation = 1 - (1 - shadow.attenuation) * sunlit_fractions[:, None]
        crop[indices] = linear_to_srgb(srgb_to_linear(crop[indices]) * attenuation)

    def _raycast_instances(self, instances: list[Instance], origin: Array, rays: Points3D) -> Array:
        """Return the (N,) distances to the nearest instance, in units of the rays' lengths. A miss is infinity."""
        ray_lengths = np.linalg.norm(rays, axis=1)
        probes, probe_ray_indices = [], []
        for instance in instances:
            # Trace only the rays within the cone that is tangent to the instance's bounding sphere.
            corners = instance.get_box_corners(self._library[instance.model]) - origin
            centre = corners.mean(axis=0)
            tangent_length = np.sqrt(max(centre @ centre - np.sum((corners[0] - centre) ** 2), 0))
            ray_indices = np.flatnonzero((rays @ centre >= tangent_length * ray_lengths) & (ray_lengths > 0))
            world_to_model = np.linalg.inv(instance.matrix)
            model_origin = world_to_model @ (origin - instance.position)
            probes.append(ModelProbe(instance.model, model_origin, rays[ray_indices] @ world_to_model.T))
            probe_ray_indices.append(ray_indices)

        min_distances = np.full(len(rays), np.inf)
        for ray_indices, distances in zip(probe_ray_indices, self._tracer.trace_probes(probes), strict=True):
            min_distances[ray_indices] = np.minimum(min_distances[ray_indices], distances)
        return min_distances


def _isolate_instance(spec: FrameSpec, instance: Instance) -> FrameSpec:
    """Return `spec` with only `instance`, translated vertically together with the camera to z = 0."""
    x, y, z = instance.position
    camera = replace(spec.camera, position=spec.camera.position - (0, 0, z))
    return replace(spec, camera=camera, instances=(replace(instance, position=(x, y, 0.0)),))


def _densify_layer(layer: ObjectLayer, window: polygons.ImageSlices) -> tuple[Array, DepthMap]:
    """Return the (h, w, 4) colour and (h, w) depth of a sparse layer in `window`. Empty pixels have infinite depth."""
    rows, columns = window
    shape = rows.stop - rows.start, columns.stop - columns.start
    x, y = (layer.pixels - (columns.start, rows.start)).T
    colour = np.zeros((*shape, 4), np.float32)
    colour[y, x] = layer.colour
    depth = np.full(shape, np.inf, np.float32)
    depth[y, x] = np.where(layer.instance_number, layer.depth, np.inf)
    return colour, depth


def _fill_from_column_minima(depth: DepthMap) -> DepthMap:
    """Replace infinite depths by the minimum of their column, which is interpolated for empty columns."""
    column_minima = depth.min(axis=0)
    covered_columns = np.flatnonzero(np.isfinite(column_minima))
    fill_depths = np.interp(np.arange(depth.shape[1]), covered_columns, column_minima[covered_columns])
    return np.where(np.isfinite(depth), depth, fill_depths.astype(np.float32))


def _composite_layer(
    buffers: _FrameBuffers, frame: DrivingFrame, layer: _InstanceLayer, sensor: SensorModel, rng: np.random.Generator
) -> Mask:
    """Composite `layer` into `buffers`, and return the mask of the real occluders within its window."""
    window = layer.window
    colour = sensor.apply_camera_response(layer.colour, layer.gain)
    real_occluder_mask = compute_occlusion_mask(frame, window, layer.depth, layer.base_height, colour[..., 3] > 0)
    if frame.ego_vehicle_mask is not None:
        real_occluder_mask |= frame.ego_vehicle_mask[window]
    is_occluded = real_occluder_mask | (buffers.depth[window] < layer.depth)
    edge_sigma = np.hypot(sensor.blur_sigma, _OCCLUSION_EDGE_SIGMA_PX)
    colour *= 1 - cv2.GaussianBlur(is_occluded.astype(np.float32), (0, 0), edge_sigma)[..., None]

    # Restrict the colour to the blur radius of the visible pixels, so that the image agrees with the label.
    is_visible = layer.coverage_mask & ~is_occluded
    kernel_size = 2 * round(2 + 2 * sensor.blur_sigma) + 1
    colour *= cv2.dilate(is_visible.view(np.uint8), np.ones((kernel_size, kernel_size)))[..., None]

    composite = linear_to_srgb(composite_over(colour, srgb_to_linear(buffers.image[window]), layer.spec))
    noise = sensor.sample_noise(composite.shape, rng) * colour[..., 3:]
    buffers.image[window] = np.clip(np.round(composite + noise), 0, 255)
    buffers.instance_id_map[window][is_visible] = layer.spec.instances[0].id
    buffers.depth[window][is_visible] = layer.depth[is_visible]
    return real_occluder_mask


def _build_shadow_gbuffer(frame: DrivingFrame, isolated_spec: FrameSpec, window: polygons.ImageSlices) -> GBuffer:
    """Build the shadow receivers in `window`: the noise-free ground plane, and measured surfaces well above it."""
    camera = isolated_spec.camera.crop(*window)
    camera_height = float(camera.position[2])
    ray_slopes = frame.compute_ray_slopes(*window)
    plane_depth = camera_height / np.maximum(ray_slopes, _MIN_RAY_SLOPE)
    is_elevated = compute_coarse_occlusion_mask(frame, window, plane_depth, frame.camera.position[2] - camera_height)
    measured_depth = cv2.medianBlur(np.ascontiguousarray(frame.depth[window]), 5)
    depth = np.where(is_elevated, measured_depth, plane_depth)

    is_receiver = ~is_elevated & (ray_slopes > _MIN_RAY_SLOPE)
    if has_direct_sunlight(isolated_spec.lighting):  # a soft shadow on a wall would show only its depth noise
        is_receiver |= is_elevated & (measured_depth > 0) & (measured_depth < plane_depth)
    if frame.ego_vehicle_mask is not None:
        is_receiver &= ~frame.ego_vehicle_mask[window]
    positions = camera.position + camera.compute_rays(build_pixel_grid(camera.size)) * depth[..., None]
    return GBuffer(camera, GROUND_PLANE_LAYOUT, np.where(is_receiver, 0, NO_FACE), depth, positions.astype(np.float32))


def _occlude_keypoints(layer: _InstanceLayer, real_occluder_mask: Mask, inserted_depth: DepthMap) -> Array | None:
    """Return the layer's keypoints, with those behind a real or another inserted object marked as occluded."""
    if layer.keypoints is None:
        return None
    keypoints = layer.keypoints.copy()
    rows, columns = layer.window
    in_image_indices = np.flatnonzero(keypoints[:, 2])
    x, y = (keypoints[in_image_indices, :2].round().astype(int) - (columns.start, rows.start)).T
    is_occluded = real_occluder_mask[y, x] | (inserted_depth[layer.window][y, x] < layer.depth[y, x])
    keypoints[in_image_indices[is_occluded], 2] = OCCLUDED
    return keypoints
