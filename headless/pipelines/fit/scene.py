"""The scene of a fit, adjusted for generating training data within a time budget."""

from typing import Any

from ....addon.core.config.loader import read_scene_config
from ....addon.core.config.schema import SceneConfig
from ....common.images import limit_size
from ..options import SceneOptions
from ..site_loader import LoadedSite, load_site
from ..teacher import MAX_FRAME_SIDE_PX
from .backgrounds import build_background_settings
from .config import FitConfig
from .layout import FitLayout

MIN_COUNT_RANGE = (3, 10)
"""The lower limits on the [min, max] object count per frame of an estimated scene's main population."""


def load_training_site(config: FitConfig, layout: FitLayout, overrides: dict[str, Any] | None = None) -> LoadedSite:
    """Load the user's scene with its cleaned backgrounds, or else the estimated scene with more objects."""
    if config.scene:
        settings = build_background_settings(layout.scene_directory)
    else:
        settings = {"populations": _build_dense_populations(read_scene_config(layout.scene_path))}
    return _load_draft_site(config, config.scene or str(layout.scene_path), settings | (overrides or {}))


def load_user_site(config: FitConfig) -> LoadedSite:
    """Load `config.scene` with its own backgrounds."""
    assert config.scene is not None
    return _load_draft_site(config, config.scene, {})


def _load_draft_site(config: FitConfig, scene_path: str, settings: dict[str, Any]) -> LoadedSite:
    """Load a scene with `settings`, in draft quality and without a validation split."""
    size = limit_size(read_scene_config(scene_path).size, MAX_FRAME_SIDE_PX)
    output = {"val_share": 0, "quality": "draft", "size": size}
    return load_site(SceneOptions(scene=scene_path), config.blender, {"output": output, **settings})


def _build_dense_populations(scene: SceneConfig) -> list[dict[str, Any]]:
    """Raise the main population's count, since sparse traffic would spend the budget on empty frames.

    A scene of cars without lorries gets unlabelled ones, as hard negatives.
    """
    main_population, *other_populations = (population.model_dump(mode="json") for population in scene.populations)
    main_population["count"] = [max(pair) for pair in zip(main_population["count"], MIN_COUNT_RANGE, strict=True)]
    has_lorries = any(population["category"] == "lorry" for population in other_populations)
    if main_population["category"] == "car" and not has_lorries and not scene.models:
        other_populations.append({"category": "lorry", "count": [0, 1], "label": False})
    return [main_population, *other_populations]
