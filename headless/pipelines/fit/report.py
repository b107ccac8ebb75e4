"""report.html: the verdict, sample detections, the training data, and the duration of each stage."""

import math
import time
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ....addon.core.autocalibration.scene_writer import read_header_comments
from ....addon.core.site.backgrounds.loader import load_backgrounds
from ....addon.core.site.overlay import draw_site_overlay
from ....addon.core.site.site import Site
from ....common.arrays import RgbImage
from ....common.files import write_atomic
from ....common.footage import Footage
from ....common.html_report import build_element, build_figure, build_grid, build_table, render_page
from ....common.images import get_image_size, limit_size, read_image, resize_image
from ....evaluation.inference.predictor import Predictor
from ....evaluation.inference.visualization import draw_detections
from ....evaluation.metrics.agreement import DEFAULT_THRESHOLD
from ..teacher import get_frame_size, select_uniform_indices
from .corrections.report import build_correction_sections
from .footage_dataset import list_labelled_indices
from .layout import CONTACT_SHEET_FILENAME, FitLayout
from .manifest import StageRecord
from .verdict import MAX_RELIABLE_YAW_ERROR_DEG, MAX_STATIC_FRACTION, MIN_DETECTOR_AGREEMENT, Validation

SAMPLE_FRAME_COUNT = 12
MAX_IMAGE_SIDE_PX = 960
MIN_FIGURE_WIDTH_REM = 32
UNVALIDATED_VERDICT = "Not validated: an earlier release finished this fit. Give it more --minutes to validate it."


class _DetectionSamples(NamedTuple):
    figures: list[Element]
    min_latency_seconds: float


def write_report(
    layout: FitLayout,
    footage: Footage,
    site: Site,
    predictor: Predictor,
    stage_records: Mapping[str, StageRecord],
    validation: Validation | None,
) -> None:
    """Run `predictor`, the exported ONNX model, on sample frames, and write the report of a finished fit."""
    threshold = validation.threshold if validation else DEFAULT_THRESHOLD
    samples = _detect_in_sample_frames(predictor, footage, list_labelled_indices(layout.footage_directory), threshold)
    stage_rows = [
        (name.capitalize(), f"{record.seconds / 60:.1f}", record.outcome)
        for name, record in stage_records.items()
        if record.seconds is not None
    ]
    sections = [
        build_element(
            "p", build_element("strong", validation.describe_verdict() if validation else UNVALIDATED_VERDICT)
        ),
        *([_build_validation_table(validation), _build_category_table(validation)] if validation else []),
        build_element(
            "p",
            f"Categories: {', '.join(predictor.categories)}. ONNX inference takes "
            f"{1000 * samples.min_latency_seconds:.0f} ms per frame on this machine's CPU. There is no ground truth, "
            "and the errors that the teacher shares go unnoticed: inspect the detections below, or label a few frames "
            "and score the model. Run these commands in the fit's directory:",
        ),
        build_element(
            "pre",
            f"sitesynth predict {layout.onnx_path.name} CLIP.mp4 --out results.json --draw drawn\n"
            f"sitesynth score {layout.onnx_path.name} --data LABELLED.json\n"
            "sitesynth track . CLIP.mp4 --out ../tracks\n"
            "sitesynth check . CLIP.mp4",
        ),
        *build_correction_sections(layout, validation.label_comparison if validation else None),
        build_element("h2", "Detections in the footage"),
        build_element("p", f"Evenly spaced frames, at a confidence threshold of {threshold:g}."),
        build_grid(samples.figures, MIN_FIGURE_WIDTH_REM),
        build_element("h2", "Training data"),
        build_element(
            "p",
            "If synthetic objects have the wrong scale or position, correct the scene file and start a new fit with "
            "--scene.",
        ),
        build_element("p", _read_scene_notes(layout)),
        *_iter_training_data_figures(layout, site),
        build_element("h2", "Stages"),
        build_table(("Stage", "Minutes", "Outcome"), stage_rows),
    ]
    write_atomic(layout.report_path, render_page(f"Detector for {footage.path.resolve().name}", *sections))


def _build_validation_table(validation: Validation) -> Element:
    rows = [
        (
            f"Agreement with the teacher: {validation.agreement_measure}",
            "Not measured" if validation.agreement is None else validation.agreement,
            f"At least {MIN_DETECTOR_AGREEMENT}",
        ),
        (
            "Static detections that no teacher confirms, per frame",
            f"{validation.static_per_frame:g} of {validation.detections_per_frame:g}",
            f"At most {MAX_STATIC_FRACTION:.0%}",
        ),
        (
            f"Median yaw error against the motion of {validation.tracked_count} object(s)",
            "Not measured" if validation.yaw_error is None else f"{validation.yaw_error:.0f} degrees",
            f"A warning above {MAX_RELIABLE_YAW_ERROR_DEG} degrees",
        ),
    ]
    return build_table(("Check", "Result", "Limit"), rows)


def _build_category_table(validation: Validation) -> Element:
    rows = [
        (
            name,
            "Not in the teacher" if result.object_count is None else result.object_count,
            "Not measured" if result.agreement is None else result.agreement,
            result.detections_per_frame,
        )
        for name, result in validation.categories.items()
    ]
    return build_table(("Category", "Confident teacher boxes", "Agreement", "Detections per frame"), rows)


def _detect_in_sample_frames(
    predictor: Predictor, footage: Footage, training_indices: Collection[int], threshold: float
) -> _DetectionSamples:
    figures = []
    min_latency_seconds = math.inf
    frame_indices = select_uniform_indices(footage.frame_count, SAMPLE_FRAME_COUNT)
    for frame in footage.iter_frames(frame_indices, get_frame_size(footage)):
        image = frame.image
        start_time = time.perf_counter()
        detections = predictor.detect(image, frame.index)
        min_latency_seconds = min(min_latency_seconds, time.perf_counter() - start_time)
        detections = [detection for detection in detections if detection.score >= threshold]
        caption = f"Frame {frame.index}: {len(detections)} detection(s)"
        if frame.index in training_indices:
            caption += ", in the training set"
        figures.append(build_figure(_downscale_image(draw_detections(image, detections)), caption))
    return _DetectionSamples(figures, min_latency_seconds)


def _read_scene_notes(layout: FitLayout) -> str:
    """Return the header of an estimated scene, which gives the camera and its reliability."""
    return read_header_comments(layout.scene_path.read_text(encoding="utf-8-sig")) if layout.scene_path.exists() else ""


def _iter_training_data_figures(layout: FitLayout, site: Site) -> Iterator[Element]:
    overlay = draw_site_overlay(site, next(load_backgrounds(site)))
    yield build_figure(_downscale_image(overlay), "The scene and its placement regions")
    captions = {
        layout.synthetic_directory: "Synthetic frames",
        layout.footage_directory: "Pseudo-labels (model-labelled). Grey boxes are ignore regions",
    }
    for directory, caption in captions.items():
        if (sheet_path := directory / CONTACT_SHEET_FILENAME).exists():
            yield build_figure(read_image(sheet_path), caption)


def _downscale_image(image: RgbImage) -> RgbImage:
    return resize_image(image, limit_size(get_image_size(image), MAX_IMAGE_SIDE_PX))
