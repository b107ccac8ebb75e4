"""Compare Rendered shading in Blender's window with the dataset's first frame.

    python benchmarks/rendered_view.py BLENDER DIRECTORY

It needs Xvfb, xdotool and ImageMagick, and leaves the dataset and a screenshot in the new DIRECTORY.
"""

import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from sitesynth.common.images import read_image, write_image

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

from support.blender_window import BlenderWindow, open_window  # noqa: E402

POLL_INTERVAL_SECONDS = 2
BORDER_PX = 3
"""Blender draws the outline of the camera frame there."""
VIEW = "sys.modules['sitesynth.addon.ui.actions.rendered_view'].current_view"
SETUP_CODE = f"""
import runpy
runpy.run_path({str(ROOT / "common" / "checkout.py")!r})["load_package"]()
from sitesynth.headless.bootstrap import ensure_libraries
ensure_libraries()
import sitesynth
sitesynth.register()
bpy.data.objects.remove(bpy.data.objects["Cube"])
bpy.ops.sitesynth.load_scene(filepath="virat1")
settings = scene.sitesynth
settings.output.use_size, settings.output.size = True, (640, 360)
settings.light.match = True
settings.panel.frames = settings.panel.workers = 1
settings.randomize.distractors.enabled = False
settings.randomize.geometry.models = 1
bpy.ops.object.light_add(type="SPOT", location=(0, 20, 8))
tree = scene.world.node_tree
tree.links.new(tree.nodes.new("ShaderNodeTexSky").outputs[0], tree.nodes["Background"].inputs[0])
# Without a GPU, EEVEE takes minutes to compile its shaders.
scene.render.engine, scene.cycles.preview_samples, scene.render.preview_pixel_size = "CYCLES", 1, "8"
space = area.spaces.active
space.overlay.show_overlays = space.show_gizmo = False
space.shading.type = "RENDERED"
"""
PHOTO_BOUNDS_CODE = """
transform = sys.modules["sitesynth.addon.ui.framing"].ScreenTransform.from_context(bpy.context)
corners = transform.photo_to_screen(transform.undistorter.camera.image_corners[[0, 2]])
[(x + regions["WINDOW"].x, window.height - y - regions["WINDOW"].y) for x, y in corners.tolist()]
"""


def wait_for_frame(window: BlenderWindow) -> None:
    while window.evaluate_code(f"import sys\n{VIEW}.is_outdated"):
        time.sleep(POLL_INTERVAL_SECONDS)
    window.redraw()


def measure_difference(screenshot: np.ndarray, frame: np.ndarray, bounds: np.ndarray) -> tuple[float, float]:
    """Return the PSNR and the mean error in 8-bit levels, after scaling `frame` to its (2, 2) screen corners."""
    scale = (bounds[1] - bounds[0]) / frame.shape[1::-1]
    frame_to_screen = np.c_[np.diag(scale), bounds[0] + scale / 2 - 0.5]
    expected = cv2.warpAffine(frame, frame_to_screen, screenshot.shape[1::-1])
    (left, top), (right, bottom) = (bounds + np.array([[BORDER_PX], [-BORDER_PX]])).astype(int)
    actual, expected = screenshot[top:bottom, left:right], expected[top:bottom, left:right]
    return cv2.PSNR(actual, expected), float(cv2.absdiff(actual, expected).mean())


def main(blender: str, directory: Path) -> None:
    directory.mkdir()
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(directory / "user")}
    with open_window(blender, directory, environment) as window:
        window.execute_code(SETUP_CODE)
        window.move_mouse(300, 300)
        window.send_input("key", "Escape")  # closes the splash screen
        wait_for_frame(window)
        screenshot = window.capture_screenshot()
        bounds = np.array(window.evaluate_code(f"import sys{PHOTO_BOUNDS_CODE}"))
        window.execute_code(f"scene.sitesynth.panel.out = {str(directory / 'dataset')!r}\nbpy.ops.sitesynth.generate()")
        while not (directory / "dataset" / "sheet.jpg").exists():
            time.sleep(POLL_INTERVAL_SECONDS)
    write_image(directory / "screenshot.png", screenshot)
    frame = read_image(next((directory / "dataset" / "images").iterdir()))
    psnr_db, mean_error = measure_difference(screenshot, frame, bounds)
    print(f"PSNR {psnr_db:.1f} dB, mean error {mean_error:.2f} of 255 levels")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve())
