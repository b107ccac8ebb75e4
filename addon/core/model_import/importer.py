"""Import of model files as serializable records, from which any process can build library entries."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from ....assets.catalogue import build_builtin_library
from ....assets.library import (
    CLUTTER_KIND,
    UNKNOWN_KIND,
    AssetLibrary,
    LibraryEntry,
    build_variant_entries,
    is_category,
)
from ....assets.model import Model
from ....common.categories import MAX_CUSTOM_CATEGORIES
from ....common.errors import SitesynthError, prefix_errors
from .cache import ImportRequest, read_cache_entry
from .canonical_pose import LOW_CONFIDENCE_REASON, CanonicalPose, estimate_canonical_pose
from .category import BODY_TYPE_BY_CATEGORY
from .cleanup import remove_excluded_parts
from .files import MAX_MODEL_FILES, check_model_file, find_model_files
from .model_builder import ModelBuilder
from .naming import NameRegistry, derive_model_title, slugify_title
from .raw_model import RawModel
from .scale import format_unit
from .source import ModelSource
from .surface_samples import SurfaceSamples

IMPORTED_GROUP = "imported"
MISSING_CATEGORY_MESSAGE = (
    "the model is not recognized as a person or a road vehicle; "
    f"set its category to any name, or to {CLUTTER_KIND} for an unlabelled distractor"
)
_MAX_WIDTH_TO_LENGTH = 1.5
"""A model of a custom category that is wider than this probably faces along another axis."""

ImportFunction = Callable[[ImportRequest], Path]
"""Reads the requested file into the cache if necessary, and returns the path of the cache entry."""


@dataclass(frozen=True)
class ImportedModel:
    """The result of importing one file. The geometry itself is in the cache.

    Attributes:
        name: The library name of the first pose, and the name of the group of all poses.
        file: The model file.
        source: The `[[models]]` table that selected the file.
        cache_path: The cache entry with the `RawModel`.
        canonical_pose: The category and the transform to model space.
        sizes: (length, width, height) of each pose, in metres.
        actions: The action that each pose was sampled from.
        triangle_count: The number of triangles in one pose.
        material_names: The names of all materials.
        part_names: The names of the file's objects.
        randomized_materials: The names of the materials whose colour is randomized.
        notes: Import warnings for the user.
    """

    name: str
    file: Path
    source: ModelSource
    cache_path: Path
    canonical_pose: CanonicalPose
    sizes: list[list[float]]
    actions: list[str]
    triangle_count: int
    material_names: list[str]
    part_names: list[str]
    randomized_materials: list[str]
    notes: list[str]

    def __str__(self) -> str:
        pose, reasons = self.canonical_pose, self.canonical_pose.reasons
        size = " x ".join(f"{dimension:.2f}" for dimension in self.sizes[0])
        summary = (
            f"{self.name}: {pose.category}, {size} m; unit {format_unit(pose.metres_per_unit)} ({reasons['unit']}), "
            f"up {pose.up_axis} ({reasons['up']}), front {pose.forward_axis} ({reasons['front']}); "
            f"paint: {', '.join(self.randomized_materials) or 'none'}"
        )
        if pose.pose_indices != [0]:
            summary += f"; {len(self.sizes)} poses from {', '.join(dict.fromkeys(self.actions))}"
        return summary

    def build_entries(self) -> dict[str, LibraryEntry]:
        """Build one library entry for each pose. The cache entry is read when the first model is built."""
        pose_indices = self.canonical_pose.pose_indices

        @cache
        def load_builder() -> ModelBuilder:
            return ModelBuilder(_read_raw_model(self.cache_path, self.source), self.canonical_pose, self.source)

        def build_variant(variant_number: int) -> Model:
            return load_builder().build_model(pose_indices[variant_number - 1])

        entries = build_variant_entries(self.canonical_pose.category, self.name, len(pose_indices), build_variant)
        groups = tuple(dict.fromkeys([self.name, self.source.name or self.name, IMPORTED_GROUP]))
        return {name: LibraryEntry(entry.kind, entry.build, groups) for name, entry in entries.items()}


IMPORTED_MODELS_ADAPTER: TypeAdapter[Sequence[ImportedModel]] = TypeAdapter(Sequence[ImportedModel])
"""Converts records to and from JSON."""


def build_library(imported_models: Iterable[ImportedModel]) -> AssetLibrary:
    """Build a library of the built-in models followed by `imported_models`."""
    entries = dict(build_builtin_library().entries)
    for model in imported_models:
        entries |= model.build_entries()
    return AssetLibrary(entries)


def import_models(
    sources: Sequence[ModelSource], import_file: ImportFunction
) -> Iterator[ImportedModel | SitesynthError]:
    """Yield a record for each file of `sources`, or the error that prevented its import.

    Raises:
        SitesynthError: If a directory has no model files, there are too many files or categories, or a group name is
            in use.
    """
    category_count = len({source.category for source in sources if source.has_custom_category})
    if category_count > MAX_CUSTOM_CATEGORIES:
        raise SitesynthError(f"at most {MAX_CUSTOM_CATEGORIES} custom categories are supported, got {category_count}")
    explicit_paths = {source.path.resolve() for source in sources}
    source_files = [
        (source, path)
        for source in sources
        for path in find_model_files(source.path)
        if path == source.path or path.resolve() not in explicit_paths  # a file's table overrides its directory's
    ]
    if len(source_files) > MAX_MODEL_FILES:
        raise SitesynthError(f"at most {MAX_MODEL_FILES:,} model files can be imported, got {len(source_files):,}")

    name_registry = _build_name_registry(source_files)
    for source, path in source_files:
        try:
            with prefix_errors(path):
                yield _import_model(source, path, import_file, name_registry)
        except SitesynthError as error:
            yield error
        except OSError as error:
            yield SitesynthError(f"{error.filename or path}: {error.strerror}")


def _build_name_registry(source_files: Sequence[tuple[ModelSource, Path]]) -> NameRegistry:
    """Reserve the names of the built-in models and groups, and the group names of directory sources.

    A model of a custom category may replace a distractor, so that "traffic-cone" selects the labelled model.
    """
    custom_names = {
        source.name or slugify_title(derive_model_title(path))
        for source, path in source_files
        if source.has_custom_category
    }
    builtin_names = [
        name
        for model_name, entry in build_builtin_library().entries.items()
        for name in (model_name, *entry.groups)
        if is_category(entry.kind) or name not in custom_names
    ]
    registry = NameRegistry([IMPORTED_GROUP, *builtin_names])
    for group in dict.fromkeys(source.name for source, _ in source_files if source.name and source.path.is_dir()):
        registry.reserve_name(group)
    return registry


def _read_raw_model(cache_path: Path, source: ModelSource) -> RawModel:
    raw_model = RawModel.from_arrays(read_cache_entry(cache_path))
    return remove_excluded_parts(raw_model, source.excluded_parts, source.is_single_file)


def _import_model(
    source: ModelSource, path: Path, import_file: ImportFunction, name_registry: NameRegistry
) -> ImportedModel:
    check_model_file(path)
    cache_path = import_file(source.build_import_request(path))
    raw_model = _read_raw_model(cache_path, source)
    title = derive_model_title(path)
    canonical_pose = estimate_canonical_pose(raw_model, SurfaceSamples.from_raw_model(raw_model), source, path, title)
    pose_indices = canonical_pose.pose_indices
    builder = ModelBuilder(raw_model, canonical_pose, source)
    randomized_materials = builder.list_randomized_materials()  # may raise, so it precedes the name reservation

    notes = [*raw_model.notes, *builder.list_material_notes()]
    if source.name and path == source.path:
        name = name_registry.reserve_name(source.name, len(pose_indices))
    else:
        name = name_registry.generate_name(path, len(pose_indices))
        if name != slugify_title(title):
            notes.append(f"named '{name}', because '{slugify_title(title)}' is already in use")
    if canonical_pose.category == UNKNOWN_KIND:
        notes.append(MISSING_CATEGORY_MESSAGE)
    elif canonical_pose.category in BODY_TYPE_BY_CATEGORY and not canonical_pose.is_recognized:
        notes.append(f"the shape is not that of a {canonical_pose.category}; check its size and its up axis")
    if canonical_pose.reasons["front"] == LOW_CONFIDENCE_REASON:
        notes.append("the forward axis is uncertain; check its arrow in 'sitesynth assets', and set 'front' if wrong")
    sizes = [builder.compute_size(index) for index in pose_indices]
    length, width, _ = sizes[0]
    if source.has_custom_category and not source.front and width > _MAX_WIDTH_TO_LENGTH * length:
        notes.append("it is wider than it is long; set 'front' if it should face along its longer side")
    if canonical_pose.category == "person" and raw_model.bone_names and pose_indices == [0]:
        notes.append("no walk, idle or run action was found, so only one pose is used; set 'actions' to select others")

    return ImportedModel(
        name=name,
        file=path,
        source=source,
        cache_path=cache_path,
        canonical_pose=canonical_pose,
        sizes=sizes,
        actions=[raw_model.pose_actions[index] for index in pose_indices],
        triangle_count=len(raw_model.triangles),
        material_names=sorted({material.name for material in raw_model.materials if material.name}),
        part_names=sorted({raw_model.part_names[index] for index in np.unique(raw_model.part_indices)}),
        randomized_materials=randomized_materials,
        notes=notes,
    )
