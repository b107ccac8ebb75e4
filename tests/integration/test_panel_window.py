"""The workflow from a photo to an exported dataset, with the mouse in Blender's window and the installed extension."""

import os
import shutil

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image
from support.blender_window import REQUIRED_PROGRAMS, RIGHT_BUTTON, open_window, wait_until
from support.calibrated_photo import (
    CAMERA,
    MARKER_COLOUR,
    RECTANGLE,
    RECTANGLE_SIDES,
    project_ground_points,
    read_label_files,
    write_photo,
)
from support.commands import get_blender_application, run_cli
from support.files import ROOT, read_json

pytestmark = [pytest.mark.application, pytest.mark.blender, pytest.mark.network, pytest.mark.slow, pytest.mark.window]

# Expressions to evaluate in the window.
PARTIAL_SCENE = "import_addon_module('blender.viewport.state').get_partial_scene(scene)"
RESULT_SLOT = "import_addon_module('blender.viewport.camera').find_result_slot(scene)"
JOB = "import_addon_module('ui.actions.jobs').current_job"
SESSION = "import_addon_module('ui.actions.drawing_session').DrawingSession.current"
HANDLE = "import_addon_module('ui.actions.dimension_drag').find_selected_handle(scene)"

RAMP_START_Y_M = 7
RAMP_SLOPE = float(np.tan(np.radians(10)))
RAMP_OUTLINE = [(-5, 7), (4, 7), (4, 14), (-5, 14)]
PEOPLE_REGION = [(-4, 8), (3, 8), (3, 12), (-4, 12)]
WALL = [(5, 12), (8, 12)]
CABINET_POSITIONS = {"embossed": (1, 2), "polished": (4, 2), "painted": (7, 2)}
SHADOW_POINTS = [(x, y - 1.6) for x, y in CABINET_POSITIONS.values()]
"""In the shadows that the sun of the scene casts toward -Y."""
SUNLIT_POINT = (8.3, 2.8)
"""In the shadow that the built-in sun would cast."""

# Screen offsets in pixels.
FIELD_OFFSET = (120, 0)
PRESET_ICON_OFFSET = (145, 0)
ARROW_TIP_OFFSET = (0, -35)

INSTALL_SCRIPT = """
import bpy
bpy.ops.extensions.package_install_files(filepath={archive_path!r}, repo="user_default")
bpy.context.preferences.view.show_splash = bpy.context.preferences.view.show_tooltips = False
bpy.context.preferences.system.viewport_aa = "OFF"
bpy.context.preferences.view.smooth_view = 0
bpy.ops.wm.save_userpref()
"""


def find_markers(window):
    """Return the screen positions of the rectangle's markers in corner order, or None until all four are drawn."""
    colour_distances = abs(window.capture_screenshot().astype(int) - MARKER_COLOUR).max(axis=2)
    _, _, statistics, centroids = cv2.connectedComponentsWithStats((colour_distances < 90).astype(np.uint8))
    centroids = centroids[1:][statistics[1:, cv2.CC_STAT_AREA] > 20]
    if len(centroids) != len(RECTANGLE):
        return None
    corner_ranks = np.array(project_ground_points(*RECTANGLE))[:, 0].argsort().argsort()
    return centroids[centroids[:, 0].argsort()][corner_ranks].tolist()


def lift_onto_ramp(*ground_points):
    return [(x, y, (y - RAMP_START_Y_M) * RAMP_SLOPE) for x, y in ground_points]


def build_screen_projection(marker_positions):
    """Return a function from world points to screen positions."""

    def compute_homogeneous_pixels(points):
        return np.c_[project_ground_points(*points), np.ones(len(points))]

    photo_to_screen = np.linalg.lstsq(compute_homogeneous_pixels(RECTANGLE), marker_positions, rcond=None)[0]
    return lambda *points: compute_homogeneous_pixels(points) @ photo_to_screen


def click_positions(window, positions):
    for position in positions:
        window.click_mouse(*position)


def end_drawing(window, key="Return"):
    window.send_input("key", key)
    window.wait_for_expression(f"{SESSION} is None")


def read_document(window):
    return window.evaluate_code(f"{PARTIAL_SCENE}.document")


def approximate_pixels(*ground_points):
    return pytest.approx(np.array(project_ground_points(*ground_points)), abs=1)


