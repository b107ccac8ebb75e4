"""Camera resection from 2D-3D correspondences: a grid search over the focal length, then Levenberg-Marquardt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from ....common.arrays import Array, Points2D, Points3D
from ....common.errors import SitesynthError
from ..geometry.camera import CameraModel, rotation_from_rotvec
from ..geometry.fisheye import pad_fisheye_coefficients
from .fisheye_resection import project_fisheye_points, solve_pose_from_rays
from .result import Intrinsics, Pose, build_camera
from .statistics import compute_covariance

BEHIND_CAMERA_ERROR_PX = 99_999.0
"""The reprojection error of a point behind a pinhole camera, and the upper bound of all reprojection errors."""

_FOCAL_FACTORS = {"pinhole": np.geomspace(0.2, 25, 15), "fisheye": np.geomspace(0.13, 0.9, 15)}
"""Multiples of the initial focal length, which is the longer image side: 136 to 2, and 440 to 64 degrees across it."""
_COARSE_GRID = slice(2, None, 3)
_MAX_EVALUATIONS = 60
_MAX_COARSE_EVALUATIONS = 12
_MAX_RESIDUAL_PX = 1e9
_MAX_DERIVATIVE = 1e12

# The layout of the parameter vector, which is the column order of the Jacobian of cv2.projectPoints.
_ROTATION = slice(0, 3)
_TRANSLATION = slice(3, 6)
_POSE = slice(0, 6)
_INTRINSICS = slice(6, None)
_FOCAL = slice(6, 8)
_PRINCIPAL_POINT = slice(8, 10)
_DISTORTION = slice(10, None)
_TRANSLATION_Z = 5
_FX = 6
_FY = 7
_K1 = 10
_K2 = 11
_OPTIMIZABLE_COUNT = 12
"""Distortion coefficients after k2 are never optimized."""


class IntrinsicParameter(StrEnum):
    """An intrinsic parameter that a fit can estimate. The values appear in notes."""

    FOCAL = "focal length"
    PIXEL_ASPECT = "pixel aspect ratio"
    PRINCIPAL_POINT = "principal point"
    DISTORTION = "radial distortion k1"
    FISHEYE_K2 = "k2"


_UNIT_VECTORS = np.eye(_OPTIMIZABLE_COUNT)
_BASIS_BY_PARAMETER = {
    IntrinsicParameter.FOCAL: _UNIT_VECTORS[[_FX]] + _UNIT_VECTORS[[_FY]],
    IntrinsicParameter.PIXEL_ASPECT: _UNIT_VECTORS[[_FY]],
    IntrinsicParameter.PRINCIPAL_POINT: _UNIT_VECTORS[_PRINCIPAL_POINT],
    IntrinsicParameter.DISTORTION: _UNIT_VECTORS[[_K1]],
    IntrinsicParameter.FISHEYE_K2: _UNIT_VECTORS[[_K2]],
}


class _Linearization(NamedTuple):
    residuals: Array
    """(N, 2) projected minus observed pixels."""
    jacobian: Array
    """(N, 2, P) derivatives of the residuals with respect to the P free parameters."""


@dataclass(frozen=True, eq=False)
class CameraFit:
    """Camera parameters, and the correspondences that they are fitted to.

    Attributes:
        pixels: (N, 2) observed pixels, as (u, v).
        world_points: (N, 3) world coordinates.
        inlier_mask: (N,) bool, true for the correspondences that contribute to the cost.
        free_intrinsics: The intrinsics that are optimized together with the pose.
        parameters: Rotation vector, translation, fx, fy, cx, cy and distortion coefficients, concatenated.
        model: The projection.
    """

    pixels: Points2D
    world_points: Points3D
    inlier_mask: Array
    free_intrinsics: tuple[IntrinsicParameter, ...]
    parameters: Array
    model: CameraModel = "pinhole"

    @property
    def intrinsics(self) -> Intrinsics:
        fx, fy, cx, cy, *distortion = self.parameters[_INTRINSICS].tolist()
        return Intrinsics((fx, fy), (cx, cy), tuple(distortion) if any(distortion) else (), self.model)

    @property
    def pose(self) -> Pose:
        return Pose.from_opencv(rotation_from_rotvec(self.parameters[_ROTATION]), self.parameters[_TRANSLATION])

    @cached_property
    def reprojection_errors(self) -> Array:
        """(N,) errors in pixels, of inliers and outliers."""
        optical_axis = rotation_from_rotvec(self.parameters[_ROTATION])[2]
        depths = self.world_points @ optical_axis + self.parameters[_TRANSLATION_Z]
        errors = np.linalg.norm(self._linearization.residuals, axis=1)
        is_in_front = (depths > 0) | (self.model == "fisheye")
        is_valid = is_in_front & (errors < BEHIND_CAMERA_ERROR_PX) & (self.parameters[_FOCAL] > 0).all()
        return np.where(is_valid, errors, BEHIND_CAMERA_ERROR_PX)

    @property
    def cost(self) -> float:
        """The sum of the inliers' squared reprojection errors."""
        return float((self.reprojection_errors[self.inlier_mask] ** 2).sum())

    @property
    def inlier_count(self) -> int:
        return int(self.inlier_mask.sum())

    @property
    def outlier_count(self) -> int:
        return len(self.inlier_mask) - self.inlier_count

    @property
    def degrees_of_freedom(self) -> int:
        """The number of inlier coordinates minus the number of free parameters."""
        return 2 * self.inlier_count - len(self._basis)

    @property
    def residual_variance(self) -> float:
        """The cost per degree of freedom, in square pixels."""
        return self.cost / self.degrees_of_freedom

    @property
    def focal_relative_error(self) -> float:
        """The relative standard error of the focal length at a sigma of 1 px. It must be the first free intrinsic."""
        return float(np.sqrt(self._covariance[_FX, _FX]) / self.parameters[_FX])

    def compute_studentized_residuals(self) -> Array:
        """Compute the (N,) reprojection errors in pixels, corrected for each point's leverage.

        The covariance of a residual is I - J C J^T for an inlier, and I + J C J^T for a point outside the fit.
        """
        residuals, jacobian = self._linearization
        signs = np.where(self.inlier_mask, -1, 1)[:, None, None]
        covariances = np.eye(2) + signs * (jacobian @ self._covariance @ jacobian.transpose(0, 2, 1))
        precisions = np.linalg.pinv(covariances, 1e-9, hermitian=True)
        squared_distances = np.einsum("ni,nij,nj->n", residuals, precisions, residuals)
        is_valid = self.reprojection_errors < BEHIND_CAMERA_ERROR_PX
        return np.where(is_valid, np.sqrt(abs(squared_distances)), BEHIND_CAMERA_ERROR_PX)

    def refine(self, max_evaluations: int = _MAX_EVALUATIONS) -> "CameraFit":
        """Minimize the cost by Levenberg-Marquardt. Return this fit if the result has a higher cost."""
        from scipy.optimize import least_squares  # slow to import, and most runs do not calibrate

        inlier_fit = replace(
            self, pixels=self.pixels[self.inlier_mask], world_points=self.world_points[self.inlier_mask]
        )

        def apply_step(step: Array) -> Array:
            parameters = self.parameters.copy()
            parameters[:_OPTIMIZABLE_COUNT] += step @ self._basis
            return parameters

        @lru_cache(maxsize=1)  # the solver requests the residuals and then the Jacobian at the same step
        def linearize_at(*step: float) -> _Linearization:
            return replace(inlier_fit, parameters=apply_step(np.array(step)))._linearization

        solution = least_squares(
            lambda step: linearize_at(*step).residuals.ravel(),
            np.zeros(len(self._basis)),
            lambda step: linearize_at(*step).jacobian.reshape(-1, len(step)),
            method="lm",
            x_scale="jac",
            max_nfev=max_evaluations,
        )
        refined_fit = replace(self, parameters=apply_step(solution.x))
        return min(refined_fit, self, key=lambda fit: fit.cost)

    def refit_with_inliers(self, inlier_mask: Array) -> "CameraFit":
        return replace(self, inlier_mask=inlier_mask).refine()

    def refit_with_scaled_focal(self, factor: float) -> "CameraFit":
        """Refit with the focal length multiplied by `factor` and held fixed."""
        parameters = self.parameters.copy()
        parameters[_FOCAL] *= factor
        free_intrinsics = tuple(name for name in self.free_intrinsics if name != IntrinsicParameter.FOCAL)
        fixed_focal_fit = replace(self, parameters=parameters, free_intrinsics=free_intrinsics)
        return (fixed_focal_fit.solve_pose() or fixed_focal_fit).refine()

    def solve_pose(self) -> "CameraFit | None":
        """Replace the pose by the SQPnP solution for the current intrinsics. Return None if there is none."""
        try:
            has_solution, rotation_vector, translation = self._solve_pnp()
        except (cv2.error, SitesynthError):
            return None
        if not has_solution:
            return None
        parameters = np.concatenate([rotation_vector.ravel(), translation.ravel(), self.parameters[_INTRINSICS]])
        return replace(self, parameters=parameters) if np.isfinite(parameters).all() else None

    def _solve_pnp(self) -> tuple[bool, Array, Array]:
        world_points, pixels = self.world_points[self.inlier_mask], self.pixels[self.inlier_mask]
        if self.model == "fisheye":
            return solve_pose_from_rays(world_points, build_camera((0, 0), self.intrinsics).compute_rays(pixels))
        distortion = self.parameters[_DISTORTION]
        return cv2.solvePnP(world_points, pixels, self._intrinsic_matrix, distortion, flags=cv2.SOLVEPNP_SQPNP)

    def _project_points(self) -> tuple[Array, Array]:
        """Return the projected pixels, and their Jacobian with respect to `parameters`."""
        if self.model == "fisheye":
            return project_fisheye_points(self.world_points, self.parameters)
        rotation_vector, translation = self.parameters[_ROTATION], self.parameters[_TRANSLATION]
        distortion = self.parameters[_DISTORTION]
        return cv2.projectPoints(self.world_points, rotation_vector, translation, self._intrinsic_matrix, distortion)

    @property
    def _intrinsic_matrix(self) -> Array:
        (fx, fy), (cx, cy) = self.parameters[_FOCAL], self.parameters[_PRINCIPAL_POINT]
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    @cached_property
    def _basis(self) -> Array:
        """The (P, 12) matrix that maps a step in the P free parameters to a change of `parameters`."""
        return np.concatenate([_UNIT_VECTORS[_POSE], *(_BASIS_BY_PARAMETER[name] for name in self.free_intrinsics)])

    @cached_property
    def _linearization(self) -> _Linearization:
        """The residuals and the Jacobian at `parameters`, with huge and non-finite values replaced."""
        projected_pixels, full_jacobian = self._project_points()
        residuals = np.asarray(projected_pixels).reshape(-1, 2) - self.pixels
        jacobian = (np.asarray(full_jacobian)[:, :_OPTIMIZABLE_COUNT] @ self._basis.T).reshape(len(residuals), 2, -1)
        return _Linearization(
            np.where(abs(residuals) < _MAX_RESIDUAL_PX, residuals, _MAX_RESIDUAL_PX),
            np.where(abs(jacobian) < _MAX_DERIVATIVE, jacobian, 0),
        )

    @cached_property
    def _covariance(self) -> Array:
        return compute_covariance(self._linearization.jacobian[self.inlier_mask].reshape(-1, len(self._basis)))


