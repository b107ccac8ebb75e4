"""World-space geometry for the viewport overlay: the ground grid, outlines and reference figures."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....assets.catalogue import build_builtin_library
from ....assets.colour import srgb_to_linear
from ....assets.model import Material
from ....common.arrays import Points3D, Vector
from ....common.errors import SitesynthError
from ....common.visualization import RgbColour
from ..config.schema import LayoutConfig
from ..site.frame_spec import Instance, MaterialSpec, to_vector
from ..site.grounding import ground_instance
from ..site.layout.builder import build_layout
from ..site.layout.faces import Layout
from ..site.layout.terrain import Terrain
from ..site.overlay import LAYOUT_COLOUR, build_ground_grid, get_region_lines
from .partial_scene import PartialScene
from .strokes import build_reference_stroke

_ARROW_SEGMENTS_M = np.array([(-1.2, 0, 0), (1.2, 0, 0), (1.2, 0, 0), (0.3, 0.45, 0), (1.2, 0, 0), (0.3, -0.45, 0)])
"""The end points of the three segments of an arrow along +X."""
_REFERENCE_MATERIAL = MaterialSpec((0.9, 0.6, 0.02), (0.05, 0.08, 0.2))
_PERSON_OFFSET_M = 2.2
_DRAPED_SEGMENT_LENGTH_M = 0.5
_TEXTURE_SAMPLE_STRIDE_PX = 8


class GroundGrid(NamedTuple):
    spacing_m: int
    segments: Points3D
    """(2N, 3) end points of its lines."""


def build_grid(partial_scene: PartialScene) -> GroundGrid:
    camera = partial_scene.camera
    layout = Layout(build_layout(LayoutConfig(), camera).faces, terrain=partial_scene.terrain)
    spacing_m, lines = build_ground_grid(camera, layout)
    return GroundGrid(spacing_m, _convert_to_segments(layout.terrain, lines))


def iter_outline_segments(partial_scene: PartialScene) -> Iterator[tuple[RgbColour, Points3D]]:
    """Yield a colour and (2N, 3) segment end points for the layout, and for each region with its heading arrows."""
    if partial_scene.get_step_error("layout"):
        return
    terrain = partial_scene.terrain
    if structure_faces := partial_scene.layout.faces[1:]:
        yield LAYOUT_COLOUR, np.concatenate([face.outline for face in structure_faces]).reshape(-1, 3)
    visible_ground = terrain.compute_visible_ground(partial_scene.camera)
    for region in partial_scene.valid_regions:
        colour, lines = get_region_lines(region)
        outline = _convert_to_segments(terrain, shapely.intersection(lines, visible_ground))
        arrows = [
            terrain.to_world(Instance(0, "", None, (x, y, 0), yaw).to_world(_ARROW_SEGMENTS_M)[:, :2])
            for x, y, yaw in region.get_heading_poses()
            if shapely.contains_xy(visible_ground, x, y)
        ]
        yield colour, np.vstack([outline, *arrows])


def iter_reference_instances(partial_scene: PartialScene) -> Iterator[Instance]:
    """Yield a car aligned with the grid and a person beside it, or nothing if their pixel is above the horizon."""
    try:
        camera = partial_scene.camera
        pixels = build_reference_stroke(partial_scene.document, camera).pixels
        ((x, y),) = partial_scene.terrain.backproject_points(camera, pixels)
    except SitesynthError:
        return
    grid_yaw = round(camera.heading / 90) * 90
    person_x = x + _PERSON_OFFSET_M * np.sin(np.radians(grid_yaw))
    person_y = y - _PERSON_OFFSET_M * np.cos(np.radians(grid_yaw))
    for model, position in (("sedan", (x, y, 0)), ("person-1", (person_x, person_y, 0))):
        instance = Instance(0, model, None, position, grid_yaw + 180, material=_REFERENCE_MATERIAL)
        yield ground_instance(instance, partial_scene.terrain, build_builtin_library())


def compute_flat_colour(material: Material, material_spec: MaterialSpec) -> Vector:
    """Return one linear RGB colour for `material`: its paint colour, its mean texture colour or its base colour."""
    if material.paint_slot:
        is_primary = material.paint_slot == "main"
        paint_colour = material_spec.primary_colour if is_primary else material_spec.secondary_colour
        return to_vector(np.multiply(paint_colour, material.paint_brightness))
    if material.texture is not None:
        samples = material.texture[::_TEXTURE_SAMPLE_STRIDE_PX, ::_TEXTURE_SAMPLE_STRIDE_PX]
        return to_vector(srgb_to_linear(samples).mean(axis=(0, 1)))
    return material.colour


def _convert_to_segments(terrain: Terrain, geometries: Iterable[BaseGeometry]) -> Points3D:
    """Convert lines in x and y to the (2N, 3) end points of segments that follow the terrain."""
    if not terrain.is_flat:
        geometries = [geometry.segmentize(_DRAPED_SEGMENT_LENGTH_M) for geometry in geometries]
    polylines = (shapely.get_coordinates(line) for geometry in geometries for line in shapely.get_parts(geometry))
    segments = [segment for polyline in polylines for segment in pairwise(polyline)]
    return terrain.to_world(np.reshape(segments, (-1, 2)))
