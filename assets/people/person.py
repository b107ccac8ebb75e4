"""Assembly of a posed person's mesh and keypoints."""

from random import Random

import numpy as np

from ...common.arrays import Array
from ..mesh import Mesh, join_meshes
from . import accessories, head
from .appearance import PersonAppearance
from .clothes import build_clothed_body
from .extremities import build_fingers, build_shoe
from .materials import EYEBROWS_BY_HAIR
from .physique import Physique
from .poses import HandState
from .skeleton import ARM, FOOT, FOREARM, HAND, HEAD, SHIN, SIDES, THIGH, Rig


def build_person(
    rig: Rig, physique: Physique, appearance: PersonAppearance, hand_state: HandState, rng: Random
) -> Mesh:
    """Build the clothed body, head, hands, shoes and accessories in the pose of `rig`."""
    body, torso = build_clothed_body(rig, physique.compute_body_points(), appearance.skin, appearance.garments, rng)
    head_parts = [head.build_face(appearance.skin, EYEBROWS_BY_HAIR.get(appearance.hair, appearance.hair))]
    if appearance.has_beard:
        head_parts.append(head.build_beard(appearance.hair))
    if appearance.has_glasses:
        head_parts.append(head.build_glasses())
    if appearance.hat_type:
        head_parts.append(head.build_hat(appearance.hat_type, appearance.hat_material))
    parts = [
        body,
        rig.transform_mesh(HEAD, join_meshes(head_parts)),
        *accessories.build_garment_details(rig, torso, appearance.top_type),
    ]
    hairstyle = head.HAIRSTYLES[appearance.hairstyle]
    parts.append(
        head.build_hair(rig, hairstyle, appearance.hair, is_under_hat=appearance.hat_type is not None, rng=rng)
    )
    for side in SIDES:
        parts += [
            build_shoe(rig, side, appearance.shoes),
            build_fingers(rig, side, appearance.skin, is_closed=side in hand_state.closed_sides),
        ]
    if appearance.scarf_material:
        parts.append(accessories.build_scarf(torso, appearance.scarf_material))
    if appearance.bag_type:
        parts.append(
            accessories.build_bag(rig, torso, appearance.bag_type, appearance.bag_material, hand_state.bag_side)
        )
    if hand_state.phone_side is not None:
        parts.append(accessories.build_phone(rig, hand_state.phone_side))
    return join_meshes(parts)


def compute_keypoints(rig: Rig) -> Array:
    """Compute the (17, 3) keypoint positions in the order of `KEYPOINT_NAMES`."""
    joints = [rig.get_joint_position(bone) for bone in (*ARM, *FOREARM, *HAND, *THIGH, *SHIN, *FOOT)]
    return np.vstack([rig.transform_points(HEAD, head.compute_face_landmarks()), joints])
