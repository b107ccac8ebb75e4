"""Changes to edited index files that leave their existing entries and ids as they are."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .....common.cli import logger
from ..records import FrameEntries, read_record
from .coco_document import CocoDocument, ImageId
from .coco_writer import build_header
from .group import StoredFrame
from .snapshot import IndexedFrame, IndexSnapshot

_ID_KEYS = ("id", "image_id", "category_id")


@dataclass(frozen=True)
class ImportedFrame:
    """A frame of an edited input of `merge`. `file_name` and the entries refer to the files of the output."""

    file_name: str
    index_name: str
    read_entries: Callable[[], FrameEntries]


@dataclass
class ImportedEdits:
    """The frames of the edited inputs of `merge`, and the `file_name` of each image that was deleted from them."""

    frames: list[ImportedFrame] = field(default_factory=list)
    deleted_files: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.frames or self.deleted_files)


class IndexEditor:
    """The parsed index files of a group, to which frames are added in memory.

    Attributes:
        documents: By file name, with an empty document for each file that does not exist.
        deleted_files: The `file_name` of each image that must stay out of the indexes.
    """

    def __init__(self, snapshot: IndexSnapshot, categories: Sequence[str]) -> None:
        self._group = group = snapshot.group
        self.deleted_files = set(snapshot.deleted_files)
        self.documents: dict[str, CocoDocument] = {}
        for name, description in group.descriptions.items():
            if name in snapshot.digests:
                self.documents[name] = snapshot.documents.get(name) or CocoDocument.read(group.root / name)
            else:
                header = build_header(description, group.select_category_ids(categories))
                self.documents[name] = CocoDocument(group.root / name, header, is_modified=not group.is_augmented)

        documents = self.documents.values()
        self._locations = {
            document.get_file_name(image_id): (name, image_id)
            for name, document in self.documents.items()
            for image_id in document.images
        }
        self._used_image_ids = {key for document in documents for key in (*document.images, *document.annotations)}
        # A generated frame has its index plus 1 as its id, so other images are numbered after all of those.
        reserved_ids = [] if group.is_augmented else [int(frame.name) + 1 for frame in group.frames[-1:]]
        integer_ids = [image_id for image_id in self._used_image_ids if isinstance(image_id, int)]
        self._image_ids = itertools.count(max([0, *reserved_ids, *integer_ids]) + 1)
        self._annotation_ids = itertools.count(max(document.compute_max_annotation_id() for document in documents) + 1)

    @property
    def listed_files(self) -> set[str]:
        return set(self._locations)

    def add_pending_frames(self) -> None:
        """Add the complete frames that are neither listed nor deleted, from their records."""
        for frame in self._group.complete_frames:
            if frame.file_name not in self._locations and frame.file_name not in self.deleted_files:
                self._add_frame(frame.index_name, self._read_record(frame))

    def import_edits(self, edits: ImportedEdits) -> None:
        """Apply the edits of other datasets, except to frames that were edited in this one."""
        for file_name in sorted(edits.deleted_files):
            if file_name in self._locations:
                if not self._is_unedited(file_name):
                    self._log_conflict(file_name)
                    continue
                self._remove_frame(file_name)
            self.deleted_files.add(file_name)
        for frame in edits.frames:
            if frame.file_name not in self.deleted_files:
                self._import_frame(frame)

    def _import_frame(self, frame: ImportedFrame) -> None:
        entries = frame.read_entries()
        if frame.file_name in self._locations:
            labels = (frame.index_name, _strip_ids(entries))
            if labels in (self._get_current_labels(frame.file_name), self._read_original_labels(frame.file_name)):
                return
            if not self._is_unedited(frame.file_name):
                self._log_conflict(frame.file_name)
                return
            self._remove_frame(frame.file_name)
        self._add_frame(frame.index_name, entries)

    def _add_frame(self, index_name: str, entries: FrameEntries) -> None:
        document, file_name = self.documents[index_name], entries.image["file_name"]
        image_id = self._allocate_image_id(self._group.frames_by_file_name.get(file_name))
        annotations = []
        for annotation in entries.annotations:
            ids = {"id": next(self._annotation_ids), "image_id": image_id}
            category_id = self._resolve_category_id(document, entries.get_category(annotation))
            annotations.append(ids | annotation | ids | {"category_id": category_id})  # the ids are the first keys
        document.add_image({"id": image_id} | entries.image | {"id": image_id}, annotations)
        self._locations[file_name] = (index_name, image_id)

    def _remove_frame(self, file_name: str) -> None:
        index_name, image_id = self._locations.pop(file_name)
        self.documents[index_name].remove_image(image_id)
        self._used_image_ids.discard(image_id)

    def _allocate_image_id(self, frame: StoredFrame | None) -> ImageId:
        image_id = int(frame.name) + 1 if frame and not self._group.is_augmented else None
        if image_id is None or image_id in self._used_image_ids:
            image_id = next(self._image_ids)
        self._used_image_ids.add(image_id)
        return image_id

    def _resolve_category_id(self, document: CocoDocument, name: str) -> int:
        """Return the id of a category in `document`, whose categories may have been renamed or renumbered."""
        ids_by_name = {value: key for key, value in document.category_names.items()}
        if name in ids_by_name:
            return ids_by_name[name]
        record_ids = self._group.category_ids
        record_id = record_ids.get(name)
        if record_id in document.category_names and document.category_names[record_id] not in record_ids:
            return record_id  # the category was renamed

        all_categories = [item for other in self.documents.values() for item in other.category_names.items()]
        candidate_ids = [category_id for category_id, other_name in all_categories if other_name == name]
        if record_id:
            candidate_ids.append(record_id)
        candidate_ids.append(max([*record_ids.values(), *(category_id for category_id, _ in all_categories)]) + 1)
        category_id = next(candidate for candidate in candidate_ids if candidate not in document.category_names)
        document.add_category(name, category_id)
        return category_id

    def _is_unedited(self, file_name: str) -> bool:
        return self._get_current_labels(file_name) == self._read_original_labels(file_name)

    def _get_current_labels(self, file_name: str) -> tuple[str, list[dict[str, Any]]]:
        index_name, image_id = self._locations[file_name]
        stored = self._group.frames_by_file_name.get(file_name)
        frame = IndexedFrame(self._group.root, file_name, index_name, stored, self.documents[index_name], image_id)
        return index_name, _strip_ids(frame.read_entries())

    def _read_original_labels(self, file_name: str) -> tuple[str, list[dict[str, Any]]] | None:
        frame = self._group.frames_by_file_name.get(file_name)
        return (frame.index_name, _strip_ids(self._read_record(frame))) if frame else None

    def _read_record(self, frame: StoredFrame) -> FrameEntries:
        return read_record(self._group.root / frame.record_file)

    def _log_conflict(self, file_name: str) -> None:
        index_path = self._group.root / self._locations[file_name][0]
        logger.warning("%s: kept the edited labels of %s, which differ from those of an input", index_path, file_name)


def _strip_ids(entries: FrameEntries) -> list[dict[str, Any]]:
    """Return the entries in a form that can be compared between index files."""

    def remove_id_keys(entry: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in entry.items() if key not in _ID_KEYS}

    annotations = [remove_id_keys(entry) | {"category": entries.get_category(entry)} for entry in entries.annotations]
    return [remove_id_keys(entries.image), *annotations]
