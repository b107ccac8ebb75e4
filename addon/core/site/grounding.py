"""The height and the tilt of objects that stand on the terrain."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ....assets.library import AssetLibrary
from ....assets.model import Model
from ....common.arrays import Array, Points3D
from .frame_spec import GroundContact, Instance
from .layout.terrain import Terrain
from .layout.triangles import MAX_WALKABLE_SLOPE_DEG, is_walkable_slope

MAX_CONTACT_GAP_M = 0.02
"""A pose is supported if the terrain under each contact point is within this of the plane that the object stands on."""
_CONTACT_HEIGHT_FRACTION = 0.03
"""The contact points of a model are its vertices below this fraction of its height."""
_MAX_CONTACT_POINT_COUNT = 128
_MIN_TILTING_BASE_M = 0.25
"""An object does not tilt along an axis on which its contact points span less, so a bicycle does not roll."""
_HEIGHT_DECIMALS = 4
_ANGLE_DECIMALS = 2
_SLOPE_DECIMALS = 3
_TILT_ITERATION_COUNT = 2
"""Tilting moves the contact points, so the plane is fitted again."""


def ground_instance(instance: Instance, terrain: Terrain, library: AssetLibrary) -> Instance:
    """Stand `instance` on the terrain at its x and y, and keep its height above the ground.

    A person stays upright and reaches the slope with the feet. Other objects tilt onto the least-squares plane through
    the terrain under their contact points.
    """
    if terrain.is_flat:
        return instance
    contact, _ = _fit_contact(instance, terrain, library)
    return instance.with_contact(contact)


def is_supported(instance: Instance, terrain: Terrain, library: AssetLibrary) -> bool:
    """Check whether all feet or wheels of `instance` would touch the terrain, on a slope that is not too steep."""
    return terrain.is_flat or _fit_contact(instance, terrain, library)[1]


def compute_tilt(gradients: Array, yaws: Array | float) -> tuple[Array, Array]:
    """Compute the pitch and the roll that lay an object with `yaws` on planes of (..., 2) `gradients`, in degrees."""
    forward_slopes, left_slopes = _rotate_gradients(gradients, yaws)
    pitches = np.arctan(forward_slopes)
    return np.degrees(pitches), np.degrees(np.arctan(left_slopes * np.cos(pitches)))


def build_upright_contact(instance: Instance, height: float, gradient: Array) -> GroundContact:
    """Build the contact of a person with a plane that has `height` at the person's position, and a (2,) `gradient`."""
    model_slope = np.multiply(_rotate_gradients(gradient, instance.yaw), instance.scale[:2]) / instance.scale[2]
    forward_slope, left_slope = (model_slope.round(_SLOPE_DECIMALS) + 0.0).tolist()
    return GroundContact(round(float(height), _HEIGHT_DECIMALS) + 0.0, foot_slope=(forward_slope, left_slope))


def _fit_contact(instance: Instance, terrain: Terrain, library: AssetLibrary) -> tuple[GroundContact, bool]:
    """Return the contact with the terrain, and whether that supports the instance."""
    is_person = library.entries[instance.model].kind == "person"
    contact_points = _select_contact_points(library[instance.model])
    centre = np.array(instance.position[:2])
    contact = GroundContact()
    for _ in range(1 if is_person else _TILT_ITERATION_COUNT):
        offsets = (contact_points @ replace(instance, contact=contact).matrix.T)[:, :2]
        surface = terrain.sample_surface(centre + offsets)
        if is_person:
            gradient = np.median(surface.gradients, axis=0)
        else:
            gradient = _fit_gradient(offsets, surface.heights, instance.yaw)
        plane_heights = surface.heights - offsets @ gradient
        height = (plane_heights.min() + plane_heights.max()) / 2
        if is_person:
            contact = build_upright_contact(instance, height, gradient)
        else:
            pitch, roll = (np.round(compute_tilt(gradient, instance.yaw), _ANGLE_DECIMALS) + 0.0).tolist()
            contact = GroundContact(round(float(height), _HEIGHT_DECIMALS) + 0.0, pitch, roll)
    is_level_enough = np.degrees(np.arctan(np.hypot(*gradient))) <= MAX_WALKABLE_SLOPE_DEG + 1
    is_touching = np.ptp(plane_heights) / 2 <= MAX_CONTACT_GAP_M
    return contact, bool(is_level_enough and is_touching and is_walkable_slope(np.median(surface.normals, axis=0)))


def _fit_gradient(offsets: Array, heights: Array, yaw: float) -> Array:
    """Fit the (2,) gradient of a plane to the (N,) `heights` at (N, 2) `offsets` from an object with `yaw`."""
    cos, sin = np.cos(np.radians(yaw)), np.sin(np.radians(yaw))
    axes = np.array([[cos, sin], [-sin, cos]])
    axes = axes[np.ptp(offsets @ axes.T, axis=0) >= _MIN_TILTING_BASE_M]
    design_matrix = np.column_stack([offsets @ axes.T, np.ones(len(offsets))])
    return np.linalg.lstsq(design_matrix, heights, rcond=None)[0][:-1] @ axes


def _rotate_gradients(gradients: Array, yaws: Array | float) -> tuple[Array, Array]:
    """Return the rise per metre forwards and to the left of an object with `yaws`."""
    cos, sin = np.cos(np.radians(yaws)), np.sin(np.radians(yaws))
    return gradients[..., 0] * cos + gradients[..., 1] * sin, gradients[..., 1] * cos - gradients[..., 0] * sin


@lru_cache(256)
def _select_contact_points(model: Model) -> Points3D:
    """Return (N, 3) points of z = 0 in model space, under the soles, the tyres or the base."""
    points = np.unique(model.vertices[model.vertices[:, 2] <= _CONTACT_HEIGHT_FRACTION * model.size[2]], axis=0)
    return points[:: len(points) // _MAX_CONTACT_POINT_COUNT + 1] * (1.0, 1.0, 0.0)
