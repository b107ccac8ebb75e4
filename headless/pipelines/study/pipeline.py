"""`sitesynth study`: one of the papers' experiments, from data generation to the table of results."""

from ....common.cli import logger
from ...bootstrap import require_training_packages
from .config import StudyConfig, StudyResult


def run_study(config: StudyConfig) -> StudyResult:
    """Run an experiment, or resume a stopped one. Models that already have scores are not trained again.

    Raises:
        SitesynthError: If an input is invalid, or the output directory has a study with other settings.
    """
    require_training_packages("study")
    from .fixed_camera import run_fixed_camera_experiment  # the extension has neither evaluation nor adaptation
    from .insertion import run_insertion_experiment

    run_experiment = run_insertion_experiment if config.experiment == "insertion" else run_fixed_camera_experiment
    markdown = run_experiment(config)
    logger.info("Wrote the tables and the chart to %s", config.output_directory)
    return StudyResult(config.output_directory, markdown)
