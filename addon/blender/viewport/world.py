"""The user's World, as a `[light.world]` table. A World that is not a plain colour is baked to a panorama."""

import math
import tempfile
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ....assets.skies import SKY_HEIGHT_PX, SKY_WIDTH_PX
from ....common.arrays import Array, LinearImage
from ....common.errors import SitesynthError
from ...core.config.light import encode_panorama
from ...core.editor.document import Document
from ..cycles.exr import read_channels
from ..cycles.ray_portal import configure_exr_output
from ..datablocks import NodeTreeBuilder, Workspace
from ..node_properties import convert_to_json, read_node_properties
from .lights import round_significant
from .managed_datablocks import ROLE_PROPERTY

_FACTORY_RADIANCE = 0.0505
_FACTORY_RADIANCE_TOLERANCE = 0.001
"""The grey of the startup file is 0.0509, and that of a new World is 0.05."""
_SAMPLE_COUNT = 32
_PEAK_SAMPLE_COUNT = 2048
"""A sun covers a tenth of a pixel, so the brightest pixels need many more samples than the rest."""
_PEAK_WINDOW_RADIUS_PX = 3
_NUMERIC_SOCKET_TYPES = ("VALUE", "INT", "BOOLEAN", "VECTOR", "RGBA")
_TETRAHEDRON_VERTICES = np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)], float)
_TETRAHEDRON_TRIANGLES = np.array([(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)])


def find_user_world(scene: Any) -> Any:
    """Return the scene's World, or None if it has none, or only Blender's default grey or the add-on's."""
    world = scene.world
    if not world or ROLE_PROPERTY in world:
        return None
    radiance = _get_uniform_radiance(world)
    is_default = radiance is not None and np.allclose(radiance, _FACTORY_RADIANCE, atol=_FACTORY_RADIANCE_TOLERANCE)
    return None if is_default else world


def build_uniform_table(world: Any) -> Document | None:
    """Return the table of a World that is a plain colour, or None if it needs `bake_world_table`."""
    radiance = _get_uniform_radiance(world)
    return None if radiance is None else _build_colour_table(radiance)


def bake_world_table(world: Any, frame_number: int) -> Document:
    """Render a World at a frame of its animation. This runs an operator, so it is not for drawing code.

    Raises:
        SitesynthError: If an image of the World is missing, or Blender cannot render.
    """
    for image in _list_images(world.node_tree):
        if not image.size[0]:
            raise SitesynthError(f"World '{world.name}': cannot read the image '{image.filepath or image.name}'")
    panorama = _render_panorama(world, frame_number)
    if (panorama == panorama[0, 0]).all():
        return _build_colour_table(panorama[0, 0])
    return {"panorama": encode_panorama(panorama)}


def describe_world(world: Any) -> object:
    """Return plain data that differs after an edit of the nodes of `world`, except for the pixels of an image."""
    return world.node_tree and _describe_node_tree(world.node_tree)


def _describe_node_tree(node_tree: Any) -> object:
    links = [
        (link.from_socket.path_from_id(), link.to_socket.path_from_id(), link.is_muted) for link in node_tree.links
    ]
    return links, [_describe_node(node) for node in node_tree.nodes]


def _describe_node(node: Any) -> object:
    sockets = [socket for socket in (*node.inputs, *node.outputs) if socket.type in _NUMERIC_SOCKET_TYPES]
    image, group = getattr(node, "image", None), getattr(node, "node_tree", None)
    return (
        node.mute,
        read_node_properties(node),
        [convert_to_json(socket.default_value) for socket in sockets],
        image and (image.name_full, image.filepath, image.colorspace_settings.name),
        group and _describe_node_tree(group),
        # Texture nodes have a mapping of their own, in the sidebar of the shader editor.
        hasattr(node, "texture_mapping") and _read_texture_mapping(node.texture_mapping),
    )


def _read_texture_mapping(mapping: Any) -> list[float]:
    return [*mapping.translation, *mapping.rotation, *mapping.scale]


def _build_colour_table(radiance: Array) -> Document:
    return {"colour": [round_significant(max(channel, 0)) for channel in radiance]}


def _get_uniform_radiance(world: Any) -> Array | None:
    """Return the (3,) radiance of a World without nodes or with only a Background node, or else None."""
    if not world.node_tree or (bpy.app.version < (5, 0) and not world.use_nodes):
        return np.array(world.color)
    output_node = world.node_tree.get_output_node("CYCLES")
    if not (output_node and output_node.inputs["Surface"].links):
        return np.zeros(3)
    link = output_node.inputs["Surface"].links[0]
    node = link.from_node
    if node.type != "BACKGROUND" or node.mute or link.is_muted or any(socket.is_linked for socket in node.inputs):
        return None
    return np.array(node.inputs["Color"].default_value[:3]) * node.inputs["Strength"].default_value


