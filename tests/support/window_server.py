"""Evaluates code from a test inside Blender's window: blender -P tests/support/window_server.py -- DIRECTORY.

It polls for DIRECTORY/request.py, runs that in the context of the 3D viewport, and writes the value of its last line
to DIRECTORY/response.json.
"""

import importlib
import json
import sys
import traceback
from pathlib import Path

import blf
import bpy
import gpu
import numpy as np
from mathutils import Matrix

DIRECTORY = Path(sys.argv[-1])
POLL_INTERVAL_SECONDS = 0.05
FONT_ID = 0
LABEL_HEIGHT_PX = 14
LABEL_BASELINE_PX = 3
LABEL_MARGIN_PX = 5


def import_addon_module(name):
    return importlib.import_module(f"bl_ext.user_default.sitesynth.addon.{name}")


def render_label(text):
    """Return the rows of grey levels of `text` in the font of the interface, with a blank margin."""
    preferences = bpy.context.preferences
    blf.size(FONT_ID, preferences.ui_styles[0].widget.points * preferences.system.ui_scale)
    width = round(blf.dimensions(FONT_ID, text)[0]) + 2 * LABEL_MARGIN_PX
    offscreen = gpu.types.GPUOffScreen(width, LABEL_HEIGHT_PX)
    with offscreen.bind(), gpu.matrix.push_pop(), gpu.matrix.push_pop_projection():
        gpu.state.active_framebuffer_get().clear(color=(0, 0, 0, 1))
        gpu.matrix.load_identity()
        scale = Matrix.Diagonal((2 / width, 2 / LABEL_HEIGHT_PX, 1, 1))
        gpu.matrix.load_projection_matrix(Matrix.Translation((-1, -1, 0)) @ scale)
        blf.color(FONT_ID, 1, 1, 1, 1)
        blf.position(FONT_ID, LABEL_MARGIN_PX, LABEL_BASELINE_PX, 0)
        blf.draw(FONT_ID, text)
    pixels = np.array(offscreen.texture_color.read().to_list())
    offscreen.free()
    return pixels[::-1, :, 0].tolist()


def evaluate_code(code):
    *statements, expression = code.strip().splitlines()
    window = bpy.context.window_manager.windows[0]
    area = max(window.screen.areas, key=lambda area: area.width * area.height)  # the 3D viewport or the file browser
    regions = {region.type: region for region in area.regions}
    namespace = {
        "bpy": bpy,
        "import_addon_module": import_addon_module,
        "render_label": render_label,
        "window": window,
        "area": area,
        "regions": regions,
        "scene": window.scene,
    }
    with bpy.context.temp_override(window=window, area=area, region=regions["WINDOW"]):
        exec("\n".join(statements), namespace)
        return eval(expression, namespace)


def handle_request():
    request_path = DIRECTORY / "request.py"
    if request_path.exists():
        code = request_path.read_text()
        request_path.unlink()
        try:
            response = {"value": evaluate_code(code)}
        except Exception:
            response = {"error": traceback.format_exc()}
        temporary_path = DIRECTORY / "response.tmp"
        temporary_path.write_text(json.dumps(response, default=list))
        temporary_path.rename(DIRECTORY / "response.json")
    return POLL_INTERVAL_SECONDS


bpy.app.timers.register(handle_request, persistent=True)
