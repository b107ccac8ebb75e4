"""Incremental evaluation of a document: the parts of a site that it defines, and the error of each workflow step."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from ....assets.library import AssetLibrary
from ....common.errors import SitesynthError
from ....common.images import ImageSize, limit_size
from ..calibration.image_circle import ImageCircle
from ..calibration.result import Calibration
from ..config.camera import CameraConfig
from ..config.conversion import build_camera
from ..config.image_circle import read_image_circle
from ..config.loader import build_scene_config
from ..config.schema import SCENE_FORMAT_VERSION, SceneConfig
from ..geometry.camera import Camera
from ..model_import.cache import ImportRequest
from ..model_import.importer import ImportedModel, build_library, import_models
from ..site.layout.builder import build_layout
from ..site.layout.faces import Layout
from ..site.layout.terrain import FLAT_TERRAIN, Terrain
from ..site.regions import Region, build_regions, list_unmarked_ground
from ..site.site import Site
from .calibration_methods import describe_missing_input
from .document import Document, get_scene_tables, get_value
from .entry_flags import HIDE_RENDER_KEY, HIDE_VIEWPORT_KEY, filter_entries

STEPS = ("background", "camera", "layout", "ground map", "populate")
"""The workflow steps, in order."""
PLACEHOLDER_SIZE = (8, 8)
PLACEHOLDER_CAMERA_HEIGHT_M = 6
_PLACEHOLDER_CAMERA_TILT_DEGREES = 25
_VALIDATION_OUTPUT_SIDE_PX = 1024
_MEMOIZED_RESULT_COUNT = 2

T = TypeVar("T")
_cache_clear_functions: list[Callable[[], None]] = []


class IncompleteStepError(SitesynthError):
    """A step needs more input. The panel shows the message as an instruction, not as an error."""


class ModelNotCachedError(IncompleteStepError):
    """A model file is not in the import cache. Importing it needs a separate Blender process."""


def clear_caches() -> None:
    """Clear the caches of all memoized functions, whose results may depend on files that have changed."""
    for clear_cache in _cache_clear_functions:
        clear_cache()


def memoize(function: Callable[..., T]) -> Callable[..., T]:
    """Cache the latest results of `function`, including SitesynthError, because panels call it on every redraw.

    The arguments must be JSON-serializable, and `function` receives a decoded copy of them.
    """

    @lru_cache(_MEMOIZED_RESULT_COUNT)
    def compute_result(arguments_json: str) -> T | SitesynthError:
        try:
            return function(*json.loads(arguments_json))
        except SitesynthError as error:
            return error

    def call_memoized(*arguments: Any) -> T:
        result = compute_result(json.dumps(arguments))
        if isinstance(result, SitesynthError):
            raise result.with_traceback(None)
        return result

    _cache_clear_functions.append(compute_result.cache_clear)
    return call_memoized


def build_partial_config(size: ImageSize = PLACEHOLDER_SIZE, **tables: Any) -> SceneConfig:
    """Validate `tables` in isolation. Unless they include `camera`, a placeholder camera of `size` is added."""
    camera_table = {
        "size": size,
        "focal": max(size),
        "height": PLACEHOLDER_CAMERA_HEIGHT_M,
        "tilt": _PLACEHOLDER_CAMERA_TILT_DEGREES,
    }
    return build_scene_config([{"format": SCENE_FORMAT_VERSION, "camera": camera_table} | tables])


class PartialScene:
    """The lazily evaluated parts of a document.

    Except for `solved_camera`, `terrain` and `valid_regions`, each property raises SitesynthError if the tables that
    it needs are missing or invalid.

    Attributes:
        stored_document: All entries, with their titles and flags. The key paths of edits refer to it.
        document: The tables that define the dataset: no excluded entries, titles or flags.
    """

    def __init__(self, document: Document) -> None:
        self.stored_document = document
        self.document = filter_entries(document, HIDE_RENDER_KEY)
        self._step_errors: dict[str, SitesynthError | None] = {}

    @property
    def size(self) -> ImageSize:
        """The (width, height) of the photo, which the document's pixel coordinates refer to."""
        if not (size := get_value(self.document, ("camera", "size"))):
            raise IncompleteStepError("Load a photo, a video or a directory of frames")
        width, height = size
        return width, height

    @property
    def calibration(self) -> Calibration:
        return _calibrate_camera(self._camera_table)

    @cached_property
    def camera(self) -> Camera:
        return _solve_camera(self._camera_table)

    @cached_property
    def layout(self) -> Layout:
        return _build_layout(self._camera_table, self.document.get("layout", {}))

    @property
    def terrain(self) -> Terrain:
        """The surface on which objects stand, or the plane z = 0 if the layout has an error."""
        return FLAT_TERRAIN if self.get_step_error("layout") else self.layout.terrain

    @cached_property
    def unmarked_ground_keys(self) -> list[str]:
        """The meshes that resemble a ramp or a pavement and lie under a region, but are not walkable."""
        return list_unmarked_ground(self.layout, self.valid_regions) if self.valid_regions else []

    @property
    def imported_models(self) -> list[ImportedModel]:
        return _load_cached_models(self.document.get("models", []))

    @property
    def library(self) -> AssetLibrary:
        texture_paths = get_value(self.document, ("randomize", "textures", "files"))
        return _build_library(self.document.get("models", []), texture_paths)

    @cached_property
    def site(self) -> Site:
        camera = self.camera  # evaluated first, so that an incomplete camera step is reported as such
        return Site(build_scene_config([get_scene_tables(self.document)]), self.library, calibrated_camera=camera)

    @cached_property
    def solved_camera(self) -> Camera | None:
        """The camera, or None if the camera step has an error."""
        return None if self.get_step_error("camera") else self.camera

    @cached_property
    def valid_regions(self) -> list[Region]:
        """The regions that can be built, skipping those with an error."""
        regions = []
        for region_table in self.document.get("regions", ()):
            with suppress(SitesynthError):
                regions += self._build_regions([region_table])
        return regions

    @cached_property
    def visible_scene(self) -> "PartialScene":
        """The scene without the entries that are hidden in the viewport."""
        visible_document = filter_entries(self.stored_document, HIDE_VIEWPORT_KEY, removed_keys=())
        return self if visible_document == self.stored_document else PartialScene(visible_document)

    def list_models_of_source(self, path: str) -> list[ImportedModel]:
        """Return the models that the `[[models]]` table with `path` has imported."""
        return [model for model in self.imported_models if model.source.path == Path(path)]

    def get_step_error(self, step: str) -> SitesynthError | None:
        """Return the error that prevents `step` from being complete, if any."""
        if step not in self._step_errors:
            try:
                self._evaluate_step(step)
                self._step_errors[step] = None
            except SitesynthError as error:
                self._step_errors[step] = error
        return self._step_errors[step]

    def get_step_error_message(self, step: str) -> str:
        return str(self.get_step_error(step) or "")

    def find_first_incomplete_step(self) -> str:
        """Return the first step with an error, or "" if all are complete."""
        return next((step for step in STEPS if self.get_step_error(step)), "")

    @property
    def _camera_table(self) -> Document:
        # `size` raises until a photo is loaded.
        if self.size and (instruction := describe_missing_input(self.document)):
            raise IncompleteStepError(instruction)
        camera_table = self.document["camera"]
        if (backgrounds := self.document.get("backgrounds")) and _needs_image_circle(camera_table):
            with suppress(SitesynthError):  # the background step reports an unreadable file
                if circle := _read_image_circle(backgrounds[0]["path"], self.size):
                    return camera_table | {"image_circle": circle}
        return camera_table

    def _build_regions(self, region_tables: list[Document]) -> list[Region]:
        return build_regions(build_partial_config(regions=region_tables).regions, self.camera, self.layout)

    def _evaluate_step(self, step: str) -> object:
        """Build the result of `step`, which raises SitesynthError if the step is incomplete or invalid."""
        document = self.document
        match step:
            case "background":
                tables = {name: document.get(name, []) for name in ("backgrounds", "remove", "ignore")}
                return self.size, build_partial_config(**tables)
            case "camera":
                return self.camera
            case "layout":
                return self.layout
            case "ground map":
                region_tables = document.get("regions", [])
                if not (region_tables or document.get("objects")):
                    raise IncompleteStepError("Draw a region, a lane or a row of parking bays")
                if len(self.valid_regions) < len(region_tables):
                    return self._build_regions(region_tables)  # raises, with the index of the invalid region
                return self.valid_regions
            case "populate":
                if not (document.get("populations") or document.get("objects")):
                    raise IncompleteStepError("Add a population, or place an object")
                return self.site
        raise ValueError(f"step must be one of {STEPS}, got {step!r}")


