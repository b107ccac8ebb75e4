"""Conversion of a `RawModel` and its canonical pose to library models."""

from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ....assets.keypoints import KEYPOINT_NAMES
from ....assets.model import Material, Model, compute_grounding_offset
from ....common.arrays import Array, Points3D
from . import rig
from .canonical_pose import CanonicalPose
from .default_materials import assign_default_materials
from .material_classes import MaterialClass, classify_triangles
from .material_conversion import convert_material
from .material_features import list_constant_layers, list_surface_details
from .name_matching import match_glob_patterns
from .paint_segmentation import compute_paint_map
from .raw_model import RawModel
from .source import ModelSource
from .surface_samples import SurfaceSamples
from .up_axis import rotation_from_heading

_MIRRORED_KEYPOINT_ORDER = [0, *(index + 1 if index % 2 else index - 1 for index in range(1, len(KEYPOINT_NAMES)))]
"""The permutation that swaps left and right keypoints."""
_LAMP_TYPES: tuple[Literal["head", "tail"] | None, ...] = ("tail", None, "head")
"""Indexed by lamp sign + 1."""
_MAX_HIP_YAW_DEG = 35


class _PosedGeometry(NamedTuple):
    """One pose in model space. Only a rigged person has keypoints."""

    vertices: Points3D
    normals: Points3D
    keypoints: Points3D | None


class _MaterialAssignment(NamedTuple):
    """One material for each (source material, class, lamp type) that occurs, and (T,) indices into them."""

    materials: tuple[Material, ...]
    indices: Array
    notes: list[str]


class ModelBuilder:
    """Builds a `Model` for any pose of one file. All poses use the same `Material` objects."""

    def __init__(self, raw_model: RawModel, canonical_pose: CanonicalPose, source: ModelSource) -> None:
        self._raw_model = raw_model
        self._canonical_pose = canonical_pose
        self._source = source

    def build_model(self, pose_index: int) -> Model:
        triangles = self._raw_model.triangles
        vertices, normals, keypoints = self._transform_pose(pose_index)
        if self._needs_default_materials:
            mesh = assign_default_materials(vertices, normals, triangles, self._canonical_pose.category)
            return mesh.to_model(keypoints)
        materials, material_indices, _ = self._material_assignment
        uv = self._raw_model.uv
        attributes = self._raw_model.attributes if any(material.graph for material in materials) else {}
        return Model(vertices, normals, triangles, material_indices, materials, uv, keypoints, attributes)

    def compute_size(self, pose_index: int) -> list[float]:
        """Return the (length, width, height) of a pose in metres."""
        return np.ptp(self._transform_pose(pose_index).vertices, axis=0).tolist()

    def list_randomized_materials(self) -> list[str]:
        """Return the sorted names of the materials whose colour is randomized."""
        if self._needs_default_materials:
            return ["by shape"]
        materials = self._material_assignment.materials
        return sorted({material.name for material in materials if material.paint_slot})

    def list_material_notes(self) -> list[str]:
        """Describe each feature of the file's materials that is lost or replaced, with the material's name."""
        materials = self._raw_model.materials
        notes = [_format_note(material.name, loss) for material in materials for loss in material.losses]
        if not self._needs_default_materials:
            notes += self._material_assignment.notes
        elif materials[0].graph:
            note = "it is the only one and is plain, so default materials replace it; add it to 'keep' to prevent that"
            notes.append(_format_note(materials[0].name, note))
        return list(dict.fromkeys(notes))

    @property
    def _needs_default_materials(self) -> bool:
        materials = self._raw_model.materials
        has_user_patterns = self._source.randomized_materials or self._source.fixed_materials
        graph = materials[0].graph
        is_custom = graph is not None and bool(list_surface_details(graph) or "metallic" in list_constant_layers(graph))
        is_uncoloured = len(materials) == 1 and materials[0].texture is None and not is_custom
        return is_uncoloured and self._canonical_pose.is_recognized and not has_user_patterns

    def _transform_pose(self, pose_index: int) -> _PosedGeometry:
        raw_model = self._raw_model
        rotation = np.array(self._canonical_pose.rotation)
        rest_keypoints = rig.extract_keypoints(raw_model.bone_names, raw_model.joint_positions[0])
        keypoints = rig.extract_keypoints(raw_model.bone_names, raw_model.joint_positions[pose_index])
        rest_hip_axis = np.subtract(*rig.get_keypoint_pair(rest_keypoints, "hip")) @ rotation.T
        hip_axis = np.subtract(*rig.get_keypoint_pair(keypoints, "hip")) @ rotation.T
        hip_yaw_deg = np.degrees(np.angle(complex(*hip_axis[:2]) * complex(*rest_hip_axis[:2]).conjugate()))
        if abs(hip_yaw_deg) > _MAX_HIP_YAW_DEG:  # the action rotates the whole body
            rotation = rotation_from_heading(hip_yaw_deg) @ rotation
        if rest_hip_axis[1] < 0:  # the bones named "left" are on the model's right
            keypoints = keypoints[_MIRRORED_KEYPOINT_ORDER]

        transform = self._canonical_pose.metres_per_unit * rotation.T
        vertices = raw_model.vertices[pose_index] @ transform
        offset = compute_grounding_offset(vertices)
        keypoints = keypoints @ transform + offset
        has_keypoints = self._canonical_pose.category == "person" and np.isfinite(keypoints).any()
        return _PosedGeometry(
            vertices=(vertices + offset).astype(np.float32),
            normals=(raw_model.normals[pose_index] @ rotation.T).astype(np.float32),
            keypoints=keypoints if has_keypoints else None,
        )

    @cached_property
    def _material_assignment(self) -> _MaterialAssignment:
        raw_model, pose = self._raw_model, self._canonical_pose
        samples = SurfaceSamples.from_raw_model(raw_model).transform(pose.file_to_model_matrix)
        classes = classify_triangles(raw_model, self._transform_pose(0).vertices, samples, pose, self._source)
        key_shape = (len(raw_model.materials), len(MaterialClass), len(_LAMP_TYPES))
        key_parts = (raw_model.material_indices, classes.material_classes, classes.lamp_signs + 1)
        unique_keys, material_indices = np.unique(np.ravel_multi_index(key_parts, key_shape), return_inverse=True)

        source = self._source
        is_requested = match_glob_patterns(raw_model, source.randomized_materials, "paint", require_match=False)
        is_requested |= source.recolour
        materials, notes = [], []
        for index, key in enumerate(unique_keys):
            source_index, class_index, lamp_index = np.unravel_index(key, key_shape)
            source_material, material_class = raw_model.materials[source_index], MaterialClass(int(class_index))
            is_paint_requested = bool(is_requested[material_indices == index].any())
            material, note = convert_material(source_material, material_class, pose, is_paint_requested)
            if note:
                notes.append(_format_note(material.name, note))
            paint_colour = classes.paint_colours.get(material_class)
            if material.paint_slot and material.texture is not None and paint_colour is not None:
                sample_mask = material_indices[samples.triangle_indices] == index
                heights = samples.normalized_points[sample_mask, 2] if pose.category in ("car", "van") else None
                paint_map = compute_paint_map(material.texture, paint_colour, samples.uv[sample_mask], heights)
                material = replace(material, paint_map=paint_map)
            materials.append(replace(material, lamp=_LAMP_TYPES[lamp_index]))
        return _MaterialAssignment(tuple(materials), material_indices.astype(np.int32), notes)


def _format_note(material_name: str, description: str) -> str:
    return f"material '{material_name}': {description}"
