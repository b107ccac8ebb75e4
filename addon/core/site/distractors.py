"""Selection of the distractors that cannot be confused with a labelled category."""

from collections.abc import Mapping, Sequence

import shapely

from ....assets.library import CLUTTER_KIND, SHAPE_KIND, AssetLibrary
from ....assets.model import Model
from ....common.arrays import Array
from ....common.categories import CATEGORY_IDS
from ....common.footage import sample_evenly
from ..model_import.name_matching import normalize_name

_MAX_COMPARED_MODELS = 32
"""Per category. Each compared model is built, and the models of one category are alike."""
_MAX_CATEGORY_SAMPLE_COUNT = 3
_MAX_SIZE_RATIO = 1.8
_MIN_SILHOUETTE_IOU = 0.8
"""A sphere and a cube have 0.785."""


def select_distractors(
    library: AssetLibrary, labelled_models: Mapping[str, Sequence[str]], shape_size_range: tuple[float, float]
) -> dict[str, list[str]]:
    """Return the distractors of each kind, without those that resemble a category by name, or by shape and size.

    Args:
        library: All models.
        labelled_models: The names of the models of each category to compare with.
        shape_size_range: The range of the scale of each axis of a geometric distractor.
    """
    models = [
        library[name] for names in labelled_models.values() for name in sample_evenly(names, _MAX_COMPARED_MODELS)
    ]
    scale_ranges = {SHAPE_KIND: shape_size_range, CLUTTER_KIND: (1.0, 1.0)}
    return {
        kind: [
            name
            for name in library.list_names(kind)
            if not any(has_similar_name(name, category) for category in labelled_models)
            and not any(has_similar_shape(library[name], model, scale_range) for model in models)
        ]
        for kind, scale_range in scale_ranges.items()
    }


def list_similar_categories(library: AssetLibrary, custom_categories: Sequence[str]) -> list[str]:
    """Return the built-in categories with a model that resembles one of `custom_categories` in shape and size."""

    def sample_models(category: str) -> list[Model]:
        return [library[name] for name in sample_evenly(library.list_names(category), _MAX_CATEGORY_SAMPLE_COUNT)]

    custom_models = [model for category in custom_categories for model in sample_models(category)]
    return [
        category
        for category in CATEGORY_IDS
        if any(has_similar_shape(model, other) for model in sample_models(category) for other in custom_models)
    ]


def has_similar_name(model_name: str, category: str) -> bool:
    """Return whether the last word of `model_name` is a word of `category`, or ends one, as in "trafficcones"."""
    model_words = normalize_name(model_name).split()
    if not model_words:
        return False
    noun = model_words[-1].removesuffix("s")
    return bool(noun) and any(word.removesuffix("s").endswith(noun) for word in normalize_name(category).split())


def has_similar_shape(distractor: Model, model: Model, scale_range: tuple[float, float] = (1.0, 1.0)) -> bool:
    """Return whether two models have similar sizes, and similar convex silhouettes from the side and the front.

    Each axis of `distractor` may be scaled by any factor in `scale_range`. The heading of neither model matters.
    """
    distractor_axes, model_axes = _sort_axes(distractor), _sort_axes(model)
    size_ratios = model.size[model_axes] / distractor.size[distractor_axes]
    min_scale, max_scale = scale_range
    if size_ratios.min() < min_scale / _MAX_SIZE_RATIO or size_ratios.max() > max_scale * _MAX_SIZE_RATIO:
        return False
    for distractor_axis, model_axis in zip(distractor_axes[:2], model_axes[:2], strict=True):
        distractor_points = _project_normalized_hull(distractor, distractor_axis)
        model_points = _project_normalized_hull(model, model_axis)
        best_iou = max(_compute_hull_iou(distractor_points * (sign, 1), model_points) for sign in (1, -1))
        if best_iou < _MIN_SILHOUETTE_IOU:
            return False
    return True


def _sort_axes(model: Model) -> list[int]:
    """Return the longer horizontal axis, the shorter one and the vertical one."""
    return [0, 1, 2] if model.size[0] >= model.size[1] else [1, 0, 2]


def _project_normalized_hull(model: Model, horizontal_axis: int) -> Array:
    """Return the (N, 2) hull vertices in a vertical plane, scaled to [-0.5, 0.5] x [0, 1]."""
    return (model.hull_vertices / model.size)[:, [horizontal_axis, 2]]


def _compute_hull_iou(first_points: Array, second_points: Array) -> float:
    first, second = (shapely.MultiPoint(points).convex_hull for points in (first_points, second_points))
    return float(first.intersection(second).area / first.union(second).area)
