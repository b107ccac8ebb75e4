"""The populations of a clip: their sizes, their models, and how they move."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from ....assets.library import AssetLibrary, PosedModel
from ....assets.walk_pose import STANDING_POSE
from ..config.schema import PopulationConfig
from ..randomization.frame_sampler import RngStreams, get_scale_range, sample_instances
from ..site.frame_spec import Instance
from ..site.placement import get_regions_for_category
from ..site.regions import ParkingRegion
from ..site.site import Site
from .dynamics import KMH_PER_MPS, select_dynamics
from .routes import Router
from .tracks import Body
from .view import CameraView

_MAX_WALKER_SIZE_M = np.array([1.3, 0.9, 1.95])
"""Encloses every built-in person in mid-stride. It saves building all of them."""
_STRIDE_EXTENT_FACTOR = 0.68
"""The length of the box of a walking person, as a multiple of the height."""
_ARM_SWING_MARGIN_M = 0.1


class Population:
    """A `[[populations]]` table, with the number of objects that it has on average during one clip.

    Attributes:
        config: The table.
        regions: Its lanes and free areas.
        bays: Its rows of parking bays.
        dynamics: How its objects move.
        router: Builds routes for its largest object.
        parked_count: The number of objects in `bays`.
        stationary_count: The number of objects that stand in `regions`.
        moving_count: The mean number of objects that move through `regions`.
    """

    def __init__(
        self,
        site: Site,
        config: PopulationConfig,
        model_names: list[str],
        view: CameraView,
        fixed_bodies: Sequence[Body],
        streams: RngStreams,
    ) -> None:
        self.config = config
        self._site = site
        self._streams = streams
        self._model_names = model_names
        library = site.library
        # An imported person has no gait, and would slide.
        self._moving_model_names = [
            name for name in model_names if config.category != "person" or library.entries[name].build_posed
        ]
        model_sizes = [
            _MAX_WALKER_SIZE_M if library.entries[name].build_posed else library[name].size for name in model_names
        ]
        max_size = np.max(model_sizes, axis=0)
        self.dynamics = select_dynamics(config.category, max_size[0])

        regions = get_regions_for_category(config.category, site.regions)
        self.bays = [region for region in regions if isinstance(region, ParkingRegion)]
        self.regions = [region for region in regions if region not in self.bays]
        obstacles = [obstacle.footprint for obstacle in site.layout.obstacles if obstacle.base_height < max_size[2]]
        obstacles += [body.footprint for body in fixed_bodies]
        all_bays = [region.shape for region in site.regions if isinstance(region, ParkingRegion)]
        self.router = Router(
            view,
            max_size * get_scale_range(site.scene)[1],
            obstacles=shapely.union_all(obstacles),
            avoided_ground=shapely.union_all(all_bays if self.dynamics.follows_lanes else []),
        )

        rng = streams.population
        count = int(rng.integers(*config.count, endpoint=True))
        bay_fraction = sum(region.weight for region in self.bays) / (sum(region.weight for region in regions) or 1)
        self.parked_count = int(rng.binomial(count, min(bay_fraction, 1)))
        self.stationary_count = int(rng.binomial(count - self.parked_count, self._get_stationary_fraction()))
        self.moving_count = count - self.parked_count - self.stationary_count

    @property
    def speed_range(self) -> tuple[float, float]:
        """The range of the desired speed, in m/s."""
        min_speed_kmh, max_speed_kmh = self.config.speed_kmh or self.dynamics.speed_range_kmh
        return min_speed_kmh / KMH_PER_MPS, max_speed_kmh / KMH_PER_MPS

    @property
    def mean_speed(self) -> float:
        return sum(self.speed_range) / 2

    def sample_instances(self, count: int) -> list[Instance]:
        return self._sample_instances(self._model_names, count)

    def sample_moving_body(self) -> Body:
        (instance,) = self._sample_instances(self._moving_model_names or self._model_names, 1)
        return build_body(instance, self._site.library)

    def _sample_instances(self, model_names: list[str], count: int) -> list[Instance]:
        category = self.config.category if self.config.label else None
        return sample_instances(model_names, category, count, get_scale_range(self._site.scene), self._streams)

    def _get_stationary_fraction(self) -> float:
        if not self._moving_model_names:
            return 1.0
        if self.config.stationary_fraction is not None:
            return self.config.stationary_fraction
        return 0.0 if self.config.speed_kmh else self.dynamics.stationary_fraction


def build_body(instance: Instance, library: AssetLibrary) -> Body:
    """Measure an instance. If its model can walk, the body is posed, and has room for a stride."""
    if not library.entries[instance.model].build_posed:
        return Body(instance, library[instance.model].size * instance.scale)
    length, width, height = library[PosedModel(instance.model, STANDING_POSE)].size * instance.scale
    size = np.array([max(length, _STRIDE_EXTENT_FACTOR * height), width + _ARM_SWING_MARGIN_M, height])
    return Body(replace(instance, pose=STANDING_POSE), size)
