"""Drawing of geometry that is given in metres: through Blender's view or, over a fisheye photo, through its lens."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import gpu
import numpy as np
from mathutils import Matrix

from ....assets.colour import linear_to_srgb
from ....common.arrays import Array, Points3D
from ....common.visualization import RgbColour
from ...blender.viewport import state
from ...blender.viewport.managed_datablocks import get_metres_per_unit
from ...core.editor import fisheye_view
from ...core.geometry.camera import Camera
from ..framing import ScreenTransform, is_camera_view
from . import gpu_draw

_LIGHT_DIRECTION = np.array([0.35, -0.45, 0.82])
_AMBIENT_SHADING = 0.6
_DIRECT_SHADING = 0.4


class ShadedMesh(NamedTuple):
    vertices: Points3D
    triangles: Array
    colours: Array
    """(N, 4) sRGB and alpha per vertex, from 0 to 1."""


def build_shaded_mesh(vertices: Points3D, normals: Points3D, triangles: Array, triangle_colours: Array) -> ShadedMesh:
    """Bake diffuse shading and the (M, 3) linear RGB `triangle_colours` into vertex colours."""
    colours = np.ones((len(vertices), 4), np.float32)
    colours[triangles, :3] = triangle_colours[:, None]
    shading = _AMBIENT_SHADING + _DIRECT_SHADING * normals @ _LIGHT_DIRECTION
    colours[:, :3] = linear_to_srgb(colours[:, :3] * shading[:, None]) / 255
    return ShadedMesh(vertices, triangles, colours)


def find_fisheye_camera(context: Any) -> Camera | None:
    """Return the solved camera if it is a fisheye and the viewport looks through it. The scene must have a document."""
    camera = state.get_partial_scene(context.scene).solved_camera if is_camera_view(context) else None
    return camera if camera and camera.fisheye else None


def draw_segments(context: Any, end_points: Points3D, colour: RgbColour, width: float, opacity: float = 1) -> None:
    """Draw a depth-tested line between each pair of the (2N, 3) `end_points`."""
    if camera := find_fisheye_camera(context):
        with use_photo_coordinates(context):
            gpu_draw.draw_segments(fisheye_view.project_segments(camera, end_points), colour, width, opacity)
    else:
        gpu_draw.draw_segments(end_points / get_metres_per_unit(context.scene), colour, width, opacity)


def draw_mesh(context: Any, mesh: ShadedMesh) -> None:
    if camera := find_fisheye_camera(context):
        with use_photo_coordinates(context):
            gpu_draw.draw_mesh(*fisheye_view.project_mesh(camera, mesh.vertices, mesh.triangles), mesh.colours)
    else:
        gpu_draw.draw_mesh(mesh.vertices / get_metres_per_unit(context.scene), mesh.triangles, mesh.colours)


@contextmanager
def use_photo_coordinates(context: Any) -> Iterator[None]:
    """Interpret vertices as those of `fisheye_view` within the block."""
    screen_positions = ScreenTransform.from_context(context).photo_to_screen(np.array([(0.0, 0), (1, 1)]))
    origin, unit_point = 2 * screen_positions / (context.region.width, context.region.height) - 1
    with gpu.matrix.push_pop(), gpu.matrix.push_pop_projection():
        gpu.matrix.load_identity()
        gpu.matrix.load_projection_matrix(
            Matrix.Translation((*origin, 0)) @ Matrix.Diagonal((*unit_point - origin, 1, 1))
        )
        yield
