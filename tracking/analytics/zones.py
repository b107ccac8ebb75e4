"""The scene's counting lines and parking bays, on the ground of the camera that located the tracks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...addon.core.config.conversion import build_camera
from ...addon.core.config.schema import CountingLineConfig, RegionConfig, SceneConfig
from ...addon.core.geometry.camera import Camera
from ...addon.core.geometry.ground_plane import backproject_shape, compute_visible_ground
from ...addon.core.geometry.polygons import trim_line_to_area
from ...addon.core.site.layout.terrain import FLAT_TERRAIN
from ...addon.core.site.regions import ParkingRegion
from ...common.arrays import Points2D
from ...common.errors import SitesynthError, prefix_errors


@dataclass(frozen=True)
class Zones:
    """Shapes on the ground in metres, by name. A line is an (N, 2) polyline."""

    lines: Mapping[str, Points2D] = field(default_factory=dict)
    bays: Mapping[str, BaseGeometry] = field(default_factory=dict)


def build_zones(scene: SceneConfig | None, camera: Camera) -> Zones:
    """Transfer the scene's shapes through the image to the ground of `camera`, which may refine the scene's camera.

    A bay is named by the number of its region and its number in the row, as in "R2-7". Bays out of view are omitted.
    """
    if scene is None or not (scene.lines or any(region.heading == "bays" for region in scene.regions)):
        return Zones()
    scene_camera = build_camera(scene.camera)
    camera = camera.resize(scene_camera.size)
    names = [line.name.strip() or f"line {number}" for number, line in enumerate(scene.lines, 1)]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise SitesynthError(f"lines: each name must be unique, got '{duplicates[0]}' more than once")

    lines: dict[str, Points2D] = {}
    bays: dict[str, BaseGeometry] = {}
    for number, (name, line) in enumerate(zip(names, scene.lines, strict=True), 1):
        with prefix_errors(f"lines.{number}"):
            lines[name] = _build_line(line, scene_camera, camera)
    for number, region in enumerate(scene.regions, 1):
        if region.heading == "bays":
            with prefix_errors(f"regions.{number}"):
                row = _build_bays(region, scene_camera, camera)
            bays |= {f"R{number}-{bay_number}": bay for bay_number, bay in enumerate(row, 1) if not bay.is_empty}
    return Zones(lines, bays)


def _build_line(config: CountingLineConfig, scene_camera: Camera, camera: Camera) -> Points2D:
    image_line: BaseGeometry = shapely.LineString(config.pixels)
    if config.world:
        visible_line = trim_line_to_area(shapely.LineString(config.world), compute_visible_ground(scene_camera))
        image_line = _project_shape(visible_line, scene_camera)
    line = backproject_shape(camera, image_line)
    if line.intersection(compute_visible_ground(camera)).length == 0:
        raise SitesynthError("the line has zero length in view; it is above the horizon or outside the image")
    return shapely.get_coordinates(shapely.remove_repeated_points(line))


def _build_bays(config: RegionConfig, scene_camera: Camera, camera: Camera) -> Sequence[BaseGeometry]:
    """Return the row's bays. One whose centre is out of view is empty."""
    dividers = ParkingRegion(config, FLAT_TERRAIN.locate_points(config, scene_camera)).get_markings()
    visible_ground = compute_visible_ground(scene_camera)
    bays = [shapely.union(*pair).convex_hull for pair in pairwise(dividers)]
    return [
        backproject_shape(camera, _project_shape(bay & visible_ground, scene_camera))
        if visible_ground.contains(bay.centroid)
        else shapely.Polygon()
        for bay in bays
    ]


def _project_shape(shape: BaseGeometry, camera: Camera) -> BaseGeometry:
    return shapely.transform(shape, lambda points: camera.project_points(np.pad(points, ((0, 0), (0, 1)))))
