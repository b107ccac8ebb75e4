"""The configuration of `augment`: which objects to insert into driving frames, and where."""

import operator
from collections.abc import Set
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from ....assets.library import AssetLibrary
from ....assets.people.poses import POSE_FUNCTIONS
from ....common.arrays import Array
from ....common.categories import RIDDEN_CATEGORIES, list_custom_categories
from ....common.config import CaseInsensitive, Category, ConfigModel, Range, UnitInterval
from ....common.errors import SitesynthError, format_unknown_name
from ..config.field_types import Degrees, Metres, OneOrMany
from ..model_import.source import ModelSource

MAX_OBJECT_COUNT = 50
"""Per category and frame."""
MAX_TOTAL_OBJECT_COUNT = 250
"""Per frame. The ids of inserted objects have 8 bits."""
DEFAULT_CUSTOM_COUNT = (1, 3)
ROAD_VEHICLE_CATEGORIES = ("car", "van", "lorry", "bus")
"""These follow the lanes. All others obey `on` and `heading`."""
MIN_DISTANCE_M = 2.0
MAX_DISTANCE_M = 60.0
DEFAULT_DISTANCE_RANGES_M = {"anywhere": (7.0, 45.0), "crossing": (6.0, 15.0), "emerging": (7.0, 30.0)}
DEFAULT_CHILD_PROBABILITY = 0.07
DEFAULT_DEPTH_SCALE = 256

ObjectCount = Annotated[int, Field(ge=0, le=MAX_OBJECT_COUNT)]
Distance = Annotated[float, Field(ge=MIN_DISTANCE_M, le=MAX_DISTANCE_M)]
Case = Literal["anywhere", "crossing", "emerging"]
Surface = Literal["any", "road", "pavement"]
Heading = Literal["any", "across", "along", "towards", "away"]
CASES = get_args(Case)
SURFACES = get_args(Surface)
HEADINGS = get_args(Heading)

_MAX_ABS_HEADING_DEG = 720
_MIN_DISTANCE_SPAN_M = 1
_MOVING_POSES = ("walking", "running")


def _parse_heading(value: Any) -> str | float:
    text = str(value).strip().lower()
    if text in HEADINGS:
        return text
    with suppress(ValueError):
        if abs(degrees := float(text)) <= _MAX_ABS_HEADING_DEG:
            return degrees
    raise ValueError(f"must be one of {', '.join(HEADINGS)}, or an angle in degrees, got '{value}'")


class FixedPlacement(ConfigModel):
    """An object on the ground at (x, y), in the ego vehicle's coordinates."""

    model: CaseInsensitive[str]
    x: Metres
    y: Metres
    yaw: Degrees = 0
    scale: Annotated[float, Field(ge=0.2, le=5)] = 1


FixedPlacements = Annotated[OneOrMany[FixedPlacement], Field(max_length=2 * MAX_OBJECT_COUNT)]


class ObjectPopulation(ConfigModel):
    """The range of the number of objects per frame, of a category other than car and person."""

    category: Category
    count: Range[ObjectCount]

    @model_validator(mode="after")
    def _check_category(self) -> Self:
        if self.category in ("car", "person"):
            raise ValueError(f"set the count of '{self.category}' with cars or people")
        if self.category in RIDDEN_CATEGORIES:
            raise ValueError(f"'{self.category}' cannot be inserted, because driving datasets label riders separately")
        return self


class ModelSelection(NamedTuple):
    """The names of the models to sample from. A list is empty if the scenario inserts no such object."""

    adults: list[str]
    children: list[str]
    by_category: dict[str, list[str]]
    """Of all categories but person."""


