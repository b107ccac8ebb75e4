"""Walkable meshes in the panel."""

import bpy
import numpy as np
import pytest
from support.calibrated_photo import project_ground_points
from support.panel import add_cube, draw_stroke, get_partial_scene, ops, select_objects

from sitesynth.addon.blender.viewport import mesh_snapshots, objects
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.site.site import Site
from sitesynth.addon.ui.actions import editing

pytestmark = [pytest.mark.blender, pytest.mark.usefixtures("project_directory")]

RAMP_SLOPE = np.tan(np.radians(10))


def add_ramp(subdivisions=1):
    """Add a plane that rises by 10 degrees along +Y, from z = 0 at y = 0."""
    bpy.ops.mesh.primitive_grid_add(
        x_subdivisions=subdivisions,
        y_subdivisions=subdivisions,
        size=8 / np.cos(np.radians(10)),
        location=(2, 4, 4 * RAMP_SLOPE),
        rotation=(np.radians(10), 0, 0),
    )
    return bpy.context.object


def compute_ramp_clearance(obj):
    """Return the height above the ramp of the lowest vertex of `obj`."""
    vertices = mesh_snapshots.read_world_mesh(bpy.context.scene, obj).vertices
    return (vertices[:, 2] - RAMP_SLOPE * vertices[:, 1]).min()


def test_add_meshes_makes_a_ramp_walkable_and_objects_follow_it():
    scene = bpy.context.scene
    ramp, kiosk = add_ramp(), add_cube((-5, 12, 1), (2, 2, 2))
    select_objects(ramp, kiosk)
    ops.add_meshes()
    assert ramp.sitesynth_walkable
    assert not kiosk.sitesynth_walkable

    for model, x in (("sedan", 0), ("person-1", 4)):
        ops.place_object(model=model, pixel=project_ground_points((x, 4, 4 * RAMP_SLOPE))[0], yaw=60)
    car, person = objects.list_pinned_objects(scene)
    assert car.location[:2] == pytest.approx((0, 4), abs=0.1)
    person.location.y = 6
    editing.refresh_terrain(scene)
    dataset_instances = sample_frame_spec(get_partial_scene().site, 0, 0).instances[:2]
    for obj, instance in zip((car, person), dataset_instances, strict=True):
        assert compute_ramp_clearance(obj) == pytest.approx(0, abs=0.005)
        assert objects.is_upright(obj)
        assert obj.location[:] == pytest.approx(instance.position, abs=0.002)
        assert np.array(obj.matrix_basis)[:3, :3] == pytest.approx(instance.matrix, abs=0.002)

    ramp.sitesynth_walkable = False
    editing.refresh_terrain(scene)
    assert person.location[:] == pytest.approx((4, 6, 0), abs=0.1)
    assert get_partial_scene().unmarked_ground_keys == ["layout.meshes.2 (Grid)"]


def test_save_scene_stores_a_large_mesh_beside_the_scene_file(project_directory):
    add_ramp(subdivisions=51)
    ops.add_meshes()
    draw_stroke("people", (0, 2, 2 * RAMP_SLOPE), (4, 2, 2 * RAMP_SLOPE), (4, 6, 6 * RAMP_SLOPE))
    ops.save_scene(filepath=str(project_directory / "scene.toml"))
    scene_config = read_scene_config(project_directory / "scene.toml")
    assert scene_config.layout.meshes[0].path.parent.name == "scene-meshes"
    saved_site = Site(scene_config)
    assert saved_site.regions[1].shape.bounds == pytest.approx((0, 2, 4, 6), abs=0.1)
    assert sample_frame_spec(saved_site, 0, 0).instances == sample_frame_spec(get_partial_scene().site, 0, 0).instances
