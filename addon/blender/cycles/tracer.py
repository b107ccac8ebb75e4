"""The implementation of `core.rendering.tracer.RayTracer` on Cycles."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from ....assets.library import AssetLibrary
from ....assets.model import Model
from ....common.arrays import Array, Points3D, RgbImage
from ...core.rendering.environment_maps import PANORAMA_MAP_INDEX, EnvironmentMap
from ...core.rendering.tracer import MAX_RAY_BATCH_SIZE, ModelProbe, RayHits
from ...core.site.frame_spec import Instance, Lighting
from ...core.site.layout.faces import Face
from ..datablocks import Workspace
from .environment import EnvironmentShader
from .layout import LayoutObject
from .lights import LightRig
from .materials import OFFSCREEN_PASS_INDEX, MaterialCache
from .object_pool import ObjectPool
from .ray_portal import RayPortalCamera

_BOUNDING_BOX_MARGIN_M = 0.01


class CyclesTracer:
    """Traces rays in a temporary scene. It is a context manager that removes all its datablocks on exit.

    Args:
        library: The models and textures that instances refer to.
        device: "CPU", or the GPU backend that `select_device` returned.
        threads: The number of CPU threads.
    """

    def __init__(self, library: AssetLibrary, device: str = "CPU", threads: int = 1) -> None:
        self._library = library
        self._workspace = Workspace()
        self._lights = LightRig(self._workspace)
        self._portal = RayPortalCamera(self._workspace, device, threads)
        self._environment = EnvironmentShader(self._workspace)
        self._materials = MaterialCache(self._workspace, self._environment, library.textures)
        self._object_pool = ObjectPool(self._workspace, library, self._materials)
        self._layout = LayoutObject(self._workspace)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._portal.close()
        self._workspace.close()

    def preload_models(self, model_names: Iterable[str]) -> None:
        """Build meshes before the first render. A mesh that is added later makes Cycles rebuild most others."""
        for name in model_names:
            self._object_pool.ensure_mesh(name)

    def set_layout(self, faces: Sequence[Face], textures: Sequence[RgbImage]) -> None:
        self._layout.set_faces(faces, textures)

    def set_environment_images(self, images: Sequence[Array]) -> None:
        self._environment.set_panoramas(images)
        self._lights.set_panorama(images[PANORAMA_MAP_INDEX])

    def update_scene(self, instances: Sequence[Instance], lighting: Lighting, environment: EnvironmentMap) -> None:
        """Replace the objects and lights. Each object's pass index is its position in `instances`, counted from 1."""
        self._object_pool.release_objects()
        for pass_index, instance in enumerate(instances, 1):
            obj = self._object_pool.acquire_object(instance.model_key)
            obj.location = instance.position
            obj.scale = instance.scale
            obj.rotation_euler = instance.euler_angles_rad
            obj.pass_index = pass_index
            self._materials.set_object_attributes(obj, instance)
            self._environment.set_object_attributes(obj, environment)
        if self._materials.has_graphs:
            self._portal.enable_material_pass()
        self._lights.apply_lighting(lighting)

    def trace_rays(self, origin: Array, directions: Points3D, seed: int) -> RayHits:
        return self._portal.trace_rays(origin, directions, seed)

    def trace_full_paths(self, origin: Array, directions: Points3D, seed: int, pixel_angle_rad: float) -> RayHits:
        with self._portal.use_full_paths(pixel_angle_rad):
            return self._portal.trace_rays(origin, directions, seed)

    def trace_probes(self, probes: Sequence[ModelProbe]) -> list[Array]:
        """Return each probe's (N,) hit distances in units of the direction's length, with infinity for a miss.

        Rays start at the model's bounding box, which preserves float32 precision for a distant origin.
        """
        if not probes:
            return []
        intervals, entry_points = [], []
        for probe in probes:
            if isinstance(probe.model, str):
                self._object_pool.ensure_mesh(probe.model)
            near, far = _intersect_bounding_box(probe, self._library[probe.model])
            intervals.append((near, far))
            probe_location = self._object_pool.get_probe_location(probe.model)
            entry_points.append(probe.origins + probe_location + probe.directions * near[:, None])
        near, far = np.concatenate(intervals, axis=1)
        origins = np.concatenate(entry_points)
        directions = np.concatenate([probe.directions for probe in probes])

        distances = np.full(len(directions), np.inf)
        candidate_indices = np.flatnonzero(near < far)
        for start in range(0, len(candidate_indices), MAX_RAY_BATCH_SIZE):
            batch = candidate_indices[start : start + MAX_RAY_BATCH_SIZE]
            batch_distances = near[batch] + self._trace_probe_batch(
                origins.take(batch, axis=0), directions.take(batch, axis=0)
            )
            # A hit beyond the bounding box is on another model's probe copy.
            distances[batch] = np.where(batch_distances <= far[batch], batch_distances, np.inf)
        return np.split(distances, np.cumsum([len(probe.directions) for probe in probes[:-1]], dtype=int))

    def _trace_probe_batch(self, origins: Points3D, directions: Points3D) -> Array:
        """Return the (N,) ray parameter of each hit on an offscreen object, or infinity."""
        hits = self._portal.trace_rays(origins, directions, seed=0)
        projections = np.einsum("ij,ij->i", hits.position.T - origins, directions)
        distances = projections / np.einsum("ij,ij->i", directions, directions)
        return np.where(hits.instance_number == OFFSCREEN_PASS_INDEX, distances, np.inf)


def _intersect_bounding_box(probe: ModelProbe, model: Model) -> tuple[Array, Array]:
    """Return the (N,) ray parameters of entry into and exit from the padded box. A ray misses if entry >= exit."""
    near = np.zeros(len(probe.directions))
    far = np.full(len(probe.directions), np.inf)
    for axis, centre in enumerate((0, 0, model.base_height + model.size[2] / 2)):
        components = probe.directions[:, axis]
        components = np.where(components == 0, 1e-30, components)
        slab_centre = (centre - probe.origins[..., axis]) / components
        slab_half_width = (model.size[axis] / 2 + _BOUNDING_BOX_MARGIN_M) / abs(components)
        near = np.maximum(near, slab_centre - slab_half_width)
        far = np.minimum(far, slab_centre + slab_half_width)
    return near, far
