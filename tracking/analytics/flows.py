"""The unit of counting: the objects that take one movement, or that cross one line in one direction."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ...common.arrays import Array
from .trips import Trip

SPEED_PERCENTILES = (50, 85)


class Passage(NamedTuple):
    """One counted event."""

    time_s: float
    trip: Trip


@dataclass(frozen=True)
class Flow:
    """The passages of a movement, or of one direction of a counting line, in time order."""

    kind: Literal["movement", "line"]
    name: str
    direction: str
    passages: Sequence[Passage]

    @property
    def label(self) -> str:
        return f"{self.name}: {self.direction}"

    def group_by_category(self) -> dict[str, list[Passage]]:
        groups = defaultdict(list)
        for passage in self.passages:
            groups[passage.trip.category].append(passage)
        return dict(sorted(groups.items()))


def count_by_interval(passages: Sequence[Passage], interval_edges_s: Array) -> Array:
    return np.histogram([passage.time_s for passage in passages], interval_edges_s)[0]


def list_speeds(passages: Sequence[Passage]) -> Array:
    """Return the known mean speeds of the objects, in km/h."""
    speeds_kmh = np.array([passage.trip.mean_speed_kmh for passage in passages])
    return speeds_kmh[~np.isnan(speeds_kmh)]


def compute_speed_percentiles(passages: Sequence[Passage]) -> list[float]:
    """Return the SPEED_PERCENTILES in km/h, which are NaN if no speed is known."""
    speeds_kmh = list_speeds(passages)
    return np.percentile(speeds_kmh if len(speeds_kmh) else np.nan, SPEED_PERCENTILES).tolist()
