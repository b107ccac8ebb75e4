"""The operator that lifts 2D detections to 3D objects."""

from typing import Any, ClassVar

from bpy import props

from .. import actions, startup
from ..actions.steps import Steps
from .base import FileOperator, create_file_filter_property

_SCORE_DECIMALS = 6
"""Rounding removes the float32 noise of the property, so that a score equal to the threshold passes."""


def _search_images(operator: Any, context: Any, query: str) -> list[tuple[str, str]]:
    if not startup.is_loaded():
        return []
    return actions.lifting.search_images(_build_source(operator, operator.filepath), query, operator.min_score)


def _build_source(operator: Any, filepath: str) -> Any:
    id_scheme = None if operator.category_ids == "NAMES" else operator.category_ids.lower()
    return actions.lifting.DetectionSource(filepath, operator.split.strip() or None, id_scheme)


class LiftDetectionsOperator(FileOperator):
    """Place the detections of one image on the ground as pinned objects, replacing those of an earlier import"""

    bl_idname = "sitesynth.lift"
    bl_label = "Import Detections as 3D Objects"
    bl_options: ClassVar[set[str]] = {"REGISTER", "UNDO"}
    filter_glob: create_file_filter_property("*.json;*.jsonl;*.yaml;*.yml;*.xml;*.txt")
    image: props.StringProperty(
        name="Image",
        description="Select the image by ID or file name. If empty, that with the most detections is used",
        options={"SKIP_SAVE"},
        search=_search_images,
    )
    min_score: props.FloatProperty(
        name="Confidence Threshold", description="Skip detections with a lower score", default=0.5, min=0, soft_max=1
    )
    split: props.StringProperty(
        name="Split",
        description="Select the split of a dataset. If empty, val is used, or else test",
        options={"SKIP_SAVE"},
    )
    category_ids: props.EnumProperty(
        name="Category IDs",
        description="Select the meaning of the category IDs of detections that have no category name",
        items=(
            ("NAMES", "Require Names", "Refuse detections that have no category name"),
            ("COCO", "COCO", "Read 1 as a person, and 3 as a car"),
            ("SITESYNTH", "Sitesynth", "Read 1 as a car, and 2 as a person"),
        ),
        options={"SKIP_SAVE"},
    )

    def draw(self, context: Any) -> None:
        for name in ("split", "category_ids", "image", "min_score"):
            self.layout.prop(self, name)

    def run_action(self, context: Any) -> Steps[str]:
        min_score = round(self.min_score, _SCORE_DECIMALS)
        source = _build_source(self, self.require_filepath())
        return actions.lifting.lift_detections(context.scene, source, self.image.strip(), min_score)


CLASSES = (LiftDetectionsOperator,)
