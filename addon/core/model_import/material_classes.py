"""Per-triangle classification into randomized paint or clothing, glass, lamps and unchanged materials.

In this module, a triangle mask is a (T,) bool array, and a sample mask is a bool array over `SurfaceSamples`.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ....common.arrays import Array, Points3D
from .canonical_pose import CanonicalPose
from .name_matching import GLASS_PATTERN, match_glob_patterns, match_material_names, match_material_or_part_names
from .paint_segmentation import MIN_COLOUR_SIMILARITY, compute_colour_similarity, estimate_dominant_colour
from .raw_model import MIN_OPAQUE_ALPHA, RawModel
from .source import ModelSource
from .surface_samples import SurfaceSamples, compute_triangle_areas, find_outermost_points, is_red, is_skin
from .wheels import compute_wheel_distances

_PAINT_PATTERN = "(car|body)? ?paint|body|bodywork|car ?body|exterior|coat|shell|lack|carrosserie|karosserie|primary"
_NON_GLASS_PATTERN = "trim|frame|seal|rubber|wiper|pillar"
_NON_PAINT_PATTERN = (
    "t[iy]re|wheel|rim|rubber|chrome|interior|seat|under(carriage|body|side)|plate|licen[cs]e|skin|hair"
)
_LAMP_PATTERN = "(head|tail|brake|stop|rear|back|front)? ?(light|lamp)(?! ?(gr[ae]y|blue|green|brown|metal|wood))"
_NON_LAMP_PATTERN = "indicator|turn|signal|blinker|fog|reverse|interior|plate|orange|amber"
_UPPER_GARMENT_PATTERN = (
    "t? ?shirt|top|jacket|coat|hoodie|sweater|jumper|blouse|dress|suit|vest|cloth(es|ing)?|outfit|uniform"
)
_LOWER_GARMENT_PATTERN = "pants|trouser|jean|shorts|skirt|bottom|legging"
_NON_GARMENT_PATTERN = "skin|hair|eye|face|head|teeth|shoe|boot|sneaker|sock|hand"

_VIEW_DIRECTIONS = ((0, 1), (0, -1), (1, 1), (1, -1), (2, 1))
"""The (axis, sign) of the four sides and the top."""
_NECK_HEIGHT_FRACTION = 0.86
_MIN_ELIGIBLE_SAMPLE_FRACTION = 0.15
_NAME_MATCH_WEIGHT = 6
_DARK_COLOUR_WEIGHT = 0.4
_MAX_DARK_INTENSITY = 0.06
_MIN_RELATIVE_MATERIAL_SCORE = 0.2
_MAX_TAIL_LAMP_TRIANGLE_AREA_M2 = 0.05
_MIN_TAIL_LAMP_HEIGHT_M = 0.45


class MaterialClass(IntEnum):
    ORIGINAL = 0
    PRIMARY_PAINT = 1
    SECONDARY_PAINT = 2
    GLASS = 3


@dataclass(frozen=True, eq=False)
class TriangleClasses:
    """The result of `classify_triangles`.

    Attributes:
        material_classes: (T,) `MaterialClass` values.
        lamp_signs: (T,) values: 1 for a head lamp, -1 for a tail lamp, and otherwise 0.
        paint_colours: For each detected paint class, the original (3,) linear colour that it replaces in textures.
    """

    material_classes: Array
    lamp_signs: Array
    paint_colours: dict[MaterialClass, Array]


class _PaintSearch(NamedTuple):
    """Where to search for one paint class.

    Attributes:
        name_mask: The triangles whose names suggest this paint.
        eligible_mask: The triangles that may receive it.
        sample_mask: The samples from which its original colour is estimated.
    """

    name_mask: Array
    eligible_mask: Array
    sample_mask: Array


def classify_triangles(
    raw_model: RawModel, vertices: Points3D, samples: SurfaceSamples, pose: CanonicalPose, source: ModelSource
) -> TriangleClasses:
    """Classify the triangles by name, colour, opacity and position. `vertices` and `samples` are in model space.

    Raises:
        SitesynthError: If a `paint` or `keep` pattern of a single-file `source` matches no name.
    """
    classifier = _TriangleClassifier(raw_model, vertices, samples, source)
    if pose.is_vehicle:
        return classifier.classify_vehicle()
    return classifier.classify_person() if pose.is_recognized else classifier.classify_other_object()


class _TriangleClassifier:
    """The masks and colours that the person and vehicle rules have in common."""

    def __init__(self, raw_model: RawModel, vertices: Points3D, samples: SurfaceSamples, source: ModelSource) -> None:
        self._model = raw_model
        self._vertices = vertices
        self._samples = samples
        self._source = source
        self._corners = vertices[raw_model.triangles]
        self._centroid_colours = self._sample_all_triangles(np.full(3, 1 / 3))[:, :3]
        self._is_fixed = match_glob_patterns(raw_model, source.fixed_materials, "keep", source.is_single_file)
        self._is_randomized = match_glob_patterns(
            raw_model, source.randomized_materials, "paint", source.is_single_file
        )
        material_indices = raw_model.material_indices
        materials = raw_model.materials
        self._is_transparent = np.array([material.alpha < MIN_OPAQUE_ALPHA for material in materials])[material_indices]
        self._is_textured = np.array([material.texture is not None for material in materials])[material_indices]
        self._is_sample_visible = np.any(
            [find_outermost_points(samples.points, axis, sign) for axis, sign in _VIEW_DIRECTIONS], axis=0
        )

    def classify_person(self) -> TriangleClasses:
        """Assign the primary paint to the upper garment and the secondary paint to the lower garment."""
        is_non_garment = match_material_names(self._model, _NON_GARMENT_PATTERN)
        corner_heights = self._corners[..., 2]
        neck_height = _NECK_HEIGHT_FRACTION * self._samples.size[2]
        is_eligible = ~self._is_transparent & (corner_heights.min(axis=1) < neck_height)
        if not is_non_garment.all():  # a single texture for the whole figure is often named "skin"
            is_eligible &= ~is_non_garment

        is_lower_garment = match_material_or_part_names(self._model, _LOWER_GARMENT_PATTERN)
        is_upper_garment = match_material_or_part_names(self._model, _UPPER_GARMENT_PATTERN) & ~is_lower_garment
        is_garment_sample = self._is_sample_visible & ~is_skin(self._samples.colours)
        sample_heights = self._samples.normalized_points[:, 2]
        searches = {
            MaterialClass.PRIMARY_PAINT: _PaintSearch(
                name_mask=is_upper_garment,
                eligible_mask=is_eligible,
                sample_mask=is_garment_sample & (sample_heights > 0.55) & (sample_heights < 0.8),
            ),
            MaterialClass.SECONDARY_PAINT: _PaintSearch(
                name_mask=is_lower_garment,
                eligible_mask=is_eligible & (corner_heights.mean(axis=1) < 0.7 * neck_height),
                sample_mask=is_garment_sample & (abs(sample_heights - 0.3) < 0.15),
            ),
        }
        classes, paint_colours = self._assign_classes(self._is_transparent, searches)
        return TriangleClasses(classes, np.zeros_like(classes), paint_colours)

    def classify_other_object(self) -> TriangleClasses:
        """Keep all colours, except those that `paint` selects and, with `recolour`, the dominant one."""
        searches = {}
        if self._source.recolour:
            is_named_paint = match_material_names(self._model, _PAINT_PATTERN)
            is_eligible = ~match_material_names(self._model, f"{_NON_PAINT_PATTERN}|{GLASS_PATTERN}")
            searches[MaterialClass.PRIMARY_PAINT] = _PaintSearch(is_named_paint, is_eligible, self._is_sample_visible)
        classes, paint_colours = self._assign_classes(self._is_transparent, searches)
        return TriangleClasses(classes, np.zeros_like(classes), paint_colours)

    def classify_vehicle(self) -> TriangleClasses:
        """Assign the primary paint to the body, and detect glass and lamps."""
        model = self._model
        alphas = np.array([self._sample_all_triangles(weights)[:, 3] for weights in 0.2 + 0.4 * np.eye(3)])
        is_translucent = (abs(alphas - 0.5) < 0.45).all(axis=0)
        is_named_glass = match_material_names(model, GLASS_PATTERN) & ~match_material_names(model, _NON_GLASS_PATTERN)
        is_glass = self._is_transparent | is_translucent | is_named_glass

        is_named_paint = match_material_names(model, _PAINT_PATTERN)
        is_named_lamp = (
            match_material_or_part_names(model, _LAMP_PATTERN)
            & ~match_material_or_part_names(model, _NON_LAMP_PATTERN)
            & ~is_named_paint
        )
        is_wheel = np.isfinite(compute_wheel_distances(self._vertices, model.triangles))
        is_eligible = ~is_glass & ~is_named_lamp & ~match_material_names(model, _NON_PAINT_PATTERN)
        is_eligible &= ~is_wheel | (is_named_paint & ~self._is_textured)
        sample_heights = self._samples.normalized_points[:, 2]
        is_outside_window_band = abs(sample_heights - 0.75) > 0.15
        is_body_sample = self._is_sample_visible & (sample_heights > 0.2) & is_outside_window_band

        search = _PaintSearch(is_named_paint, is_eligible, is_body_sample)
        classes, paint_colours = self._assign_classes(is_glass, {MaterialClass.PRIMARY_PAINT: search})
        lamp_signs = self._find_lamps(is_named_lamp, classes, paint_colours.get(MaterialClass.PRIMARY_PAINT))
        return TriangleClasses(classes, lamp_signs, paint_colours)

    def _assign_classes(
        self, is_glass: Array, searches: dict[MaterialClass, _PaintSearch]
    ) -> tuple[Array, dict[MaterialClass, Array]]:
        """Run `searches` in order, subject to the user's patterns. Return the (T,) classes and the paint colours."""
        classes = np.zeros(len(is_glass), np.int8)
        classes[is_glass] = MaterialClass.GLASS
        paint_colours = {}
        for paint_class, search in searches.items():
            if paint_class == MaterialClass.PRIMARY_PAINT and self._source.randomized_materials:
                search = search._replace(name_mask=self._is_randomized, eligible_mask=self._is_randomized)
            is_available = ~self._is_fixed & (self._is_randomized | (classes == MaterialClass.ORIGINAL))
            search = search._replace(eligible_mask=search.eligible_mask & is_available)
            if (result := self._find_paint(search)) is not None:
                is_painted, paint_colours[paint_class] = result
                classes[is_painted] = paint_class
        classes[self._is_randomized & ~self._is_fixed] = MaterialClass.PRIMARY_PAINT
        return classes, paint_colours

    def _find_paint(self, search: _PaintSearch) -> tuple[Array, Array] | None:
        """Return the triangle mask and linear colour of the dominant paint, or None if too few samples are eligible."""
        model, samples = self._model, self._samples
        is_candidate = search.sample_mask & search.eligible_mask[samples.triangle_indices]
        triangle_indices, colours = samples.triangle_indices[is_candidate], samples.colours[is_candidate]
        has_name_match = search.name_mask[triangle_indices]
        if is_candidate.sum() <= _MIN_ELIGIBLE_SAMPLE_FRACTION * search.sample_mask.sum() and not has_name_match.any():
            return None

        # Glass, trim and baked shadows are dark, so a dark colour needs more samples to be selected.
        is_dark = colours.max(axis=1) < _MAX_DARK_INTENSITY
        weights = np.where(has_name_match, _NAME_MATCH_WEIGHT, 1) * np.where(is_dark, _DARK_COLOUR_WEIGHT, 1)
        paint_colour = estimate_dominant_colour(colours, weights)
        is_similar = compute_colour_similarity(colours, paint_colour) > MIN_COLOUR_SIMILARITY
        scores = np.bincount(model.material_indices[triangle_indices], weights * is_similar, len(model.materials))
        has_paint_material = (scores >= _MIN_RELATIVE_MATERIAL_SCORE * scores.max())[model.material_indices]

        # Another untextured material of the same colour is paint too, unless it is grey and its name does not match.
        has_same_colour = ~self._is_textured & (abs(self._centroid_colours - paint_colour).max(axis=1) < 0.01)
        is_saturated = np.ptp(paint_colour) > 0.05
        is_painted = has_paint_material | (has_same_colour & (search.name_mask | is_saturated))
        return search.eligible_mask & is_painted, paint_colour

    def _find_lamps(self, is_named_lamp: Array, classes: Array, body_colour: Array | None) -> Array:
        """Return the (T,) lamp signs of named lamps at either end, and of small red triangles at the rear."""
        normalized_x = self._corners[..., 0].mean(axis=1) / self._samples.size[0]
        is_red_lamp = (
            is_red(self._centroid_colours)
            & (compute_triangle_areas(self._corners) < _MAX_TAIL_LAMP_TRIANGLE_AREA_M2)
            & (normalized_x < -0.36)
            & (self._corners[:, 0, 2] > _MIN_TAIL_LAMP_HEIGHT_M)
        )
        if body_colour is not None and is_red(body_colour[None])[0]:
            is_red_lamp &= classes != MaterialClass.PRIMARY_PAINT
        is_lamp = (is_named_lamp | is_red_lamp) & ~self._is_randomized & (abs(normalized_x) > 0.25)
        return np.where(is_lamp, np.sign(normalized_x), 0).astype(np.int8)

    def _sample_all_triangles(self, barycentric_weights: Array) -> Array:
        """Sample (T, 4) linear RGBA at the same (3,) weights in every triangle."""
        return self._model.sample_rgba(np.arange(len(self._model.triangles)), barycentric_weights[None])