def drop_photo(window, path):
    """Call the operator that a drop from a file manager calls, and return the positions of the photo's markers."""
    arguments = {"directory": f"{path.parent}/", "files": [{"name": path.name}]}
    window.move_mouse(400, 400)
    window.execute_code(f"bpy.ops.wm.drop_import_file('INVOKE_DEFAULT', **{arguments})")
    window.click_label("Load Background")  # Blender offers its own image handlers too
    return wait_until(lambda: find_markers(window), "the photo")


def check_calibration(window, marker_positions):
    window.open_panel("2  Camera")
    window.click_label("Draw Rectangle")
    misplaced_position = np.add(marker_positions[3], (-30, 10))
    click_positions(window, [*marker_positions[:3], misplaced_position])
    window.drag_mouse(misplaced_position, marker_positions[3])
    end_drawing(window)
    assert read_document(window)["camera"]["rectangle"]["pixels"] == approximate_pixels(*RECTANGLE)
    window.click_label("Sides", FIELD_OFFSET)
    window.type_text("\t".join(map(str, RECTANGLE_SIDES)))
    assert window.evaluate_code(f"{PARTIAL_SCENE}.camera.position[2]") == pytest.approx(CAMERA.position[2], rel=0.05)


def build_artist_scene(window):
    script_path = str(ROOT / "tests" / "support" / "artist_scene.py")
    window.execute_code(
        f"import runpy\nrunpy.run_path({script_path!r})['build_scene']({lift_onto_ramp(*RAMP_OUTLINE)})"
    )


def check_layout(window, project_to_screen):
    """Draw a wall after a cancelled attempt, resize it with the gizmo, rename it, undo, and add the ramp."""
    window.open_panel("3  Layout")
    for key in ("Escape", "Return"):
        window.click_label("Wall")
        click_positions(window, project_to_screen(*WALL))
        end_drawing(window, key)
    (wall,) = read_document(window)["layout"]["walls"]

    handle_position = np.array(window.evaluate_code(f"{HANDLE}.position.tolist()"))
    start, end = project_to_screen(handle_position, handle_position + np.array([0, 0, 1])) + ARROW_TIP_OFFSET
    window.drag_mouse(start, end)
    assert read_document(window)["layout"]["walls"][0]["height"] == pytest.approx(wall["height"] + 1, abs=0.2)
    window.send_input("key", "ctrl+z")
    assert read_document(window)["layout"]["walls"] == [wall]

    window.click_label("Wall 1", modifier="ctrl")
    window.type_text("Fence")
    assert window.evaluate_code("scene.sitesynth.lists.layout[0].title") == "Fence"
    window.send_input("key", "ctrl+z")
    assert window.evaluate_code("scene.sitesynth.lists.layout[0].title") == "Wall 1"

    click_positions(window, project_to_screen(*lift_onto_ramp((0, 10))))
    window.click_label("Use Selected Meshes")
    window.wait_for_expression("len(scene.sitesynth.lists.layout) == 2")


def check_ground_map(window, project_to_screen):
    """Draw a region on the ramp, delete a misplaced point, and insert one."""
    window.open_panel("4  Ground Map")
    window.click_label("People Region")
    corners = lift_onto_ramp(*PEOPLE_REGION)
    click_positions(window, project_to_screen(*corners[:2], (4, 5)))
    window.send_input("key", "x")
    click_positions(window, project_to_screen(*corners[2:]))
    end_drawing(window)
    assert read_document(window)["regions"][0]["pixels"] == approximate_pixels(*corners)

    window.click_label("Edit Points")
    edge_point, inserted_point = lift_onto_ramp((0, 12), (0, 13))
    window.drag_mouse(*project_to_screen(edge_point, inserted_point))
    end_drawing(window)
    assert read_document(window)["regions"][0]["pixels"][3:4] == approximate_pixels(inserted_point)


def import_cabinets(window):
    window.open_panel("5  Populate")
    window.click_label("Use Collection")
    for label, text in (("Collection:", "Cabinets"), ("Category:", "cabinet")):
        window.click_label(label, FIELD_OFFSET)
        window.type_text(text)
    window.click_label("OK")
    window.wait_for_expression("len(scene.sitesynth.lists.models)")


