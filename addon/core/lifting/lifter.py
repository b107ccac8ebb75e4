"""Placement of a model on the ground for each detection in one image. docs/guides/lifting.md describes the method."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ....common.arrays import Array, RgbImage
from ....common.datasets.box_conventions import BoxConvention, check_box_convention
from ....common.datasets.image_detections import ImageDetections
from ....common.datasets.records import Detection
from ....common.errors import SitesynthError
from ....common.images import (
    ImageSize,
    has_same_aspect_ratio,
    read_image,
    read_image_size,
    resize_image,
    resize_to_camera,
)
from ....common.video import open_video
from ..geometry import polygons
from ..geometry.image_boxes import compute_base_pixels, corners_to_box
from ..site.frame_spec import Instance
from ..site.gbuffer import FAR_DISTANCE_M
from ..site.grounding import ground_instance
from ..site.placement import get_regions_for_category
from ..site.site import Site
from .box_fitting import FitResults, FitTarget, fit_box
from .colour_estimation import DEFAULT_MATERIAL, estimate_material

MAX_DETECTIONS = 300

# The sources of a heading, and the reasons to skip a detection, are stored in lifted.json.
HEADING_FROM_RESULTS = "from the results"
HEADING_FROM_REGION = "from the ground map"
HEADING_FROM_BOX = "guessed from the box"

_MAX_CANDIDATE_MODELS = 14
"""Per category. Half as many are tried if the yaw is searched too."""
_CANDIDATE_YAWS_DEG = range(90, 270, 15)
"""Values of `yaw_view`. A box does not distinguish front from rear, so all of them face the camera."""
_BOX_HEADING_COST = 12.0
_MAX_REGION_DISTANCE_M = 6.0
"""The headings of a region are tried for objects within this distance of it."""
_REGION_DISTANCE_STD_M = 0.7
_MAX_EDGE_ERROR_FRACTION = 0.5
_MAX_OVERLAP_M = 0.2
_MIN_BOX_SIDE_PX = 0.5
_DUPLICATE_IOU_THRESHOLD = 0.8
_NEIGHBOUR_RADIUS_M = 30.0


@dataclass(frozen=True)
class LiftedDetection:
    """The outcome for one detection.

    Attributes:
        detection: The input.
        box: (4,) left, top, right and bottom, in the pixels of the site's camera.
        instance: The placed object, or None if the detection was skipped.
        note: The source of the heading, or the reason why the detection was skipped.
    """

    detection: Detection
    box: Array
    instance: Instance | None = None
    note: str = ""


@dataclass(frozen=True)
class LiftingResult:
    """The outcomes for one image. `str()` gives a summary.

    Attributes:
        image_detections: The input.
        image: The image at the size of the site's camera, or None if it is not available.
        lifted_detections: By descending score.
    """

    image_detections: ImageDetections
    image: RgbImage | None
    lifted_detections: list[LiftedDetection]

    @property
    def instances(self) -> list[Instance]:
        return [lifted.instance for lifted in self.lifted_detections if lifted.instance]

    def __str__(self) -> str:
        instances, source = self.instances, self.image_detections
        sentences = [f"Lifted {len(instances)} of {len(self.lifted_detections)} detections in {source}"]
        if instances:
            sentences[0] += f": {_format_counts(instance.category for instance in instances)}"
            headings = (lifted.note for lifted in self.lifted_detections if lifted.instance)
            sentences.append(f"Headings: {_format_counts(headings)}")
        if reasons := _format_counts(lifted.note for lifted in self.lifted_detections if not lifted.instance):
            sentences.append(f"Skipped: {reasons}")
        if not source.size:
            sentences.append("The results have no image_size, so the scene's output size is assumed")
        if self.image is None:
            cause = f"{source.path} does not exist" if source.path else "The results have no file_name"
            sentences.append(f"{cause}, so all objects are grey")
        return ". ".join(sentences)


def lift_detections(site: Site, image_detections: ImageDetections, min_score: float) -> LiftingResult:
    """Lift the detections with score >= `min_score`, from near to far, since near objects occlude far ones.

    Raises:
        SitesynthError: If the detections do not suit the site's camera, or if none can be lifted.
    """
    detections = image_detections.get_detections_above(min_score)
    if "cyclist" not in site.library.list_categories():  # KITTI has this category, so it is not a general synonym
        detections = [replace(item, category="bicycle") if item.category == "cyclist" else item for item in detections]
    has_declared_size = image_detections.size is not None
    if not has_declared_size:
        image_detections = replace(image_detections, size=_read_source_size(image_detections))
    image_size = image_detections.size or site.camera.size
    _check_detections(site, image_detections, len(detections), min_score)
    if not has_declared_size:  # the reader needs the size to check this
        source_boxes = [detection.box for detection in image_detections.detections]
        check_box_convention(source_boxes, [image_size], BoxConvention.TOP_LEFT, str(image_detections))
    corners = np.array([detection.box for detection in detections]).reshape(-1, 2, 2).cumsum(axis=1)
    boxes = ((corners / image_size).clip(0, 1) * site.camera.size - 0.5).reshape(-1, 4)
    outcomes = [LiftedDetection(detection, box) for detection, box in zip(detections, boxes, strict=True)]

    ground_points: dict[int, Array] = {}
    for index, outcome in enumerate(outcomes):
        try:
            ground_points[index] = _compute_ground_point(site, outcome, boxes[list(ground_points)])
        except SitesynthError as error:
            outcomes[index] = replace(outcome, note=str(error))

    image = _read_source_image(image_detections, site.camera.size)
    occupancy = _GroundOccupancy(site, image)
    distances = {index: np.linalg.norm(point - site.camera.position[:2]) for index, point in ground_points.items()}
    for index in sorted(distances, key=lambda index: float(distances[index])):
        outcomes[index] = occupancy.place_detection(outcomes[index], ground_points[index])
    result = LiftingResult(image_detections, image, outcomes)
    if not result.instances:
        raise SitesynthError(f"{result}. Check that the scene's camera is the camera of the image")
    return result


def to_scene_object(instance: Instance) -> dict[str, Any]:
    """Convert an instance to an entry of a scene file's `[[objects]]`."""
    position = list(instance.position[:2])
    return {"model": instance.model, "world": position, "yaw": instance.yaw, "scale": instance.scale[0]}


