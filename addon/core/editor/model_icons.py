"""Small images of models for the panel, drawn with numpy because Cycles would block the window for seconds."""

import cv2
import numpy as np

from ....assets.colour import linear_to_srgb, srgb_to_linear
from ....assets.model import Model
from ....common.arrays import Array
from ..geometry.camera import rotation_from_angles
from ..site.frame_spec import MaterialSpec
from .guides import compute_flat_colour

_VIEW_ROTATION = rotation_from_angles(55, 20, 0)
"""World to camera axes, for a three-quarter view of the front."""
_LIGHT_DIRECTION = np.array([-0.35, -0.7, -0.62])
"""In camera axes: x right, y down, z forward."""
_AMBIENT_SHADING = 0.35
_PAINT = MaterialSpec((0.1, 0.35, 0.9), (0.45, 0.3, 0.12))
_WINDOW_COLOUR = (0.03, 0.04, 0.05)
_FILL_FRACTION = 0.94
_SUPERSAMPLING_FACTOR = 1.5
_SAMPLES_PER_PIXEL = 6


def render_model_icon(model: Model, side_px: int) -> Array:
    """Render an orthographic view as (side_px, side_px, 4) sRGB and premultiplied alpha in [0, 1], top row first.

    A fixed number of surface points is depth-sorted, so the time hardly depends on the number of triangles.
    """
    render_side_px = round(side_px * _SUPERSAMPLING_FACTOR)
    vertices = model.vertices @ _VIEW_ROTATION.T
    lower, upper = vertices.min(axis=0), vertices.max(axis=0)
    scale = _FILL_FRACTION * render_side_px / (upper - lower)[:2].max()
    corners = ((vertices - (lower + upper) / 2) * scale + render_side_px / 2)[model.triangles].astype(np.float32)

    triangle_indices, weights = _sample_triangles(corners[..., :2], _SAMPLES_PER_PIXEL * render_side_px**2)
    columns, rows, depths = np.einsum("ij,ijk->ki", weights, corners[triangle_indices])
    pixel_indices = rows.astype(int) * render_side_px + columns.astype(int)
    near_to_far = depths.argsort()
    covered_pixels, first_indices = np.unique(pixel_indices[near_to_far], return_index=True)
    visible_samples = near_to_far[first_indices]

    image = np.zeros((render_side_px**2, 4), np.float32)
    image[covered_pixels, :3] = _shade_points(model, triangle_indices[visible_samples], weights[visible_samples])
    image[covered_pixels, 3] = 1
    # The median removes the pixels that no point of the nearest surface has hit.
    filtered = cv2.medianBlur(image.reshape(render_side_px, render_side_px, 4), 3)
    return cv2.resize(filtered, (side_px, side_px), interpolation=cv2.INTER_AREA)


def _sample_triangles(corners: Array, sample_count: int) -> tuple[Array, Array]:
    """Return the triangle indices and (N, 3) barycentric weights of points, uniform over (T, 3, 2) triangles."""
    cumulative_areas = abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).cumsum(dtype=float)
    quantiles = (np.arange(sample_count) + 0.5) / sample_count
    weights = np.random.default_rng(0).dirichlet((1, 1, 1), sample_count).astype(np.float32)
    return np.searchsorted(cumulative_areas, quantiles * cumulative_areas[-1]), weights


def _shade_points(model: Model, triangle_indices: Array, weights: Array) -> Array:
    """Return the (N, 3) sRGB colours in [0, 1] of surface points, under a two-sided diffuse light."""

    def interpolate_attribute(vertex_values: Array) -> Array:
        return np.einsum("ij,ijk->ik", weights, vertex_values[model.triangles[triangle_indices]])

    material_indices = model.material_indices[triangle_indices]
    colours = np.array([compute_flat_colour(material, _PAINT) for material in model.materials])[material_indices]
    colours[np.array([material.finish == "window" for material in model.materials])[material_indices]] = _WINDOW_COLOUR
    if model.uv is not None:
        uv = interpolate_attribute(model.uv)
        for material_index, material in enumerate(model.materials):
            if material.texture is not None and not material.paint_slot:
                has_material = material_indices == material_index
                texture_size = material.texture.shape[1::-1]
                columns, rows = (np.floor(uv[has_material] * texture_size).astype(int) % texture_size).T
                colours[has_material] = srgb_to_linear(material.texture[rows, columns])
    cosines = abs(interpolate_attribute(model.normals) @ _VIEW_ROTATION.T @ _LIGHT_DIRECTION)
    shading = _AMBIENT_SHADING + (1 - _AMBIENT_SHADING) * cosines
    return linear_to_srgb(colours * shading[:, None]) / 255
