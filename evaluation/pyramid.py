"""The sizes of the objects that the one-stage model learns and detects at each level of its image pyramid.

Level 0 is the input, and each coarse level has half the resolution of the previous one. Small crops can then hold the
largest objects, without the small ones losing their resolution. Sizes are the longer side of a box, in pixels of its
level. Does not import torch.
"""

import math

MAX_OBJECT_SIZE_PX = 144
"""A larger object is cropped at a coarser level."""
MIN_BACKGROUND_SIZE_PX = 170
"""A larger object is taught as background except at the last level, so that its parts are not detected."""
MIN_COARSE_SIZE_PX = 56
"""A coarse level leaves smaller objects to the previous one."""
MAX_COARSE_LEVEL_COUNT = 3


def compute_pyramid_level(object_size_px: float, coarse_level_count: int = MAX_COARSE_LEVEL_COUNT) -> int:
    """Return the first level at which an object of this size at level 0 fits, or else the last level."""
    return min(math.ceil(math.log2(max(object_size_px / MAX_OBJECT_SIZE_PX, 1))), coarse_level_count)
