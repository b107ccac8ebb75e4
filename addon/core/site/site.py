"""A validated scene configuration, with the geometry that is derived from it."""

import difflib
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, zip_longest

import numpy as np

from ....assets.catalogue import build_builtin_library
from ....assets.library import AssetLibrary, is_category, is_custom_category
from ....common.arrays import Array
from ....common.categories import CATEGORY_IDS, assign_category_ids, list_custom_categories, sort_categories
from ....common.errors import SitesynthError, format_unknown_name, prefix_errors
from ..config import conversion
from ..config.clips import ConflictConfig
from ..config.schema import FixedObjectConfig, PopulationConfig, SceneConfig
from ..geometry import ground_plane
from ..geometry.camera import Camera
from .distractors import select_distractors
from .frame_spec import Instance
from .gbuffer import GBuffer, raycast_layout
from .hdri import Hdri
from .layout.builder import build_layout
from .placement import ObjectPlacer, get_regions_for_category
from .regions import build_regions
from .user_images import MAX_BACKGROUND_IMAGES, list_files, load_user_textures

_TRIAL_PLACEMENT_COUNT = 10
_MIN_MISSPELLING_SIMILARITY = 0.8


class Site:
    """A scene with its camera, layout, regions and models resolved.

    Construction raises SitesynthError for every error in the scene that is detectable without reading its backgrounds.

    Args:
        scene: The scene configuration.
        library: The available models. Defaults to the built-in ones.
        hdris: The imported HDRIs that the scene lists.
        calibrated_camera: The camera of `scene.camera`, if it is already solved.

    Attributes:
        calibrated_camera: The camera at the image size that the scene file's pixel coordinates refer to.
        camera: The camera at the output size.
        population_models: The names of the models that each of `scene.populations` samples from.
        fixed_positions: The (x, y) on the ground of each of `scene.objects`.
        conflict_positions: The same for `scene.conflicts`.
        ignore_mask: The union of the ignore regions, at the output size.
    """

    def __init__(
        self,
        scene: SceneConfig,
        library: AssetLibrary | None = None,
        hdris: Sequence[Hdri] = (),
        calibrated_camera: Camera | None = None,
    ) -> None:
        self.library = library or build_builtin_library()
        self.scene = scene = _resolve_object_models(scene, self.library)
        self.hdris = hdris
        self._check_categories()
        with prefix_errors("randomize.textures.files"):
            self.library.custom_textures = load_user_textures(scene.randomize.textures.files)
        with prefix_errors("randomize.background.files"):
            self.background_image_paths = list_files(scene.randomize.background.files, MAX_BACKGROUND_IMAGES)
        with prefix_errors("camera"):
            self.calibrated_camera = calibrated_camera or conversion.build_camera(scene.camera)
        if scene.randomize.camera.enabled:
            with prefix_errors("randomize.camera.zoom"):  # the widest view may exceed the distortion model's range
                ground_plane.compute_visible_ground(self.calibrated_camera.zoom(scene.randomize.camera.zoom[0]))
        self.camera = self.calibrated_camera.resize(scene.size)
        self.layout = build_layout(scene.layout, self.calibrated_camera)
        self.regions = build_regions(scene.regions, self.calibrated_camera, self.layout)

        self.population_models: list[list[str]] = []
        for number, population in enumerate(scene.populations, 1):
            with prefix_errors(f"populations.{number}"):
                self.population_models.append(self._select_models(population))
        self.fixed_positions: list[Array] = []
        for number, fixed_object in enumerate(scene.objects, 1):
            with prefix_errors(f"objects.{number}"):
                self.fixed_positions.append(self._resolve_position(fixed_object))
        self.conflict_positions: list[Array] = []
        for number, conflict in enumerate(scene.conflicts, 1):
            with prefix_errors(f"conflicts.{number}"):
                self.conflict_positions.append(self._resolve_ground_point(conflict))
        self.ignore_mask = np.zeros(self.camera.size[::-1], bool)
        for number, area in enumerate(scene.ignore, 1):
            with prefix_errors(f"ignore.{number}"):
                self.ignore_mask |= conversion.build_image_mask(area, self.calibrated_camera, self.camera)
        if scene.ignore:
            self.camera.fill_outside_circle(self.ignore_mask)

    @cached_property
    def gbuffer(self) -> GBuffer:
        return raycast_layout(self.layout, self.camera)

    @property
    def categories(self) -> list[str]:
        """The categories of the scene's labelled objects, by ascending id."""
        kinds = {population.category for population in self.scene.populations if population.label}
        kinds |= {self.library.entries[fixed_object.model].kind for fixed_object in self.scene.objects}
        return sort_categories(filter(is_category, kinds))

    @property
    def category_ids(self) -> dict[str, int]:
        """The id of each of `categories`."""
        return assign_category_ids(self.categories)

    def get_model_sizes(self, category: str) -> Array:
        """Return the (N, 3) length, width and height in metres of the library's models of `category`."""
        return np.array([self.library[name].size for name in self.library.list_names(category)]).reshape(-1, 3)

    @cached_property
    def distractor_models(self) -> dict[str, list[str]]:
        """The names of the distractors by kind, without those that resemble a labelled custom category."""
        labelled_models = {name: self.library.list_names(name) for name in list_custom_categories(self.categories)}
        return select_distractors(self.library, labelled_models, self.scene.randomize.distractors.size)

    @property
    def all_models(self) -> list[str]:
        """The names of all models that can appear in a frame."""
        models = [*chain(*self.population_models), *(fixed_object.model for fixed_object in self.scene.objects)]
        if self.scene.randomize.distractors.enabled:
            models += chain(*self.distractor_models.values())
        return models

    def _check_categories(self) -> None:
        """Raise SitesynthError for a category without models, and for models of a misspelled built-in category."""
        scene, known_categories = self.scene, self.library.list_categories()
        population_categories = [population.category for population in scene.populations]
        references = [(f"populations.{number}.category", name) for number, name in enumerate(population_categories, 1)]
        for number, region in enumerate(scene.regions, 1):
            references += [(f"regions.{number}.categories", name) for name in region.categories]
        for key, name in references:
            if name not in known_categories and name not in CATEGORY_IDS:
                message = format_unknown_name("category", name, known_categories)
                raise SitesynthError(f"{key}: {message}. A custom category needs a [[models]] table of that category")

        used_categories = {name for _, name in references}
        entries = self.library.entries
        used_categories.update(entries[item.model].kind for item in scene.objects if item.model in entries)
        builtin_categories = [name for name in population_categories if name in CATEGORY_IDS]
        for number, source in enumerate(scene.models, 1):
            if source.category and is_custom_category(source.category) and source.category not in used_categories:
                matches = difflib.get_close_matches(source.category, builtin_categories, 1, _MIN_MISSPELLING_SIMILARITY)
                if matches:
                    raise SitesynthError(
                        f"models.{number}.category: no population has the category '{source.category}'; "
                        f"the nearest is '{matches[0]}'"
                    )

    def _select_models(self, population: PopulationConfig) -> list[str]:
        category = population.category
        has_objects = population.count[1] > 0
        if has_objects and not get_regions_for_category(category, self.regions):
            raise SitesynthError(
                f"the ground map has no region for '{category}'; add a [[regions]] table that lists it in categories"
            )
        models_by_selector = self.library.build_selector_index(category)
        selectors = [
            name if name in models_by_selector else self.library.resolve_name(name) for name in population.models
        ]
        for selector in selectors:
            if selector not in models_by_selector:
                raise SitesynthError(format_unknown_name(f"{category} model", selector, models_by_selector))
        # Interleaving keeps every selector represented when the list is truncated.
        interleaved = chain(*zip_longest(*(models_by_selector[selector] for selector in selectors)))
        models = [model for model in interleaved if model] or self.library.list_names(category)
        if has_objects and not any(map(self._can_place_model, models)):
            raise SitesynthError(
                f"no {category} fits in its regions; they are too small, or the camera calibration is incorrect"
            )
        return models if population.distractor else models[: self.scene.randomize.geometry.models]

    def _can_place_model(self, model: str) -> bool:
        placer = ObjectPlacer(self.regions, self.layout, self.library, self.camera, np.random.default_rng(0))
        kind = self.library.entries[model].kind
        instance = Instance(0, model, kind, (0, 0, 0))
        return any(placer.place_instance(instance, kind) for _ in range(_TRIAL_PLACEMENT_COUNT))

    def _resolve_position(self, fixed_object: FixedObjectConfig) -> Array:
        if fixed_object.model not in self.library.entries:
            raise SitesynthError(format_unknown_name("model", fixed_object.model, self.library.entries))
        return self._resolve_ground_point(fixed_object)

    def _resolve_ground_point(self, config: FixedObjectConfig | ConflictConfig) -> Array:
        if config.pixel:
            return self.layout.terrain.backproject_points(self.calibrated_camera, np.array([config.pixel]))[0]
        return np.array(config.world)


def _resolve_object_models(scene: SceneConfig, library: AssetLibrary) -> SceneConfig:
    objects = tuple(item.model_copy(update={"model": library.resolve_name(item.model)}) for item in scene.objects)
    return scene.model_copy(update={"objects": objects})