def _format_counts(labels: Iterable[str | None]) -> str:
    return ", ".join(f"{count} {label}" for label, count in Counter(labels).most_common())


def _check_detections(site: Site, source: ImageDetections, selected_count: int, min_score: float) -> None:
    if not selected_count:
        max_score = max(detection.score for detection in source.detections)
        raise SitesynthError(f"no detection in {source} has a score >= {min_score:g}; the highest is {max_score:g}")
    if selected_count > MAX_DETECTIONS:
        raise SitesynthError(
            f"{source} has {selected_count} detections, and the limit is {MAX_DETECTIONS}; raise the minimum score"
        )
    if source.size and not has_same_aspect_ratio(source.size, site.camera.size):
        (width, height), (camera_width, camera_height) = source.size, site.calibrated_camera.size
        raise SitesynthError(
            f"{source} must have the aspect ratio of the camera, {camera_width}x{camera_height}, got {width}x{height}; "
            "it may be cropped, rotated or from another camera"
        )


def _read_source_size(source: ImageDetections) -> ImageSize | None:
    if not (source.path and source.path.is_file()):
        return None
    return read_image_size(source.path) if source.frame_index is None else open_video(source.path).size


def _read_source_image(source: ImageDetections, camera_size: ImageSize) -> RgbImage | None:
    """Read the image or video frame at `camera_size`. Return None if the results name no file that exists."""
    if not (source.path and source.path.is_file()):
        return None
    if source.frame_index is None:
        return resize_to_camera(read_image(source.path), camera_size, source.path)
    video = open_video(source.path)
    image = video.read_frame(source.frame_index).image
    if has_same_aspect_ratio(video.stored_size, camera_size):  # a camera may be calibrated on anamorphic pixels
        return resize_image(image, camera_size)
    return resize_to_camera(image, camera_size, source.path)


