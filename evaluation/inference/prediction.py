"""Prediction on footage, a dataset or a stream: a results file or class maps, and optional visualizations."""

import hashlib
import math
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from ...common.categories import list_exported_names
from ...common.cli import create_progress_bar, logger
from ...common.datasets.records import Detection
from ...common.datasets.result_entries import is_json_lines_file
from ...common.errors import SitesynthError, prefix_errors
from ...common.files import compute_file_digest, write_json
from ...common.footage import DecodeFailures, is_image_file
from ...common.images import write_image
from ...common.status import report_status
from .frame_source import DatasetSource, FrameSource, InputFrame, StreamSource, open_frame_source
from .loading import load_predictor
from .predictor import Predictor
from .results_file import FrameRecord, ResultsFile, open_results_file, serialize_detection
from .visualization import VisualizationWriter, draw_class_map, draw_detections

CLASS_NAMES_FILENAME = "classes.json"
MAX_DEFAULT_MIN_SCORE = 0.5
"""The default threshold of `lift`, which therefore finds all the detections that it would use."""
RUN_DIGEST_LENGTH = 12


@dataclass(frozen=True)
class PredictConfig:
    """The configuration of `run_prediction`.

    Attributes:
        model: A run directory, a .safetensors or .onnx file, or the name of a pretrained detector.
        inputs: Images, videos and directories, or a single dataset, or the URL of a single stream.
        output_path: A .jsonl file, a COCO results file or, for DeepLab, a directory for the class maps.
        split: Read the input as a dataset, and use this split of it.
        min_score: Defaults to 0 for a dataset, whose AP needs all detections, and else to the model's threshold.
        stride: Predict on one frame in so many.
        duration_s: The time after which to stop reading a live stream.
        overwrite: Replace the results of another model, input or settings.
        visualization_directory: Also write the images and videos here, with the predictions drawn.
        visualization_threshold: The minimum score of a detection that is drawn.
        device: "auto", "cpu" or "gpu".
    """

    model: str | Path
    inputs: Sequence[str | Path] = field(repr=False)  # a URL may have a password
    output_path: Path
    split: str | None = None
    min_score: float | None = None
    stride: int = 1
    duration_s: float | None = None
    overwrite: bool = False
    visualization_directory: Path | None = None
    visualization_threshold: float = 0.5
    device: str = "auto"

    def __post_init__(self) -> None:
        if not self.inputs:
            raise SitesynthError("inputs must list at least one image, video, directory, dataset or stream, got none")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise SitesynthError(f"--min-score must be in [0, 1], got {self.min_score}")
        if self.stride < 1:
            raise SitesynthError(f"--stride must be >= 1, got {self.stride}")
        if self.duration_s is not None and not 0 < self.duration_s < math.inf:
            raise SitesynthError(f"--duration must be > 0 seconds, got {self.duration_s}")


@dataclass(frozen=True)
class PredictResult:
    """The outcome of a prediction run, whose output covers all frames that could be decoded.

    Attributes:
        frame_count: The number of images and video frames that were predicted, also before a resume. For a live
            stream, both counts are those of this call.
        detection_count: It is 0 for a segmentation model.
        failures: The files and frames that were skipped, or decoded with errors.
    """

    output_path: Path
    frame_count: int
    detection_count: int
    failures: DecodeFailures

    @property
    def skipped_image_count(self) -> int:
        return sum(map(is_image_file, self.failures.file_errors))

    @property
    def lost_frame_count(self) -> int:
        """The number of undecodable frames in the videos that could be opened."""
        return self.failures.skipped_video_frame_count

    @property
    def has_damaged_video(self) -> bool:
        has_unreadable_video = self.failures.skipped_file_count > self.skipped_image_count
        return bool(has_unreadable_video or self.lost_frame_count or self.failures.corrupt_frames)

    def check_complete(self) -> None:
        """Raise SitesynthError if a video was damaged. Skipped image files are not an error."""
        if self.has_damaged_video:
            raise SitesynthError(
                f"a video is damaged, so {self.output_path} covers only the {self.frame_count} frame(s) that decode"
            )


