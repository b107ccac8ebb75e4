"""The `assets` pipeline: list built-in or imported models, and render a contact sheet of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...addon.core.model_import.importer import ImportedModel
from ...addon.core.model_import.source import ModelSource
from ...assets.catalogue import build_builtin_library
from ...assets.library import LibraryEntry
from ...common.arrays import RgbImage
from ...common.cpu import count_cpu_cores
from ...common.errors import SitesynthError
from ...common.visualization import tile_images
from ..bootstrap import is_blender_available
from ..workers.file_import import import_models
from ..workers.local_pool import LocalPool, require_reply
from ..workers.messages import EncodedImage, ThumbnailJob, ThumbnailTask
from .defaults import DEFAULT_OUTPUT_ROOT
from .options import AnyPath, CommandConfig, PathOrName, omit_unset_options
from .preview_image import PreviewImageWriter
from .site_loader import check_paths_exist

DEFAULT_SHEET_PATH = DEFAULT_OUTPUT_ROOT / "assets.png"

_DIMENSION_NAMES = ("length", "width", "height")
_DIMENSION_DECIMALS = 3
_SHEET_ASPECT_RATIO = 1.5
_TARGET_SHEET_WIDTH_PX = 4000
_MIN_THUMBNAIL_SIDE_PX = 200
_MAX_THUMBNAIL_SIDE_PX = 400
_THUMBNAILS_PER_WORKER = 12
_MAX_WORKER_COUNT = 4


class AssetsConfig(CommandConfig):
    """The configuration of `run_assets`.

    Attributes:
        sources: The model files to import. If empty, the built-in models are listed. See `build_model_sources`.
        sheet_path: The .png file of the contact sheet.
        write_default_sheet: Without `sheet_path`, write out/assets.png if Blender is available.
        blender: The path of a Blender application to use instead of the bpy module.
    """

    sources: tuple[ModelSource, ...] = ()
    sheet_path: AnyPath | None = None
    write_default_sheet: bool = True
    blender: PathOrName | None = None


@dataclass(frozen=True)
class AssetInfo:
    """A library entry. An imported model has one for each pose."""

    name: str
    entry: LibraryEntry
    size: Sequence[float]
    """(length, width, height) in metres."""
    imported_model: ImportedModel | None = None
    action: str | None = None
    """The animation from which the pose of an imported model was sampled."""

    @property
    def dimensions(self) -> dict[str, float]:
        return {
            name: round(metres, _DIMENSION_DECIMALS) for name, metres in zip(_DIMENSION_NAMES, self.size, strict=True)
        }

    def to_json(self) -> dict[str, Any]:
        content = {"name": self.name, "category": self.entry.kind, **self.dimensions, "groups": list(self.entry.groups)}
        if (model := self.imported_model) is None:
            return content
        return content | {
            "file": str(model.file),
            "pose": self.action,
            "triangles": model.triangle_count,
            "unit": model.canonical_pose.metres_per_unit,
            "up": model.canonical_pose.up_axis,
            "front": model.canonical_pose.forward_axis,
            "reasons": model.canonical_pose.reasons,
            "materials": model.material_names,
            "parts": model.part_names,
            "paint": model.randomized_materials,
            "notes": model.notes,
        }


@dataclass(frozen=True)
class AssetsResult:
    assets: list[AssetInfo]
    sheet_path: Path | None
    """None if no contact sheet was written."""


def build_model_sources(paths: Sequence[Path], **options: Any) -> tuple[ModelSource, ...]:
    """Build a ModelSource for each distinct path, with the [[models]] keys in `options` that are not None."""
    settings = omit_unset_options(options)
    if settings and not paths:
        raise SitesynthError(f"--{next(iter(settings))} requires a model file, got none")
    check_paths_exist(paths)
    return tuple(ModelSource.from_layers({"path": path}, settings) for path in dict.fromkeys(paths))


def run_assets(config: AssetsConfig, on_listed: Callable[[list[AssetInfo]], object] | None = None) -> AssetsResult:
    """List the models and write their contact sheet.

    Args:
        config: The models and the output.
        on_listed: Called with the list before the contact sheet is rendered, which is slow.

    Raises:
        SitesynthError: If a file cannot be imported, after the other models have been listed and rendered.
    """
    sheet_writer = _create_sheet_writer(config)
    import_result = import_models(config.sources, config.blender)
    assets = _list_imported_assets(import_result.models) if config.sources else _list_builtin_assets()
    if on_listed:
        on_listed(assets)
    sheet_path = None
    if sheet_writer and assets:
        model_names = [asset.name for asset in assets]
        sheet_writer.write(_render_contact_sheet(model_names, import_result.models, config.blender))
        sheet_path = sheet_writer.path
    import_result.check_readable()
    return AssetsResult(assets, sheet_path)


def format_asset_table(assets: Sequence[AssetInfo]) -> str:
    name_width = max(len(name) for name in ["name", *(asset.name for asset in assets)])
    category_width = max(len(name) for name in ["motorcycle", *(asset.entry.kind for asset in assets)])
    dimension_headers = "".join(f"{name:>8}" for name in _DIMENSION_NAMES)
    lines = [f"{'name':{name_width}}  {'category':{category_width}}{dimension_headers}  groups"]
    for asset in assets:
        dimensions = "".join(f"{metres:8.2f}" for metres in asset.dimensions.values())
        groups = ", ".join(asset.entry.groups)
        lines.append(f"{asset.name:{name_width}}  {asset.entry.kind:{category_width}}{dimensions}  {groups}".rstrip())
    return "\n".join(lines)


def _create_sheet_writer(config: AssetsConfig) -> PreviewImageWriter | None:
    if config.sheet_path or (config.write_default_sheet and (config.blender or is_blender_available())):
        return PreviewImageWriter(config.sheet_path or DEFAULT_SHEET_PATH, "contact sheet", "assets")
    return None


def _list_builtin_assets() -> list[AssetInfo]:
    entries = build_builtin_library().entries
    return [AssetInfo(name, entry, entry.build().size.tolist()) for name, entry in entries.items()]


def _list_imported_assets(models: Sequence[ImportedModel]) -> list[AssetInfo]:
    assets = []
    for model in models:
        for (name, entry), size, action in zip(model.build_entries().items(), model.sizes, model.actions, strict=True):
            assets.append(AssetInfo(name, entry, size, model, action))
    return assets


def _render_contact_sheet(
    model_names: Sequence[str], imported_models: Sequence[ImportedModel], blender: str | None
) -> RgbImage:
    column_count = min(math.ceil(math.sqrt(_SHEET_ASPECT_RATIO * len(model_names))), len(model_names))
    side_px = int(np.clip(_TARGET_SHEET_WIDTH_PX // column_count, _MIN_THUMBNAIL_SIDE_PX, _MAX_THUMBNAIL_SIDE_PX))
    worker_count = min(count_cpu_cores(), math.ceil(len(model_names) / _THUMBNAILS_PER_WORKER), _MAX_WORKER_COUNT)
    job = ThumbnailJob(
        imported_models=tuple(imported_models), side_px=side_px, thread_count=count_cpu_cores() // worker_count
    )
    with LocalPool(worker_count, blender) as pool:
        pool.initialize_workers(job)
        replies = pool.map_unordered((ThumbnailTask(model_name=name) for name in model_names), EncodedImage)
        thumbnails = {task.model_name: require_reply(reply).to_array() for task, reply in replies}
    border = ((1, 1), (1, 1), (0, 0))
    return tile_images([np.pad(thumbnails[name], border) for name in model_names], column_count)