def _compute_ground_point(site: Site, outcome: LiftedDetection, accepted_boxes: Array) -> Array:
    """Return the (2,) ground point at the base of the box.

    Args:
        site: The scene.
        outcome: The detection.
        accepted_boxes: (M, 4) boxes of the accepted detections, which have higher scores.

    Raises:
        SitesynthError: With the reason to skip the detection.
    """
    left, top, right, bottom = outcome.box
    if outcome.detection.category not in site.library.list_categories():
        raise SitesynthError(f"with no model of '{outcome.detection.category}'")
    if min(right - left, bottom - top) < _MIN_BOX_SIDE_PX:
        raise SitesynthError("empty or outside the image")
    shape, accepted_shapes = shapely.box(*outcome.box), shapely.box(*accepted_boxes.T)
    intersections, unions = shapely.area(shape & accepted_shapes), shapely.area(shape | accepted_shapes)
    if (intersections > _DUPLICATE_IOU_THRESHOLD * unions).any():
        raise SitesynthError("duplicating another detection")
    base_pixels = compute_base_pixels(site.camera, corners_to_box(outcome.box))
    try:
        return site.layout.terrain.backproject_points(site.camera, base_pixels)[0]
    except SitesynthError:
        raise SitesynthError("at or above the horizon") from None


class _HeadingHypothesis(NamedTuple):
    """Yaws to try in degrees, their source, and for those of a region its area on the ground."""

    source: str
    yaws: list[float]
    area: BaseGeometry | None = None


class _BestCandidate(NamedTuple):
    """The best candidate of one heading hypothesis, and its row in `fits`."""

    cost: float
    heading_source: str
    model_name: str
    fits: FitResults
    row: int