def run_prediction(config: PredictConfig, predictor: Predictor | None = None) -> PredictResult:
    """Predict on every frame that can be decoded, or resume. Other frames are logged and counted; see `check_complete`.

    A live stream is read until `config.duration_s` has passed or KeyboardInterrupt is raised. Both end it normally.

    Args:
        config: The model, inputs and outputs.
        predictor: A loaded model to use instead of `config.model`.
    """
    if predictor is None:
        predictor = load_predictor(config.model, config.device)
    with open_frame_source(
        config.inputs, predictor, split=config.split, stride=config.stride, duration_s=config.duration_s
    ) as source:
        if config.duration_s and not source.is_live:
            raise SitesynthError("--duration applies only to a live stream, but the input has an end")
        if source.is_live and not is_json_lines_file(config.output_path):
            raise SitesynthError(f"--out must end in .jsonl for a live stream, got {config.output_path}")
        write_outputs = _write_class_maps if predictor.can_segment else _write_results
        result = write_outputs(predictor, source, config)
    if isinstance(source, StreamSource) and source.reader.late_frame_count:
        logger.info("Skipped %d frame(s) to keep up with the stream.", source.reader.late_frame_count)
    if source.failures:
        logger.warning("warning: %s", source.failures)
    report_status(
        frame_count=result.frame_count, detection_count=result.detection_count, failures=str(source.failures or "")
    )
    return result


def _write_results(predictor: Predictor, source: FrameSource, config: PredictConfig) -> PredictResult:
    min_score = _select_min_score(predictor, source, config)
    run = {
        "model": _compute_model_digest(config.model)[:RUN_DIGEST_LENGTH],
        "input": source.compute_digest()[:RUN_DIGEST_LENGTH],
        "min_score": min_score,
        "stride": config.stride,
    }
    with (
        open_results_file(config.output_path, run, overwrite=config.overwrite, is_live=source.is_live) as results,
        _open_visualization_writer(config) as visualization_writer,
    ):
        is_predicted = _resume_source(source, results)

        def needs_decoding(image_id: int) -> bool:
            # Damaged frames are decoded again, so that a resumed run reports the same failures.
            return visualization_writer is not None or image_id not in results or image_id in results.corrupt_image_ids

        frame_count = skipped_count = sum(not needs_decoding(image_id) for image_id in source.image_ids)
        frames = source.iter_frames(needs_decoding)
        progress_options = {"initial": skipped_count, "total": len(source.image_ids) or None, "unit": "frame"}
        with (
            suppress(KeyboardInterrupt) if source.is_live else nullcontext(),
            create_progress_bar(frames, **progress_options) as progress_bar,
        ):
            for frame in progress_bar:
                if is_predicted(frame.record.id):
                    detections = results.read_detections(frame.record.id) if visualization_writer else []
                else:
                    detections = [
                        detection
                        for detection in _predict_frame(predictor, frame)
                        if detection.score >= min_score and detection.category in source.category_ids
                    ]
                    results.append(_build_frame_record(frame, detections, source, config.output_path.parent))
                frame_count += 1
                if visualization_writer is not None:
                    confident = [item for item in detections if item.score >= config.visualization_threshold]
                    visualization_writer.write(frame, draw_detections(frame.image, confident))
    logger.info(
        "%s: %d detection(s) with score >= %g in %d frame(s).",
        config.output_path,
        results.detection_count,
        min_score,
        frame_count,
    )
    return PredictResult(config.output_path, frame_count, results.detection_count, source.failures)


def _select_min_score(predictor: Predictor, source: FrameSource, config: PredictConfig) -> float:
    if config.min_score is not None:
        return config.min_score
    if isinstance(source, DatasetSource):
        return 0.0
    return float(min(predictor.confident_score, config.visualization_threshold, MAX_DEFAULT_MIN_SCORE))


def _compute_model_digest(model: str | Path) -> str:
    """Return a digest of the model's weights, or of the name of a pretrained model."""
    path = Path(model)
    if path.is_file():
        return compute_file_digest(path)
    weights_digests = [compute_file_digest(weights_path) for weights_path in sorted(path.glob("*.safetensors"))]
    if len(weights_digests) == 1:  # a run is the same model as its file
        return weights_digests[0]
    return hashlib.sha256(os.fsencode("".join(weights_digests) or model)).hexdigest()


