"""Fixtures and helpers for calling the panel's operators without a window, as a script under `blender -b` does."""

import atexit

import bpy
import cv2
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector

import sitesynth
from sitesynth.addon.blender.viewport import DOCUMENT_PROPERTY, camera, state
from support.calibrated_photo import RECTANGLE, RECTANGLE_SIDES, project_ground_points, write_photo

# Importing part of SciPy leaks the calling stack frames. If they keep bpy alive, the process hangs on exit.
atexit.register(globals().clear)

ops = bpy.ops.sitesynth
PARKING_LOT = [(-6, -1), (10, -1), (10, 14), (-6, 14)]
RESULT_SLOT = 1
"""The camera background image that shows the result of a job. Slot 0 shows the photo."""


@pytest.fixture(scope="module", autouse=True)
def registered_addon(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if not bpy.app.binary_path:  # the application loads its libraries from the existing cache
            patch.setenv("SITESYNTH_CACHE", str(tmp_path_factory.mktemp("cache")))
        sitesynth.register()
        yield
        sitesynth.unregister()
    bpy.ops.wm.read_homefile(use_factory_startup=True)


@pytest.fixture(autouse=True)
def empty_blend_file():
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)


@pytest.fixture
def loaded_photo(tmp_path):
    """Load the calibrated photo as the background, and return its path."""
    path = tmp_path / "project" / "photo.png"
    path.parent.mkdir()
    ops.load_background(filepath=str(write_photo(path)))
    return path


@pytest.fixture
def project_directory(loaded_photo):
    """Complete the scene with a camera and a car region, and return the directory of its photo."""
    draw_stroke("rectangle", *RECTANGLE)
    get_settings().camera.rectangle.sides = RECTANGLE_SIDES
    draw_stroke("cars", *PARKING_LOT)
    return loaded_photo.parent


def get_settings():
    return bpy.context.scene.sitesynth


def get_partial_scene():
    return state.get_partial_scene(bpy.context.scene)


def draw_stroke(tool, *world_points):
    assert ops.draw(tool=tool, points=str(project_ground_points(*world_points))) == {"FINISHED"}


def capture_operator_error(operator, **properties):
    """Return the error that `operator` reports, after asserting that it was handled and left the document as is."""
    previous_document = bpy.context.scene.get(DOCUMENT_PROPERTY)
    with pytest.raises(RuntimeError) as error_info:
        operator(**properties)
    message = str(error_info.value)
    assert "Traceback" not in message
    assert "Internal error" not in message
    assert bpy.context.scene.get(DOCUMENT_PROPERTY) == previous_document
    return message


def iter_rna_properties(rna_type, prefix=""):
    """Yield the dotted identifier and the definition of each add-on property of `rna_type`, recursively."""
    for rna_property in rna_type.properties:
        if rna_property.is_runtime:
            identifier = prefix + rna_property.identifier
            yield identifier, rna_property
            if rna_property.type in ("POINTER", "COLLECTION") and rna_property.identifier != "files":
                yield from iter_rna_properties(rna_property.fixed_type, f"{identifier}.")


def read_background_image(slot_index=0):
    """Decode a packed background image of the viewport camera as RGB."""
    content = camera.find_camera(bpy.context.scene).data.background_images[slot_index].image.packed_file.data
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def project_to_viewport(world_point):
    """Project a point with Blender's camera model, to pixels of the background image."""
    scene = bpy.context.scene
    height, width = read_background_image().shape[:2]
    bpy.context.view_layer.update()
    x, y, _ = world_to_camera_view(scene, camera.find_camera(scene), Vector(world_point))
    render_size = np.array([scene.render.resolution_x, scene.render.resolution_y])
    frame_size = render_size * max(width / render_size[0], height / render_size[1])
    return (x - 0.5, 0.5 - y) * frame_size + ((width - 1) / 2, (height - 1) / 2)


def select_objects(*selected_objects):
    for blender_object in bpy.context.view_layer.objects:
        blender_object.select_set(blender_object in selected_objects)


def add_cube(location, size):
    bpy.ops.mesh.primitive_cube_add(size=1, location=location)
    bpy.context.object.scale = size
    return bpy.context.object
