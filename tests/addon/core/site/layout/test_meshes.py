"""`[[layout.meshes]]` in a scene file."""

import numpy as np
import pytest
import shapely
import trimesh
from support.scenes import build_site
from support.terrain import RAMP, build_box_mesh, build_grid_mesh, build_terrain_site

from sitesynth.addon.core.site.layout import meshes
from sitesynth.addon.core.site.regions import list_unmarked_ground
from sitesynth.common.errors import SitesynthError

BANK = {"vertices": [[-2, 10, 0], [2, 10, 0], [2, 14, 8], [-2, 14, 8]], "triangles": [[0, 1, 2], [0, 2, 3]]}
QUAD_PLY = """ply\r
format ascii 1.0\r
comment exported by a scanner\r
element vertex 4\r
property float x\r
property float y\r
property float z\r
element face 1\r
property list uchar int vertex_indices\r
end_header\r
-6 8 0.5\r
6 8 0.5\r
6 20 0.5\r
-6 20 0.5\r
4 0 1 2 3\r
"""


def get_blocked_ground(site, object_height):
    return shapely.union_all([item.footprint for item in site.layout.obstacles if item.base_height < object_height])


def test_mesh_gives_depth():
    assert build_site(layout={"meshes": [BANK]}).gbuffer.depth[150, 200] == pytest.approx(12.5, abs=0.01)


def test_tree_of_many_faces_blocks_only_what_is_as_tall_as_its_crown():
    crown = trimesh.creation.icosphere(4, 2).apply_translation((0, 14, 5))
    tree = crown + trimesh.creation.cylinder(0.3, segment=[(0, 14, 0), (0, 14, 4)])
    site = build_terrain_site(
        {"vertices": tree.vertices.tolist(), "triangles": tree.faces.tolist()}, camera={"tilt": 5}
    )
    assert get_blocked_ground(site, 2).area == pytest.approx(np.pi * 0.3**2, rel=0.03)
    assert get_blocked_ground(site, 8).area == pytest.approx(np.pi * 2**2, rel=0.03)
    crown_points = site.gbuffer.positions[site.gbuffer.positions[..., 2] > 4]
    crown_points = crown_points[np.linalg.norm(crown_points, axis=1) < 100]
    assert np.linalg.norm(crown_points - (0, 14, 5), axis=1) == pytest.approx(2, abs=0.005)


def test_high_steps_and_steep_faces_of_walkable_meshes_are_obstacles():
    pavement = build_box_mesh((-12, 10, 0), (-8, 14, 0.15), walkable=True)
    platform = build_box_mesh((8, 10, 0), (12, 14, 1), walkable=True)
    blocked_ground = get_blocked_ground(build_terrain_site(pavement, platform, BANK | {"walkable": True}), 2)
    is_blocked = shapely.contains_xy(blocked_ground, [-10, -8, 0, 8, 10], 12)
    assert is_blocked.tolist() == [False, False, True, True, False]


@pytest.mark.parametrize(
    ("mesh", "is_ground"),
    [
        (RAMP, True),
        (build_box_mesh((0, 10, 0), (3, 20, 0.15)), True),
        (build_box_mesh((0, 10, 0), (3, 20, 2.5)), False),
        (build_grid_mesh(lambda points: 0 * points[..., 0]), False),
        (BANK, False),
    ],
    ids=["ramp", "pavement", "building", "flat", "bank"],
)
def test_obstacle_that_resembles_ground_is_reported(mesh, is_ground):
    site = build_terrain_site(mesh | {"walkable": False}, regions={"world": [[-9, 5], [9, 5], [0, 25]]})
    assert list_unmarked_ground(site.layout, site.regions) == (["layout.meshes.1"] if is_ground else [])


def test_mesh_files_give_the_same_surface(tmp_path):
    (tmp_path / "deck.PLY").write_bytes(QUAD_PLY.encode())
    trimesh.load_mesh(tmp_path / "deck.PLY").export(tmp_path / "deck.stl")
    for name in ("deck.PLY", "deck.stl"):
        terrain = build_terrain_site({"path": name, "walkable": True}, directory=tmp_path).layout.terrain
        assert terrain.compute_heights([(-5, 19), (5, 9), (7, 9)]) == pytest.approx([0.5, 0.5, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("deck.obj", "", r"expected a \.ply or \.stl file"),
        ("deck.ply", "not a mesh", "not a valid mesh file"),
        ("deck.ply", QUAD_PLY.replace("face 1", "face 0"), "the file has no faces"),
        ("deck.ply", QUAD_PLY.replace("2 3\r", "2 9\r"), "not a valid mesh file"),
        ("deck.ply", QUAD_PLY.replace("20", "20000"), "within 10000 m of the origin"),
        ("deck.ply", QUAD_PLY.replace("20", "nan"), "within 10000 m of the origin"),
    ],
    ids=["format", "text", "points", "index", "millimetres", "nan"],
)
def test_invalid_mesh_file_is_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content.encode())
    with pytest.raises(SitesynthError, match=rf"layout\.meshes\.1: .*{message}"):
        build_terrain_site({"path": name}, directory=tmp_path)


def test_triangle_limit_applies_to_all_meshes_together(monkeypatch):
    monkeypatch.setattr(meshes, "MAX_TRIANGLE_COUNT", 3)
    with pytest.raises(SitesynthError, match=r"layout\.meshes\.2: .* at most 3 triangles in total, got 4"):
        build_terrain_site(BANK, BANK)


def test_vertex_index_out_of_range_is_rejected():
    with pytest.raises(SitesynthError, match=r"layout\.meshes\.1: vertex indices must be in \[0, 3\]"):
        build_site(layout={"meshes": [BANK | {"triangles": [[0, 1, 4]]}]})
