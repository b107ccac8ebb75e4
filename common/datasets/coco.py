"""The COCO format, in the directory layouts of sitesynth, the COCO dataset, CVAT, Label Studio and Roboflow.

The annotation file is the only source of labels, so edits to it take effect.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

from ..categories import normalize_category
from ..errors import SitesynthError
from ..images import read_image_size
from .box_conventions import BoxConvention, check_boxes, check_declared_size
from .coco_schema import COCO_KEYS, AnnotationEntry, CategoryEntry, ImageEntry
from .listing import format_paths, glob_files, require_file
from .parsing import check_image_count, locate_errors, pause_garbage_collection, read_filtered_json
from .partial_labels import find_unlabelled_categories
from .records import Annotation, Dataset, ImageRecord
from .semantic import add_semantic_maps, build_semantic_classes, read_semantic_map
from .splits import SplitSelector, infer_split_type

EntryT = TypeVar("EntryT", CategoryEntry, ImageEntry)

MAX_SIZE_CHECK_COUNT = 16
"""The number of images whose headers are compared with their entries. The others are checked when they are decoded."""

_ROBOFLOW_FILE_NAME = "_annotations.coco.json"
_LABEL_STUDIO_FILE_NAMES = ("result.json", "result_coco.json")
_UNSPLIT_FILE_PATTERNS = ("_annotations.coco.*", "annotations.*", "instances*", "annotations/instances*")


@dataclass(frozen=True)
class CocoDocument:
    """The validated content of a COCO file, whose images may not exist.

    Attributes:
        images: By id, in the order of the file.
        annotations: By image id.
        category_names: The normalized name of each category id.
        category_ids: One id for each normalized name.
    """

    images: Mapping[int | str, ImageEntry]
    annotations: Mapping[int | str, Sequence[Annotation]]
    category_names: Mapping[int, str]
    category_ids: Mapping[str, int]


def is_coco_dataset(path: Path) -> bool:
    if path.is_dir():
        return bool(_find_split_files(path) or _find_unsplit_files(path))
    return path.suffix.lower() == ".json"


def read_coco_dataset(path: Path, selector: SplitSelector) -> Dataset:
    """Read a COCO file, or the selected split of a directory."""
    dataset = read_coco_file(_select_file(path, selector))
    _check_image_sizes(dataset)
    return dataset


@pause_garbage_collection()
def read_coco_file(path: Path, *, strict: bool = True) -> Dataset:
    """Read a COCO annotation file, which may have no images or no objects.

    Images keep their ids if all ids are integers, and are otherwise numbered from 1.

    Args:
        path: The JSON file.
        strict: If false, accept duplicate annotation ids, and skip annotations with neither a box nor a segmentation.

    Raises:
        SitesynthError: If an entry is invalid or an image file is missing.
    """
    document = parse_coco_document(read_filtered_json(path, COCO_KEYS), path, strict=strict)
    records = _build_records(document, path)
    dataset = Dataset(path, "coco", document.category_ids, records, listed_categories=document.category_names)
    return add_semantic_maps(dataset)


def parse_coco_document(content: Any, path: Path, *, strict: bool = True) -> CocoDocument:
    """Validate the parsed JSON of `path`. See `read_coco_file`."""
    if isinstance(content, list) and content and isinstance(content[0], dict) and "annotations" in content[0]:
        raise SitesynthError(f"{path}: this is Label Studio's own JSON format; export the project as COCO or YOLO")
    for key in ("images", "annotations", "categories"):
        if not isinstance(content, dict) or not isinstance(content.get(key), list):
            raise SitesynthError(f"{path}: not a COCO dataset: it has no list of {key}")
    check_image_count(len(content["images"]), path)
    images = _parse_entries(ImageEntry, content["images"], f"{path}, images")
    categories = _parse_entries(CategoryEntry, content["categories"], f"{path}, categories")
    category_names = {
        category_id: normalize_category(categories[category_id].name) for category_id in sorted(categories)
    }
    annotations, annotation_counts = _parse_annotations(content["annotations"], images, category_names, path, strict)

    boxes, image_sizes = [], []
    for image in images.values():
        if image.size:
            image_boxes = [annotation.box for annotation in annotations[image.id] if not annotation.ignored]
            boxes += image_boxes
            image_sizes += [image.size] * len(image_boxes)
    check_boxes(boxes, image_sizes, BoxConvention.TOP_LEFT, path)

    if 0 in categories and categories[0].supercategory == "none" and not annotation_counts[0]:
        del category_names[0]  # Roboflow lists the project as a category
    return CocoDocument(images, annotations, category_names, _select_category_ids(category_names, annotation_counts))


def locate_images(document: CocoDocument, path: Path) -> tuple[Path, list[Path]]:
    """Return the base directory of the file names in `path`, and the path of each image, which may not exist."""
    names = [PureWindowsPath(image.file_name).as_posix() for image in document.images.values()]
    base_names = [Path(name).name for name in names]
    # Label Studio may write paths on its server, while the export has the files in `images`.
    for candidate_names in (names, base_names) if len(set(base_names)) == len(names) else (names,):
        for directory in _list_image_directories(path):
            if candidate_names and (directory / candidate_names[0]).is_file():
                return directory, [directory / name for name in candidate_names]
    return path.parent, [path.parent / name for name in names]


def _select_file(path: Path, selector: SplitSelector) -> Path:
    if split_files := _find_split_files(path):
        return selector.select(split_files, path)
    selector.check_unsplit(path)
    paths = _find_unsplit_files(path) if path.is_dir() else [path]
    if len(paths) != 1:
        raise SitesynthError(f"{path}: specify the COCO file to read; found {format_paths(paths) or 'none'}")
    return paths[0]


def _find_split_files(directory: Path) -> dict[str, Path]:
    """Return {split name: annotation file}."""
    for annotation_directory in (directory, directory / "annotations"):
        paths = {path.stem: path for path in glob_files(annotation_directory, {".json"}) if infer_split_type(path.stem)}
        instance_paths = {
            stem.removeprefix("instances_"): path for stem, path in paths.items() if stem.startswith("instances_")
        }
        if paths:
            return instance_paths or paths
    return {path.parent.name: path for path in sorted(directory.glob(f"*/{_ROBOFLOW_FILE_NAME}"))}


def _find_unsplit_files(directory: Path) -> list[Path]:
    paths = [path for pattern in _UNSPLIT_FILE_PATTERNS for path in glob_files(directory, {".json"}, pattern)]
    # Detection results in the directory of another format may have these names too.
    if paths or (directory / "labels").exists() or not (directory / "images").is_dir():
        return paths
    return [directory / name for name in _LABEL_STUDIO_FILE_NAMES if (directory / name).is_file()]


def _parse_entries(schema: type[EntryT], raw_entries: list[Any], location: str) -> dict[Any, EntryT]:
    """Validate the entries of a list and index them by id."""
    entries: dict[Any, EntryT] = {}
    for index, raw_entry in enumerate(raw_entries):
        with locate_errors(f"{location}[{index}]"):
            entry = schema.model_validate(raw_entry)
            if entry.id in entries:
                raise ValueError(f"duplicate id {entry.id}")
        entries[entry.id] = entry
    return entries


def _parse_annotations(
    raw_entries: list[Any],
    images: Mapping[int | str, ImageEntry],
    category_names: Mapping[int, str],
    path: Path,
    strict: bool,
) -> tuple[dict[int | str, list[Annotation]], Counter[int]]:
    """Return the annotations by image id, and their number by category id. Clears `raw_entries` to reuse its memory."""
    annotations: dict[int | str, list[Annotation]] = {image_id: [] for image_id in images}
    annotation_counts: Counter[int] = Counter()
    annotation_ids: set[int | str | None] = set()
    for index, raw_entry in enumerate(raw_entries):
        with locate_errors(f"{path}, annotations[{index}]"):
            entry = AnnotationEntry.model_validate(raw_entry)
            raw_entries[index] = None
            if strict and entry.id is not None and entry.id in annotation_ids:
                raise ValueError(f"duplicate id {entry.id}")
            if entry.image_id not in images:
                raise ValueError(f"no image has the id {entry.image_id}")
            if entry.category_id not in category_names:
                raise ValueError(f"no category has the id {entry.category_id}")
            if not strict and not entry.bbox and not entry.segmentation:
                continue
            image = images[entry.image_id]
            if not image.size:
                raise ValueError(f"image {image.id} must have a width and a height")
            annotations[image.id].append(entry.build_annotation(category_names[entry.category_id], image.size))
        annotation_ids.add(entry.id)
        annotation_counts[entry.category_id] += 1
    return annotations, annotation_counts


def _select_category_ids(category_names: Mapping[int, str], annotation_counts: Counter[int]) -> dict[str, int]:
    """Return {name: id}. Of several ids with the same normalized name, the one with most annotations is selected."""
    category_ids: dict[str, int] = {}
    for category_id, name in category_names.items():
        if name not in category_ids or annotation_counts[category_id] > annotation_counts[category_ids[name]]:
            category_ids[name] = category_id
    return category_ids


def _build_records(document: CocoDocument, path: Path) -> list[ImageRecord]:
    classes = build_semantic_classes(document.category_ids)
    class_indices = {0: 0} | {
        category_id: classes.index(name) for category_id, name in document.category_names.items() if name in classes
    }
    has_integer_ids = all(isinstance(image_id, int) for image_id in document.images)
    with locate_errors(path):
        image_directory, image_paths = locate_images(document, path)
    records = []
    for position, (image, image_path) in enumerate(zip(document.images.values(), image_paths, strict=True), 1):
        with locate_errors(f"{path}, image {image.id}"):
            require_file(image_path)
            size = image.size or read_image_size(image_path)
            semantic_reader = None
            if image.semantic_file and classes:
                semantic_path = require_file(image_directory / image.semantic_file)
                semantic_reader = partial(read_semantic_map, semantic_path, size, class_indices)
        records.append(
            ImageRecord(
                int(image.id) if has_integer_ids else position,
                image_path,
                size,
                tuple(document.annotations[image.id]),
                read_semantic_map=semantic_reader,
                instances_path=image_directory / image.instances_file if image.instances_file else None,
                inserted_path=image_directory / image.inserted_file if image.inserted_file else None,
                unlabelled_categories=find_unlabelled_categories(
                    document.category_ids,
                    image.labelled_categories,
                    image.real_objects_labelled,
                    image.unlabelled_categories,
                ),
            )
        )
    return records


def _check_image_sizes(dataset: Dataset) -> None:
    """Detect images that were resized after labelling, because scoring a results file decodes no image."""
    for record in dataset.images[:: len(dataset.images) // MAX_SIZE_CHECK_COUNT + 1]:
        size = record.size
        with suppress(SitesynthError):  # a command that needs the pixels reports an unreadable image
            size = read_image_size(record.path)
        check_declared_size(record.size, size, record.path, dataset.path)


def _list_image_directories(annotation_path: Path) -> list[Path]:
    """Return the conventional base directories of the file names, in order of precedence."""
    split = annotation_path.stem.removeprefix("instances_").removeprefix("person_keypoints_")
    roots = [annotation_path.parent]
    if annotation_path.absolute().parent.name.lower() == "annotations":
        roots.append(annotation_path.absolute().parent.parent)
    subdirectories = (split, f"images/{split}", "", "images", "data")
    return [annotation_path.parent, *(root / name for name in subdirectories for root in roots)]
