"""The insertion pipeline for one frame: spawn map, placement, light estimation and compositing."""

from collections.abc import Iterable
from itertools import chain

from ..model_import.importer import ImportedModel, build_library
from ..rendering.adaptive_sampling import QUALITY_PRESETS
from ..rendering.sensor import SensorModel
from ..rendering.tracer import RayTracer
from ..site.frame_spec import FrameSpec
from .compositor import Compositor
from .driving_frame import DrivingFrame
from .frame_sampler import sample_insertion_spec
from .illumination import LightEstimator
from .result import InsertionResult
from .scenario import Scenario
from .spawn_map import SpawnMap, build_spawn_map


class ModelPool:
    """A scenario with the models that it may insert.

    Raises:
        SitesynthError: If the scenario requires a model that neither the built-in nor the imported models provide.
    """

    def __init__(self, scenario: Scenario, imported_models: Iterable[ImportedModel] = ()) -> None:
        imported_models = list(imported_models)
        imported_names = {name for model in imported_models for name in model.build_entries()}
        self.scenario = scenario
        self.library = build_library(imported_models)
        self._selection = scenario.select_models(self.library, imported_names)

    @property
    def models(self) -> list[str]:
        """The names of the models that a frame may contain."""
        if self.scenario.fixed_placements:
            return [self.library.resolve_name(placement.model) for placement in self.scenario.fixed_placements]
        return [*self._selection.adults, *self._selection.children, *chain(*self._selection.by_category.values())]

    def sample_frame_spec(self, spawn_map: SpawnMap, seed: int) -> FrameSpec:
        return sample_insertion_spec(spawn_map, self.scenario, self._selection, self.library, seed)


class FrameAugmenter:
    """Inserts objects into frames. The result depends only on the frame, the scenario and `seed`."""

    def __init__(self, model_pool: ModelPool, tracer: RayTracer, seed: int) -> None:
        self._model_pool = model_pool
        self._seed = seed
        self._compositor = Compositor(model_pool.library, tracer, QUALITY_PRESETS[model_pool.scenario.quality])

    def augment_frame(self, frame: DrivingFrame) -> InsertionResult:
        spawn_map = build_spawn_map(frame)
        spec = self._model_pool.sample_frame_spec(spawn_map, self._seed)
        light_estimator = LightEstimator(spawn_map, self._model_pool.scenario.sun)
        return self._compositor.insert_objects(frame, spec, light_estimator, SensorModel(frame.image))
