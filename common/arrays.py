"""Array type aliases, and rounding for serialization.

The aliases document shape, dtype and units, and are all `Array` to the type checker, which cannot verify shapes.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = tuple[float, float, float]

RgbImage: TypeAlias = Array
"""(H, W, 3) uint8, sRGB."""
LinearImage: TypeAlias = Array
"""(H, W, 3) float, linear RGB."""
GrayImage: TypeAlias = Array
"""(H, W) intensities."""
Mask: TypeAlias = Array
"""(H, W) bool."""
AlphaMap: TypeAlias = Array
"""(H, W) float coverage in [0, 1]."""
IdMap: TypeAlias = Array
"""(H, W) integer instance or class ids."""
DepthMap: TypeAlias = Array
"""(H, W) float, in metres."""
Points2D: TypeAlias = Array
"""(N, 2) float, as (x, y)."""
Points3D: TypeAlias = Array
"""(N, 3) float, as (x, y, z)."""
Boxes: TypeAlias = Array
"""(N, 4) float, in pixels. Each function states its coordinate order."""


def round_values(values: ArrayLike, digits: int) -> list[float]:
    """Round to `digits` decimals in double precision, as a list for serialization."""
    return (np.round(np.asarray(values, float), digits) + 0.0).tolist()  # adding 0.0 converts -0.0 to 0.0
