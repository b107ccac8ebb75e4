"""Capture the screenshots of docs/guides/tutorial.md in Blender's window, on a virtual display.

It needs Xvfb, xdotool, a Blender with the extension installed, and the frames of the daytime motorway
camera of the Roboflow-100 "vehicles" set, to which the coordinates below refer.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

from support.blender_window import BlenderWindow, open_window  # noqa: E402

WINDOW_SIZE = (1280, 800)
JPEG_QUALITY = 80
RECTANGLE = [[49, 374], [146, 375], [214, 260], [164, 260]]
RECTANGLE_SIDES_M = (3.5, 26)
SHAPES = [
    ("occluder", [[264, 314], [266, 220], [286, 165], [318, 220], [314, 314]]),
    ("people", [[398, 207], [417, 204], [638, 340], [638, 386]]),
    ("lane", [[2, 376], [253, 164]]),
    ("lane", [[40, 459], [264, 164]]),
    ("lane", [[179, 475], [274, 164]]),
    ("lane", [[320, 164], [637, 423]]),
    ("lane", [[310, 164], [559, 466]]),
    ("lane", [[300, 164], [424, 475]]),
]
PINNED_PIXEL = (455, 385)


def capture_tutorial(window: BlenderWindow, footage: Path, project_directory: Path, output_directory: Path) -> None:
    def save_screenshot(name: str) -> None:
        window.move_mouse(0, WINDOW_SIZE[1] - 1)
        window.redraw()
        Image.fromarray(window.capture_screenshot()).save(output_directory / f"panel-{name}.jpg", quality=JPEG_QUALITY)

    def run_operator(name: str, **properties: object) -> None:
        window.execute_code(f"bpy.ops.sitesynth.{name}(**{properties})")

    window.execute_code("bpy.data.batch_remove(bpy.data.objects)\nbpy.ops.screen.screen_full_area()")
    window.execute_code(f"bpy.ops.wm.save_as_mainfile(filepath={str(project_directory / 'road.blend')!r})")
    window.open_sidebar_tab()
    run_operator("load_background", filepath=str(footage))
    run_operator("draw", tool="rectangle", points=str(RECTANGLE))
    window.execute_code(f"scene.sitesynth.camera.rectangle.sides = {RECTANGLE_SIDES_M}")
    window.open_panel("2  Camera")
    save_screenshot("camera")

    for tool, points in SHAPES:
        run_operator("draw", tool=tool, points=str(points))
    window.execute_code("scene.sitesynth.show_grid = False\nscene.sitesynth.lists.regions[0].title = 'Shoulder'")
    window.execute_code("scene.sitesynth.lists.regions[6].title = 'Fast Lane'")
    window.open_panel("4  Ground Map")
    save_screenshot("ground-map")

    window.execute_code("scene.sitesynth.populations[1].count = 10, 16\nscene.sitesynth.show_drawn = False")
    run_operator("use_preset", preset="natural")
    run_operator("place_object", model="pickup", pixel=PINNED_PIXEL, yaw=20)
    run_operator("spawn")
    window.open_panel("5  Populate")
    window.click_label("Pinned Objects")
    window.execute_code("bpy.context.window_manager.sitesynth_picker.model = 'pickup'")
    window.wait_for_expression("'pickup' not in import_addon_module('ui.thumbnails')._pending_libraries")
    save_screenshot("populate")

    window.open_panel("6  Randomize")
    run_operator("preview")
    save_screenshot("preview")
    window.click_label("6  Randomize")  # its content pushes the next panels out of the window

    window.execute_code("scene.sitesynth.panel.frames = 9")
    run_operator("generate")
    window.open_panel("8  Export")
    window.click_label("7  Generate")
    save_screenshot("generate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="the directory of the camera's frames")
    parser.add_argument("--blender", default="blender", help="the Blender application")
    parser.add_argument("--out", type=Path, default=ROOT / "docs" / "images", help="the directory of the screenshots")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        open_window(arguments.blender, Path(name), os.environ, WINDOW_SIZE) as window,
    ):
        capture_tutorial(window, arguments.footage.resolve(), Path(name), arguments.out)


if __name__ == "__main__":
    main()