def place_cabinets(window, project_to_screen):
    window.click_label("Pinned Objects")
    window.execute_code("bpy.context.window_manager.sitesynth_picker.category = 'cabinet'")
    for model_name, position in CABINET_POSITIONS.items():
        window.execute_code(f"bpy.context.window_manager.sitesynth_picker.model = '{model_name}'")
        window.click_mouse(*project_to_screen(position)[0], RIGHT_BUTTON, "shift")
        window.click_label("Place at 3D Cursor")
        window.wait_until_idle()
    pixels = [entry["pixel"] for entry in read_document(window)["objects"]]
    assert pixels == approximate_pixels(*CABINET_POSITIONS.values())


def configure_randomization(window):
    """Switch off everything that could change the light, or stand in front of a cabinet."""
    window.click_label("5  Populate")
    window.click_label("6  Randomize", PRESET_ICON_OFFSET)
    window.click_label("No Lights")
    window.move_mouse(400, 400)  # closes the popover
    assert not window.evaluate_code("scene.sitesynth.randomize.lights.enabled")
    window.execute_code("scene.sitesynth.randomize.distractors.enabled = False\nbpy.ops.sitesynth.reroll()")


def draw_panel_variants(window):
    """Redraw the sidebar in each of its states. An exception in a draw method appears in the log."""
    statements_by_panel = {
        "1  Background": ["scene.sitesynth.chosen = 'backgrounds.0'"],
        "2  Camera": [f"scene.sitesynth.camera.method = '{name}'" for name in ("points", "lines", "file", "rectangle")],
        "3  Layout": ["scene.sitesynth.chosen = 'layout.meshes.0'", *["bpy.ops.sitesynth.texture_layout()"] * 2],
        "5  Populate": [f"scene.sitesynth.chosen = '{table}.0'" for table in ("populations", "models")],
        "6  Randomize": [""],
    }
    for label, statements in reversed(statements_by_panel.items()):  # a long panel would hide those below it
        window.open_panel(label)
        for statement in statements:
            window.execute_code(statement)
            window.redraw()


def check_cancel_and_resume(window):
    """Cancel a long job, rename a region, resume for one more frame, and return the frame count."""
    window.open_panel("7  Generate")
    window.execute_code("scene.sitesynth.panel.frames = 5000\nscene.sitesynth.panel.workers = 1")
    window.click_label("Generate")
    window.wait_for_expression(f"{JOB} and ({JOB}.completed_count or {JOB}.result_message)")
    window.execute_code("bpy.ops.sitesynth.cancel()")
    assert window.wait_for_expression(f"{JOB}.result_message").startswith("Canceled")

    frame_count = window.evaluate_code(f"{JOB}.completed_count") + 1
    window.execute_code(f"scene.sitesynth.panel.frames = {frame_count}\nscene.sitesynth.lists.regions[0].title = 'A'")
    window.click_label("Generate")
    window.wait_until_idle()
    assert window.evaluate_code(f"{JOB}.result_message") == f"The dataset has {frame_count} frames"
    assert window.evaluate_code(f"{RESULT_SLOT}.show_background_image")
    return frame_count


def check_export(window, project_directory):
    window.open_panel("8  Export")
    window.execute_code("scene.sitesynth_export.format = 'yolo'")
    window.click_label("Export")
    window.wait_until_idle()
    assert window.evaluate_code(f"{JOB}.result_message").startswith("Exported")
    class_names = yaml.safe_load((project_directory / "dataset-yolo" / "data.yaml").read_text())["names"]
    label_path = next((project_directory / "dataset-yolo").glob("labels/train/*.txt"))
    labelled_names = [class_names[int(line.split()[0])] for line in label_path.read_text().splitlines()]
    assert labelled_names.count("cabinet") == len(CABINET_POSITIONS)
    assert "person" in labelled_names


