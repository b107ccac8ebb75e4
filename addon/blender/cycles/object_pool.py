"""Blender meshes and reusable objects for library models."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....assets.library import AssetLibrary, ModelKey, PosedModel
from ....assets.model import Model
from ....assets.walk_pose import STANDING_POSE
from ....common.arrays import Array
from ..datablocks import Workspace, restrict_to_camera_rays
from ..model_meshes import add_model_mesh, set_custom_normals
from .materials import OFFSCREEN_PASS_INDEX, MaterialCache

_PROBE_SPACING_M = 64.0
_PROBE_GRID_SIZE = 8
_IDLE_LOCATION_M = (0, 0, -10_000)
_INITIAL_POOL_SIZE = 3


@dataclass
class _PosedObject:
    """An object and its probe copy, with a mesh of their own whose vertices are moved into each new pose."""

    obj: Any
    probe: Any
    key: PosedModel


class ObjectPool:
    """Reuses objects between frames, because adding one makes Cycles rebuild most meshes.

    Each model also has a probe copy below the ground, where rays can be traced against it without occlusion.
    """

    def __init__(self, workspace: Workspace, library: AssetLibrary, materials: MaterialCache) -> None:
        self._workspace = workspace
        self._library = library
        self._materials = materials
        self._meshes: dict[str, Any] = {}
        self._idle_objects: dict[str, list[Any]] = defaultdict(list)
        self._active_objects: dict[str, list[Any]] = defaultdict(list)
        self._library_indices = {name: index for index, name in enumerate(library.entries)}
        self._idle_posed_objects: dict[PosedModel, list[_PosedObject]] = defaultdict(list)
        self._active_posed_objects: list[tuple[PosedModel, _PosedObject]] = []
        self._posed_probe_indices: dict[PosedModel, int] = {}

    def get_probe_location(self, key: ModelKey) -> Array:
        """Return the (3,) location of the probe copy. It does not depend on earlier frames, so workers round alike."""
        probe_index = self._library_indices[key] if isinstance(key, str) else self._posed_probe_indices[key]
        layer, cell = divmod(probe_index, _PROBE_GRID_SIZE**2)
        row, column = divmod(cell, _PROBE_GRID_SIZE)
        return _PROBE_SPACING_M * np.array([column - _PROBE_GRID_SIZE // 2, row - _PROBE_GRID_SIZE // 2, -1 - layer])

    def ensure_mesh(self, model_name: str) -> Any:
        """Return a model's mesh. On first use, create it with its probe copy and its initial idle objects."""
        if model_name not in self._meshes:
            mesh = self._build_mesh(model_name, self._library[model_name])
            self._meshes[model_name] = mesh
            self._add_probe(model_name, mesh).location = self.get_probe_location(model_name)
            self._grow_pool(model_name, _INITIAL_POOL_SIZE)
        return self._meshes[model_name]

    def acquire_object(self, key: ModelKey) -> Any:
        """Return an object with the model's mesh, for use until `release_objects`. An exhausted pool is doubled."""
        if isinstance(key, PosedModel):
            return self._acquire_posed_object(key)
        self.ensure_mesh(key)
        if not self._idle_objects[key]:
            self._grow_pool(key, len(self._active_objects[key]))
        obj = self._idle_objects[key].pop()
        self._active_objects[key].append(obj)
        return obj

    def release_objects(self) -> None:
        for model_name, objects in self._active_objects.items():
            for obj in objects:
                self._release_object(model_name, obj)
        self._active_objects.clear()
        for rest_key, posed_object in reversed(self._active_posed_objects):
            _hide_object(posed_object.obj)
            _hide_object(posed_object.probe)
            self._idle_posed_objects[rest_key].append(posed_object)
        self._active_posed_objects.clear()
        self._posed_probe_indices.clear()

    def _acquire_posed_object(self, key: PosedModel) -> Any:
        rest_key = PosedModel(key.name, STANDING_POSE if key.pose else None)
        idle_objects = self._idle_posed_objects[rest_key]
        posed_object = idle_objects.pop() if idle_objects else self._build_posed_object(rest_key)
        if posed_object.key != key:
            mesh, model = posed_object.obj.data, self._library[key]
            mesh.attributes["position"].data.foreach_set("vector", model.vertices.ravel())
            mesh.update()
            set_custom_normals(mesh, model)
            posed_object.key = key
        self._posed_probe_indices[key] = len(self._library_indices) + len(self._active_posed_objects)
        posed_object.probe.location = self.get_probe_location(key)
        self._active_posed_objects.append((rest_key, posed_object))
        return posed_object.obj

    def _build_posed_object(self, rest_key: PosedModel) -> _PosedObject:
        """Build the mesh in the pose of `rest_key`, which fixes its texture coordinates for all poses."""
        mesh = self._build_mesh(rest_key.name, self._library[rest_key])
        obj = self._workspace.add_object(rest_key.name, mesh)
        return _PosedObject(obj, self._add_probe(rest_key.name, mesh), rest_key)

    def _add_probe(self, model_name: str, mesh: Any) -> Any:
        probe = self._workspace.add_object(f"probe {model_name}", mesh)
        probe.pass_index = OFFSCREEN_PASS_INDEX
        restrict_to_camera_rays(probe)
        return probe

    def _grow_pool(self, model_name: str, object_count: int) -> None:
        for _ in range(object_count):
            self._release_object(model_name, self._workspace.add_object(model_name, self._meshes[model_name]))

    def _release_object(self, model_name: str, obj: Any) -> None:
        _hide_object(obj)
        self._idle_objects[model_name].append(obj)

    def _build_mesh(self, model_name: str, model: Model) -> Any:
        mesh = add_model_mesh(self._workspace, model_name, model)
        for material in model.materials:
            mesh.materials.append(self._materials[material])
        return mesh


def _hide_object(obj: Any) -> None:
    obj.location = _IDLE_LOCATION_M
    obj.scale = (1, 1, 1)
    obj.pass_index = OFFSCREEN_PASS_INDEX
