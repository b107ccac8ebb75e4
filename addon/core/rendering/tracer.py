"""The ray tracer interface that rendering depends on. `addon.blender.cycles` implements it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ....assets.library import ModelKey
from ....common.arrays import Array, Points3D
from ..site.frame_spec import Instance, Lighting
from ..site.layout.faces import Face
from .environment_maps import EnvironmentMap

MAX_RAY_BATCH_SIZE = 1 << 18
"""Bounds the memory of one call to the tracer."""
BLOCK_SIZE = 4
"""Each run of BLOCK_SIZE**2 rays, and each run of four within it, shares one stratified set of random numbers."""
BLOCK_PIXEL_OFFSETS = np.array(
    [(index & 1 | index >> 1 & 2, index >> 1 & 1 | index >> 2 & 2) for index in range(BLOCK_SIZE**2)]
)
"""The (16, 2) offsets (x, y) of a block's pixels in Morton order, in which each run of four is a 2x2 square."""


@dataclass(frozen=True)
class RayHits:
    """The results of N rays, channels first.

    The layout stops a ray but counts as a miss, because the background image already shows it.

    Attributes:
        colour: (4, N) premultiplied linear RGBA.
        instance_number: (N,) the 1-based index of the nearest instance, or 0 for a miss.
        position: (3, N) world coordinates of the hit.
        normal: (3, N) world normal.
        albedo: (3, N) linear RGB.
        emission: (3, N) the noise-free part of `colour`: lamps, cabins, and the reflections of coats and windows.
        has_graph: (N,) whether the material that was hit has an imported shader graph.
    """

    colour: Array
    instance_number: Array
    position: Array
    normal: Array
    albedo: Array
    emission: Array
    has_graph: Array


@dataclass(frozen=True)
class ModelProbe:
    """Rays to intersect with a single model, in its model space.

    Attributes:
        model: The name of the model, or a posed model of the current scene.
        origins: (3,) or (N, 3).
        directions: (N, 3), of any length.
    """

    model: ModelKey
    origins: Array
    directions: Points3D


class RayTracer(Protocol):
    """A scene of instances, lights and layout faces that can be queried with arbitrary rays."""

    def set_layout(self, faces: Sequence[Face], textures: Sequence[Array]) -> None:
        """Replace the layout faces and their 8-bit RGB textures."""

    def set_environment_images(self, images: Sequence[Array]) -> None:
        """Set the images that `EnvironmentMap.map_index` refers to."""

    def update_scene(self, instances: Sequence[Instance], lighting: Lighting, environment: EnvironmentMap) -> None:
        """Replace the instances, the lights, and the environment that coats and windows reflect."""

    def trace_rays(self, origin: Array, directions: Points3D, seed: int) -> RayHits:
        """Trace one path along each of the (N, 3) `directions`, from a (3,) or (N, 3) `origin`."""

    def trace_full_paths(self, origin: Array, directions: Points3D, seed: int, pixel_angle_rad: float) -> RayHits:
        """Trace like `trace_rays`, but as a plain render does: with diffuse bounces and unclamped highlights.

        Bump is evaluated over the footprint of a pixel that subtends `pixel_angle_rad`.
        """

    def trace_probes(self, probes: Sequence[ModelProbe]) -> list[Array]:
        """Return the (N,) hit distances of each probe, in units of its directions' lengths. A miss is infinity."""