def _list_images(node_tree: Any) -> list[Any]:
    """Return the images of the connected texture nodes, including those in node groups."""
    images = []
    for node in node_tree.nodes:
        if node.mute or not any(socket.is_linked for socket in node.outputs):
            continue
        if getattr(node, "image", None):
            images.append(node.image)
        elif getattr(node, "node_tree", None):
            images += _list_images(node.node_tree)
    return images


def _render_panorama(world: Any, frame_number: int) -> LinearImage:
    """Render the radiance of `world`, with the layout of `skies.PIXEL_DIRECTIONS`."""
    workspace = Workspace()
    world_copy = world.copy()
    try:
        world_copy.cycles.sampling_method = "NONE"  # skips the importance map, which takes longer than the render
        if output_node := world_copy.node_tree.get_output_node("CYCLES"):
            for link in output_node.inputs["Volume"].links:
                world_copy.node_tree.links.remove(link)
        workspace.scene.world = world_copy
        workspace.scene.frame_current = frame_number
        _add_panoramic_camera(workspace)
        with tempfile.TemporaryDirectory(prefix="sitesynth-") as directory:
            exr_path = Path(directory, "world.exr")
            _configure_render(workspace.scene, exr_path)
            panorama = _render_image(workspace, exr_path, _SAMPLE_COUNT)
            window = _set_border_to_peak(workspace.scene.render, panorama)
            panorama[window] = _render_image(workspace, exr_path, _PEAK_SAMPLE_COUNT)[window]
    except RuntimeError as error:
        raise SitesynthError(f"Blender could not render the World '{world.name}': {str(error).strip()}") from error
    finally:
        workspace.close()
        bpy.data.worlds.remove(world_copy)
    return np.nan_to_num(panorama).clip(0)


def _add_panoramic_camera(workspace: Workspace) -> None:
    """Add a camera inside clear glass, so that a World which tests Is Camera Ray shows the light that it emits."""
    camera = workspace.add_object("camera", workspace.create_datablock("cameras", "camera"))
    camera.data.type = "PANO"
    camera.data.panorama_type = "EQUIRECTANGULAR"
    camera.rotation_euler = (math.pi / 2, 0, -math.pi / 2)
    workspace.scene.camera = camera

    material = workspace.create_datablock("materials", "glass")
    nodes = NodeTreeBuilder(material)
    nodes.connect_outputs(nodes.add_node("BsdfRefraction", {"Color": (1, 1, 1, 1), "IOR": 1, "Roughness": 0}))
    mesh = workspace.add_mesh("glass", _TETRAHEDRON_VERTICES, _TETRAHEDRON_TRIANGLES)
    mesh.materials.append(material)
    workspace.add_object("glass", mesh)


def _configure_render(scene: Any, exr_path: Path) -> None:
    render, cycles = scene.render, scene.cycles
    render.engine = "CYCLES"
    render.resolution_x, render.resolution_y = SKY_WIDTH_PX, SKY_HEIGHT_PX
    render.use_persistent_data = True
    cycles.pixel_filter_type = "BOX"
    cycles.use_denoising = False
    cycles.use_adaptive_sampling = False
    cycles.sample_clamp_indirect = 0
    configure_exr_output(scene, exr_path)


def _set_border_to_peak(render: Any, panorama: LinearImage) -> tuple[slice, slice]:
    """Restrict rendering to the brightest pixels, and return their window."""
    row, column = divmod(int(panorama.sum(axis=2).argmax()), SKY_WIDTH_PX)
    top, bottom = np.clip([row - _PEAK_WINDOW_RADIUS_PX, row + _PEAK_WINDOW_RADIUS_PX + 1], 0, SKY_HEIGHT_PX)
    left, right = np.clip([column - _PEAK_WINDOW_RADIUS_PX, column + _PEAK_WINDOW_RADIUS_PX + 1], 0, SKY_WIDTH_PX)
    render.use_border = True
    render.border_min_x, render.border_max_x = left / SKY_WIDTH_PX, right / SKY_WIDTH_PX
    render.border_min_y, render.border_max_y = 1 - bottom / SKY_HEIGHT_PX, 1 - top / SKY_HEIGHT_PX
    return slice(top, bottom), slice(left, right)


def _render_image(workspace: Workspace, exr_path: Path, sample_count: int) -> LinearImage:
    workspace.scene.cycles.samples = sample_count
    workspace.render_scene()
    channels = {name.rpartition("Combined.")[2]: plane for name, plane in read_channels(exr_path.read_bytes()).items()}
    return np.dstack([channels[component] for component in "RGB"])
