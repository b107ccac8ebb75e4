"""Online association of detections to tracks, by their motion on the ground plane and by true timestamps."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..addon.core.geometry.camera import Camera
from ..common.arrays import Array, Boxes
from ..common.datasets.boxes import compute_pairwise_coverage, compute_pairwise_iou
from ..common.datasets.records import Detection
from .motion import build_motion_model

# Scores are relative to the detector's recommended threshold.
MIN_SCORE_RATIO = 0.5
"""A weaker detection is discarded."""
STRONG_SCORE_RATIO = 0.85
"""A weaker detection can only continue a confirmed track, for MAX_WEAK_DURATION_S."""
MAX_WEAK_DURATION_S = 5.0
MIN_CONFIDENT_DURATION_S = 0.45
"""A track is confirmed when its confident detections cover this much time."""
CONFIDENT_SCORE_MARGIN = 0.2
"""A confident score exceeds the threshold by this fraction of the way to 1, because a persistent false positive reaches
the threshold in some of many frames. There is no margin in a time-lapse, where each detection stands alone."""
MAX_CONFIDENT_SCORE_RATIO = 1.3
"""It limits the margin for a detector whose scores are all low."""

MAX_COST = 14.0
"""See `GroundMotionModel.compute_costs`."""
MAX_WEAK_COST = 8.0
CATEGORY_MISMATCH_COST = 2.0
MISS_COST = 1.0
"""For a track that had no detection in the previous update."""
MAX_LOST_S = 2.0
"""A confirmed track is predicted for this long without a detection."""
MAX_TENTATIVE_LOST_S = 0.4
MAX_PREDICTION_S = 5.0
"""Across a longer time, as in a time-lapse, only parked objects are matched."""
MIN_BOX_SIDE_PX = 1
DUPLICATE_IOU = 0.7
"""Detections of different categories that overlap this much are one object."""
MAX_BIRTH_IOU = 0.4
"""A detection that overlaps a tracked one of its category more starts no track."""

STATIONARY_IOU = 0.6
"""Boxes that overlap this much are at the same position."""
MIN_PARKED_DURATION_S = 2.0
MIN_PARKED_COVERAGE = 0.3
"""A parked object has left when less of its box is inside the parked box. Partial occlusion does not reduce that."""
PARKED_TIMEOUT_RATIO = 60
"""A parked object is remembered for this multiple of the time for which it was stationary."""
MAX_PARKED_TIMEOUT_S = 3600


@dataclass(frozen=True, slots=True)
class Observation:
    time_s: float
    detection: Detection


@dataclass(eq=False)
class Track:
    """The state of one object. Boxes are (left, top, width, height) in pixels of the tracker's camera.

    Attributes:
        mean: With `covariance`, the state of `GroundMotionModel` at `last_time_s`.
        is_truncated: (4,) for the edges of the last detection.
        anchor_box: The box that all detections since `anchor_time_s` have overlapped by STATIONARY_IOU.
        parked_box: The anchor box of the last long stop, until the object leaves it.
        observations: The consumer removes those that it has used.
    """

    mean: Array
    covariance: Array
    is_truncated: Array
    first_box: Array
    first_time_s: float
    last_time_s: float
    last_strong_time_s: float
    anchor_box: Array
    anchor_time_s: float
    parked_box: Array | None = None
    parked_duration_s: float = 0.0
    confident_duration_s: float = 0.0
    category_scores: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    observations: deque[Observation] = field(default_factory=deque)

    @property
    def category(self) -> str:
        """The category with the highest total score so far."""
        return max(self.category_scores, key=self.category_scores.__getitem__)

    @property
    def is_confirmed(self) -> bool:
        return self.confident_duration_s >= MIN_CONFIDENT_DURATION_S


@dataclass(frozen=True)
class _FrameDetections:
    """The M detections of one frame, as parallel arrays. `boxes` and `edges` are in the view of the camera."""

    time_s: float
    detections: Sequence[Detection]
    categories: Array
    boxes: Boxes
    edges: Array
    is_truncated: Array
    is_strong: Array


class GroundTracker:
    """Matches strong detections before weak ones, as ByteTrack does, and re-identifies parked objects by position.

    Args:
        camera: At the size of the frames.
        score_threshold: The score from which a detection is usually correct.
        interval_s: The typical time between calls of `update`.
    """

    def __init__(self, camera: Camera, score_threshold: float, interval_s: float) -> None:
        self.interval_s = interval_s
        self._model = build_motion_model(camera)
        self._score_threshold = score_threshold
        margin = CONFIDENT_SCORE_MARGIN if interval_s <= MAX_PREDICTION_S else 0
        self._confident_score = min(
            score_threshold + margin * (1 - score_threshold), MAX_CONFIDENT_SCORE_RATIO * score_threshold
        )
        self._tracks: list[Track] = []
        self._previous_time_s = 0.0

    def update(
        self, time_s: float, detections: Sequence[Detection], registered_boxes: Boxes | None = None
    ) -> list[Track]:
        """Append each detection to the observations of a track or discard it, and return the tracks that got one.

        Args:
            time_s: It must not decrease.
            detections: All detections of one frame.
            registered_boxes: If the camera has moved, their (N, 4) boxes in the view of the tracker's camera.
        """
        frame = self._select_detections(time_s, detections, registered_boxes)
        self._tracks = [
            track for track in self._tracks if self._is_active(track, time_s) or self._is_parked(track, time_s)
        ]
        matches = self._match_active_tracks(frame)
        self._match_parked_tracks(frame, matches)
        self._start_tracks(frame, matches)
        self._record_observations(frame, matches)
        self._update_parked_states(frame, matches)
        self._previous_time_s = time_s
        return list(matches)

    def _select_detections(
        self, time_s: float, detections: Sequence[Detection], registered_boxes: Boxes | None
    ) -> _FrameDetections:
        """Remove weak detections, and duplicates in other categories."""
        frame_boxes = np.array([detection.box for detection in detections], float).reshape(-1, 4)
        scores = np.array([detection.score for detection in detections])
        is_usable = (scores >= MIN_SCORE_RATIO * self._score_threshold) & (frame_boxes[:, 2:] >= MIN_BOX_SIDE_PX).all(
            axis=1
        )
        indices = np.flatnonzero(is_usable)[np.argsort(-scores[is_usable], kind="stable")]
        is_overlapping = compute_pairwise_iou(frame_boxes[indices], frame_boxes[indices]) > DUPLICATE_IOU
        indices = indices[~np.tril(is_overlapping, -1).any(axis=1)]
        boxes = (frame_boxes if registered_boxes is None else registered_boxes)[indices]
        return _FrameDetections(
            time_s=time_s,
            detections=[detections[index] for index in indices],
            categories=np.array([detections[index].category for index in indices], str),
            boxes=boxes,
            edges=self._model.compute_edges(boxes),
            is_truncated=self._model.find_truncated_edges(frame_boxes[indices]),
            is_strong=scores[indices] >= STRONG_SCORE_RATIO * self._score_threshold,
        )

    def _is_active(self, track: Track, time_s: float) -> bool:
        """Check whether the track was detected recently enough to predict its motion."""
        timeout_s = MAX_LOST_S if track.is_confirmed else MAX_TENTATIVE_LOST_S
        if track.last_time_s == self._previous_time_s:  # dropped frames are not misses
            timeout_s = MAX_LOST_S
        return time_s - track.last_time_s <= min(timeout_s + self.interval_s, MAX_PREDICTION_S)

    def _is_parked(self, track: Track, time_s: float) -> bool:
        timeout_s = min(PARKED_TIMEOUT_RATIO * track.parked_duration_s, MAX_PARKED_TIMEOUT_S) + 2 * self.interval_s
        return track.is_confirmed and track.parked_box is not None and time_s - track.last_time_s <= timeout_s

    def _match_active_tracks(self, frame: _FrameDetections) -> dict[Track, int]:
        """Return the index of each matched track's detection, and update the states of those tracks."""
        tracks = [track for track in self._tracks if self._is_active(track, frame.time_s)]
        if not tracks or not frame.detections:
            return {}
        last_times_s = np.array([track.last_time_s for track in tracks])
        means, covariances = self._model.predict_states(
            np.array([track.mean for track in tracks]),
            np.array([track.covariance for track in tracks]),
            frame.time_s - last_times_s,
            np.array([track.is_truncated for track in tracks]),
        )
        costs = self._model.compute_costs(means, covariances, frame.edges)
        track_categories = np.array([track.category for track in tracks])
        costs += CATEGORY_MISMATCH_COST * (track_categories[:, None] != frame.categories)
        costs += MISS_COST * (last_times_s < self._previous_time_s)[:, None]

        pairs = dict(_assign_pairs(np.where(frame.is_strong, costs, np.inf), MAX_COST))
        accepts_weak = [
            row not in pairs and track.is_confirmed and frame.time_s - track.last_strong_time_s <= MAX_WEAK_DURATION_S
            for row, track in enumerate(tracks)
        ]
        pairs.update(_assign_pairs(np.where(np.outer(accepts_weak, ~frame.is_strong), costs, np.inf), MAX_WEAK_COST))

        rows, columns = np.array(list(pairs), int), np.array(list(pairs.values()), int)
        states = self._model.update_states(
            means[rows], covariances[rows], frame.edges[columns], frame.is_truncated[columns]
        )
        for row, mean, covariance in zip(rows, *states, strict=True):
            tracks[row].mean, tracks[row].covariance = mean, covariance
        return {tracks[row]: column for row, column in pairs.items()}

    def _match_parked_tracks(self, frame: _FrameDetections, matches: dict[Track, int]) -> None:
        """Add to `matches` the parked tracks that have reappeared, and remove those that another has replaced."""
        tracks = [track for track in self._tracks if track not in matches and self._is_parked(track, frame.time_s)]
        if not tracks:
            return
        owners = {index: track for track, index in matches.items()}
        overlaps = compute_pairwise_iou(np.array([track.parked_box for track in tracks]), frame.boxes) * frame.is_strong
        for row, index in _assign_pairs(1 - overlaps, 1 - STATIONARY_IOU):
            track, owner = tracks[row], owners.get(index)
            if owner is not None:
                if not _is_fragment(owner, track):
                    if owner.parked_box is not None and owner.anchor_time_s > track.last_time_s:
                        self._tracks.remove(track)
                    continue
                owner.observations.clear()
                self._tracks.remove(owner)
                del matches[owner]
            (track.mean,), (track.covariance,) = self._model.initialize_states(frame.edges[[index]])
            matches[track] = index

    def _start_tracks(self, frame: _FrameDetections, matches: dict[Track, int]) -> None:
        """Add to `matches` a new track for each strong detection that is not a duplicate of a matched one."""
        matched_indices = list(matches.values())
        is_duplicate = compute_pairwise_iou(frame.boxes, frame.boxes[matched_indices]) > MAX_BIRTH_IOU
        is_duplicate &= frame.categories[:, None] == frame.categories[matched_indices]
        indices = np.flatnonzero(frame.is_strong & ~is_duplicate.any(axis=1))
        if not len(indices):
            return
        for index, mean, covariance in zip(indices, *self._model.initialize_states(frame.edges[indices]), strict=True):
            box = frame.boxes[index]
            track = Track(
                mean=mean,
                covariance=covariance,
                is_truncated=frame.is_truncated[index],
                first_box=box,
                first_time_s=frame.time_s,
                last_time_s=frame.time_s,
                last_strong_time_s=frame.time_s,
                anchor_box=box,
                anchor_time_s=frame.time_s,
            )
            self._tracks.append(track)
            matches[track] = int(index)

    def _record_observations(self, frame: _FrameDetections, matches: dict[Track, int]) -> None:
        for track, index in matches.items():
            detection = frame.detections[index]
            track.observations.append(Observation(frame.time_s, detection))
            track.last_time_s = frame.time_s
            track.is_truncated = frame.is_truncated[index]
            track.category_scores[detection.category] += detection.score
            if frame.is_strong[index]:
                track.last_strong_time_s = frame.time_s
            if detection.score >= self._confident_score:
                track.confident_duration_s += self.interval_s

    def _update_parked_states(self, frame: _FrameDetections, matches: dict[Track, int]) -> None:
        boxes = frame.boxes[list(matches.values())]
        anchor_boxes = [track.anchor_box for track in matches]
        parked_boxes = [track.anchor_box if track.parked_box is None else track.parked_box for track in matches]
        anchor_overlaps = compute_pairwise_iou(boxes, anchor_boxes).diagonal()
        parked_coverages = compute_pairwise_coverage(boxes, parked_boxes).diagonal()
        for track, box, overlap, coverage in zip(matches, boxes, anchor_overlaps, parked_coverages, strict=True):
            if overlap < STATIONARY_IOU:
                track.anchor_box, track.anchor_time_s = box, frame.time_s
            if coverage < MIN_PARKED_COVERAGE:
                track.parked_box, track.parked_duration_s = None, 0.0
            stationary_duration_s = frame.time_s - track.anchor_time_s + self.interval_s
            # A shorter stop does not replace a longer one: it is the visible part during an occlusion.
            if stationary_duration_s >= max(MIN_PARKED_DURATION_S, track.parked_duration_s):
                track.parked_box, track.parked_duration_s = track.anchor_box, stationary_duration_s


def _is_fragment(track: Track, parked_track: Track) -> bool:
    """Check whether `track` began as the visible part of a parked object that was emerging from an occlusion."""
    assert parked_track.parked_box is not None
    coverage = compute_pairwise_coverage(track.first_box, parked_track.parked_box).item()
    return track.first_time_s > parked_track.last_time_s and coverage >= STATIONARY_IOU


def _assign_pairs(costs: Array, max_cost: float) -> list[tuple[int, int]]:
    """Return the (row, column) pairs with the lowest total cost, where leaving a pair unmatched costs `max_cost`."""
    rows, columns = linear_sum_assignment(np.minimum(costs, max_cost))
    return [
        (row, column)
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
        if costs[row, column] < max_cost
    ]
