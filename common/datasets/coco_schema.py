"""Schemas of the entries of COCO dataset files. Other keys are ignored."""

from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from .boxes import rotate_box, validate_box
from .masks import compute_mask_box, parse_segmentation
from .records import Annotation, Box, Rle

MAX_IMAGE_SIDE_PX = 2**15

CategoryName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
ImageId = Annotated[int | str, Field(union_mode="left_to_right")]
"""A string of digits is converted to an integer."""
Segmentation: TypeAlias = list[list[float]] | dict[str, Any]


def parse_geometry(
    bbox: list[float] | None, segmentation: Segmentation | None, image_size: tuple[int, int]
) -> tuple[Box, Rle | None]:
    """Return the validated box and mask of an entry. Without `bbox`, the box is that of the mask."""
    mask = parse_segmentation(segmentation, image_size)
    if mask and not bbox:
        return compute_mask_box(mask), mask
    if not bbox or len(bbox) != 4:
        raise ValueError(f"bbox must be four numbers (left, top, width, height), got {len(bbox or ())}")
    return validate_box(*bbox), mask


def wrap_yaw(yaw_view: float | None) -> float | None:
    """Return the equal angle in [0, 360) degrees."""
    return None if yaw_view is None else yaw_view % 360


class CocoEntry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class CategoryEntry(CocoEntry):
    id: int
    name: CategoryName
    supercategory: Any = None


class ImageEntry(CocoEntry):
    id: ImageId
    file_name: str
    # Label Studio writes a null size for an image without annotations.
    width: int | None = Field(gt=0, le=MAX_IMAGE_SIDE_PX)
    height: int | None = Field(gt=0, le=MAX_IMAGE_SIDE_PX)
    semantic_file: str | None = None
    instances_file: str | None = None
    inserted_file: str | None = None
    labelled_categories: list[str] | None = None
    unlabelled_categories: tuple[str, ...] = ()
    real_objects_labelled: bool | None = None

    @property
    def size(self) -> tuple[int, int] | None:
        return (self.width, self.height) if self.width and self.height else None


class CvatAttributes(CocoEntry):
    """The `attributes` of an annotation. CVAT writes `occluded` for every shape."""

    occluded: Any = None
    rotation: float | None = None
    """Degrees about the centre of `bbox`."""
    ignored: bool | None = None


_NO_ATTRIBUTES = CvatAttributes()


def _filter_json_object(value: Any) -> Any:
    return value if isinstance(value, dict) else None


class AnnotationEntry(CocoEntry):
    id: int | str | None = None
    image_id: ImageId
    category_id: int
    bbox: list[float] | None = None
    segmentation: Segmentation | None = None
    yaw_view: float | None = None
    iscrowd: bool | None = None
    ignore: bool | None = None
    # Other tools use these key names for values of other types, which are ignored.
    attributes: Annotated[CvatAttributes | None, BeforeValidator(_filter_json_object)] = None
    instance_id: Any = None
    inserted: Any = None
    score: Any = None

    @property
    def is_ignored(self) -> bool:
        attributes = self.attributes or _NO_ATTRIBUTES
        # In CVAT's exports, iscrowd only means that the shape is a brush mask or an ellipse.
        is_cvat_mask = attributes.occluded is not None and isinstance(self.segmentation, dict)
        return bool((self.iscrowd and not is_cvat_mask) or self.ignore or attributes.ignored)

    def build_annotation(self, category: str, image_size: tuple[int, int]) -> Annotation:
        box, mask = parse_geometry(self.bbox, self.segmentation, image_size)
        if self.attributes and not mask:  # the box of a mask, such as a rotated ellipse, is axis-aligned already
            box = rotate_box(box, self.attributes.rotation or 0)
        return Annotation(
            category,
            box,
            ignored=self.is_ignored,
            mask=mask,
            yaw=wrap_yaw(self.yaw_view),
            id=self.id,
            instance_id=self.instance_id if isinstance(self.instance_id, int) else None,
            inserted=bool(self.inserted) if isinstance(self.inserted, int) else None,
            score=self.score if isinstance(self.score, int | float) else None,
        )


COCO_KEYS = {"images", "annotations", "categories", "size", "counts"}.union(
    *(schema.model_fields for schema in (CategoryEntry, ImageEntry, CvatAttributes, AnnotationEntry))
)
"""Every key that is read, at any depth."""
