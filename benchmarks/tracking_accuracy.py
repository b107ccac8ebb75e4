"""Compare the HOTA of `track` with that of DETR-R50 and ByteTrack, and of other trackers on the fit's detections.

    pip install trackeval trackers
    python benchmarks/tracking_accuracy.py CAMERA FIT --out DIR [--split test] [--fps F]

CAMERA has SPLIT/ with consecutive frames, and SPLIT.json, whose annotations have a `track_id`. TrackEval computes the
HOTA of cars or people, whichever is more frequent, with vans, buses and other vehicles as ignore regions. The other
trackers are Roboflow's. Each gets the best of several thresholds on the scored split itself, whereas `track` has its
defaults. Detections are kept in DIR.
"""

import argparse
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import supervision
import trackers
from scipy.optimize import linear_sum_assignment
from trackeval.metrics import HOTA

from sitesynth import api
from sitesynth.common.arrays import Array
from sitesynth.common.datasets.boxes import compute_pairwise_coverage, compute_pairwise_iou
from sitesynth.common.datasets.records import Detection
from sitesynth.common.files import read_json
from sitesynth.common.footage import Footage
from sitesynth.headless.pipelines.defaults import DEFAULT_DETECTOR
from sitesynth.tracking.assembly import DetectedFrame, TrackAssembler
from sitesynth.tracking.association import GroundTracker
from sitesynth.tracking.schedule import DEFAULT_DETECTION_RATE_HZ, DetectionSchedule

MIN_SCORE = 0.1
"""ByteTrack's lower threshold."""
IGNORE_OVERLAP = 0.5
PETS_FIRST_FRAMES = {"train": 1, "test": 396}
PETS_FRAME_STEP = 5
PRETRAINED_THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98)
FIT_THRESHOLDS = (0.4, 0.5, 0.6)
MIN_IOU_THRESHOLDS = (0.01, 0.2)
PEER_NAMES = ("ByteTrack", "OC-SORT", "BoT-SORT")


@dataclass(frozen=True)
class FrameBoxes:
    """The (N,) track ids and the (N, 4) boxes of one frame, as (left, top, width, height)."""

    track_ids: Array
    boxes: Array

    @classmethod
    def from_lists(cls, track_ids: Sequence[int], boxes: Sequence[Sequence[float]]) -> "FrameBoxes":
        return cls(np.array(track_ids, int), np.array(boxes, float).reshape(-1, 4))


@dataclass(frozen=True)
class GroundTruth:
    category: str
    frame_rate: float | None
    frames: list[FrameBoxes]
    ignore_boxes: list[list[list[float]]]


def read_ground_truth(camera_directory: Path, split: str) -> GroundTruth:
    content = read_json(camera_directory / f"{split}.json")
    category_id = Counter(item["category_id"] for item in content["annotations"]).most_common(1)[0][0]
    category = next(item["name"] for item in content["categories"] if item["id"] == category_id)
    pets_path = camera_directory / "gt.txt"
    pets_rows = np.loadtxt(pets_path, delimiter=",") if pets_path.exists() else None
    frames, ignore_boxes = [], []
    for frame_index, image in enumerate(content["images"]):
        annotations = [item for item in content["annotations"] if item["image_id"] == image["id"]]
        objects = [item for item in annotations if item["category_id"] == category_id and not item["iscrowd"]]
        boxes = [item["bbox"] for item in objects]
        if pets_rows is not None:
            track_ids = find_pets_track_ids(pets_rows, split, frame_index, boxes)
        else:
            track_ids = [item["track_id"] for item in objects]
        frames.append(FrameBoxes.from_lists(track_ids, boxes))
        ignore_boxes.append([item["bbox"] for item in annotations if item not in objects])
    return GroundTruth(category, content.get("fps"), frames, ignore_boxes)


def find_pets_track_ids(rows: Array, split: str, frame_index: int, boxes: Sequence[Sequence[float]]) -> list[int]:
    """Look up the ids of `boxes` in the MOT rows of the whole PETS video, of which a split has every fifth frame."""
    rows = rows[rows[:, 0] == PETS_FIRST_FRAMES[split] + PETS_FRAME_STEP * frame_index]
    return rows[compute_pairwise_iou(boxes, rows[:, 2:6]).argmax(axis=1), 1].tolist()


def read_detections(model: str | Path, footage: Path, cache_path: Path) -> list[list[Detection]]:
    """Return the detections of each frame, after running the model on those that `cache_path` lacks."""
    if not cache_path.exists() or cache_path.read_bytes().count(b"\n") < Footage(footage).frame_count:
        api.predict(model, footage, cache_path, min_score=MIN_SCORE)
    frames = [json.loads(line) for line in cache_path.read_text(encoding="utf-8").splitlines()]
    return [
        [
            Detection(frame["image_id"], item["category"], item["bbox"], item["score"])
            for item in frame["detections"]
            if item["score"] >= MIN_SCORE
        ]
        for frame in frames
    ]


