"""Build a Site from scene options, importing the models and HDRIs that the scene names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...addon.core.config.loader import find_scene_file, read_scene_config
from ...addon.core.config.schema import RemovalConfig, SceneConfig
from ...addon.core.model_import.importer import ImportedModel, build_library
from ...addon.core.site.regions import list_unmarked_ground
from ...addon.core.site.site import Site
from ...common.cli import logger
from ...common.errors import SitesynthError, prefix_errors
from ..workers.file_import import import_hdris, import_models
from .options import SceneOptions


@dataclass(frozen=True)
class LoadedSite:
    site: Site
    imported_models: tuple[ImportedModel, ...]
    """The models in the site's library that are not built in. Workers need them to rebuild the library."""


def load_site(
    options: SceneOptions, blender: str | None = None, settings: Mapping[str, Any] | None = None
) -> LoadedSite:
    """Read the scene and build its site.

    Args:
        options: The scene and the changes to it.
        blender: The Blender application that imports files which are not in the cache. See LocalPool.
        settings: A table in the form of the scene file. It overrides the file, and `options` overrides it.
    """
    scene = read_scene(options, settings or {})
    import_result = import_models(scene.models, blender)
    import_result.check_complete()
    with prefix_errors(find_scene_file(options.scene)):
        hdris = import_hdris(scene.randomize.lights.hdris, blender)
        site = Site(scene, build_library(import_result.models), hdris)
    for mesh_key in list_unmarked_ground(site.layout, site.regions):
        logger.warning("%s is an obstacle under a region; set walkable = true if objects should stand on it", mesh_key)
    return LoadedSite(site, tuple(import_result.models))


def check_paths_exist(paths: Iterable[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise SitesynthError(f"{path}: no such file or directory")


def read_scene(options: SceneOptions, settings: Mapping[str, Any]) -> SceneConfig:
    """Read the scene with the changes of `load_site`, without importing its models."""
    check_paths_exist(options.backgrounds)
    if options.removal_mask:
        check_paths_exist([options.removal_mask])

    option_settings: dict[str, Any] = {}
    if options.size:
        option_settings["output"] = {"size": options.size}
    if options.backgrounds:
        option_settings["backgrounds"] = [{"path": path.absolute()} for path in options.backgrounds]
    scene = read_scene_config(options.scene, [settings, option_settings, *options.overrides])
    if options.removal_mask:
        return scene.model_copy(update={"remove": (*scene.remove, RemovalConfig(mask=options.removal_mask))})
    return scene
