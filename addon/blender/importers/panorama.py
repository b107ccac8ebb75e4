"""Reading of HDRI files. Blender's EXR and Radiance decoders are the only ones available in every installation."""

import bpy
import cv2
import numpy as np

from ....assets.skies import SKY_HEIGHT_PX, SKY_WIDTH_PX
from ....common.errors import SitesynthError
from ....common.images import MAX_IMAGE_PIXELS
from ...core.model_import.cache import ImportRequest, NamedArrays
from ...core.model_import.files import DependencyResolver

_WIDTH_TOLERANCE_PX = 2


def read_panorama(request: ImportRequest, _resolver: DependencyResolver) -> NamedArrays:
    """Read an equirectangular image as (SKY_HEIGHT_PX, SKY_WIDTH_PX, 3) float32 linear RGB, with the top row first."""
    image = bpy.data.images.load(str(request.file))
    try:
        width, height = image.size
        if not width or not image.is_float:
            raise SitesynthError("not a valid .exr or .hdr image")
        if abs(width - 2 * height) > _WIDTH_TOLERANCE_PX:
            raise SitesynthError(f"an equirectangular panorama must be twice as wide as high, got {width}x{height}")
        if width * height > MAX_IMAGE_PIXELS:
            raise SitesynthError(f"pixel count must be <= {MAX_IMAGE_PIXELS:,}, got {width}x{height}")
        pixels = np.empty((height, width, image.channels), np.float32)
        image.pixels.foreach_get(pixels.ravel())
    finally:
        bpy.data.images.remove(image)
    np.nan_to_num(pixels, copy=False, posinf=float(np.finfo(np.float16).max))  # the sun may overflow float16
    resized = cv2.resize(pixels, (SKY_WIDTH_PX, SKY_HEIGHT_PX), interpolation=cv2.INTER_AREA)
    colour_channels = np.atleast_3d(resized)[::-1, :, :3]
    return {"image": np.broadcast_to(colour_channels, (SKY_HEIGHT_PX, SKY_WIDTH_PX, 3)).copy()}
