"""Reading of the file that `--labels` names. Unlike a dataset, a labelling tool's export may lack its images."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from .....common.datasets.coco import locate_images, parse_coco_document
from .....common.datasets.listing import glob_files
from .....common.datasets.parsing import MIB, locate_errors
from .....common.datasets.partial_labels import find_unlabelled_categories
from .....common.datasets.reader import read_dataset
from .....common.datasets.records import ImageRecord
from .....common.datasets.xml_files import has_tag_near_start
from .....common.errors import SitesynthError, prefix_errors
from .....common.files import read_json
from .cvat import CVAT_ROOT_TAG, read_cvat_export
from .label_studio import UNKNOWN_IMAGE_SIZE, parse_label_studio_export

MAX_EXTRACTED_BYTES = 16_384 * MIB
EXPORT_FILE_PATTERNS = ("annotations/instances_*", "annotations.*", "result.*", "result_coco.*")
"""Where CVAT and Label Studio put the labels in an exported directory."""
MACOS_METADATA_DIRECTORY_NAME = "__MACOSX"


class ReviewEvidence(Enum):
    """What a file says about which of its images a person has reviewed."""

    NONE = auto()
    """It lists every image, with its pre-labels if nobody changed them, as CVAT does."""
    HAS_ANNOTATIONS = auto()
    """Only reviewed images have annotations, as in Label Studio's COCO and YOLO exports."""
    IS_LISTED = auto()
    """It lists only reviewed images."""


@dataclass(frozen=True)
class LabelFile:
    """Labelled images, whose files may not exist.

    Attributes:
        categories: The normalized names that the annotator could choose from. Empty if the format has no such list.
    """

    records: Sequence[ImageRecord]
    categories: Collection[str]
    review_evidence: ReviewEvidence = ReviewEvidence.NONE


@contextmanager
def open_label_file(path: Path) -> Iterator[LabelFile]:
    """Read an export of CVAT or Label Studio, or any dataset. The images of a ZIP file exist only within the block."""
    if path.suffix.lower() != ".zip" or path.is_dir():
        yield _read_label_file(path)
        return
    with TemporaryDirectory(prefix="sitesynth-") as temporary_directory:
        try:
            yield _read_label_file(_extract_archive(path, Path(temporary_directory)))
        except SitesynthError as error:
            raise SitesynthError(str(error).replace(temporary_directory, str(path))) from error


def _extract_archive(path: Path, directory: Path) -> Path:
    """Return `directory`, or its only subdirectory if the archive has nothing else."""
    # RuntimeError is that of an encrypted archive or an unsupported compression method.
    with prefix_errors(path, OSError, BadZipFile, RuntimeError), ZipFile(path) as archive:
        if (byte_count := sum(member.file_size for member in archive.infolist())) > MAX_EXTRACTED_BYTES:
            raise SitesynthError(
                f"the content exceeds {MAX_EXTRACTED_BYTES // MIB:,} MiB, with {byte_count:,} bytes; extract it first"
            )
        archive.extractall(directory)
    children = [child for child in directory.iterdir() if child.name != MACOS_METADATA_DIRECTORY_NAME]
    is_wrapped = len(children) == 1 and children[0].is_dir() and children[0].name.lower() != "annotations"
    return children[0] if is_wrapped else directory


def _read_label_file(path: Path) -> LabelFile:
    export_paths = [item for pattern in EXPORT_FILE_PATTERNS for item in glob_files(path, {".json", ".xml"}, pattern)]
    file_path = export_paths[0] if len(export_paths) == 1 else path
    if file_path.is_file() and file_path.suffix.lower() == ".json":
        return _read_json_export(file_path)
    if file_path.is_file() and file_path.suffix.lower() == ".xml" and has_tag_near_start(file_path, CVAT_ROOT_TAG):
        return LabelFile(*read_cvat_export(file_path))
    dataset = read_dataset(path, default_split="train")
    is_label_studio = (path / "notes.json").is_file()
    evidence = ReviewEvidence.HAS_ANNOTATIONS if is_label_studio else ReviewEvidence.NONE
    return LabelFile(dataset.images, dataset.category_ids, evidence)


def _read_json_export(path: Path) -> LabelFile:
    content = read_json(path)
    if isinstance(content, list):
        return LabelFile(parse_label_studio_export(content, path), (), ReviewEvidence.IS_LISTED)
    document = parse_coco_document(content, path)
    with locate_errors(path):
        _, image_paths = locate_images(document, path)
    records = [
        ImageRecord(
            image_id,
            image_path,
            image.size or UNKNOWN_IMAGE_SIZE,
            document.annotations[image.id],
            unlabelled_categories=find_unlabelled_categories(
                document.category_ids,
                image.labelled_categories,
                image.real_objects_labelled,
                image.unlabelled_categories,
            ),
        )
        for image_id, (image, image_path) in enumerate(zip(document.images.values(), image_paths, strict=True), 1)
    ]
    info = content.get("info")
    is_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
    evidence = ReviewEvidence.HAS_ANNOTATIONS if is_label_studio else ReviewEvidence.NONE
    return LabelFile(records, document.category_ids, evidence)
