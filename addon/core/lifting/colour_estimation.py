"""Estimation of the paint and clothing colours of a lifted object from the image."""

import numpy as np
from scipy.spatial.distance import cdist

from ....assets.colour import srgb_to_linear
from ....assets.model import Model
from ....common.arrays import Array, Mask, RgbImage, Vector
from ..geometry.camera import Camera
from ..site.frame_spec import Instance, MaterialSpec, to_vector
from .box_fitting import sample_surface

DEFAULT_MATERIAL = MaterialSpec((0.35, 0.37, 0.4), (0.05, 0.08, 0.2))

_SAMPLE_COUNT = 5000
_ALBEDO_RANGE = (0.005, 0.85)
_MAX_RADIANCE = 1.4
_MIN_FACING_COSINE = 0.35
"""Paint that is seen more obliquely shows mostly reflections."""
_MAX_COLOUR_DISTANCE = 0.3
"""Between the square roots of two linear colours of the same paint."""
_SIDE_IRRADIANCE_FRACTION = 0.5
"""The irradiance of a vertical surface relative to that of a roof."""
_CLEAR_COAT_REFLECTANCE = 0.04


def estimate_material(
    image: RgbImage, camera: Camera, instance: Instance, model: Model, occlusion_mask: Mask
) -> MaterialSpec:
    """Estimate the albedo of each paint slot as the dominant colour of its visible pixels, without gloss or shading."""
    model_points, triangle_indices = sample_surface(model, _SAMPLE_COUNT)
    points = instance.to_world(model_points)
    normals = model.normals[model.triangles[triangle_indices, 0]] @ instance.matrix.T
    pixels = np.nan_to_num(camera.project_points(points), nan=-1).round()
    to_camera = camera.position - points
    is_visible = (to_camera * normals).sum(axis=1) > _MIN_FACING_COSINE * np.linalg.norm(to_camera, axis=1)
    is_visible &= camera.contains_pixels(pixels)

    x, y = pixels[is_visible].astype(int).T
    material_slots = np.array([str(material.paint_slot) for material in model.materials])
    paint_slots = material_slots[model.material_indices[triangle_indices[is_visible]]]
    irradiance = _SIDE_IRRADIANCE_FRACTION + (1 - _SIDE_IRRADIANCE_FRACTION) * normals[is_visible, 2:].clip(0, 1)
    colours = srgb_to_linear(image[y, x]) / irradiance
    reflectance = 0.0 if instance.category == "person" else _CLEAR_COAT_REFLECTANCE

    def estimate_albedo(paint_slot: str, default: Vector) -> Vector:
        slot_colours = colours[(paint_slots == paint_slot) & ~occlusion_mask[y, x]]
        if not len(slot_colours):
            return default
        dominant_colour = _compute_dominant_colour(slot_colours.clip(0, _MAX_RADIANCE))
        return to_vector((dominant_colour - reflectance).clip(*_ALBEDO_RANGE))

    return MaterialSpec(
        estimate_albedo("main", DEFAULT_MATERIAL.primary_colour),
        estimate_albedo("second", DEFAULT_MATERIAL.secondary_colour),
    )


def _compute_dominant_colour(colours: Array) -> Array:
    """Return the mean of the largest cluster of (N, 3) colours. A median would mix in windows and the road."""
    is_similar = cdist(np.sqrt(colours), np.sqrt(colours)) < _MAX_COLOUR_DISTANCE
    return colours[is_similar[is_similar.sum(axis=1).argmax()]].mean(axis=0)