class _GroundOccupancy:
    """The footprints and silhouettes of the objects that have been placed so far."""

    def __init__(self, site: Site, image: RgbImage | None) -> None:
        self._site = site
        self._image = image
        self._footprints = np.empty((0, 5))
        self._silhouette_mask = np.zeros(site.camera.size[::-1], np.uint8)
        self._layout_depth: Array | float = FAR_DISTANCE_M
        if len(site.layout.faces) > 1:  # face 0 is the ground
            is_occluder = (site.gbuffer.face_index > 0) & ~site.layout.is_ground(site.gbuffer.face_index)
            self._layout_depth = np.where(is_occluder, site.gbuffer.depth, FAR_DISTANCE_M)

    def place_detection(self, outcome: LiftedDetection, ground_point: Array) -> LiftedDetection:
        """Fit the best model and pose to a detection, and add it to the ground unless the fit is poor."""
        camera, terrain = self._site.camera, self._site.layout.terrain
        depth = camera.compute_depths(terrain.to_world(ground_point))
        occlusion_mask = self._silhouette_mask.view(bool) | (self._layout_depth < depth)
        clear_mask = camera.fill_outside_circle(np.pad(~occlusion_mask[1:-1, 1:-1], 1))
        clearance = cv2.distanceTransform(clear_mask.view(np.uint8), cv2.DIST_L2, 3)
        is_neighbour = np.linalg.norm(self._footprints[:, :2] - ground_point, axis=1) < _NEIGHBOUR_RADIUS_M
        category = outcome.detection.category
        target = FitTarget(
            camera, outcome.box, clearance, self._footprints[is_neighbour], terrain, category == "person"
        )

        hypotheses = self._iter_heading_hypotheses(outcome.detection, ground_point)
        candidates = [self._fit_hypothesis(target, category, hypothesis, ground_point) for hypothesis in hypotheses]
        _, heading_source, model_name, fits, row = min(candidates, key=lambda candidate: candidate.cost)
        if fits.overlaps[row] > _MAX_OVERLAP_M:
            return replace(outcome, note="colliding with another object")
        if fits.edge_errors[row] > _MAX_EDGE_ERROR_FRACTION:
            return replace(outcome, note="too large or too small for its position")

        model = self._site.library[model_name]
        x, y, yaw, scale = (round(float(value), 3) for value in (*fits.footprints[row, :3], fits.scales[row]))
        instance_id = len(self._footprints) + 1
        pose = ((x, y, 0.0), round(yaw % 360, 1), (scale, scale, scale))
        instance = Instance(instance_id, model_name, category, *pose, material=DEFAULT_MATERIAL)
        instance = ground_instance(instance, terrain, self._site.library)
        if self._image is not None:
            material = estimate_material(self._image, camera, instance, model, occlusion_mask)
            instance = replace(instance, material=material)
        self._footprints = np.vstack([self._footprints, fits.footprints[row]])
        silhouette = polygons.project_convex_hull(camera, instance.to_world(model.hull_vertices))
        if len(silhouette):
            cv2.fillPoly(self._silhouette_mask, [silhouette.round().astype(np.int32)], (1,))
        return replace(outcome, instance=instance, note=heading_source)

    def _fit_hypothesis(
        self, target: FitTarget, category: str, hypothesis: _HeadingHypothesis, ground_point: Array
    ) -> _BestCandidate:
        is_yaw_unknown = hypothesis.source == HEADING_FROM_BOX
        max_model_count = _MAX_CANDIDATE_MODELS // 2 if is_yaw_unknown else _MAX_CANDIDATE_MODELS
        candidates = itertools.product(self._list_model_names(category)[:max_model_count], hypothesis.yaws)
        model_names, yaws = zip(*candidates, strict=True)
        models = [self._site.library[name] for name in model_names]
        fits = fit_box(target, models, np.array(yaws), ground_point, hypothesis.source != HEADING_FROM_REGION)
        costs = fits.costs
        if hypothesis.area:
            region_distances = shapely.distance(hypothesis.area, shapely.points(fits.footprints[:, :2]))
            costs = costs + (region_distances / _REGION_DISTANCE_STD_M) ** 2
        if is_yaw_unknown:
            costs = costs + _BOX_HEADING_COST
        row = int(costs.argmin())
        return _BestCandidate(costs[row], hypothesis.source, model_names[row], fits, row)

    def _list_model_names(self, category: str) -> list[str]:
        """List the models of the scene's populations of `category`, or else all models of that category."""
        populations = zip(self._site.scene.populations, self._site.population_models, strict=True)
        model_names = [name for population, names in populations if population.category == category for name in names]
        return list(dict.fromkeys(model_names or self._site.library.list_names(category)))

    def _iter_heading_hypotheses(self, detection: Detection, ground_point: Array) -> Iterator[_HeadingHypothesis]:
        if detection.yaw is not None:
            yield _HeadingHypothesis(HEADING_FROM_RESULTS, [detection.yaw % 360])
            return
        yield _HeadingHypothesis(HEADING_FROM_BOX, list(_CANDIDATE_YAWS_DEG))
        category_regions = get_regions_for_category(detection.category, self._site.regions)
        point = shapely.Point(ground_point)
        for region in self._site.regions:
            if region not in category_regions or not region.shape.distance(point) < _MAX_REGION_DISTANCE_M:
                continue
            poses = np.array(region.get_heading_poses())
            if len(poses):
                distances = np.linalg.norm(poses[:, :2] - ground_point, axis=1)
                nearest_yaws = poses[distances == distances.min(), 2].tolist()
                yield _HeadingHypothesis(HEADING_FROM_REGION, nearest_yaws, region.shape)