class Scenario(ConfigModel):
    """The insertion settings. Their keys are the options of `augment`, and part of a run's identity.

    Attributes:
        people: The range of the number of people per frame.
        cars: The range of the number of cars per frame.
        objects: The counts of other categories. A custom category of `models` defaults to DEFAULT_CUSTOM_COUNT.
        case: Whether people are anywhere, crossing in front of the ego vehicle, or emerging from behind a vehicle.
        distance: The range of the distance from the camera in metres. The default depends on `case`.
        surface: The surface that people and custom objects stand on.
        heading: Their direction relative to the camera's, as a name or in degrees.
        poses: The names of the allowed poses. The default depends on `case`.
        child_probability: The probability that a person is a child.
        fixed_placements: Objects to insert instead of random ones.
        sun: The sun's (azimuth, elevation) in degrees. By default it is estimated in each frame.
        models: Model files, which replace the built-in models of their kinds.
        quality: A key of `QUALITY_PRESETS`.
        depth_scale: The units per metre of integer depth images.
    """

    people: Range[ObjectCount] = (1, 5)
    cars: Range[ObjectCount] = (0, 0)
    # It is omitted if empty, so that runs which were stored without it keep their identity.
    objects: OneOrMany[ObjectPopulation] = Field(default=(), exclude_if=operator.not_)
    case: CaseInsensitive[Case] = "anywhere"
    distance: Range[Distance] | None = None
    surface: CaseInsensitive[Surface] = Field(default="any", alias="on")
    heading: Annotated[Heading | Degrees, BeforeValidator(_parse_heading)] = "any"
    poses: OneOrMany[CaseInsensitive[str]] = ()
    child_probability: UnitInterval = Field(default=DEFAULT_CHILD_PROBABILITY, alias="children")
    fixed_placements: FixedPlacements = Field(default=(), alias="place")
    sun: tuple[Degrees, Annotated[float, Field(ge=5, le=90)]] | None = None
    models: OneOrMany[ModelSource] = ()
    quality: CaseInsensitive[Literal["draft", "default", "high"]] = "default"
    depth_scale: Annotated[float, Field(gt=0, le=1e6)] = DEFAULT_DEPTH_SCALE

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for pose in self.poses:
            if pose not in POSE_FUNCTIONS:
                message = format_unknown_name("pose", pose, POSE_FUNCTIONS)
                raise ValueError(f"{message}. The poses are {', '.join(POSE_FUNCTIONS)}")
        if self.distance:
            min_distance, max_distance = self.distance
            if max_distance - min_distance < _MIN_DISTANCE_SPAN_M:
                raise ValueError(
                    f"distance must span at least {_MIN_DISTANCE_SPAN_M} m, such as 10-12, "
                    f"got {min_distance:g}-{max_distance:g}"
                )
        if self.case == "crossing" and self.surface == "pavement":
            raise ValueError("case 'crossing' places people on the road, so on must be 'road' or 'any', got 'pavement'")
        if (total := sum(max_count for _, max_count in self.count_ranges.values())) > MAX_TOTAL_OBJECT_COUNT:
            raise ValueError(f"a frame may have at most {MAX_TOTAL_OBJECT_COUNT} inserted objects, got up to {total}")
        return self

    @property
    def count_ranges(self) -> dict[str, tuple[int, int]]:
        """The (min, max) count of each category that is inserted at random, in order of placement."""
        custom_names = (source.category for source in self.models if source.category and source.has_custom_category)
        ranges = {"car": self.cars} | dict.fromkeys(list_custom_categories(custom_names), DEFAULT_CUSTOM_COUNT)
        ranges |= {population.category: population.count for population in self.objects} | {"person": self.people}
        return {category: count_range for category, count_range in ranges.items() if max(count_range)}

    def get_case(self, category: str | None) -> Case:
        """Return the case for objects of `category`. `case` applies only to people."""
        return self.case if category == "person" else "anywhere"

    def is_distance_allowed(self, distances: Array, category: str | None) -> Array:
        """Return whether an object of `category` may be at each of `distances`."""
        min_distance, max_distance = self.distance or DEFAULT_DISTANCE_RANGES_M[self.get_case(category)]
        return (distances >= min_distance) & (distances <= max_distance)

    def select_models(self, library: AssetLibrary, imported_names: Set[str]) -> ModelSelection:
        """Select the models to sample from. Those in `imported_names` replace the built-in models of their kind.

        Raises:
            SitesynthError: If a fixed placement names an unknown model, or a category or children have no model.
        """
        categories = [name for name in library.list_categories() if name not in RIDDEN_CATEGORIES]
        for population in self.objects:
            if population.category not in categories:
                message = format_unknown_name("category", population.category, categories)
                raise SitesynthError(f"objects: {message}. A custom category needs --models CATEGORY=FILE")
        insertable_names = library.list_names(*categories)
        for placement in self.fixed_placements:
            if library.resolve_name(placement.model) not in insertable_names:
                raise SitesynthError(format_unknown_name("model", placement.model, insertable_names))

        poses = set(self.poses or (POSE_FUNCTIONS if self.case == "anywhere" else _MOVING_POSES))
        person_names = [
            name
            for name in _list_preferred_models(library, "person", imported_names)
            if name in imported_names or poses & set(library.entries[name].groups)
        ]
        child_names = [name for name in person_names if "child" in library.entries[name].groups]
        adult_names = [name for name in person_names if name not in child_names]
        if self.child_probability > DEFAULT_CHILD_PROBABILITY and not child_names:
            raise SitesynthError(
                f"children is {self.child_probability:g}, but no child model has any of the poses "
                f"{', '.join(sorted(poses))}"
            )
        has_people = max(self.people) > 0
        return ModelSelection(
            adults=adult_names if has_people and self.child_probability < 1 else [],
            children=child_names if has_people and self.child_probability > 0 else [],
            by_category={
                category: _list_preferred_models(library, category, imported_names)
                for category in self.count_ranges
                if category != "person"
            },
        )


def _list_preferred_models(library: AssetLibrary, kind: str, imported_names: Set[str]) -> list[str]:
    """List the imported models of `kind`, or the built-in ones if there are none."""
    names = library.list_names(kind)
    return [name for name in names if name in imported_names] or names


def parse_scenario(settings: dict[str, Any]) -> Scenario:
    """Validate `settings`. Raise SitesynthError if a key or value is invalid."""
    return Scenario.from_layers(settings)
