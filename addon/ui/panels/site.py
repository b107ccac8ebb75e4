"""The panels of steps 1 to 4: Background, Camera, Layout and Ground Map."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ....common.errors import SitesynthError
from ....common.images import IMAGE_SUFFIXES
from ...blender.viewport.layout import list_textured_layouts
from ...core.calibration.result import Calibration
from ...core.config.camera import FISHEYE_KEYS
from ...core.editor.document import Document, format_key_path, get_setting, get_value
from ...core.editor.partial_scene import PartialScene
from ...core.geometry.camera import rotation_to_angles
from ..actions import photo
from ..actions.entries import find_mesh_object
from .base import draw_message
from .entry_list import draw_entry_list
from .job_row import draw_job_row
from .widgets import StepPanel, draw_button, draw_fields, draw_file_rows, draw_remove_button, draw_tool_buttons

_ANGLE_KEYS = ("tilt", "pan", "roll")
_POINT_NUMBER_WIDTH_UNITS = 1.1
_OUTLIER_NOTE_KEYWORD = "outlier"


class BackgroundPanel(StepPanel):
    bl_idname = "SITESYNTH_PT_background"
    bl_label = "1  Background"
    step = "background"

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        scene = context.scene
        backgrounds = partial_scene.stored_document.get("backgrounds", ())
        is_complete = not partial_scene.get_step_error(self.step)
        draw_job_row(layout, scene, "set_up", "SHADERFX")
        row = layout.row(align=True)
        if backgrounds:
            draw_button(row, "load_background", "Replace", "IMAGE_DATA")
            draw_button(row, "load_background", "Add", "ADD", add=True)
            if key_path := draw_entry_list(layout, scene, "backgrounds"):
                _draw_background_hint(layout, get_value(partial_scene.stored_document, key_path))
            draw_tool_buttons(layout, partial_scene, "remove", "ignore")
        else:
            draw_button(row, "load_background", "Load Photo, Video or Directory", "IMAGE_DATA")
        if is_complete and "backgrounds" not in partial_scene.document:
            draw_message(layout, "A placeholder background is used until you load one")
        draw_entry_list(layout, scene, "areas")
        if is_complete and (error_message := photo.errors.get(scene.name)):
            draw_message(layout, error_message, "ERROR")


class CameraPanel(StepPanel):
    bl_idname = "SITESYNTH_PT_camera"
    bl_label = "2  Camera"
    step = "camera"
    required_step = "background"

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        group = context.scene.sitesynth.camera
        camera_table = partial_scene.document["camera"]
        calibration = None
        with suppress(SitesynthError):
            calibration = partial_scene.calibration

        layout.grid_flow(columns=2, align=True, even_columns=True, row_major=True).prop(group, "method", expand=True)
        match group.method:
            case "rectangle":
                draw_tool_buttons(layout, partial_scene, "rectangle")
                if "rectangle" in camera_table:
                    draw_fields(layout, group.rectangle)
            case "points":
                draw_tool_buttons(layout, partial_scene, "point")
                _draw_calibration_points(layout, group, calibration)
            case "lines":
                draw_tool_buttons(layout, partial_scene, "x", "y", "z", "length", column_count=3)
            case _:
                _draw_manual_calibration(layout, group, partial_scene, calibration)

        draw_file_rows(layout, context.scene, ("camera", "file"))
        if "length" in camera_table:
            draw_fields(layout, group.length)
        is_fisheye = group.model == "fisheye" or (calibration and calibration.intrinsics.model == "fisheye")
        keys = ["model", *(key for key in FISHEYE_KEYS if is_fisheye or key in camera_table), "focal"]
        is_height_solved = group.method in ("rectangle", "points") and "height" not in camera_table
        if not (is_height_solved or "tvec" in camera_table):
            keys.append("position" if "position" in camera_table else "height")
        draw_fields(layout, group, keys)
        if calibration and partial_scene.solved_camera:
            _draw_calibration_result(layout, calibration)


class LayoutPanel(StepPanel):
    bl_idname = "SITESYNTH_PT_layout"
    bl_label = "3  Layout"
    step = "layout"
    required_step = "camera"

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        scene = context.scene
        draw_tool_buttons(layout, partial_scene, "wall", "box", "ground", "occluder", "pole", column_count=3)
        key_path = draw_entry_list(layout, scene, "layout")
        if key_path and (mesh_object := find_mesh_object(scene, key_path)):
            layout.prop(mesh_object, "sitesynth_walkable")
        for mesh_key in partial_scene.unmarked_ground_keys:
            draw_message(layout, f"{mesh_key} is an obstacle. Make it Walkable if objects should stand on it")
        column = layout.column(align=True)
        draw_button(column, "add_meshes", icon="MESH_DATA")
        draw_button(column, "texture_layout", icon="TEXTURE", depress=bool(list_textured_layouts(scene)))
        if not scene.sitesynth.lists.layout:
            draw_message(layout, "Optional: draw the structures that can occlude cars and people")


class GroundMapPanel(StepPanel):
    bl_idname = "SITESYNTH_PT_ground_map"
    bl_label = "4  Ground Map"
    step = "ground map"
    required_step = "layout"

    def draw_content(self, layout: Any, context: Any, partial_scene: PartialScene) -> None:
        draw_tool_buttons(layout, partial_scene, "cars", "people", "lane", "bays")
        key_path = draw_entry_list(layout, context.scene, "regions")
        if key_path and get_setting(partial_scene.stored_document, *key_path, "heading") == "lane":
            draw_button(layout, "reverse_lane", icon="ARROW_LEFTRIGHT", address=format_key_path(key_path))


def _draw_background_hint(layout: Any, background_table: Document) -> None:
    if background_table.get("each") or Path(background_table["path"]).suffix.lower() in IMAGE_SUFFIXES:
        draw_message(layout, "Used unchanged: paint out real cars and people")
    else:
        draw_message(layout, "A temporal median removes moving objects")


def _draw_calibration_points(layout: Any, group: Any, calibration: Calibration | None) -> None:
    column = layout.column(align=True)
    for index, point in enumerate(group.points):
        row = column.row(align=True)
        row.alert = calibration is not None and index in calibration.outlier_indices
        number_cell = row.row(align=True)
        number_cell.ui_units_x = _POINT_NUMBER_WIDTH_UNITS
        number_cell.label(text=str(index + 1))
        row.prop(point, "place", text="")
        draw_remove_button(row, point.key_path)


def _draw_manual_calibration(
    layout: Any, group: Any, partial_scene: PartialScene, calibration: Calibration | None
) -> None:
    """Draw the Import / Manual method: the import options, and the parameters that the file does not provide."""
    camera_table = partial_scene.document["camera"]
    draw_button(layout, "import_calibration", icon="IMPORT")
    if "file" in camera_table:
        draw_fields(layout, group, ("name", "unit", "up", "unfold"))
    has_angles = any(key in camera_table for key in _ANGLE_KEYS)
    has_imported_pose = "file" in camera_table and calibration is not None and calibration.pose is not None
    if (has_angles or not has_imported_pose) and "rvec" not in camera_table:
        draw_fields(layout, group, _ANGLE_KEYS)
    if calibration and calibration.scale_problem:
        draw_tool_buttons(layout, partial_scene, "length")


def _draw_calibration_result(layout: Any, calibration: Calibration) -> None:
    camera = calibration.camera
    _, tilt_degrees, _ = rotation_to_angles(camera.rotation)
    field_of_view_degrees = camera.horizontal_field_of_view
    values_by_label = {
        "Height": f"{camera.position[2]:.2f} m",
        "Tilt": f"{tilt_degrees:.1f}°",
        "Field of View": f"{field_of_view_degrees:.0f}°",
    }
    if calibration.rms_error is not None:
        values_by_label["RMS Error"] = f"{calibration.rms_error:.1f} px"
    box = layout.box()
    column = box.column(align=True)
    for label, value in values_by_label.items():
        row = column.row()
        row.label(text=label)
        row.label(text=value, translate=False)
    for note in calibration.notes:
        is_outlier_note = _OUTLIER_NOTE_KEYWORD in note
        draw_message(box, note, "ERROR" if is_outlier_note else "INFO")
