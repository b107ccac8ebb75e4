"""Reading and writing the mesh files of `[[layout.meshes]]`."""

import hashlib
import time
from pathlib import Path

import numpy as np

from .....common.arrays import Array
from .....common.errors import SitesynthError, prefix_errors
from .....common.files import get_cache_directory, write_atomic

MESH_SUFFIXES = (".ply", ".stl")
"""The formats that Blender exports with Z up. OBJ files have either Y or Z up, and do not say which."""
MAX_MESH_FILE_BYTES = 150_000_000
_MAX_CACHE_AGE_S = 30 * 24 * 3600
_DIGEST_LENGTH = 20


def read_mesh_file(path: Path) -> Array:
    """Read the (T, 3, 3) triangles of a mesh file. Polygons are triangulated."""
    import trimesh  # slow to import

    with prefix_errors(path):
        if path.suffix.lower() not in MESH_SUFFIXES:
            raise SitesynthError(f"expected a {' or '.join(MESH_SUFFIXES)} file; export it with Z up, in metres")
        if (byte_count := path.stat().st_size) > MAX_MESH_FILE_BYTES:
            raise SitesynthError(
                f"a mesh file must be at most {MAX_MESH_FILE_BYTES // 10**6} MB, got {byte_count:,} bytes; decimate it"
            )
        try:
            mesh = trimesh.load_mesh(path, process=False, skip_materials=True)
            triangles = np.array(mesh.vertices)[mesh.faces].reshape(-1, 3, 3)
        except Exception as error:  # trimesh has no exception type of its own
            raise SitesynthError(f"not a valid mesh file: {error}") from error
        if not len(triangles):
            raise SitesynthError("the file has no faces; it may be a point cloud, or damaged")
    return triangles


def get_mesh_cache_directory() -> Path:
    return get_cache_directory() / "layout-meshes"


def cache_mesh_file(vertices: Array, triangles: Array) -> Path:
    """Return a PLY file of (V, 3) `vertices` and (T, 3) vertex indices, which is named after its content."""
    digest = hashlib.sha256(vertices.tobytes() + triangles.tobytes()).hexdigest()[:_DIGEST_LENGTH]
    path = get_mesh_cache_directory() / f"{digest}.ply"
    if not path.is_file():
        import trimesh

        for old_path in path.parent.glob("*.ply"):  # each edit of a mesh adds a file
            if old_path.stat().st_atime < time.time() - _MAX_CACHE_AGE_S:
                old_path.unlink(missing_ok=True)
        mesh = trimesh.Trimesh(vertices, triangles, process=False)
        write_atomic(path, trimesh.exchange.ply.export_ply(mesh, vertex_normal=False))
    return path
