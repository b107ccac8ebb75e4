"""The adapted copy of a dataset: all files of the input, with only the images changed."""

import os
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, JpegImagePlugin

from ...common.arrays import RgbImage
from ...common.cli import create_progress_bar, logger
from ...common.datasets.records import ImageRecord
from ...common.errors import SitesynthError
from ...common.files import check_paths_disjoint, open_atomic, open_atomic_path
from ...common.footage import sample_evenly
from ...common.images import open_image, read_image, write_image
from ...common.run_directory import RunManifest, open_run_directory
from ...common.visualization import build_comparison_sheet
from ..config import ApplyAdapterResult
from ..data.annotated_frames import list_annotation_files, read_coco_image, read_coco_records
from .journal import JOURNAL_FILENAME, Journal, JournalEntry, open_journal
from .preservation_check import restore_erased_instances

if TYPE_CHECKING:
    from .translator import Translator

MANIFEST_FILENAME = "adaptation.json"
CONTACT_SHEET_FILENAME = "adaptation-sheet.png"
SHEET_CROP_COUNT = 10
SHEET_CROP_PADDING_PX = 12
MAX_WRITER_THREADS = 4
READ_BLOCK_BYTES = 2**20


class AdaptedDatasetWriter:
    """Writes the adapted copy of a dataset. The constructor validates the paths and annotations, and writes nothing.

    Writing again completes an interrupted copy, and updates the frames whose annotations have changed in the input.
    Annotation files that were edited in the copy are never overwritten.
    """

    def __init__(self, dataset: Path, output_directory: Path) -> None:
        self._dataset = dataset
        self._output_directory = output_directory
        if (dataset / MANIFEST_FILENAME).exists():
            raise SitesynthError(f"{dataset}: already adapted; specify the dataset that it was made from")
        annotation_files = list_annotation_files(dataset)
        if not annotation_files:
            raise SitesynthError(f"{dataset}: no train.json; the dataset must be the output of generate or augment")
        self._file_names = _list_dataset_files(dataset, output_directory)
        self._records: dict[str, ImageRecord] = {}
        for annotation_file in annotation_files:
            for record in read_coco_records(annotation_file):
                file_name = os.path.relpath(record.path, dataset)
                if file_name not in self._file_names:
                    raise SitesynthError(f"{annotation_file}: the image {record.path} is hidden or outside {dataset}")
                self._records.setdefault(file_name, record)

    def write(self, translator: "Translator", check_preservation: bool = True) -> ApplyAdapterResult:
        if not any(_count_targets(record, translator) for record in self._records.values()):
            categories = " or ".join(translator.categories)
            raise SitesynthError(f"{self._dataset}: no instance mask of a synthetic {categories}")
        manifest = RunManifest(
            self._output_directory / MANIFEST_FILENAME,
            {"adapter": translator.weights_digest, "whole_frame": translator.whole_frame, "guard": check_preservation},
            settings_key="job",
        )
        with (
            open_run_directory(manifest, has_results=(self._output_directory / JOURNAL_FILENAME).exists),
            open_journal(self._output_directory) as journal,
        ):
            self._check_same_input(journal)
            self._write_frames(journal, translator, check_preservation)
            self._copy_other_files(journal)
            entries = [journal.entries[file_name] for file_name in self._records]
            instance_count = sum(entry.instance_count or 0 for entry in entries)
            restored = [
                {"file_name": entry.file_name, "annotation": annotation_id}
                for entry in entries
                for annotation_id in entry.restored_ids
            ]
            counts = {"frames": len(entries), "objects": instance_count, "kept_unadapted": len(restored)}
            manifest.write(counts | {"unadapted": restored})
            sheet_path = self._output_directory / CONTACT_SHEET_FILENAME
            write_image(sheet_path, self._build_contact_sheet(entries, translator))
        return ApplyAdapterResult(self._output_directory, len(entries), instance_count, len(restored), sheet_path)

    def _check_same_input(self, journal: Journal) -> None:
        """Raise SitesynthError if a frame in the output directory was adapted from a different image."""
        for file_name, entry in journal.entries.items():
            if entry.instance_count is None:
                continue
            if file_name not in self._file_names or entry.source_digest != _compute_crc32(self._dataset / file_name):
                raise SitesynthError(
                    f"cannot resume {self._output_directory}: its {file_name} was not adapted from {self._dataset}. "
                    "Choose a new output directory"
                )

    def _write_frames(self, journal: Journal, translator: "Translator", check_preservation: bool) -> None:
        pending_names = [name for name in self._records if not self._is_up_to_date(name, journal, translator)]
        if complete_count := len(self._records) - len(pending_names):
            logger.info("Resuming: %d of %d frames are complete.", complete_count, len(self._records))
        write_frame = partial(self._write_frame, translator=translator, check_preservation=check_preservation)
        # Decoding and encoding take longer than the generator, so several frames are processed concurrently.
        executor = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_WRITER_THREADS))
        try:
            for entry in create_progress_bar(executor.map(write_frame, pending_names), total=len(pending_names)):
                journal.append(entry)
        finally:
            executor.shutdown(cancel_futures=True)

    def _is_up_to_date(self, file_name: str, journal: Journal, translator: "Translator") -> bool:
        """Return whether the frame was already adapted with the annotations that it has now."""
        entry, record = journal.entries.get(file_name), self._records[file_name]
        if entry is None or entry.instance_count is None or not (self._output_directory / file_name).exists():
            return False
        if entry.annotation_digest is None:
            return entry.instance_count == _count_targets(record, translator)
        return entry.annotation_digest == _compute_annotation_digest(record)

    def _write_frame(self, file_name: str, translator: "Translator", check_preservation: bool) -> JournalEntry:
        record, output_path = self._records[file_name], self._output_directory / file_name
        image, instances = read_coco_image(record)
        translated = translator.translate_image(image, instances)
        restored = []
        if check_preservation:
            restored = restore_erased_instances(image, translated, instances, translator.gan_config.blend_radius)
        if np.array_equal(image, translated):
            _copy_file(record.path, output_path)
        else:
            write_image_in_source_format(output_path, translated, record.path)
        return JournalEntry(
            file_name=file_name,
            source_digest=_compute_crc32(record.path),
            instance_count=len(translator.select_targets(instances)),
            restored_ids=tuple(instance.annotation_id for instance in restored),
            annotation_digest=_compute_annotation_digest(record),
        )

    def _copy_other_files(self, journal: Journal) -> None:
        """Copy the files that are not frames. Top-level files go last, so a copy with a COCO file is complete."""
        for file_name in sorted(self._file_names - self._records.keys(), key=lambda name: -len(Path(name).parts)):
            source_path, output_path = self._dataset / file_name, self._output_directory / file_name
            entry = journal.entries.get(file_name)
            source_digest = _compute_crc32(source_path)
            output_digest = _compute_crc32(output_path) if output_path.exists() else None
            is_adapted_frame = entry is not None and entry.instance_count is not None  # no longer in the COCO file
            is_unedited = output_digest in (None, source_digest, entry and entry.source_digest)
            if not is_unedited and not is_adapted_frame:
                logger.warning("%s differs from %s and may have been edited, so it is kept.", output_path, source_path)
                continue
            if output_digest != source_digest:
                _copy_file(source_path, output_path)
            if entry != (new_entry := JournalEntry(file_name=file_name, source_digest=source_digest)):
                journal.append(new_entry)

    def _build_contact_sheet(self, entries: list[JournalEntry], translator: "Translator") -> RgbImage:
        """Show the largest translated instance of evenly spaced frames, before and after translation."""
        crops: dict[str, list[RgbImage]] = {"before": [], "after": []}
        for entry in sample_evenly([entry for entry in entries if entry.instance_count], SHEET_CROP_COUNT):
            image, instances = read_coco_image(self._records[entry.file_name])
            largest_instance = max(translator.select_targets(instances), key=lambda instance: instance.area)
            roi = largest_instance.get_padded_roi(SHEET_CROP_PADDING_PX, image.shape)
            crops["before"].append(image[roi])
            crops["after"].append(read_image(self._output_directory / entry.file_name)[roi])
        return build_comparison_sheet(crops)


