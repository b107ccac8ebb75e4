"""The panel of step 5: populations, imported models and pinned objects."""

from contextlib import suppress
from typing import Any

from ....common.errors import SitesynthError
from ...blender.viewport import objects
from ...core.editor.choice_labels import get_choice_label
from ...core.editor.document import get_value
from ...core.editor.partial_scene import PartialScene
from .. import thumbnails
from ..formatting import format_count
from .base import PRIMARY_BUTTON_SCALE, draw_message
from .entry_list import draw_entry_list
from .widgets import StepPanel, draw_button, draw_subpanel

_MAX_LISTED_MODELS = 6
"""Per `[[models]]` entry, which may be a directory."""
# Thumbnail sizes are in the height of a button.
_SUMMARY_THUMBNAIL_SCALE = 3
_PICKER_THUMBNAIL_SCALE = 5
_PICKER_POPUP_HEIGHT = 22
_PICKER_POPUP_COLUMN_COUNT = 8
"""Fixed by Blender."""


class PopulatePanel(StepPanel):
    bl_idname = "SITESYNTH_PT_populate"
    bl_label = "5  Populate"
    step = "populate"
    required_step = "layout"

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        scene = context.scene
        draw_entry_list(layout, scene, "populations", add_operator="add_population")
        row = layout.row(align=True)
        row.scale_y = PRIMARY_BUTTON_SCALE
        draw_button(row, "spawn", icon="OUTLINER_OB_GROUP_INSTANCE")
        draw_button(row, "clear", icon="TRASH")
        if body := draw_subpanel(layout, "Custom Models", is_closed=False):
            _draw_model_sources(body, scene, partial_scene)
        if body := draw_subpanel(layout, "Pinned Objects"):
            _draw_pinning_controls(body, context, partial_scene)
        _draw_pinned_status(layout, scene)


def _draw_model_sources(layout: Any, scene: Any, partial_scene: PartialScene) -> None:
    row = layout.row(align=True)
    draw_button(row, "import_models")
    draw_button(row, "use_collection")
    if key_path := draw_entry_list(layout, scene, "models"):
        with suppress(SitesynthError):  # the panel shows it as the step's error
            _draw_model_summaries(layout, partial_scene, get_value(partial_scene.stored_document, (*key_path, "path")))


def _draw_model_summaries(layout: Any, partial_scene: PartialScene, source_path: str) -> None:
    models = partial_scene.list_models_of_source(source_path)
    for model in models[:_MAX_LISTED_MODELS]:
        box = layout.box()
        row = box.row()
        thumbnail = thumbnails.request_thumbnail(partial_scene.library, model.name)
        row.template_icon(thumbnail.icon_id, scale=_SUMMARY_THUMBNAIL_SCALE)
        column = row.column(align=True)
        pose = model.canonical_pose
        column.label(text=model.name, translate=False)
        column.label(text=f"{get_choice_label(pose.category)}, forward {pose.forward_axis.upper()}", translate=False)
        column.label(text=" x ".join(f"{length:.2f}" for length in model.sizes[0]) + " m", translate=False)
        for note in model.notes:
            draw_message(box, note)
    if len(models) > _MAX_LISTED_MODELS:
        layout.label(text=f"And {len(models) - _MAX_LISTED_MODELS} more")


def _draw_pinning_controls(layout: Any, context: Any, partial_scene: PartialScene) -> None:
    picker = context.window_manager.sitesynth_picker
    column = layout.column(align=True)
    column.prop(picker, "category", text="")
    if picker.model:
        row_count = len(partial_scene.library.list_names(picker.category)) / _PICKER_POPUP_COLUMN_COUNT
        popup_scale = min(_PICKER_THUMBNAIL_SCALE, _PICKER_POPUP_HEIGHT / (row_count + 1))
        column.template_icon_view(
            picker, "model", show_labels=True, scale=_PICKER_THUMBNAIL_SCALE, scale_popup=popup_scale
        )
        draw_button(column, "place_object", icon="CURSOR", model=picker.model)
    row = layout.row(align=True)
    draw_button(row, "pin", icon="PINNED")
    draw_button(row, "unpin", icon="UNPINNED")
    draw_button(layout, "lift", icon="IMPORT")


def _draw_pinned_status(layout: Any, scene: Any) -> None:
    pinned_objects = objects.list_pinned_objects(scene)
    if pinned_objects:
        draw_message(layout, format_count(len(pinned_objects), "pinned object"), "PINNED")
    if tilted_names := [pinned.name for pinned in pinned_objects if not objects.is_upright(pinned)]:
        draw_message(layout, f"The dataset ignores the tilt and mirroring of {', '.join(tilted_names)}", "ERROR")
