"""Projection with derivatives, and pose initialization, for a fisheye. OpenCV's end at 90 degrees from the axis."""

import cv2
import numpy as np

from ....common.arrays import Array, Points2D, Points3D
from ..geometry.camera import rotation_towards
from ..geometry.fisheye import FISHEYE_COEFFICIENT_COUNT, evaluate_fisheye_polynomial

_POWERS = 2 * np.arange(1, FISHEYE_COEFFICIENT_COUNT + 1) + 1
_MIN_POSE_POINT_COUNT = 4
_PREFERRED_VIEW_COSINE = 0.3
_MIN_VIEW_COSINE = 0.02


def project_fisheye_points(world_points: Points3D, parameters: Array) -> tuple[Points2D, Array]:
    """Project (N, 3) points, and return the (N, 2) pixels and their (2N, 14) Jacobian, like `cv2.projectPoints`.

    Args:
        parameters: Rotation vector, translation, fx, fy, cx, cy and k1 to k4, concatenated.
    """
    rotation_vector, translation, focal, principal_point, coefficients = np.split(parameters, [3, 6, 8, 10])
    rotation, rotation_jacobian = cv2.Rodrigues(rotation_vector)
    points = world_points @ rotation.T + translation
    lateral_distances = np.maximum(np.hypot(points[:, :1], points[:, 1:2]), 1e-12)
    directions = points[:, :2] / lateral_distances
    angles = np.arctan2(lateral_distances, points[:, 2:])
    radii = evaluate_fisheye_polynomial(angles, coefficients.tolist())

    slopes = 1 + angles ** (_POWERS - 1) @ (_POWERS * coefficients)[:, None]
    angle_gradients = np.hstack([points[:, 2:] * directions, -lateral_distances]) / (points**2).sum(1, keepdims=True)
    by_point = (slopes * directions)[:, :, None] * angle_gradients[:, None]
    tangential_projectors = np.eye(2) - directions[:, :, None] * directions[:, None]
    by_point[:, :, :2] += (radii / lateral_distances)[:, :, None] * tangential_projectors
    by_point *= focal[:, None]
    by_rotation = by_point @ np.einsum("kij,nj->nik", rotation_jacobian.reshape(3, 3, 3), world_points)
    by_focal = (radii * directions)[:, :, None] * np.eye(2)
    by_principal_point = np.broadcast_to(np.eye(2), by_focal.shape)
    by_coefficients = (focal * directions)[:, :, None] * (angles**_POWERS)[:, None]
    jacobian = np.concatenate([by_rotation, by_point, by_focal, by_principal_point, by_coefficients], axis=2)
    return radii * directions * focal + principal_point, jacobian.reshape(-1, len(parameters))


def solve_pose_from_rays(world_points: Points3D, rays: Points3D) -> tuple[bool, Array, Array]:
    """Solve the pose by SQPnP in a pinhole view towards the (N, 3) unit `rays`. Return what `cv2.solvePnP` does."""
    view_rotation = rotation_towards(rays.mean(axis=0))
    view_rays = rays @ view_rotation.T
    cosines = view_rays[:, 2]
    min_cosine = np.clip(np.sort(cosines)[-_MIN_POSE_POINT_COUNT:][0], _MIN_VIEW_COSINE, _PREFERRED_VIEW_COSINE)
    is_used = cosines >= min_cosine
    normalized_points = view_rays[is_used, :2] / view_rays[is_used, 2:]
    has_solution, rotation_vector, translation = cv2.solvePnP(
        world_points[is_used], normalized_points, np.eye(3), np.zeros(5), flags=cv2.SOLVEPNP_SQPNP
    )
    if not has_solution:
        return False, rotation_vector, translation
    rotation = view_rotation.T @ cv2.Rodrigues(rotation_vector)[0]
    return True, cv2.Rodrigues(rotation)[0], view_rotation.T @ translation