@memoize
def _needs_image_circle(camera_table: Document) -> bool:
    return _validate_camera_table(camera_table).needs_image_circle


@memoize
def _read_image_circle(path: str, size: ImageSize) -> ImageCircle | None:
    return read_image_circle(Path(path), size)


@memoize
def _calibrate_camera(camera_table: Document) -> Calibration:
    return _validate_camera_table(camera_table).calibrate()


@memoize
def _solve_camera(camera_table: Document) -> Camera:
    calibration = _calibrate_camera(camera_table)
    if calibration.missing:
        raise IncompleteStepError("; also, ".join(calibration.missing))
    build_camera(_validate_camera_table(calibration.to_config_table()))  # runs its checks without solving again
    return calibration.camera


def _validate_camera_table(camera_table: Document) -> CameraConfig:
    """Validate a `camera` table with a small output size, because the photo may exceed the output size limit."""
    output_table = {"size": limit_size(camera_table["size"], _VALIDATION_OUTPUT_SIDE_PX)}
    return build_partial_config(camera=camera_table, output=output_table).camera


@memoize
def _build_layout(camera_table: Document, layout_table: Document) -> Layout:
    return build_layout(build_partial_config(layout=layout_table).layout, _solve_camera(camera_table))


@memoize
def _load_cached_models(model_tables: list[Document]) -> list[ImportedModel]:
    """Load models from the import cache, and raise ModelNotCachedError for a file that is not in it."""

    def require_cache_entry(request: ImportRequest) -> Path:
        if not (cache_path := request.find_cache_entry()):
            raise ModelNotCachedError("the file is new or modified and is not in the cache; press Spawn to import it")
        return cache_path

    models = []
    for result in import_models(build_partial_config(models=model_tables).models, require_cache_entry):
        if isinstance(result, SitesynthError):
            if isinstance(result.__cause__, ModelNotCachedError):
                raise ModelNotCachedError(str(result))
            raise result
        models.append(result)
    return models


@memoize
def _build_library(model_tables: list[Document], texture_paths: object) -> AssetLibrary:
    """Build the asset library. `texture_paths` is only part of the cache key, because a library caches textures."""
    return build_library(_load_cached_models(model_tables))
