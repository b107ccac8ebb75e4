"""The drawing tools and the layout meshes."""

import bpy
import numpy as np
import pytest
from support.calibrated_photo import RECTANGLE, RECTANGLE_SIDES, project_ground_points
from support.panel import (
    PARKING_LOT,
    add_cube,
    capture_operator_error,
    draw_stroke,
    get_partial_scene,
    get_settings,
    ops,
    select_objects,
)

from sitesynth.addon.blender.viewport import layout, objects
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec

pytestmark = [pytest.mark.blender, pytest.mark.usefixtures("project_directory")]

RECTANGLE_AREA_M2 = 48


def get_region(index):
    return get_partial_scene().site.regions[index]


def sample_ground_texture(layout_object, ground_point):
    """Return the RGBA value of the textured layout's atlas at a point (x, y) of the ground."""
    mesh = layout_object.data
    image = next(node.image for node in mesh.materials[0].node_tree.nodes if node.type == "TEX_IMAGE")
    atlas = np.reshape(image.pixels[:], (image.size[1], image.size[0], 4))
    # The first triangle is on the ground, and gives the affine map from (x, y) to UV.
    corners = [(vertex.co.x, vertex.co.y, 1) for vertex in mesh.vertices[:3]]
    ground_to_uv = np.linalg.solve(corners, [loop.uv[:] for loop in mesh.uv_layers[0].data[:3]])
    column, row = ((*ground_point, 1) @ ground_to_uv * image.size[:]).astype(int)
    return atlas[row, column]


def test_drawn_shapes_and_placed_objects_follow_the_camera():
    draw_stroke("ground", (-20, -3), (20, -3), (20, 40), (-20, 40))
    draw_stroke("wall", (-5, 15), (2, 15))
    draw_stroke("box", (4, 16), (8, 16), (8, 19))
    draw_stroke("occluder", (-4, 3), (-4, 3, 2), (-3, 3, 2))
    draw_stroke("pole", (9, 5), (9, 5, 4))
    draw_stroke("lane", (-5, 8), (9, 8))
    draw_stroke("bays", *RECTANGLE)
    draw_stroke("people", *PARKING_LOT)
    draw_stroke("ignore", (0, 20), (3, 20), (3, 25))
    ops.place_object(model="sedan", pixel=project_ground_points((2, 11))[0])
    ops.place_object(model="person-1")
    bpy.context.object.location = 5, 1, 0

    face_kinds = [face.kind for face in get_partial_scene().site.layout.faces]
    assert [face_kinds.count(kind) for kind in ("wall", "roof", "occluder")] == [5, 1, 2]
    assert get_partial_scene().site.categories == ["car", "person"]
    assert get_region(2).shape.area == pytest.approx(RECTANGLE_AREA_M2, rel=0.01)
    ops.reverse_lane(address="regions.1")
    _, _, lane_yaw = get_region(1).get_heading_poses()[0]
    assert abs(lane_yaw) == pytest.approx(180, abs=0.5)

    get_settings().camera.rectangle.sides = np.multiply(RECTANGLE_SIDES, 2)
    assert get_region(2).shape.area == pytest.approx(4 * RECTANGLE_AREA_M2, rel=0.01)
    positions = [pinned.location[:2] for pinned in objects.list_pinned_objects(bpy.context.scene)]
    assert positions == pytest.approx(np.array([(4, 22), (10, 2)]), abs=0.1)
    ops.edit_points(address="regions.2", points=str(project_ground_points((0, 0), (4, 0), (4, 6), (0, 6))))
    assert get_region(2).shape.area == pytest.approx(2 * RECTANGLE_AREA_M2, rel=0.01)


def test_add_meshes_rejects_a_mesh_with_too_many_triangles(monkeypatch):
    monkeypatch.setattr("sitesynth.addon.core.site.layout.meshes.MAX_TRIANGLE_COUNT", 20_000)
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=101, y_subdivisions=101)
    message = capture_operator_error(ops.add_meshes)
    assert "Grid" in message
    assert "20,402" in message
    assert not layout.list_layout_meshes(bpy.context.scene)


def test_layout_meshes_block_placement_and_can_be_textured():
    scene = bpy.context.scene
    canopy = add_cube((4, 3, 4), (8, 6, 1))
    building = add_cube((-2, 9, 1.5), (7, 7, 3))
    building.modifiers.new("subdivision", "SUBSURF").subdivision_type = "SIMPLE"
    bpy.ops.mesh.primitive_plane_add(size=50)
    select_objects(canopy, building, bpy.context.object)
    ops.add_meshes()
    assert len(get_partial_scene().layout.faces) == 1 + 6 + 5  # ground, canopy and building
    frame_specs = [sample_frame_spec(get_partial_scene().site, 0, frame_index) for frame_index in range(12)]
    positions = np.array([instance.position[:2] for frame_spec in frame_specs for instance in frame_spec.instances])
    assert not (abs(positions - (-2, 9)) < 3.5).all(axis=1).any()  # none inside the building
    assert (abs(positions - (4, 3)) < 3).all(axis=1).any()  # some under the canopy

    ops.release_mesh(mesh=canopy.name)
    assert len(get_partial_scene().layout.faces) == 6
    assert canopy.name in scene.objects
    roof_point = (-2, 9, 3)
    column, row = np.round(project_ground_points(roof_point)[0]).astype(int)
    assert get_partial_scene().site.gbuffer.positions[row, column] == pytest.approx(roof_point, abs=0.15)

    ops.texture_layout()
    (layout_object,) = layout.list_textured_layouts(scene)
    for ground_point, has_marker in (((8, 0), True), ((8, 6), True), ((7, 1), False)):
        red, green, _, _ = sample_ground_texture(layout_object, ground_point)
        assert (red - green > 0.25) == has_marker
    draw_stroke("wall", (5, 15), (9, 15))
    assert not layout.list_textured_layouts(scene)