def write_image_in_source_format(path: Path, image: RgbImage, source_path: Path) -> None:
    """Write `image` in the format of `source_path`.

    A JPEG keeps its quantization tables and chroma subsampling, so that unchanged pixels lose almost no quality.
    """
    with open_image(source_path) as source:
        options: dict[str, Any] = {"format": source.format, "compress_level": 1, "lossless": True}
        if isinstance(source, JpegImagePlugin.JpegImageFile):
            options |= {"qtables": source.quantization, "subsampling": JpegImagePlugin.get_sampling(source)}
    with open_atomic(path) as file:
        Image.fromarray(image).save(file, **options)


def _list_dataset_files(dataset: Path, output_directory: Path) -> set[str]:
    """Return the relative paths of all files except hidden ones, which are locks and temporary files.

    Symbolic links are followed. SitesynthError is raised if any directory overlaps `output_directory`.
    """
    file_names = set()
    for parent, directory_names, names in os.walk(dataset, followlinks=True):
        check_paths_disjoint(output_directory, Path(parent))
        resolved_parent = Path(parent).resolve()
        directory_names[:] = [
            name
            for name in directory_names
            if not name.startswith(".") and not resolved_parent.is_relative_to((resolved_parent / name).resolve())
        ]  # a link to an ancestor would form a cycle
        file_names |= {os.path.relpath(Path(parent, name), dataset) for name in names if not name.startswith(".")}
    return file_names


def _count_targets(record: ImageRecord, translator: "Translator") -> int:
    return len(translator.select_targets(read_coco_image(record).instances))


def _copy_file(source_path: Path, output_path: Path) -> None:
    with open_atomic_path(output_path) as temporary_path:
        shutil.copyfile(source_path, temporary_path)


def _compute_crc32(path: Path) -> int:
    digest = 0
    with path.open("rb") as file:
        while block := file.read(READ_BLOCK_BYTES):
            digest = zlib.crc32(block, digest)
    return digest


def _compute_annotation_digest(record: ImageRecord) -> int:
    """Return the CRC-32 of the annotation fields that affect the adapted image or its journal entry."""
    fields = [
        (annotation.id, annotation.category, annotation.ignored, annotation.inserted, annotation.mask["counts"])
        for annotation in record.annotations
        if annotation.mask
    ]
    return zlib.crc32(repr(fields).encode())
