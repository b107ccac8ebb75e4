"""The `setup` pipeline: estimate a scene file from the footage of a fixed camera."""

from collections.abc import Sequence

from pydantic import Field

from ...addon.core.autocalibration.detections import FootageDetections
from ...addon.core.autocalibration.pipeline import SceneEstimate, check_output_path, estimate_scene
from ...addon.core.autocalibration.static_false_positives import remove_static_false_positives
from ...common.cli import create_progress_bar, logger
from ...common.errors import SitesynthError
from ...common.footage import Footage
from ..bootstrap import list_missing_training_packages
from .category_option import CategoryOption, CategorySelection
from .defaults import DEFAULT_DETECTOR, DEFAULT_OUTPUT_ROOT
from .options import AnyPath, CommandConfig

DETECTION_BUDGET_SECONDS = 45
"""The detector labels at least eight frames, however long they take."""
MAX_DETECTED_FRAME_COUNT = 32


class SetupConfig(CommandConfig):
    """The configuration of `run_setup`.

    Attributes:
        footage: A video, or a directory of frames or clips.
        output_path: A new scene file. Its images are written beside it. Defaults to out/FOOTAGE.toml.
        category: The categories to label, with the models of the custom ones. Defaults to the common built-in ones.
        use_detector: If the `train` extra is installed, find the objects with a pretrained detector instead of by
            background subtraction.
    """

    footage: AnyPath
    output_path: AnyPath = Field(
        default_factory=lambda fields: DEFAULT_OUTPUT_ROOT / f"{fields['footage'].resolve().stem}.toml"
    )
    category: CategoryOption = CategorySelection()
    use_detector: bool = True


def run_setup(config: SetupConfig) -> SceneEstimate:
    """Estimate the camera, backgrounds, regions and populations, and write the scene file."""
    check_output_path(config.output_path)
    use_detector = config.use_detector and not list_missing_training_packages()
    categories = config.category.unique_names
    similar_categories = config.category.find_similar_categories()
    detections = detect_in_footage(Footage(config.footage), categories) if use_detector else None
    estimate = estimate_scene(
        config.footage,
        categories,
        config.output_path,
        detections,
        models=config.category.models,
        similar_categories=similar_categories,
    )
    for note in estimate.notes:
        logger.info("%s", note)
    logger.info("Wrote %s. Visualization: %s", estimate.scene_path, estimate.visualization_path)
    return estimate


def detect_in_footage(footage: Footage, categories: Sequence[str]) -> FootageDetections | None:
    """Apply the default detector to frames from all over the footage. Return None if it cannot be loaded."""
    from .teacher import get_frame_size, list_sampling_order, load_teacher  # imports the training libraries

    frame_size = get_frame_size(footage)
    try:
        teacher = load_teacher(DEFAULT_DETECTOR, "auto")
    except SitesynthError:
        logger.warning("%s could not be loaded, so objects are found by background subtraction.", DEFAULT_DETECTOR)
        return None
    frame_indices = list_sampling_order(footage.frame_count)[:MAX_DETECTED_FRAME_COUNT]
    labelled_frames = teacher.label_frames(footage, frame_indices, categories, DETECTION_BUDGET_SECONDS)
    detections = FootageDetections(
        frame_size,
        {frame.index: detections for frame, detections in create_progress_bar(labelled_frames, unit="frame")},
    )
    return remove_static_false_positives(detections)
