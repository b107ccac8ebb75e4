"""Conversion of COCO and Cityscapes records to frames with instance masks."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ...common.arrays import RgbImage
from ...common.datasets.cityscapes import read_cityscapes_split, read_instance_annotations
from ...common.datasets.coco import read_coco_file
from ...common.datasets.masks import decode_mask
from ...common.datasets.pixels import read_record_image
from ...common.datasets.records import Annotation, ImageRecord
from ...common.files import list_files
from ...common.images import check_image_size, read_image_size
from .grabcut import fill_box, segment_box
from .instances import AnnotatedImage, DomainName, Frame, Instance, check_frame_size

STANDARD_SPLITS = frozenset({"train", "val", "valid", "test"})


def list_annotation_files(directory: Path) -> list[Path]:
    """List the COCO files of the standard splits, and of any other split that `augment` wrote to `directory`."""
    if not directory.is_dir():
        return []
    splits = STANDARD_SPLITS | {path.name.lower() for path in (directory / "frames").glob("*/")}
    paths = list_files(directory, {".json"}, natural_order=False)
    return [path for path in paths if path.stem.lower().removesuffix("-inserted-only") in splits]


def read_coco_records(path: Path) -> Sequence[ImageRecord]:
    """Read a COCO file, and check the size of each instance map from its header."""
    records = read_coco_file(path, strict=False).images
    for record in records:
        for map_path in (record.instances_path, record.inserted_path):
            if map_path:
                check_image_size(read_image_size(map_path), record.size, map_path)
    return records


def read_coco_frames(path: Path, segment_boxes: bool = False) -> list[Frame]:
    """Read a COCO file. See `read_coco_image` for `segment_boxes`."""
    return [Frame(record.path, partial(read_coco_image, record, segment_boxes)) for record in read_coco_records(path)]


def read_coco_image(record: ImageRecord, segment_boxes: bool = False) -> AnnotatedImage:
    """Decode the image and masks of `record`.

    Args:
        record: A record of `read_coco_records`.
        segment_boxes: Estimate a mask for each annotation that has only a box. If false, those are omitted.
    """
    image = _read_image(record)
    instances = []
    for annotation in record.annotations:
        if annotation.mask:
            mask = decode_mask(annotation.mask)
        elif segment_boxes:
            mask = fill_box(annotation.box, image.shape) if annotation.ignored else segment_box(image, annotation.box)
        else:
            continue
        if mask.any():
            domains = _infer_domains(annotation)
            instances.append(Instance.from_frame_mask(annotation.category, mask, domains, annotation.id or 0))
    return AnnotatedImage(image, instances)


def _infer_domains(annotation: Annotation) -> tuple[DomainName, ...]:
    """Return the domains that the object may belong to. Only `augment` records whether an object is real."""
    # `generate` marks a rendered object that is too small to label as a crowd, but it still has to be adapted.
    is_rendered_crowd = annotation.ignored and annotation.inserted is None and bool(annotation.instance_id)
    if annotation.inserted or is_rendered_crowd:
        return ("synthetic",)
    if annotation.ignored:
        return ()
    if annotation.inserted is False or annotation.mask is None:
        return ("real",)
    return ("synthetic", "real")


def read_cityscapes_frames(root: Path, split: str = "train") -> list[Frame]:
    """Read the frames of a Cityscapes split. All instances are real, and groups are ignore regions."""
    records = read_cityscapes_split(root, split).images
    return [Frame(record.path, partial(_read_cityscapes_image, record)) for record in records]


def _read_cityscapes_image(record: ImageRecord) -> AnnotatedImage:
    assert record.instances_path is not None
    image = _read_image(record)
    instances = []
    # `record.annotations` would cache the masks of every frame for the whole run.
    for annotation in read_instance_annotations(record.instances_path, record.size):
        assert annotation.mask is not None
        mask = decode_mask(annotation.mask)
        domains: tuple[DomainName, ...] = () if annotation.ignored else ("real",)
        instances.append(Instance.from_frame_mask(annotation.category, mask, domains, annotation.id or 0))
    return AnnotatedImage(image, instances)


def _read_image(record: ImageRecord) -> RgbImage:
    check_frame_size(read_image_size(record.path), record.path)
    return read_record_image(record)
