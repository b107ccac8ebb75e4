"""Measure objects on a ramp of 10 degrees, and the cost of large layout meshes.

PYTHONPATH=tests python benchmarks/terrain.py contacts
PYTHONPATH=tests python benchmarks/terrain.py shadows > /dev/null
PYTHONPATH=tests python benchmarks/terrain.py size --triangles 200000 [--trees] > /dev/null

The results go to stderr. Times are CPU seconds.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import trimesh
from support import scenes, terrain

from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.site.frame_spec import Instance
from sitesynth.addon.core.site.grounding import ground_instance

YAWS_DEG = range(0, 360, 30)
SUN_DIRECTIONS = {"sun uphill": (0.6, 0.8, 0.6), "sun downhill": (-0.7, -0.4, 0.5), "sky only": None}
SKY_LEVEL = 0.4
REFERENCE_SAMPLE_COUNT = 64
FRAME_COUNT = 3
TREE_COUNT = 40
STREET_CAMERA = {"size": [1280, 720], "focal": 1000, "height": 8, "tilt": 20}
STREET_TABLES = {
    "regions": [{"world": [[-15, 10], [15, 10], [15, 50], [-15, 50]], "categories": ["car", "person"]}],
    "populations": [{"category": "car", "count": 6}, {"category": "person", "count": 6}],
    "randomize": {"distractors": False, "geometry": {"models": 2}},
}


def report(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def report_time(label: str, count: int = 1) -> Iterator[None]:
    start_s = time.process_time()
    yield
    report(f"{label}: {(time.process_time() - start_s) / count:.2f} s")


def measure_contacts() -> None:
    """Report the largest gap or penetration of any foot or wheel that touches flat ground."""
    site = terrain.build_terrain_site(terrain.build_grid_mesh(terrain.compute_ramp_heights, (-20, 0), (20, 30)))
    for category in site.library.list_categories():
        errors = []
        for name in site.library.list_names(category):
            for yaw in YAWS_DEG:
                instance = Instance(1, name, category, (1, 15, 0), yaw, (1.1, 0.9, 1.05))
                errors.append(
                    terrain.compute_contact_error(site, ground_instance(instance, site.layout.terrain, site.library))
                )
        report(f"{category}: {len(errors)} poses, largest error {1000 * max(errors):.1f} mm")


def measure_shadows() -> None:
    from support.shadow_catcher import compare_shadows

    for ground_name, meshes in (("flat", []), ("ramp", [terrain.RAMP])):
        site = terrain.build_terrain_site(*meshes, camera={"focal": 450})
        instances = [Instance(1, "sedan", "car", (1.5, 15, 0), 30), Instance(2, "person-1", "person", (-2, 13, 0), 70)]
        instances = [ground_instance(instance, site.layout.terrain, site.library) for instance in instances]
        for light_name, direction in SUN_DIRECTIONS.items():
            with tempfile.TemporaryDirectory() as directory:
                result = compare_shadows(site, instances, direction, SKY_LEVEL, REFERENCE_SAMPLE_COUNT, Path(directory))
            report(
                f"{ground_name}, {light_name}: IoU {result.iou:.3f}, mean error of the density {result.mean_error:.3f}"
            )


def build_hills(triangle_count: int) -> trimesh.Trimesh:
    """Build 80 m of rolling ground that crosses z = 0, with the centimetre noise of a scan."""
    rng = np.random.default_rng(0)
    table = terrain.build_grid_mesh(
        lambda points: np.sin(points / 7).sum(axis=-1) / 2 + rng.normal(0, 0.005, points.shape[:-1]),
        (-40, 0),
        (40, 80),
        round(np.sqrt(triangle_count / 2)),
    )
    return trimesh.Trimesh(table["vertices"], table["triangles"], process=False)


def build_trees(triangle_count: int) -> trimesh.Trimesh:
    """Build trees as one mesh: cylinders under clouds of separate leaves."""
    rng = np.random.default_rng(0)
    positions = rng.uniform((-30, 10, 0), (30, 70, 0), (TREE_COUNT, 3))
    trunk = trimesh.creation.cylinder(0.2, segment=[(0, 0, 0), (0, 0, 4)], sections=6).triangles
    leaf_shape = TREE_COUNT, triangle_count // TREE_COUNT - len(trunk)
    leaves = rng.normal((0, 0, 5), 0.9, (*leaf_shape, 1, 3)) + rng.normal(0, 0.1, (*leaf_shape, 3, 3))
    triangles = np.concatenate([np.broadcast_to(trunk, (TREE_COUNT, *trunk.shape)), leaves], axis=1)
    vertices = (triangles + positions[:, None, None]).reshape(-1, 3)
    return trimesh.Trimesh(vertices, np.arange(len(vertices)).reshape(-1, 3), process=False)


def measure_size(triangle_count: int, has_trees: bool) -> None:
    with tempfile.TemporaryDirectory() as directory:
        meshes = []
        if triangle_count:
            path = Path(directory, "mesh.ply")
            (build_trees if has_trees else build_hills)(triangle_count).export(path)
            meshes.append({"path": path, "walkable": not has_trees})
        scenes.build_site(STREET_CAMERA, **STREET_TABLES)  # builds the models, which is not measured
        with report_time("load"):
            site = scenes.build_site(STREET_CAMERA, layout={"meshes": meshes}, **STREET_TABLES)
    with report_time("G-buffer"):
        assert site.gbuffer
    with scenes.open_renderer(site, background=120) as render:
        with report_time("first frame"):
            render(spec=sample_frame_spec(site, 0, 0))
        with report_time("each later frame", FRAME_COUNT):
            for frame_index in range(1, FRAME_COUNT + 1):
                render(spec=sample_frame_spec(site, 0, frame_index))
    report(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurement", choices=("contacts", "shadows", "size"))
    parser.add_argument("--triangles", type=int, default=200_000, help="0 measures the scene without a mesh")
    parser.add_argument("--trees", action="store_true", help="use obstacles, and not walkable hills")
    options = parser.parse_args()
    if options.measurement == "contacts":
        measure_contacts()
    elif options.measurement == "shadows":
        measure_shadows()
    else:
        measure_size(options.triangles, options.trees)


if __name__ == "__main__":
    main()