def _resume_source(source: FrameSource, results: ResultsFile) -> Callable[[int], bool]:
    """Return a function that tells whether an earlier call has predicted an image id.

    That includes all frames before the last stored one, so that a line that the user has deleted is not written again.
    """
    if results.last_record is None:
        return lambda image_id: False
    logger.info("%s has earlier results of this command, which are kept.", results.path)
    if results.is_finished:
        return lambda image_id: True
    last_record = results.last_record
    if isinstance(source, StreamSource):
        if source.is_live:
            with prefix_errors(f"{results.path}: the last line is invalid", KeyError, TypeError, ValueError):
                received_at = datetime.fromisoformat(last_record["received_at"]).astimezone()
                source.previous_frame = (int(last_record["frame"]), float(last_record["time_s"]), received_at)
        return lambda image_id: image_id in results or (not source.is_live and image_id < last_record["image_id"])
    predicted_count = max((count for count, item in enumerate(source.image_ids, 1) if item in results), default=0)
    return set(source.image_ids[:predicted_count]).__contains__


def _build_frame_record(
    frame: InputFrame, detections: Sequence[Detection], source: FrameSource, results_directory: Path
) -> FrameRecord:
    record: dict[str, Any] = {"image_id": frame.record.id}
    if isinstance(source, StreamSource):
        record["stream"] = source.reader.url.origin
    else:
        record["file_name"] = _format_file_name(frame.record.path, results_directory)
    record["image_size"] = list(frame.record.size)
    if frame.record.frame_index is not None:
        record |= {"frame": frame.record.frame_index, "time_s": frame.timestamp_s}
    if frame.received_at:
        record["received_at"] = frame.received_at.isoformat(timespec="milliseconds")
    if frame.is_corrupt:
        record["corrupt"] = True
    is_rounded = not isinstance(source, DatasetSource)  # ties between scores would change AP
    record["detections"] = [
        serialize_detection(detection, source.category_ids[detection.category], is_rounded=is_rounded)
        for detection in detections
    ]
    return record


def _format_file_name(path: Path, results_directory: Path) -> str:
    """Return `path` relative to the results file, unless it is on another Windows drive."""
    directory, path = results_directory.resolve(), path.parent.resolve() / path.name
    return (Path(os.path.relpath(path, directory)) if path.anchor == directory.anchor else path).as_posix()


def _open_visualization_writer(config: PredictConfig) -> AbstractContextManager[VisualizationWriter | None]:
    return VisualizationWriter(config.visualization_directory) if config.visualization_directory else nullcontext()


def _write_class_maps(predictor: Predictor, source: FrameSource, config: PredictConfig) -> PredictResult:
    frame_count = 0
    with VisualizationWriter(config.output_path) as map_writer, _open_visualization_writer(config) as overlay_writer:
        write_json(config.output_path / CLASS_NAMES_FILENAME, list_exported_names(predictor.categories))
        frames = source.iter_frames(lambda image_id: True)
        for frame in create_progress_bar(frames, total=len(source.image_ids), unit="frame"):
            class_map = predictor.segment(frame.image)
            frame_index = frame.record.frame_index
            suffix = ".png" if frame_index is None else f"_{frame_index:07}.png"
            write_image(map_writer.allocate_path(frame.record, suffix), class_map)
            frame_count += 1
            if overlay_writer is not None:
                overlay_writer.write(frame, draw_class_map(frame.image, class_map, predictor.categories))
    logger.info("Wrote %d class map(s) to %s.", frame_count, config.output_path)
    return PredictResult(config.output_path, frame_count, 0, source.failures)


def _predict_frame(predictor: Predictor, frame: InputFrame) -> list[Detection]:
    """Detect objects or, with a pose model, estimate the yaws of the frame's annotated boxes."""
    if predictor.can_detect:
        return predictor.detect(frame.image, frame.record.id)
    annotations = frame.record.get_objects(predictor.categories)
    yaws = predictor.estimate_yaws(frame.image, [annotation.box for annotation in annotations])
    return [
        Detection(frame.record.id, annotation.category, annotation.box, score=1, yaw=yaw)
        for annotation, yaw in zip(annotations, yaws, strict=True)
    ]
