"""The result of inserting objects into a frame."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ....common.arrays import Array, DepthMap, IdMap, Points3D, RgbImage
from ....common.categories import CATEGORY_IDS
from ..dataset.annotations import Annotation
from ..site.frame_spec import Instance, PlacementCount


@dataclass(frozen=True)
class InsertedObject:
    """A visible inserted instance, with its (3,) length, width and height in metres and its COCO annotation."""

    instance: Instance
    size: Array
    annotation: Annotation

    @property
    def category(self) -> str:
        return str(self.instance.category)


@dataclass(frozen=True)
class InsertionResult:
    """An augmented image with the ground truth of its inserted objects.

    Attributes:
        image: The augmented image.
        instance_id_map: The uint8 id of the visible inserted instance at each pixel, or 0.
        depth: The depth of those instances, and infinity elsewhere.
        objects: The visible objects, in the order of their ids.
        placement_counts: The requested and placed counts of each category.
        raycast_inserted_objects: Maps a (3,) origin and (N, 3) rays to the (N,) distances to the nearest of `objects`,
            in units of the rays' lengths. A miss is infinity.
        category_ids: Those of the dataset: all built-in categories, and the custom ones.
    """

    image: RgbImage
    instance_id_map: IdMap
    depth: DepthMap
    objects: list[InsertedObject]
    placement_counts: tuple[PlacementCount, ...]
    raycast_inserted_objects: Callable[[Array, Points3D], Array]
    category_ids: Mapping[str, int] = field(default_factory=lambda: CATEGORY_IDS)
