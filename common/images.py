"""Image reading, resizing and encoding. In memory, an image is an 8-bit RGB array with EXIF orientation applied."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from .arrays import Array, IdMap, Mask, RgbImage
from .errors import SitesynthError
from .files import write_atomic

ImageSize: TypeAlias = tuple[int, int]
"""(width, height) in pixels."""

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
HDR_SUFFIXES = frozenset({".exr", ".hdr"})
MAX_IMAGE_PIXELS = 150_000_000
DEFAULT_JPEG_QUALITY = 95

_SENSOR_BIT_DEPTHS = (8, 10, 12, 14)
_UINT8_TO_UINT16_FACTOR = 257
_TRANSPOSING_EXIF_ORIENTATIONS = (5, 6, 7, 8)
_TIFF_DEFLATE_COMPRESSION = 8
_MIN_LIMITED_SIDE_PX = 8


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Open an image with Pillow without decoding it. Convert decoding errors in the block to SitesynthError."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise ValueError(f"{image.width}x{image.height} is more than {MAX_IMAGE_PIXELS:,} pixels")
            yield image
    except Image.UnidentifiedImageError as error:
        raise SitesynthError(f"{path}: not an image in a supported format, or corrupt") from error
    # Pillow's AVIF decoder raises RuntimeError.
    except (OSError, EOFError, RuntimeError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise SitesynthError(f"{path}: cannot read the image: {getattr(error, 'strerror', None) or error}") from error


def read_image_size(path: Path) -> ImageSize:
    """Return the size of the array that `read_image` returns, from the header alone."""
    with open_image(path) as image:
        tags = Image.Image.getexif(image)  # the PNG override decodes the whole file
        width, height = image.size
        if image.format == "TIFF":  # only some versions of Pillow apply the orientation to the size of a TIFF
            width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        if tags.get(ExifTags.Base.Orientation) in _TRANSPOSING_EXIF_ORIENTATIONS:
            return height, width
        return width, height


def read_image(path: Path, min_side: int | None = None, *, bit_depth: int | None = None) -> RgbImage:
    """Read an image as writable 8-bit RGB, with its EXIF orientation applied and any alpha channel dropped.

    Args:
        path: The image file.
        min_side: If set, a JPEG may be decoded at a reduced size, which is faster, with sides of at least this length.
        bit_depth: The significant bits per sample of a 16-bit file. Defaults to an estimate from this image alone;
            for a sequence, pass the result of `estimate_sequence_bit_depth`.
    """
    with open_image(path) as image:
        if image.mode == "F":
            raise ValueError("floating-point samples are not supported; save it with 8 or 16 bits per sample")
        if _has_16_bit_samples(image):
            return convert_to_8_bit_rgb(_decode_samples(image, path), bit_depth)
        if min_side:
            image.draft(None, (min_side, min_side))
        upright = _decode_upright(image)
        if upright.mode == "P":  # Pillow warns when a palette with transparency is converted directly to RGB
            upright = upright.convert("RGBA")
        return np.array(upright.convert("RGB"))


def read_cropped_image(path: Path, size: ImageSize) -> RgbImage:
    """Read an image of any aspect ratio, centre-cropped and resized to `size`."""
    return np.array(ImageOps.fit(Image.fromarray(read_image(path, max(size))), size))


def read_label_image(path: Path, expected_size: ImageSize | None = None) -> IdMap:
    """Read an (H, W) image of ids, disparities or depths, with the stored values and dtype.

    A palette image gives its indices. An RGB image is accepted if its three channels are equal.
    """
    with open_image(path) as image:
        values = _decode_samples(image, path)
    if values.ndim == 3 and values.shape[2] >= 3 and (values[..., :3] == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2:
        raise SitesynthError(f"{path}: expected one channel of values, got a colour image")
    if expected_size:
        check_image_size(get_image_size(values), expected_size, path)
    return values


def read_mask(path: Path, size: ImageSize) -> Mask:
    """Read a mask at `size`: the opaque pixels if any are transparent, otherwise those above half the maximum."""
    with open_image(path) as image:
        upright = _decode_upright(image)
    alpha = np.asarray(upright.convert("RGBA"))[..., 3] if upright.has_transparency_data else None
    if alpha is not None and alpha.min() < 128:
        mask = alpha >= 128
    else:
        is_integer_mode = upright.mode.startswith("I")
        intensity = np.asarray(upright) if is_integer_mode else np.asarray(upright.convert("RGB")).max(axis=2)
        mask = intensity > intensity.max() / 2
    return resize_to_camera(mask.astype(np.uint8) * 255, size, path) > 127


def _decode_upright(image: Image.Image) -> Image.Image:
    image.load()
    return ImageOps.exif_transpose(image)


def _has_16_bit_samples(image: ImageFile.ImageFile) -> bool:
    """Check an image that is not yet decoded. Pillow reports 16-bit colour only in the decoder's arguments."""
    if image.mode.startswith("I"):
        return True
    if image.format == "TIFF":
        return 16 in np.atleast_1d(image.getexif().get(ExifTags.Base.BitsPerSample, 1))
    return any(re.search(r";16B|\b65535\b", str(decoder_arguments)) for *_, decoder_arguments in image.tile)


