"""The validation gate: whether a model can be trusted on the footage, judged without labels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from ....addon.core.autocalibration.frame_sampling import compute_frame_stride
from ....addon.core.autocalibration.motion import compute_motion_yaws, estimate_box_velocity
from ....addon.core.geometry.camera import Camera
from ....common.arrays import Array
from ....common.datasets.records import Detection
from ....common.datasets.scores import CONFIDENT_SCORE
from ....common.footage import Footage, sample_evenly
from ....common.images import get_image_size
from ....evaluation.metrics import agreement
from ..teacher import Teacher
from .teacher_audit import is_teacher_incomplete
from .teacher_inference import FrameDetector, TeacherPredictionCache
from .verdict import CategoryValidation, Validation

MAX_HELD_OUT_FRAME_COUNT = 60
MIN_HELD_OUT_OBJECT_COUNT = 16
MIN_FRAME_COUNT = 8
"""For the measures that need no held-out frames."""
MAX_TRACKING_ATTEMPT_COUNT = 1000
MIN_TRACKED_OBJECT_COUNT = 10
MIN_TRACKED_FRACTION = 0.05
"""Fewer matches occur by chance, as between similar cars in stills that are hours apart."""


@dataclass(frozen=True)
class Validator:
    """Compares a model's detections in the cached frames with the teacher's, and with the objects' motion.

    Attributes:
        teacher_categories: The labelled categories that the teacher can detect. Empty without a teacher.
        categories: The categories to measure separately.
    """

    cache: TeacherPredictionCache
    footage: Footage
    camera: Camera
    teacher: Teacher | None
    teacher_categories: Sequence[str]
    categories: Sequence[str] = ()

    @cached_property
    def _teacher_detections(self) -> Mapping[int, Sequence[Detection]]:
        return self.cache.read_labels(self.teacher_categories).by_frame_index

    def validate_model(self, detect_in_frame: FrameDetector, held_out_indices: Sequence[int]) -> Validation:
        """Measure on the frames at `held_out_indices` or, if they have too few objects, on any cached frames."""
        all_indices = self.cache.list_frame_indices()
        scored_indices = sample_evenly(held_out_indices, MAX_HELD_OUT_FRAME_COUNT)
        is_held_out = self._count_objects(scored_indices) >= MIN_HELD_OUT_OBJECT_COUNT
        if not is_held_out:
            scored_indices = sample_evenly(all_indices, MAX_HELD_OUT_FRAME_COUNT)
        object_count = self._count_objects(scored_indices)
        pairs_by_index = {
            index: agreement.FramePair(self._get_teacher_detections(index), detect_in_frame(index))
            for index in sorted({*scored_indices, *sample_evenly(all_indices, MIN_FRAME_COUNT)})
        }
        scored_pairs = {
            index: pairs_by_index[index].select_categories(self.teacher_categories) for index in scored_indices
        }
        pairs = list(scored_pairs.values())
        is_recall_only = self.teacher is not None and is_teacher_incomplete(
            self.teacher, scored_pairs, self.cache.read_image
        )
        threshold = agreement.DEFAULT_THRESHOLD if is_recall_only else agreement.select_threshold(pairs)
        confident_detections = {
            index: [item for item in pair.detections if item.score >= threshold]
            for index, pair in pairs_by_index.items()
        }
        attempts = list(islice(self._iter_yaw_errors(confident_detections), MAX_TRACKING_ATTEMPT_COUNT))
        yaw_errors = [error for error in attempts if error is not None]
        has_motion = len(yaw_errors) >= max(MIN_TRACKED_OBJECT_COUNT, MIN_TRACKED_FRACTION * len(attempts))
        static_detections = agreement.find_static_false_positives(list(pairs_by_index.values()), threshold)
        return Validation(
            has_teacher=bool(self.teacher_categories),
            frame_count=len(scored_indices),
            is_held_out=is_held_out,
            object_count=object_count,
            agreement=round(agreement.compute_agreement(pairs, is_recall_only), 1) if object_count else None,
            is_recall_only=is_recall_only,
            threshold=threshold,
            detections_per_frame=round(sum(map(len, confident_detections.values())) / len(pairs_by_index), 2),
            static_per_frame=round(sum(map(len, static_detections)) / len(static_detections), 2),
            tracked_count=len(yaw_errors),
            yaw_error=round(float(np.median(yaw_errors)), 1) if has_motion else None,
            categories={
                name: self._validate_category(name, pairs, confident_detections.values(), is_recall_only)
                for name in self.categories
            },
        )

    def _validate_category(
        self,
        category: str,
        pairs: Sequence[agreement.FramePair],
        detections_by_frame: Collection[Sequence[Detection]],
        is_recall_only: bool,
    ) -> CategoryValidation:
        pairs = [pair.select_categories([category]) for pair in pairs]
        object_count = sum(item.score >= CONFIDENT_SCORE for pair in pairs for item in pair.teacher_detections)
        detection_count = sum(item.category == category for items in detections_by_frame for item in items)
        return CategoryValidation(
            object_count=object_count if category in self.teacher_categories else None,
            agreement=round(agreement.compute_agreement(pairs, is_recall_only), 1) if object_count else None,
            detections_per_frame=round(detection_count / len(detections_by_frame), 2),
        )

    def _count_objects(self, frame_indices: Sequence[int]) -> int:
        return sum(
            item.score >= CONFIDENT_SCORE for index in frame_indices for item in self._get_teacher_detections(index)
        )

    def _get_teacher_detections(self, frame_index: int) -> list[Detection]:
        return [item for item in self._teacher_detections[frame_index] if item.category in self.teacher_categories]

    def _iter_yaw_errors(self, detections_by_index: dict[int, list[Detection]]) -> Iterator[float | None]:
        """Yield the angle in degrees between each detection's yaw and its motion, or None if it is not tracked."""
        stride = compute_frame_stride(self.footage)
        for index, detections in detections_by_index.items():
            if index + stride >= self.footage.frame_count:
                continue
            image = self.cache.read_image(index)
            camera = self.camera.resize(get_image_size(image))
            for next_frame in self.footage.iter_frames([index + stride], camera.size):
                for detection in detections:
                    velocity = estimate_box_velocity(image, next_frame.image, detection.box)
                    yield None if velocity is None else _compute_yaw_error(detection, velocity, camera)


def _compute_yaw_error(detection: Detection, velocity: Array, camera: Camera) -> float | None:
    if detection.yaw is None:
        return None
    centre = np.add(detection.box[:2], np.divide(detection.box[2:], 2))
    ray_x, ray_y, _ = camera.compute_rays(centre)
    (motion_yaw,) = compute_motion_yaws(camera, centre[None], velocity[None])
    expected_yaw = np.degrees(motion_yaw - np.arctan2(ray_y, ray_x))
    return float(abs((detection.yaw - expected_yaw + 180) % 360 - 180))
