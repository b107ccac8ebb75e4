"""The stages of a fit that prepare its data: teacher inference, the scene, and synthetic frames."""

import math

from ....addon.core.autocalibration.pipeline import estimate_scene
from ....addon.core.site.backgrounds.footage import iter_camera_frames
from ....addon.core.site.site import Site
from ....common.categories import list_custom_categories
from ....common.cli import logger
from ....common.errors import SitesynthError
from ..generate import GenerateConfig, render_dataset
from ..options import RenderOptions, SceneOptions
from ..render_session import TimeLimit
from .backgrounds import write_clean_backgrounds, write_rotated_backgrounds
from .context import FitContext
from .refit import read_refit_record
from .teacher_inference import run_teacher_inference

MIN_SYNTHETIC_FRAMES = 12
MAX_SYNTHETIC_FRAMES = 4000
SCENE_ONLY_BUDGET_FRACTION = 0.4
MIN_CLEANED_BACKGROUND_COUNT = 4
"""One more is cleaned for each minute of the budget."""


def run_teacher(context: FitContext, budget_seconds: float) -> str:
    if context.config.scene:
        _check_site(context, context.user_site)
    categories, teacher = context.requested_categories, context.teacher
    _check_teacher_categories(context, categories)
    if teacher and categories and set(teacher.categories).isdisjoint(categories):
        # It only serves to estimate the scene, from other objects.
        categories, budget_seconds = [], SCENE_ONLY_BUDGET_FRACTION * budget_seconds
    frame_count = run_teacher_inference(context.teacher_cache, context.footage, teacher, categories, budget_seconds)
    failures = context.footage.failures
    if not frame_count:
        raise SitesynthError(f"{context.footage.path}: none of the sampled frames can be decoded: {failures}")
    if skipped_count := failures.skipped_file_count + failures.skipped_video_frame_count:
        return f"{frame_count} frames; skipped {skipped_count} unreadable frame(s) or file(s)"
    return f"{frame_count} frames"


def prepare_scene(context: FitContext, _budget_seconds: float) -> str:
    if context.config.scene:
        max_count = MIN_CLEANED_BACKGROUND_COUNT + math.floor(context.config.minutes)
        site = context.user_site
        write_clean_backgrounds(site, context.footage, context.teacher, context.layout.scene_directory, max_count)
    elif not context.layout.scene_path.exists():
        detections = context.teacher_cache.read_all_detections() if context.config.has_teacher else None
        # The gate rejects the student of a wrong scene, and the fit then continues on pseudo-labels alone.
        estimate = estimate_scene(
            context.config.footage,
            context.requested_categories,
            context.layout.scene_path,
            detections,
            models=context.config.category.models,
            similar_categories=context.config.category.find_similar_categories(context.config.blender),
            allow_unverified=True,
        )
        for note in estimate.notes:
            logger.info("%s", note)
    upright_site = context.upright_site.site
    known_categories = context.teacher.categories if context.teacher else []
    if any(name not in known_categories for name in list_custom_categories(upright_site.categories)):
        write_rotated_backgrounds(upright_site, context.layout.scene_directory)
    _check_site(context, context.site)
    _check_teacher_categories(context, context.site.categories)
    return f"{context.scene_path.name}, with the categories: {', '.join(context.site.categories)}"


def generate_frames(context: FitContext, budget_seconds: float) -> str:
    refit = read_refit_record(context.layout)
    if refit and context.layout.round_number == 1 and not refit.needs_synthetic_frames:
        return "skipped, since the earlier fit's frames are replayed"
    generate_config = GenerateConfig(
        scene=SceneOptions(scene=context.scene_path),
        output_directory=context.layout.synthetic_directory,
        frame_count=MAX_SYNTHETIC_FRAMES,
        seed=context.config.seed,
        time_limit=TimeLimit(budget_seconds, MIN_SYNTHETIC_FRAMES),
        render=RenderOptions(device=context.config.device, blender=context.config.blender),
    )
    return f"{render_dataset(context.training_site, generate_config).frame_count} frames"


def _check_site(context: FitContext, site: Site) -> None:
    if not site.categories:
        raise SitesynthError(f"{context.scene_path}: the scene has no labelled category to train on")
    next(iter_camera_frames(context.footage, site.camera.size), None)  # checks the aspect ratio


def _check_teacher_categories(context: FitContext, categories: list[str]) -> None:
    """Refuse a teacher that has none of `categories`, unless the student can learn a custom one alone."""
    if context.config.learn_from != "footage" and list_custom_categories(categories):
        return
    if categories and context.teacher and set(context.teacher.categories).isdisjoint(categories):
        raise SitesynthError(
            f"--teacher must detect {' or '.join(categories)}, but {context.config.teacher} has no such category"
        )
