"""Drag and drop of files onto the 3D viewport. This module imports no third-party library."""

from typing import Any

import bpy

from ..blender.viewport import DOCUMENT_PROPERTY, DRIVING_FRAME_PROPERTY
from .panels.base import SidebarPanel

_PHOTO_EXTENSIONS = ".avif;.bmp;.jfif;.jpeg;.jpg;.pgm;.png;.ppm;.tif;.tiff;.webp"
_VIDEO_EXTENSIONS = (
    ".264;.265;.3g2;.3gp;.asf;.avi;.dav;.divx;.dv;.f4v;.flv;.gif;.h264;.h265;.hevc;.ivf;.m2t;.m2ts;.m2v;.m4v;.mjpeg;"
    ".mjpg;.mkv;.mov;.mp4;.mpeg;.mpg;.mts;.mxf;.nut;.ogv;.ps;.ts;.vob;.webm;.wmv;.y4m"
)


class _ViewportFileHandler(bpy.types.FileHandler):
    @classmethod
    def poll_drop(cls, context: Any) -> bool:
        """Accept a drop only where sitesynth is in use, so that other projects keep Blender's own handlers."""
        area, scene = context.area, context.scene
        if not area or area.type != "VIEW_3D" or DRIVING_FRAME_PROPERTY in scene:
            return False
        sidebar = next(region for region in area.regions if region.type == "UI")
        is_tab_shown = area.spaces.active.show_region_ui and sidebar.active_panel_category == SidebarPanel.bl_category
        return is_tab_shown or DOCUMENT_PROPERTY in scene


class BackgroundFileHandler(_ViewportFileHandler):
    bl_idname = "SITESYNTH_FH_background"
    bl_label = "sitesynth Background"
    bl_import_operator = "sitesynth.load_background"
    bl_file_extensions = f"{_PHOTO_EXTENSIONS};{_VIDEO_EXTENSIONS}"


class FootageFileHandler(_ViewportFileHandler):
    bl_idname = "SITESYNTH_FH_footage"
    bl_label = "sitesynth Setup from Footage"
    bl_import_operator = "sitesynth.set_up"
    bl_file_extensions = _VIDEO_EXTENSIONS


class ModelFileHandler(_ViewportFileHandler):
    """Omits .blend files, for which Blender shows its own Open, Link and Append menu."""

    bl_idname = "SITESYNTH_FH_models"
    bl_label = "sitesynth Models"
    bl_import_operator = "sitesynth.import_models"
    bl_file_extensions = ".glb;.gltf;.obj;.fbx;.stl;.ply;.usd;.usda;.usdc;.usdz"


class CalibrationFileHandler(_ViewportFileHandler):
    bl_idname = "SITESYNTH_FH_calibration"
    bl_label = "sitesynth Calibration"
    bl_import_operator = "sitesynth.import_calibration"
    bl_file_extensions = ".yaml;.yml;.xml;.json;.txt;.ini;.fspy;.csv;.tsv"


class SceneFileHandler(_ViewportFileHandler):
    bl_idname = "SITESYNTH_FH_scene"
    bl_label = "sitesynth Scene"
    bl_import_operator = "sitesynth.load_scene"
    bl_file_extensions = ".toml"


CLASSES = (BackgroundFileHandler, FootageFileHandler, ModelFileHandler, CalibrationFileHandler, SceneFileHandler)
