"""People on a slope: the body stays upright, and the legs lengthen or shorten to reach the ground."""

from dataclasses import fields
from functools import cached_property

import numpy as np

from ..common.arrays import Array, Points3D
from .model import Model

_ANKLE_HEIGHT_FRACTION = 0.1
_HIP_HEIGHT_FRACTION = 0.5


class SlopedModel(Model):
    """A model whose origin is on sloping ground, so that its downhill foot is below z = 0."""

    @cached_property
    def base_height(self) -> float:
        return float(self.vertices[:, 2].min())

    @cached_property
    def size(self) -> Array:
        """The (length, width, height) of the smallest box that is centred on the z axis and encloses the model."""
        return np.append(2 * abs(self.vertices[:, :2]).max(axis=0), np.ptp(self.vertices[:, 2])).astype(float)


def fit_to_slope(model: Model, slope: tuple[float, float]) -> SlopedModel:
    """Shear the feet of a person onto the plane z = slope . (x, y). The shear fades from the ankles to the hips."""
    fade_heights = np.multiply((_ANKLE_HEIGHT_FRACTION, _HIP_HEIGHT_FRACTION), model.size[2])

    def shear_points(points: Points3D) -> Points3D:
        sheared_points = points.copy()
        sheared_points[:, 2] += points[:, :2] @ slope * np.interp(points[:, 2], fade_heights, (1, 0))
        return sheared_points

    values = {field.name: getattr(model, field.name) for field in fields(model)}
    values["vertices"] = shear_points(model.vertices)
    if model.keypoints is not None:
        values["keypoints"] = shear_points(model.keypoints)
    return SlopedModel(**values)
