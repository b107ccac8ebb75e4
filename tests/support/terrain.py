"""Layout meshes with a known surface, and sites that have them."""

import numpy as np

from support.scenes import build_site

CAMERA = {"size": [320, 240], "focal": 300, "height": 6, "tilt": 25}
RAMP_GRADIENT = np.tan(np.radians(10)) * np.array([0.6, 0.8])
RAMP_CENTRE = np.array([0, 14])
RAMP_CORNERS = np.array([(-6, 8), (6, 8), (6, 20), (-6, 20)])


def compute_ramp_heights(points):
    """Return the z at (..., 2) points of a plane of 10 degrees, of which half is below z = 0."""
    return (points - RAMP_CENTRE) @ RAMP_GRADIENT


def build_grid_mesh(compute_heights, lower=(-6, 8), upper=(6, 20), cell_count=1, walkable=True):
    """Build the table of a height field with `cell_count` cells on each side, of two triangles each."""
    points = np.stack(np.meshgrid(*np.linspace(lower, upper, cell_count + 1).T), axis=-1)
    indices = np.arange((cell_count + 1) ** 2).reshape(points.shape[:2])
    quads = np.stack([indices[:-1, :-1], indices[:-1, 1:], indices[1:, 1:], indices[1:, :-1]], axis=-1).reshape(-1, 4)
    return {
        "vertices": np.dstack([points, compute_heights(points)]).reshape(-1, 3).tolist(),
        "triangles": quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3).tolist(),
        "walkable": walkable,
    }


def build_box_mesh(lower, upper, walkable=False):
    corners = np.where(np.indices((2, 2, 2)).reshape(3, -1).T, upper, lower)
    quads = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])
    triangles = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return {"vertices": corners.tolist(), "triangles": triangles.tolist(), "walkable": walkable}


RAMP = build_grid_mesh(compute_ramp_heights)


def build_terrain_site(*meshes, camera=None, layout=None, **tables):
    return build_site(CAMERA | (camera or {}), layout={"meshes": list(meshes)} | (layout or {}), **tables)


def compute_clearances(site, instance, compute_heights=compute_ramp_heights):
    """Return the (V, 3) world vertices of the mesh that is rendered, with z measured from `compute_heights`."""
    vertices = instance.to_world(site.library[instance.model_key].vertices)
    return np.column_stack([vertices[:, :2], vertices[:, 2] - compute_heights(vertices[:, :2])])


def compute_contact_error(site, instance, compute_heights=compute_ramp_heights):
    """Return the largest gap under a vertex that touches flat ground, or the deepest penetration of any, in metres."""
    clearances = compute_clearances(site, instance, compute_heights)[:, 2]
    flat_heights = site.library[instance.model].vertices[:, 2]
    is_contact = flat_heights < 0.005
    return max(abs(clearances - flat_heights)[is_contact].max(), -clearances.min())