def check_artist_scene_in_dataset(dataset_directory):
    """Check the ramp, the sun and the materials in the labels and pixels of the first frame."""
    coco = read_json(dataset_directory / "train.json")
    frame = coco["images"][0]
    annotations = [annotation for annotation in coco["annotations"] if annotation["image_id"] == frame["id"]]
    image, background, instance_ids = (
        np.asarray(Image.open(path), float)
        for path in (
            dataset_directory / frame["file_name"],
            next((dataset_directory / "backgrounds").iterdir()),
            dataset_directory / frame["instances_file"],
        )
    )

    boxes = [annotation["box_3d"] for annotation in annotations if annotation["model"].startswith("person")]
    assert boxes
    for box in boxes:
        _, y, centre_z = box["centre"]
        bottom_z = centre_z - box["size"][2] / 2  # the feet can be on either side of the box's centre
        assert bottom_z == pytest.approx((y - RAMP_START_Y_M) * RAMP_SLOPE, abs=0.06)

    columns, rows = np.round(project_ground_points(SUNLIT_POINT, *SHADOW_POINTS)).astype(int).T
    sunlit_ratio, *shadow_ratios = image[rows, columns].sum(axis=1) / background[rows, columns].sum(axis=1)
    assert sunlit_ratio > 0.9
    assert max(shadow_ratios) < 0.8

    grey = image.mean(axis=2)
    gradient = np.hypot(*np.gradient(grey))
    masks = {annotation["model"]: instance_ids == annotation["instance_id"] for annotation in annotations}
    assert np.percentile(gradient[masks["embossed"]], 70) > 2 * np.percentile(gradient[masks["polished"]], 70)
    # The sunlit top of the painted cabinet scatters light toward the camera, while metal reflects it elsewhere.
    assert np.percentile(grey[masks["polished"]], 85) < 0.9 * np.percentile(grey[masks["painted"]], 85)


def test_window_workflow_gives_the_same_labels_as_the_command_line(request, tmp_path):
    blender = get_blender_application()
    if missing_programs := [name for name in REQUIRED_PROGRAMS if not shutil.which(name)]:
        pytest.skip(f"{', '.join(missing_programs)} not found; install Debian's xvfb and xdotool")
    profile_directory, project_directory = tmp_path / "profile", tmp_path / "project"
    profile_directory.mkdir()
    project_directory.mkdir()
    environment = os.environ | {
        "BLENDER_USER_RESOURCES": str(profile_directory),
        "SITESYNTH_CACHE": str(tmp_path / "cache"),
    }

    def run_blender(*arguments, status=0):
        return run_cli("-b", *arguments, program=[blender], env=environment, status=status)

    install_script = INSTALL_SCRIPT.format(archive_path=str(request.getfixturevalue("extension")))
    run_blender("--python-exit-code", 1, "--python-expr", install_script)

    with open_window(blender, tmp_path, environment) as window:
        window.execute_code("bpy.data.batch_remove(bpy.data.objects)")
        window.execute_code(f"bpy.ops.wm.save_as_mainfile(filepath={str(project_directory / 'site.blend')!r})")
        window.open_sidebar_tab()
        marker_positions = drop_photo(window, write_photo(project_directory / "photo.png"))
        project_to_screen = build_screen_projection(marker_positions)
        check_calibration(window, marker_positions)
        build_artist_scene(window)
        check_layout(window, project_to_screen)
        check_ground_map(window, project_to_screen)
        import_cabinets(window)
        place_cabinets(window, project_to_screen)
        configure_randomization(window)
        draw_panel_variants(window)
        frame_count = check_cancel_and_resume(window)
        check_export(window, project_directory)
        window.execute_code(f"bpy.ops.sitesynth.save_scene(filepath={str(project_directory / 'site.toml')!r})")
        window.execute_code("bpy.ops.wm.save_mainfile()")
    check_artist_scene_in_dataset(project_directory / "dataset")
    assert "Traceback" not in (tmp_path / "log.txt").read_text()

    moved_directory = shutil.move(project_directory, tmp_path / "moved")
    entry_script = profile_directory / "extensions" / "user_default" / "sitesynth" / "headless" / "generate.py"
    run_blender(moved_directory / "site.blend", "-P", entry_script, "--", "--out", tmp_path / "script")
    run_blender(moved_directory / "site.blend", "-c", "sitesynth", "--out", tmp_path / "command")
    options = "--scene", moved_directory / "site.toml", "--seed", 1, "--frames", frame_count, "--workers", 1
    run_blender("-P", entry_script, "--", *options, "--out", tmp_path / "scene-file")
    expected_labels = read_label_files(moved_directory / "dataset")
    for name in ("script", "command", "scene-file"):
        assert read_label_files(tmp_path / name) == expected_labels, name

    save_plain_file = f"import bpy; bpy.ops.wm.save_as_mainfile(filepath={str(tmp_path / 'plain.blend')!r})"
    stderr = run_blender("--python-expr", save_plain_file, "-P", entry_script, status=1).stderr
    assert "plain.blend: " in stderr
    assert "not set up" in stderr
