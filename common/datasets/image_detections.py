"""Detections grouped by image, read from a results file or from the annotations of a dataset."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import SitesynthError, format_unknown_name
from .box_conventions import BoxConvention, check_boxes
from .coco import CocoDocument, locate_images, parse_coco_document
from .parsing import MIB, locate_errors, read_filtered_json
from .reader import read_dataset
from .records import Annotation, Dataset, Detection, group_by_image_id
from .result_categories import get_category_names, resolve_category
from .result_entries import RESULT_KEYS, ImageResults, is_json_lines_file, iter_json_lines_results, parse_coco_results
from .results import read_results
from .splits import SplitSelector

MAX_FILE_BYTES = 200 * MIB
"""Of a JSON file, which is parsed whole."""
MAX_SUGGESTED_NAMES = 2000


@dataclass
class ImageDetections:
    """The detections of one image.

    Attributes:
        id: The `image_id` in the file, as text.
        path: The image or video, if the file names it. It may not exist.
        frame_index: The zero-based index of the frame if `path` is a video.
        size: (width, height) in pixels, if the file gives it.
        detections: Their `image_id` has no meaning.
    """

    id: str
    path: Path | None
    frame_index: int | None
    size: tuple[int, int] | None
    detections: list[Detection] = field(default_factory=list)

    def __str__(self) -> str:
        details = [self.path.name] if self.path else []
        if self.frame_index is not None:
            details.append(f"frame {self.frame_index}")
        return f"image {self.id} ({', '.join(details)})" if details else f"image {self.id}"

    def get_detections_above(self, min_score: float) -> list[Detection]:
        """Return the detections with score >= `min_score`, by descending score."""
        detections = [detection for detection in self.detections if detection.score >= min_score]
        return sorted(detections, key=lambda detection: -detection.score)


def iter_image_detections(
    path: Path, *, dataset_path: Path | None = None, split: str | None = None, id_scheme: str | None = None
) -> Iterator[ImageDetections]:
    """Yield the images that have detections, or annotations that are not ignored.

    Args:
        path: A results file, or a dataset of any format. The images of a JSON or JSON Lines file need not exist.
        dataset_path: The dataset that the results are for, which supplies category names, image files and sizes.
        split: The split of `dataset_path`, or else of `path`.
        id_scheme: One of CATEGORY_ID_SCHEMES, for results without category names.
    """
    if not path.exists():
        raise SitesynthError(f"{path}: no such file")
    if dataset_path:
        dataset = read_dataset(dataset_path, split)
        images = _convert_results(read_results(path, dataset, id_scheme), dataset)
    elif is_json_lines_file(path) or path.suffix.lower() == ".json":
        SplitSelector(split, "val").check_unsplit(path)
        images = _iter_json_images(path, get_category_names(id_scheme, None) if id_scheme else {})
    else:
        images = _convert_dataset(read_dataset(path, split))

    has_detections = False
    for image in images:
        if image.detections:
            has_detections = True
            yield image
    if not has_detections:
        raise SitesynthError(f"{path}: the file has no detections")


def select_image_detections(images: Iterable[ImageDetections], name: str, min_score: float) -> ImageDetections:
    """Return the image whose id, or else file name, is `name`. `images` is traversed once, and is not stored.

    If `name` is empty, return the first image with the most detections of score >= `min_score`.
    """
    if not name:
        return max(images, key=lambda image: len(image.get_detections_above(min_score)))
    first_match = None
    match_count = 0
    known_names: list[str] = []
    for image in images:
        if image.id == name:
            return image
        if image.path and _has_file_name(image.path, name):
            first_match = first_match or image
            match_count += 1
        if len(known_names) < MAX_SUGGESTED_NAMES:
            known_names += [image.id, image.path.name] if image.path else [image.id]
    if not first_match:
        message = format_unknown_name("image", name, known_names)
        raise SitesynthError(f"{message}. Images without detections cannot be selected")
    if match_count > 1:
        raise SitesynthError(f"{match_count} images are named '{name}'; specify an id, such as {first_match.id}")
    return first_match


def _has_file_name(path: Path, name: str) -> bool:
    """Return whether `name` is the stem of `path`, or its last components."""
    components = Path(name).parts
    return path.stem == name or path.parts[-len(components) :] == components


def _iter_json_images(path: Path, category_names: Mapping[int, str]) -> Iterator[ImageDetections]:
    if is_json_lines_file(path):
        for results in iter_json_lines_results(path):
            yield _convert_entries(results, category_names, path)
        return
    content = read_filtered_json(path, RESULT_KEYS, MAX_FILE_BYTES)
    if not isinstance(content, list):
        yield from _convert_coco_document(parse_coco_document(content, path, strict=False), path)
        return
    images = [_convert_entries(results, category_names, path) for results in parse_coco_results(content, path)]
    boxes = [detection.box for image in images if image.size for detection in image.detections]
    image_sizes = [image.size for image in images if image.size for _ in image.detections]
    check_boxes(boxes, image_sizes, BoxConvention.TOP_LEFT, path)
    yield from images


def _convert_entries(results: ImageResults, category_names: Mapping[int, str], path: Path) -> ImageDetections:
    reference = results.reference
    image_id = reference.file_name if reference.image_id is None else reference.image_id
    image_path = path.absolute().parent / reference.path if reference.path else None
    image = ImageDetections(str(image_id), image_path, reference.frame_index, reference.image_size)
    for number, entry in results.entries.items():
        with locate_errors(f"{results.entry_location} {number}"):
            image.detections.append(entry.build_detection(0, resolve_category(entry, category_names), None))
    return image


def _convert_coco_document(document: CocoDocument, path: Path) -> Iterator[ImageDetections]:
    with locate_errors(path):
        _, image_paths = locate_images(document, path.absolute())
    for image, image_path in zip(document.images.values(), image_paths, strict=True):
        detections = _convert_annotations(document.annotations[image.id])
        yield ImageDetections(str(image.id), image_path, None, image.size, detections)


def _convert_dataset(dataset: Dataset) -> Iterator[ImageDetections]:
    for image in dataset.images:
        detections = _convert_annotations(image.annotations)
        yield ImageDetections(str(image.id), image.path.absolute(), image.frame_index, image.size, detections)


def _convert_results(detections: Sequence[Detection], dataset: Dataset) -> Iterator[ImageDetections]:
    detections_by_image = group_by_image_id(detections)
    for image in dataset.images:
        image_detections = detections_by_image[image.id]
        yield ImageDetections(str(image.id), image.path.absolute(), image.frame_index, image.size, image_detections)


def _convert_annotations(annotations: Iterable[Annotation]) -> list[Detection]:
    return [
        Detection(0, item.category, item.box, 1 if item.score is None else item.score, yaw=item.yaw)
        for item in annotations
        if not item.ignored
    ]