def compute_hota(truth: GroundTruth, results: Sequence[FrameBoxes]) -> float:
    """Return the HOTA in percent, without the unmatched results that lie in ignore regions."""
    result_ids, similarities = [], []
    for frame, ignore_boxes, result in zip(truth.frames, truth.ignore_boxes, results, strict=True):
        overlaps = compute_pairwise_iou(frame.boxes, result.boxes)
        rows, columns = linear_sum_assignment(overlaps * (overlaps >= IGNORE_OVERLAP), maximize=True)
        is_kept = (compute_pairwise_coverage(result.boxes, ignore_boxes) <= IGNORE_OVERLAP).all(axis=1)
        is_kept[columns[overlaps[rows, columns] >= IGNORE_OVERLAP]] = True
        result_ids.append(result.track_ids[is_kept])
        similarities.append(overlaps[:, is_kept])
    data: dict[str, Any] = {"similarity_scores": similarities}
    for name, frame_ids in (("gt", [frame.track_ids for frame in truth.frames]), ("tracker", result_ids)):
        unique_ids = np.unique(np.concatenate(frame_ids))
        data[f"{name}_ids"] = [np.searchsorted(unique_ids, track_ids) for track_ids in frame_ids]
        data[f"num_{name}_ids"] = len(unique_ids)
        data[f"num_{name}_dets"] = sum(map(len, frame_ids))
    return float(100 * HOTA().eval_sequence(data)["HOTA"].mean())


def run_ground_tracker(
    detector: api.Detector, detections: Sequence[Sequence[Detection]], frame_rate: float, max_rate_hz: float
) -> list[FrameBoxes]:
    """Run the association of `track` on stored detections."""
    assert detector.camera is not None
    schedule = DetectionSchedule(frame_rate, max_rate_hz)
    frames = [DetectedFrame(index, index / frame_rate, items) for index, items in enumerate(detections)]
    frames = [
        frame if is_selected else replace(frame, detections=None)
        for frame, is_selected in schedule.iter_selections(frames)
    ]
    assembler = TrackAssembler(GroundTracker(detector.camera, detector.threshold, schedule.interval_s))
    return [
        FrameBoxes.from_lists([point.track_id for point in frame.points], [point.box for point in frame.points])
        for frame in assembler.iter_tracked_frames(frames)
    ]


def build_peer(name: str, frame_rate: float, threshold: float, min_iou: float) -> Any:
    """Build a tracker that reports an object from its first detection, which scores best on these short sequences."""
    options = {"frame_rate": frame_rate, "high_conf_det_threshold": threshold, "minimum_consecutive_frames": 1}
    if name == "OC-SORT":
        return trackers.OCSORTTracker(minimum_iou_threshold=min_iou, **options)
    options["track_activation_threshold"] = threshold
    if name == "ByteTrack":
        return trackers.ByteTrackTracker(minimum_iou_threshold=min_iou, **options)
    return trackers.BoTSORTTracker(minimum_iou_threshold_first_assoc=min_iou, enable_cmc=False, **options)


def run_peer(tracker: Any, detections: Sequence[Sequence[Detection]], category: str) -> Iterator[FrameBoxes]:
    for frame_detections in detections:
        selected = [item for item in frame_detections if item.category == category]
        corners = supervision.xywh_to_xyxy(np.array([item.box for item in selected]).reshape(-1, 4))
        tracked = tracker.update(
            supervision.Detections(corners, confidence=np.array([item.score for item in selected]))
        )
        tracked = tracked[tracked.tracker_id >= 0]
        yield FrameBoxes(tracked.tracker_id, supervision.xyxy_to_xywh(tracked.xyxy))


def tune_peer(
    name: str,
    detections: Sequence[Sequence[Detection]],
    truth: GroundTruth,
    frame_rate: float,
    thresholds: Sequence[float],
) -> str:
    scores = {}
    for settings in itertools.product(thresholds, MIN_IOU_THRESHOLDS):
        results = list(run_peer(build_peer(name, frame_rate, *settings), detections, truth.category))
        scores[settings] = compute_hota(truth, results)
    threshold, min_iou = max(scores, key=scores.__getitem__)
    return f"{scores[threshold, min_iou]:.1f} (score {threshold}, IoU {min_iou})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("camera", type=Path)
    parser.add_argument("fit", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--split", default="test")
    parser.add_argument("--fps", type=float, help="default: that in SPLIT.json")
    parser.add_argument("--peers", nargs="*", choices=PEER_NAMES, default=PEER_NAMES, help="for the fit's detections")
    parser.add_argument("--no-baseline", action="store_true", help="skip DETR-R50, which takes 3 s a frame")
    arguments = parser.parse_args()

    truth = read_ground_truth(arguments.camera, arguments.split)
    frame_rate = arguments.fps or truth.frame_rate or parser.error("--fps is required for this camera")
    footage = arguments.camera / arguments.split
    cache_stem = f"{arguments.camera.name}-{arguments.split}"
    detections = read_detections(arguments.fit / "model.onnx", footage, arguments.out / f"{cache_stem}-fit.jsonl")
    detector = api.Detector(arguments.fit)
    for title, max_rate_hz in (("track", DEFAULT_DETECTION_RATE_HZ), ("track, detecting every frame", math.inf)):
        print(f"{title}: {compute_hota(truth, run_ground_tracker(detector, detections, frame_rate, max_rate_hz)):.1f}")
    for name in arguments.peers:
        print(f"fit and {name}: {tune_peer(name, detections, truth, frame_rate, FIT_THRESHOLDS)}")
    if arguments.no_baseline:
        return
    detections = read_detections(DEFAULT_DETECTOR, footage, arguments.out / f"{cache_stem}-detr.jsonl")
    print(f"DETR-R50 and ByteTrack: {tune_peer('ByteTrack', detections, truth, frame_rate, PRETRAINED_THRESHOLDS)}")


if __name__ == "__main__":
    main()
