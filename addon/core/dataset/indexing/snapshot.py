"""The current content of an index group: its records, with any edits of its index files applied."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pycocotools import mask as mask_utils

from .....common.datasets.boxes import validate_box
from .....common.datasets.masks import compute_mask_box, parse_segmentation
from .....common.datasets.parsing import locate_errors
from .....common.files import compute_file_digest
from .....common.images import MAX_IMAGE_PIXELS, read_image_size
from ..directory import resolve_dataset_path
from ..records import FrameEntries, read_record
from .coco_document import CocoDocument, ImageId
from .coco_writer import read_header_categories, verify_generated_index
from .group import IndexGroup, StoredFrame
from .state import IndexState, infer_indexed_files, read_index_state


@dataclass(frozen=True, slots=True)
class IndexedFrame:
    """A frame of a dataset as the user sees it.

    Attributes:
        root: The dataset directory.
        file_name: The image, relative to `root`.
        index_name: The index file that lists the frame, or that will list it.
        stored: None for an image that was added by hand.
        document: The edited index that has the frame's labels, or None if its record has them.
        image_id: The id of the frame in `document`.
    """

    root: Path
    file_name: str
    index_name: str
    stored: StoredFrame | None
    document: CocoDocument | None = None
    image_id: ImageId = 0

    def read_entries(self) -> FrameEntries:
        """Read the entries. Those of an edited index are validated, and completed with the keys that readers need."""
        record = read_record(self.root / self.stored.record_file) if self.stored else None
        if self.document is None:
            assert record
            return record
        entries = self.document.get_entries(self.image_id)
        image = record.image | entries.image if record else entries.image
        with locate_errors(f"{self.document.path}, image {self.file_name}"):
            image = image | self._get_size_fields(image)
            annotations = [_normalize_annotation(annotation, image, record) for annotation in entries.annotations]
        renderer_revision = record.renderer_revision if record else None
        return replace(entries, image=image, annotations=annotations, renderer_revision=renderer_revision)

    def _get_size_fields(self, image: Mapping[str, Any]) -> dict[str, int]:
        width, height = image.get("width"), image.get("height")
        if width is None or height is None:
            width, height = read_image_size(resolve_dataset_path(self.root, self.file_name))
        is_numeric = isinstance(width, int | float) and isinstance(height, int | float)
        if not (is_numeric and min(width, height) >= 1 and width * height <= MAX_IMAGE_PIXELS):
            raise ValueError(f"width and height must be the size of the image in pixels, got {width!r} and {height!r}")
        return {"width": int(width), "height": int(height)}


@dataclass(frozen=True)
class IndexSnapshot:
    """An index group as it was read.

    Attributes:
        group: The records and the names of the index files.
        state: The stored state, or else one inferred from the files.
        has_stored_state: Whether `state` was stored.
        digests: The SHA-256 digest of each index file that exists.
        documents: The parsed index files by name. Empty if none has edits, in which case none is parsed.
        listed_files: The `file_name` of each image in the index files.
        deleted_files: The `file_name` of each image that was deleted from them by hand.
    """

    group: IndexGroup
    state: IndexState
    has_stored_state: bool
    digests: dict[str, str]
    documents: dict[str, CocoDocument]
    listed_files: set[str]
    deleted_files: set[str]

    @property
    def is_edited(self) -> bool:
        return bool(self.documents)

    def is_pending(self, frame: StoredFrame) -> bool:
        """Return whether `frame` has yet to be added to an index."""
        return frame.file_name not in self.listed_files and frame.file_name not in self.deleted_files

    def list_frames(self) -> list[IndexedFrame]:
        """List the frames that have records, in order of name and including pending ones, and then added images."""
        root, stored_frames = self.group.root, self.group.frames_by_file_name
        frames = [
            IndexedFrame(root, frame.file_name, frame.index_name, frame)
            for frame in self.group.frames
            if not self.is_edited or self.is_pending(frame)
        ]
        for index_name, document in self.documents.items():
            for image_id in document.images:
                file_name = document.get_file_name(image_id)
                stored = stored_frames.get(file_name)
                frames.append(IndexedFrame(root, file_name, index_name, stored, document, image_id))
        return sorted(frames, key=lambda frame: (not frame.stored, frame.stored.name if frame.stored else ""))

    def read_categories(self) -> list[str]:
        """Return the category names of the index files, in order of id."""
        if not self.is_edited:
            names = [name for index in self.digests for name in read_header_categories(self.group.root / index)]
        else:
            categories = [item for document in self.documents.values() for item in document.category_names.items()]
            names = [name for _, name in sorted(categories)]
        return list(dict.fromkeys(names))


def read_index_snapshot(group: IndexGroup) -> IndexSnapshot:
    """Compare the index files of `group` with its state and records, and parse them only if they have edits.

    A deleted index file has no edits: its frames become pending again.

    Raises:
        SitesynthError: If an index file is not valid COCO JSON.
    """
    paths = {name: group.root / name for name in group.descriptions if (group.root / name).exists()}
    with locate_errors(group.root):
        digests = {name: compute_file_digest(path) for name, path in paths.items()}
    stored_state = read_index_state(group)
    files_without_index = {frame.file_name for frame in group.frames if frame.index_name not in paths}
    if stored_state and digests.items() <= stored_state.digests.items():
        listed_files = set(stored_state.indexed_files) - files_without_index if paths else set()
        return IndexSnapshot(group, stored_state, True, digests, {}, listed_files, set())

    documents = {}
    verified_files = _verify_indexes(group, digests)
    if verified_files is None:
        documents = {name: CocoDocument.read(path) for name, path in paths.items()}
    listed_files = verified_files or {
        document.get_file_name(image_id) for document in documents.values() for image_id in document.images
    }
    if stored_state:
        indexed_files = set(stored_state.indexed_files)
    else:
        indexed_files = infer_indexed_files(group, listed_files, is_edited=bool(documents))
    deleted_files = indexed_files - listed_files - files_without_index if paths else set()
    if files_without_index and not documents:  # the other images were added by hand to the deleted index file
        deleted_files.intersection_update(group.frames_by_file_name)
    if deleted_files and not documents:  # whole lines were deleted, and the rest is as it was written
        documents = {name: CocoDocument.read(path) for name, path in paths.items()}
    state = stored_state or IndexState(
        split=group.split, digests={} if documents else digests, indexed_files=sorted(listed_files | deleted_files)
    )
    return IndexSnapshot(group, state, stored_state is not None, digests, documents, listed_files, deleted_files)


def _verify_indexes(group: IndexGroup, digests: Mapping[str, str]) -> set[str] | None:
    """Return the file names of the images in all index files, or None if any file differs from the records."""
    listed_files: set[str] = set()
    for name, digest in digests.items():
        if (file_names := verify_generated_index(group, name, digest)) is None:
            return None
        listed_files.update(file_names)
    return listed_files


def _normalize_annotation(
    annotation: dict[str, Any], image: Mapping[str, Any], record: FrameEntries | None
) -> dict[str, Any]:
    """Return an edited annotation with a valid `bbox` and `iscrowd`, and a compressed RLE if it has a mask."""
    annotation = annotation | {"iscrowd": int(bool(annotation.get("iscrowd")))}
    try:
        rle = parse_segmentation(annotation.get("segmentation"), (image["width"], image["height"]))
        if rle and mask_utils.area(rle):
            annotation["segmentation"] = rle
            annotation["bbox"] = annotation.get("bbox") or list(compute_mask_box(rle))
        else:
            annotation.pop("segmentation", None)
        validate_box(*annotation["bbox"])
    except (KeyError, TypeError, AttributeError) as error:
        message = "bbox must be [x, y, width, height], and segmentation polygons or an RLE"
        raise ValueError(f"annotation {annotation.get('id')!r}: {message}") from error
    if record and _has_stale_amodal_box(annotation, record):
        del annotation["full_bbox"]
    return annotation


def _has_stale_amodal_box(annotation: Mapping[str, Any], record: FrameEntries) -> bool:
    """Return whether `bbox` was edited and `full_bbox` was not. The KITTI export would then ignore the edit."""
    if "full_bbox" not in annotation:
        return False
    original_boxes = [
        entry["bbox"] for entry in record.annotations if entry.get("full_bbox") == annotation["full_bbox"]
    ]
    return bool(original_boxes) and annotation["bbox"] not in original_boxes
