"""Agisoft Metashape's calibration XML, and the sensors of its cameras XML.

Metashape shares OpenCV's parameter names, but not their meanings: cx and cy are offsets from the image centre, p1 and
p2 are exchanged, k4 is the r^8 term of the polynomial, and b1 and b2 are the affinity and the skew in pixels.
A fisheye has the same terms, applied to the equidistant projection.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .....common.errors import SitesynthError
from .....common.images import ImageSize
from ...geometry.distortion import LensDistortion, fit_radial_distortion
from ..result import Intrinsics, build_camera, compute_image_centre
from .fields import flatten_fields, get_subtrees
from .parsing import normalize_key, require_scalars
from .record import CameraLoaders, CameraRecord, build_image_size, build_intrinsics, check_decentring_negligible

_OPTIONAL_PARAMETERS = ("cx", "cy", "b1", "b2", "k1", "k2", "k3", "k4", "p1", "p2", "p3", "p4")
"""Metashape omits those that are 0."""
_PROJECTIONS = ("frame", "fisheye", "equidistantfisheye")
_RADIUS_SAMPLE_COUNT = 400
_MAX_CENTRE_OFFSET_FRACTION = 0.4
_MAX_RADIUS_FACTOR = 2
_FIT_TOLERANCE_PX = 0.02
_MAX_FIT_ERROR_PX = 0.5


def parse_cameras(tree: Any) -> CameraLoaders:
    """Return the cameras by sensor id. An adjusted calibration replaces an initial one. Other data gives none."""
    calibrations = sorted(_iter_calibrations(tree, ""), key=lambda entry: entry[1].get("class") == "adjusted")
    return {sensor_id: partial(_parse_calibration, node) for sensor_id, node in calibrations}


def _get_projection(node: dict[str, Any]) -> str:
    """Return the projection of a calibration. Other tools also name a fisheye's, but give fx and fy instead of f."""
    projection = normalize_key(node.get("projection") or node.get("type"))
    return projection if projection == "frame" or "f" in node else ""


def _iter_calibrations(node: Any, sensor_id: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(node, dict):
        return
    if _get_projection(node) in _PROJECTIONS and ("f" in node or "fx" in node):
        yield sensor_id, node
    for child in get_subtrees(node).values():
        yield from _iter_calibrations(child, str(node.get("id", "")))


def _parse_calibration(node: dict[str, Any]) -> CameraRecord:
    fields = dict.fromkeys(_OPTIONAL_PARAMETERS, 0) | flatten_fields(node)
    if "f" not in fields or any(require_scalars(fields, "p3", "p4")):
        raise SitesynthError(
            "Agisoft calibrations with fx and fy (PhotoScan), or with p3 and p4, are not supported; export the "
            "calibration in OpenCV's format"
        )
    size = build_image_size(*require_scalars(fields, "width", "height"))
    focal, affinity, skew = require_scalars(fields, "f", "b1", "b2")
    cx, cy = np.add(compute_image_centre(size), require_scalars(fields, "cx", "cy"))
    if max(abs(cx / size[0] - 0.5), abs(cy / size[1] - 0.5)) > _MAX_CENTRE_OFFSET_FRACTION:
        raise SitesynthError(
            "cx and cy must be offsets from the image centre, as in Metashape; otherwise write fx and fy"
        )
    build = partial(build_intrinsics, focal + affinity, focal, cx, cy, skew_px=skew)

    k1, k2, k3, k4, p1, p2 = require_scalars(fields, "k1", "k2", "k3", "k4", "p1", "p2")
    if _get_projection(node) != "frame":
        check_decentring_negligible(build(), (p1, p2))
        return CameraRecord("Metashape", build(k1, k2, k3, k4), size, model="fisheye")
    if not k4:
        return CameraRecord("Metashape", build(k1, k2, p2, p1, k3), size, model="pinhole")
    k1, k2, _, _, *k3_to_k6 = _fit_rational_model((k1, k2, k3, k4), build(), size)
    return CameraRecord("Metashape", build(k1, k2, p2, p1, *k3_to_k6), size, model="pinhole")


def _fit_rational_model(radial_terms: tuple[float, ...], pinhole: Intrinsics, size: ImageSize) -> tuple[float, ...]:
    """Fit OpenCV's coefficients to the radial polynomial, out to the image corners."""
    corner_radius = build_camera(size, pinhole).corner_radius
    radii = np.linspace(0, _MAX_RADIUS_FACTOR * corner_radius, _RADIUS_SAMPLE_COUNT)
    distorted_radii = radii * np.polynomial.polynomial.polyval(radii**2, (1, *radial_terms))
    sample_count = int(np.argmax(distorted_radii > corner_radius)) + 1
    radii, distorted_radii = radii[:sample_count], distorted_radii[:sample_count]
    if sample_count > 1 and (np.diff(distorted_radii) > 0).all():
        focal = max(pinhole.focal)
        coefficients = fit_radial_distortion(radii, distorted_radii, _FIT_TOLERANCE_PX / focal)
        fitted_points = LensDistortion(coefficients, corner_radius).distort(np.outer(radii, (1, 0)))
        if abs(fitted_points[:, 0] - distorted_radii).max() * focal <= _MAX_FIT_ERROR_PX:
            return coefficients
    raise SitesynthError(
        f"OpenCV's model cannot represent the distortion with k4 = {radial_terms[3]:g} out to the image corners; "
        "optimize the cameras in Metashape without k4"
    )