def search_camera_fit(
    pixels: Points2D,
    world_points: Points3D,
    inlier_mask: Array,
    initial_intrinsics: Intrinsics,
    free_intrinsics: Sequence[IntrinsicParameter],
    is_coarse: bool = False,
) -> CameraFit | None:
    """Solve the pose for each focal length of a grid, and refine the solution of lowest cost.

    Args:
        is_coarse: Use fewer focal lengths and fewer iterations.

    Returns:
        The fit to the points of `inlier_mask`, or None if no focal length has a pose.
    """
    model = initial_intrinsics.model
    focal_factors = _FOCAL_FACTORS[model][_COARSE_GRID] if is_coarse else _FOCAL_FACTORS[model]
    if IntrinsicParameter.FOCAL not in free_intrinsics:
        focal_factors = np.ones(1)
    distortion = initial_intrinsics.distortion or (0.0,) * 5
    if model == "fisheye":
        distortion = pad_fisheye_coefficients(distortion)
    candidates = []
    for factor in focal_factors:
        focal = np.multiply(initial_intrinsics.focal, factor)
        parameters = np.concatenate([np.zeros(6), focal, initial_intrinsics.principal_point, distortion])
        fit = CameraFit(pixels, world_points, inlier_mask, tuple(free_intrinsics), parameters, model)
        if candidate := fit.solve_pose():
            candidates.append(candidate)
    if not candidates:
        return None
    best_fit = min(candidates, key=lambda fit: fit.cost)
    return best_fit.refine(_MAX_COARSE_EVALUATIONS if is_coarse else _MAX_EVALUATIONS)