def _decode_samples(image: ImageFile.ImageFile, path: Path) -> Array:
    """Return the upright (H, W) or (H, W, C) samples at their full precision."""
    if image.mode.startswith("I") or not _has_16_bit_samples(image):
        return np.array(_decode_upright(image))
    image.load()  # validates the file, but keeps only the high byte of 16-bit colour
    samples = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if samples is None:
        raise ValueError("unsupported layout of 16-bit samples")
    return samples[..., ::-1]


def estimate_bit_depth(samples: Array) -> int:
    """Return the smallest of 8, 10, 12, 14 and 16 bits that holds the samples of a 16-bit image."""
    maximum = int(samples.max())
    if maximum > 0 and not (samples % np.uint16(_UINT8_TO_UINT16_FACTOR)).any():
        return 16  # expanded from 8 bits, so the full range applies even to a dark image
    return next((bit_depth for bit_depth in _SENSOR_BIT_DEPTHS if maximum < 2**bit_depth), 16)


def estimate_sequence_bit_depth(paths: Iterable[Path]) -> int | None:
    """Return the largest bit depth in use among the readable 16-bit images in `paths`, or None if there are none."""
    bit_depths = []
    for path in paths:
        with suppress(SitesynthError), open_image(path) as image:
            if _has_16_bit_samples(image):
                bit_depths.append(estimate_bit_depth(_decode_samples(image, path)))
    return max(bit_depths, default=None)


def convert_to_8_bit_rgb(samples: Array, bit_depth: int | None = None) -> RgbImage:
    """Keep the top 8 of the `bit_depth` significant bits of (H, W) or (H, W, 3) samples. Larger values saturate."""
    shift = (bit_depth or estimate_bit_depth(samples)) - 8
    image = np.ascontiguousarray(np.clip(samples >> shift, 0, 255), np.uint8)
    return image if image.ndim == 3 else np.repeat(image[..., None], 3, axis=2)


def get_image_size(image: Array) -> ImageSize:
    return image.shape[1], image.shape[0]


def check_image_size(size: ImageSize, expected_size: ImageSize, path: Path) -> None:
    if tuple(size) != tuple(expected_size):
        raise SitesynthError(f"{path}: expected {expected_size[0]}x{expected_size[1]} pixels, got {size[0]}x{size[1]}")


def has_same_aspect_ratio(size: ImageSize, other_size: ImageSize) -> bool:
    """Compare aspect ratios, allowing for either size having been rounded to whole pixels."""
    return abs(size[0] * other_size[1] - size[1] * other_size[0]) <= max(*size, *other_size)


def check_aspect_ratio(size: ImageSize, camera_size: ImageSize, source_path: Path) -> None:
    if not has_same_aspect_ratio(size, camera_size):
        raise SitesynthError(
            f"{source_path}: the image is {size[0]}x{size[1]}, which is not the aspect ratio of the camera's "
            f"{camera_size[0]}x{camera_size[1]}; it is cropped, rotated, or from another camera"
        )


def limit_size(size: ImageSize, max_side: int) -> ImageSize:
    """Scale `size` down, never up, so that its longer side is at most `max_side`. Both sides are at least 8."""
    scale = min(max_side / max(size), 1)
    return max(round(size[0] * scale), _MIN_LIMITED_SIDE_PX), max(round(size[1] * scale), _MIN_LIMITED_SIDE_PX)


def resize_image(image: Array, size: ImageSize) -> Array:
    """Resize with area interpolation, or with bicubic interpolation if the width increases."""
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] <= image.shape[1] else cv2.INTER_CUBIC)


def shrink_mask(mask: Mask, size: ImageSize) -> Mask:
    """Reduce `mask` to `size`, keeping only the pixels that are entirely inside it."""
    return resize_image(mask.view(np.uint8) * 255, size) == 255


def resize_to_camera(image: Array, size: ImageSize, source_path: Path) -> Array:
    """Resize an image of the camera's view to `size`. Raise SitesynthError if the aspect ratios differ."""
    check_aspect_ratio(get_image_size(image), size, source_path)
    return resize_image(image, size)


def encode_image(image: Array, suffix: str, jpeg_quality: int | None = None) -> bytes:
    """Encode an (H, W, 3) RGB or (H, W) image, of uint8 or uint16, in the format of `suffix`, such as ".png".

    If `jpeg_quality` is set, other formats also get the compression artefacts of that quality.
    """
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    jpeg_options = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality or DEFAULT_JPEG_QUALITY]
    if suffix in (".jpg", ".jpeg"):
        return cv2.imencode(suffix, image, jpeg_options)[1].tobytes()
    if jpeg_quality:
        image = np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, jpeg_options)[1], cv2.IMREAD_UNCHANGED))
    options = [cv2.IMWRITE_TIFF_COMPRESSION, _TIFF_DEFLATE_COMPRESSION] if suffix == ".tif" else []
    return cv2.imencode(suffix, image, options)[1].tobytes()


def write_image(path: Path, image: Array, jpeg_quality: int | None = None) -> None:
    """Write an image atomically, in the format of the path's suffix. See `encode_image`."""
    write_atomic(path, encode_image(image, path.suffix.lower(), jpeg_quality))


def build_disc_kernel(radius_px: int) -> Array:
    """Build a disc-shaped structuring element for OpenCV's morphological operations."""
    diameter_px = 2 * radius_px + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter_px, diameter_px))
