"""Tracing of arbitrary rays with Cycles.

Cycles renders rectangular images through its built-in lens models, but only a few pixels of a frame need tracing, and
the real lens may distort. The camera therefore looks at a small screen with a Ray Portal BSDF, which reads each pixel's
ray origin and direction from two images. One render then traces exactly the requested rays.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ....common.arrays import Array, Points3D, Vector
from ....common.errors import SitesynthError
from ...core.rendering.tracer import BLOCK_PIXEL_OFFSETS, BLOCK_SIZE, RayHits
from ..datablocks import DynamicImage, NodeTreeBuilder, Workspace, restrict_to_camera_rays
from .exr import read_channels
from .materials import GRAPH_PASS_INDEX

_IMAGE_WIDTH_PX = 256
_SCREEN_Z_M = -30_000.0
"""Far below all geometry, so that no outgoing ray returns to the screen."""

# The unused pixels of the last rows get a ray that hits nothing.
_PADDING_ORIGIN = (0, 0, _SCREEN_Z_M - 1)
_PADDING_DIRECTION = (0, 0, -1)

_PASS_NAMES = (
    "Combined",
    "Object Index",
    "Emission",
    "Position",
    "Normal",
    "Diffuse Color",
    "Glossy Color",
    "Material Index",
)
_LEGACY_PASS_NAMES = {
    "IndexOB": "Object Index",
    "IndexMA": "Material Index",
    "Emit": "Emission",
    "DiffCol": "Diffuse Color",
    "GlossCol": "Glossy Color",
}
"""Maps the pass names before Blender 5.0 to the current ones."""
_CHANNEL_ORDER = "RGBAXYZ"

_FULL_PATH_SETTINGS = {"diffuse_bounces": 3, "glossy_bounces": 4, "sample_clamp_direct": 0, "sample_clamp_indirect": 10}
_MAX_PIXEL_ANGLE_RAD = 1 / 600
"""At this angle the screen still fills the image of the largest batch."""


class RayPortalCamera:
    """The camera, portal screen and render settings of a workspace."""

    def __init__(self, workspace: Workspace, device: str, thread_count: int) -> None:
        self._workspace = workspace
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="sitesynth-", ignore_cleanup_errors=True)
        self._exr_path = Path(self._temporary_directory.name) / "rays.exr"
        _configure_cycles(workspace.scene, device, thread_count)
        _configure_output(workspace.scene, self._exr_path)
        _add_camera(workspace)

        material = workspace.create_datablock("materials", "portal")
        nodes = NodeTreeBuilder(material)
        window_uv = nodes.add_node("TexCoord").outputs["Window"]
        origin = nodes.add_node("TexImage", {0: window_uv}, interpolation="Closest")
        direction = nodes.add_node("TexImage", {0: window_uv}, interpolation="Closest")
        unit_direction = nodes.add_vector_math("NORMALIZE", direction)  # Blender 4 does not normalize this input
        nodes.connect_outputs(nodes.add_node("BsdfRayPortal", {"Position": origin, "Direction": unit_direction}))
        self._origin_image = DynamicImage(workspace, "rays", origin, float_buffer=True, is_data=True)
        self._direction_image = DynamicImage(workspace, "rays", direction, float_buffer=True, is_data=True)
        _add_screen(workspace, material)

    def close(self) -> None:
        self._temporary_directory.cleanup()

    def enable_material_pass(self) -> None:
        """Enable `RayHits.has_graph`. It is off at first, because each pass slows down every ray."""
        view_layer = self._workspace.scene.view_layers[0]
        if not view_layer.use_pass_material_index:
            view_layer.use_pass_material_index = True

    @contextmanager
    def use_full_paths(self, pixel_angle_rad: float) -> Iterator[None]:
        """Select the light paths of a plain render, and ray differentials of `pixel_angle_rad`, within the block."""
        scene = self._workspace.scene
        camera = scene.camera.data
        previous_settings = {name: getattr(scene.cycles, name) for name in _FULL_PATH_SETTINGS}
        for name, value in _FULL_PATH_SETTINGS.items():
            setattr(scene.cycles, name, value)
        # A ray keeps its differentials in the portal, and only a perspective camera's grow with the distance.
        camera.type = "PERSP"
        camera.lens = camera.sensor_width / (_IMAGE_WIDTH_PX * min(pixel_angle_rad, _MAX_PIXEL_ANGLE_RAD))
        try:
            yield
        finally:
            camera.type = "ORTHO"
            for name, value in previous_settings.items():
                setattr(scene.cycles, name, value)

    def trace_rays(self, origins: Points3D, directions: Points3D, seed: int) -> RayHits:
        """Trace one path along each of (N, 3) directions, from (3,) or (N, 3) origins.

        The instance number of each hit is the pass index of the object.

        Raises:
            SitesynthError: If Blender cannot render or write the result.
        """
        ray_count = len(directions)
        height = BLOCK_SIZE * (ray_count // (_IMAGE_WIDTH_PX * BLOCK_SIZE) + 1)
        pixel_indices = _compute_pixel_indices(ray_count)
        self._origin_image.set_pixels(_encode_vectors(origins, _PADDING_ORIGIN, pixel_indices, height))
        self._direction_image.set_pixels(_encode_vectors(directions, _PADDING_DIRECTION, pixel_indices, height))

        self._workspace.scene.render.resolution_y = height
        self._workspace.scene.cycles.seed = seed
        passes = _gather_passes(self._render_channels(), pixel_indices)
        # A ray that passes through an alpha cut-out and hits the layout keeps the cut-out's index, but has no normal.
        has_normal = passes["Normal"].any(axis=0)
        instance_numbers = np.where(has_normal, passes["Object Index"][0].astype(np.int32), 0)
        albedo = passes["Diffuse Color"] + passes["Glossy Color"]
        has_graph = np.zeros(ray_count, bool)
        if "Material Index" in passes:
            has_graph = (passes["Material Index"][0] == GRAPH_PASS_INDEX) & (instance_numbers > 0)
        return RayHits(
            passes["Combined"],
            instance_numbers,
            passes["Position"],
            passes["Normal"],
            albedo,
            passes["Emission"],
            has_graph,
        )

    def _render_channels(self) -> dict[str, Array]:
        """Render the scene, and return the (H, W) pixels of each EXR channel."""
        error_prefix = f"Blender could not render to {self._exr_path.parent}"
        try:
            self._workspace.render_scene()
        except RuntimeError as error:
            raise SitesynthError(f"{error_prefix}: {str(error).strip()}") from error
        try:
            channels = read_channels(self._exr_path.read_bytes())
        except ValueError as error:  # Blender does not report a partial write
            raise SitesynthError(f"{error_prefix}: the file is truncated; is that disk full?") from error
        self._exr_path.unlink()
        return channels


def _configure_cycles(scene: Any, device: str, thread_count: int) -> None:
    render, cycles = scene.render, scene.cycles
    render.engine = "CYCLES"
    cycles.device = "CPU" if device == "CPU" else "GPU"
    render.threads_mode = "FIXED"
    render.threads = thread_count
    render.use_persistent_data = True
    render.film_transparent = True

    # Cycles traces a pixel's first sample through its centre, and takes the index and position passes from it.
    cycles.samples = 1
    cycles.use_denoising = False
    cycles.use_adaptive_sampling = False
    cycles.use_light_tree = False
    cycles.use_auto_tile = False
    cycles.caustics_reflective = False
    cycles.caustics_refractive = False
    cycles.max_bounces = 8
    cycles.diffuse_bounces = 0
    cycles.glossy_bounces = 2
    cycles.transmission_bounces = 8
    cycles.transparent_max_bounces = 16
    # Clamping prevents fireflies from reflected highlights.
    cycles.sample_clamp_direct = 4
    cycles.sample_clamp_indirect = 1


def _configure_output(scene: Any, exr_path: Path) -> None:
    """Enable the render passes, and set the output file."""
    view_layer = scene.view_layers[0]
    view_layer.use_pass_object_index = True
    view_layer.use_pass_position = True
    view_layer.use_pass_normal = True
    view_layer.use_pass_diffuse_color = True
    view_layer.use_pass_glossy_color = True
    view_layer.use_pass_emit = True
    view_layer.pass_alpha_threshold = 0.05  # tinted glass counts as a hit, and an alpha cut-out does not

    scene.render.resolution_x = _IMAGE_WIDTH_PX
    configure_exr_output(scene, exr_path)


def configure_exr_output(scene: Any, exr_path: Path) -> None:
    """Select the uncompressed EXR format that `read_channels` supports."""
    render = scene.render
    render.resolution_percentage = 100
    render.use_compositing = False
    render.use_sequencer = False
    render.filepath = str(exr_path)
    image_settings = render.image_settings
    if hasattr(image_settings, "media_type"):  # since Blender 5.0
        image_settings.media_type = "MULTI_LAYER_IMAGE"
    image_settings.file_format = "OPEN_EXR_MULTILAYER"
    image_settings.exr_codec = "NONE"
    image_settings.color_depth = "32"


def _add_camera(workspace: Workspace) -> None:
    """Add an orthographic camera that looks down at the screen."""
    camera = workspace.add_object("camera", workspace.create_datablock("cameras", "camera"))
    camera.data.type = "ORTHO"
    camera.data.sensor_fit = "HORIZONTAL"
    camera.data.ortho_scale = 0.01
    camera.data.clip_end = -2 * _SCREEN_Z_M
    camera.location.z = _SCREEN_Z_M + 1
    workspace.scene.camera = camera


def _add_screen(workspace: Workspace, material: Any) -> None:
    corners = np.array([(x, y, _SCREEN_Z_M) for x, y in ((-0.7, -1), (0.7, -1), (0.7, 1), (-0.7, 1))])
    mesh = workspace.add_mesh("portal", corners, np.array([(0, 1, 2), (0, 2, 3)]))
    mesh.materials.append(material)
    # The second object is out of view. Cycles would treat a single-user mesh as new in each render, and repack all.
    for offset_x in (0, 5):
        screen = workspace.add_object("portal", mesh)
        screen.location.x = offset_x
        restrict_to_camera_rays(screen)


def _compute_pixel_indices(ray_count: int) -> Array:
    """Return the row-major pixel index of each ray, counted from the bottom row.

    Cycles' blue-noise sampler stratifies its random numbers over aligned squares of 2 x 2 and 4 x 4 pixels, so each
    group of 4 and of 16 consecutive rays is mapped to such a square.
    """
    offsets_in_block = BLOCK_PIXEL_OFFSETS @ (1, _IMAGE_WIDTH_PX)
    blocks_per_row = _IMAGE_WIDTH_PX // BLOCK_SIZE
    block_rows, block_columns = np.divmod(np.arange(ray_count // BLOCK_SIZE**2 + 1), blocks_per_row)
    block_origins = BLOCK_SIZE * (block_rows * _IMAGE_WIDTH_PX + block_columns)
    return (block_origins[:, None] + offsets_in_block).ravel()[:ray_count]


def _encode_vectors(vectors: Points3D, padding: Vector, pixel_indices: Array, height: int) -> Array:
    """Scatter (3,) or (N, 3) vectors into a (height, width, 4) float32 image whose other pixels are `padding`."""
    pixels = np.tile(np.array([*padding, 1], np.float32), height * _IMAGE_WIDTH_PX)
    for axis in range(3):
        pixels[axis::4][pixel_indices] = vectors[..., axis]
    return pixels.reshape(height, _IMAGE_WIDTH_PX, 4)


def _gather_passes(channels: dict[str, Array], pixel_indices: Array) -> dict[str, Array]:
    """Return the (C, N) values of each render pass at `pixel_indices`, from channels named "<layer>.<pass>.<C>"."""
    planes = {}
    for channel_name, pixels in channels.items():
        qualified_name, _, component = channel_name.rpartition(".")
        pass_name = qualified_name.rpartition(".")[2]
        planes[_LEGACY_PASS_NAMES.get(pass_name, pass_name), component] = pixels[::-1]
    passes = {}
    for pass_name in _PASS_NAMES:
        components = [component for component in _CHANNEL_ORDER if (pass_name, component) in planes]
        if components:
            passes[pass_name] = np.stack([planes[pass_name, component].take(pixel_indices) for component in components])
    return passes
