"""Library entries for the built-in pedestrians."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np

from ...common.arrays import Array
from ..library import LibraryEntry
from ..mesh import Mesh, normalize_vectors
from ..model import AnchoredModel, Model
from ..walk_pose import STANDING_POSE, WalkPose
from .appearance import sample_person_appearance
from .person import build_person, compute_keypoints
from .physique import Physique
from .poses import POSE_FUNCTIONS, HandState, RigPoser
from .skeleton import Rig

PEDESTRIAN_COUNT = 96
_ACTIVITY_CYCLE = (
    *("walking", "walking", "standing", "walking", "phoning", "walking", "walking", "running"),
    *("walking", "standing", "walking", "walking", "bending", "phoning", "walking", "standing"),
    *("walking", "walking", "standing", "walking", "phoning", "walking", "walking", "standing"),
    *("walking", "walking", "running", "walking", "phoning", "walking", "standing", "walking"),
)
_AGE_CYCLE_LENGTH = 13
"""Coprime with the periods of activity and sex, so that ages are mixed with both."""
_AGES_BY_CYCLE_INDEX = {7: "child", 11: "elderly"}
_EXTRA_ELDERLY_PERIOD = 29


def build_entries() -> dict[str, LibraryEntry]:
    return {f"person-{variant}": _build_entry(variant) for variant in range(1, PEDESTRIAN_COUNT + 1)}


def _build_entry(variant: int) -> LibraryEntry:
    cycle_count, activity_index = divmod(variant - 1, len(_ACTIVITY_CYCLE))
    activity = _ACTIVITY_CYCLE[activity_index]
    age = _AGES_BY_CYCLE_INDEX.get(variant % _AGE_CYCLE_LENGTH, "adult")
    if age == "adult" and variant % _EXTRA_ELDERLY_PERIOD == 0:
        age = "elderly"
    is_female = (variant + cycle_count) % 2 == 0
    male_group, female_group = ("boy", "girl") if age == "child" else ("man", "woman")
    groups = (activity, age, female_group if is_female else male_group)
    pedestrian = _Pedestrian(variant, activity, age, is_female)
    return LibraryEntry("person", pedestrian.build_model, groups, pedestrian.build_posed_model)


@dataclass(frozen=True)
class _Pedestrian:
    seed: int
    activity: str
    age: str
    is_female: bool

    def build_model(self) -> Model:
        mesh, keypoints = self._build_mesh(POSE_FUNCTIONS[self.activity])
        return mesh.to_model(keypoints)

    def build_posed_model(self, pose: WalkPose) -> Model:
        """Build the person in `pose`, with the triangles of the standing pose, so that textures stay in place."""
        standing_model, corner_indices = self._topology
        mesh, keypoints = self._build_walking_mesh(pose)
        corners = mesh.corners.reshape(-1, 6)[corner_indices]
        return AnchoredModel(
            vertices=corners[:, :3].astype(np.float32),
            normals=normalize_vectors(corners[:, 3:]).astype(np.float32),
            triangles=standing_model.triangles,
            material_indices=standing_model.material_indices,
            materials=standing_model.materials,
            keypoints=keypoints,
        )

    @cached_property
    def _topology(self) -> tuple[Model, Array]:
        """The model in the standing pose, and the index of a corner of the mesh for each of its vertices."""
        mesh, _ = self._build_walking_mesh(STANDING_POSE)
        return mesh.to_model(), mesh.weld_corners()[0]

    def _build_walking_mesh(self, pose: WalkPose) -> tuple[Mesh, Array]:
        return self._build_mesh(lambda poser: poser.pose_footsteps(pose, is_phoning=self.activity == "phoning"))

    def _build_mesh(self, apply_pose: Callable[[RigPoser], HandState]) -> tuple[Mesh, Array]:
        """Build the mesh and its (17, 3) keypoints."""
        rng = Random(self.seed)
        physique = Physique.sample(rng, self.age, self.is_female)
        appearance = sample_person_appearance(rng, physique, self.activity)
        rig = Rig(physique.compute_bone_scales())
        hand_state = apply_pose(RigPoser(rig, physique, rng, is_carrying_bag=appearance.bag_type == "hand bag"))
        return build_person(rig, physique, appearance, hand_state, rng), compute_keypoints(rig)
