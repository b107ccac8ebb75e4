"""The pretrained detector from which `setup` and `fit` learn what is in the footage."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

import numpy as np

from ...addon.core.autocalibration.category_selection import select_categories
from ...common.arrays import RgbImage
from ...common.categories import CATEGORY_IDS
from ...common.cli import logger
from ...common.datasets.boxes import suppress_duplicates
from ...common.datasets.records import Detection
from ...common.datasets.scores import MIN_SCORE, normalize_score
from ...common.errors import SitesynthError
from ...common.footage import Footage, FootageFrame
from ...common.images import ImageSize, limit_size
from ...evaluation.inference.predictor import Predictor
from ...evaluation.inference.tiling import add_tile_detections, select_tiles

MAX_FRAME_SIDE_PX = 1440
"""The limit on the longer side of a frame for the teacher and for training. The models would downscale a larger one."""
MIN_FRAME_COUNT = 8
"""So many frames are labelled even if the time budget is exceeded."""
FRAME_COUNTS_PER_PASS = (8, 16, 32, 64, 128, 256, 512)
PROBE_FRAME_COUNT = 4
"""The tiles are selected on the busiest of so many frames."""
TILE_INPUT_AREA_PX = 300_000
FRAME_INPUT_AREA_PX = 480_000
MIN_TILE_GAIN = 0.2
DETAILED_INPUT_AREA_PX = 900_000
DETAILED_MIN_TILE_GAIN = 0.03
"""They give tighter boxes and more small objects, and apply if the budget allows DETAILED_PASSES_PER_FRAME."""
DETAILED_PASSES_PER_FRAME = 2.5
SUFFICIENT_FRAME_COUNT = 48
"""Beyond it, detail is worth more than further frames."""
MIN_TILE_LIMIT = 4


@dataclass(frozen=True)
class Teacher:
    """A detector whose output has only the known categories, no duplicates, and normalized scores."""

    predictor: Predictor
    custom_categories: Collection[str] = ()
    """They are kept like the built-in ones, if the detector has them."""

    @property
    def categories(self) -> list[str]:
        return [category for category in self.predictor.categories if self._is_known(category)]

    def detect(self, image: RgbImage, input_area_px: int = FRAME_INPUT_AREA_PX) -> list[Detection]:
        detections = [
            replace(detection, score=normalize_score(detection.score, self.predictor.confident_score), mask=None)
            for detection in self.predictor.detect_at_area(image, 0, input_area_px)
            if self._is_known(detection.category)
        ]
        return suppress_duplicates([detection for detection in detections if detection.score >= MIN_SCORE])

    def _is_known(self, category: str) -> bool:
        return category in CATEGORY_IDS or category in self.custom_categories

    def label_frames(
        self, footage: Footage, frame_indices: Sequence[int], categories: Sequence[str], budget_seconds: float
    ) -> Iterator[tuple[FootageFrame, list[Detection]]]:
        """Yield frames with their detections, until the budget is spent and there are at least MIN_FRAME_COUNT.

        Args:
            footage: Its frames are read at `get_frame_size`. Undecodable ones are skipped.
            frame_indices: In the order in which to label them.
            categories: The objects for which tiles are selected. If empty, they are inferred from the first frames.
            budget_seconds: It also limits the input size and the number of tiles.
        """
        start_time = time.monotonic()
        frames = footage.iter_frames(frame_indices, get_frame_size(footage))
        probes = [(frame, self.detect(frame.image)) for frame in islice(frames, PROBE_FRAME_COUNT)]
        if not probes:
            return
        pass_count = budget_seconds * len(probes) / (time.monotonic() - start_time)
        is_detailed = pass_count >= DETAILED_PASSES_PER_FRAME * min(len(frame_indices), SUFFICIENT_FRAME_COUNT)
        categories = categories or select_categories([detections for _, detections in probes])
        probes.sort(key=lambda probe: -sum(item.score for item in probe[1] if item.category in categories))
        busiest_frame, detections = probes.pop(0)

        detect_in_tile = partial(self.detect, input_area_px=TILE_INPUT_AREA_PX)
        max_tile_count = max(int(pass_count / MIN_FRAME_COUNT), MIN_TILE_LIMIT)
        min_gain = DETAILED_MIN_TILE_GAIN if is_detailed else MIN_TILE_GAIN
        tiles, detections = select_tiles(
            detect_in_tile, busiest_frame.image, detections, categories, max_tile_count, min_gain
        )
        if tiles:
            logger.info("The teacher also runs on %d tile(s) of each frame, where it finds more objects.", len(tiles))
        yield busiest_frame, detections

        input_area_px = DETAILED_INPUT_AREA_PX if is_detailed else FRAME_INPUT_AREA_PX
        remaining_frames = chain(probes, ((frame, self.detect(frame.image, input_area_px)) for frame in frames))
        for frame_count, (frame, detections) in enumerate(remaining_frames, 2):
            yield frame, add_tile_detections(detect_in_tile, frame.image, detections, tiles)
            if frame_count >= MIN_FRAME_COUNT and time.monotonic() - start_time > budget_seconds:
                return


def load_teacher(name: str, device: str, custom_categories: Collection[str] = ()) -> Teacher:
    """Load any object detector that `load_predictor` accepts."""
    from ...evaluation.inference.loading import load_predictor  # imports torch

    predictor = load_predictor(name, device, use_bfloat16=True)
    if not predictor.can_detect:
        raise SitesynthError(f"{name}: the model is not an object detector")
    return Teacher(predictor, custom_categories)


def get_frame_size(footage: Footage) -> ImageSize:
    """Return the size of the frames that the teacher labels."""
    return limit_size(footage.size, MAX_FRAME_SIDE_PX)


def select_uniform_indices(frame_count: int, segment_count: int) -> list[int]:
    """Return the distinct middle indices of `segment_count` equal segments of `range(frame_count)`, ascending."""
    midpoints = (np.arange(segment_count) + 0.5) * frame_count / segment_count
    return sorted(set(midpoints.astype(int).tolist()))


def list_sampling_order(frame_count: int) -> list[int]:
    """Order frame indices from coarse to fine, so that every prefix is spread over the whole footage."""
    rng = np.random.default_rng(0)
    passes = (rng.permutation(select_uniform_indices(frame_count, count)).tolist() for count in FRAME_COUNTS_PER_PASS)
    return list(dict.fromkeys(chain.from_iterable(passes)))
