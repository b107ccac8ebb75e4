"""Dispatch of an `ImportRequest` to its reader, and the reader for model files."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.model_import.assembly import MeshPart, assemble_raw_model
from ...core.model_import.cache import ImportRequest, NamedArrays
from ...core.model_import.files import DependencyResolver
from ...core.model_import.raw_model import MAX_TRIANGLES
from .formats import open_model
from .images import MAX_TEXTURE_SIZE_PX, ImageReader
from .materials import MaterialReader
from .meshes import read_mesh_parts
from .panorama import read_panorama
from .rigs import Rig


def read_into_cache(request: ImportRequest) -> Path:
    """Read the requested file with Blender, and return the path of its new cache entry."""
    resolver = DependencyResolver(request.file)
    arrays = _READERS[request.reader](request, resolver)
    return request.write_cache_entry(arrays, resolver)


def _read_model(request: ImportRequest, resolver: DependencyResolver) -> NamedArrays:
    """Read a serialized `RawModel`. `request.arguments` are the name patterns of the actions to sample."""
    notes: list[str] = []
    open_model(request.file, resolver, notes)
    rig = Rig()
    image_reader = ImageReader(resolver)
    material_reader = MaterialReader(image_reader)
    parts_by_pose: list[list[MeshPart]] = []
    pose_actions, joint_positions = [], []
    for action_name in rig.iter_poses(request.arguments, request.file.stem):
        parts = read_mesh_parts(material_reader)
        if parts_by_pose:
            triangle_counts = [part.triangle_count for part in parts]
            if sum(triangle_counts) * (len(parts_by_pose) + 1) > MAX_TRIANGLES:
                notes.append(f"only {len(parts_by_pose) - 1} poses fit in the limit of {MAX_TRIANGLES:,} triangles")
                break
            if triangle_counts != [part.triangle_count for part in parts_by_pose[0]]:
                continue  # a modifier changed the topology
        parts_by_pose.append(parts)
        pose_actions.append(action_name)
        joint_positions.append(rig.get_joint_positions())

    if reduced_names := image_reader.reduced_names.values():
        notes.append(f"textures reduced to {MAX_TEXTURE_SIZE_PX} pixels: {', '.join(reduced_names)}")
    parts = [_stack_poses(posed_parts) for posed_parts in zip(*parts_by_pose, strict=True)]
    materials = [binding.material for binding in material_reader.bindings]
    raw_model = assemble_raw_model(parts, materials, pose_actions, rig.bone_names, np.array(joint_positions), notes)
    return raw_model.to_arrays()


def _stack_poses(posed_parts: Sequence[MeshPart]) -> MeshPart:
    """Combine the single-pose snapshots of one object along the pose axis."""
    return replace(
        posed_parts[0],
        positions=np.concatenate([part.positions for part in posed_parts]),
        normals=np.concatenate([part.normals for part in posed_parts]),
    )


_READERS: dict[str, Callable[[ImportRequest, DependencyResolver], NamedArrays]] = {
    "model": _read_model,
    "panorama": read_panorama,
}
