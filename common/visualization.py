"""In-place drawing of lines, boxes and text on RGB images, and contact sheets.

Points are (x, y) in pixels, with (0, 0) at the centre of the top-left pixel.
"""

import colorsys
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import cv2
import numpy as np
from PIL import Image

from .arrays import Array, Points2D, RgbImage
from .images import get_image_size, resize_image

RgbColour: TypeAlias = tuple[int, int, int]

CATEGORY_COLOURS: dict[str, RgbColour] = {
    "car": (60, 255, 90),
    "person": (255, 90, 230),
    "van": (0, 215, 255),
    "lorry": (255, 150, 40),
    "bus": (120, 140, 255),
    "motorcycle": (255, 80, 80),
    "bicycle": (200, 255, 60),
}
GREY: RgbColour = (190, 190, 190)
WHITE: RgbColour = (255, 255, 255)
YELLOW: RgbColour = (255, 225, 0)

_HUE_COUNT = 97
_SUBPIXEL_BITS = 3
_MAX_COORDINATE_PX = 1e5
_MAX_ARROWHEAD_LENGTH_PX = 7
_MAX_ARROWHEAD_FRACTION = 0.4
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_CAPTION_FONT_SCALE = 0.45
_CELL_BORDER_PX = 2
_ROW_HEIGHT_PX = 192
_ROW_TITLE_WIDTH_PX = 110
_ROW_TITLE_FONT_SCALE = 0.6
_MIN_CROP_WIDTH_PX = 8
_MAX_CROP_WIDTH_PX = 3 * _ROW_HEIGHT_PX


def get_category_colour(category: str) -> RgbColour:
    """Return the colour of a built-in category, or else a stable colour derived from the name."""
    if category in CATEGORY_COLOURS:
        return CATEGORY_COLOURS[category]
    hue = zlib.crc32(category.encode()) % _HUE_COUNT / _HUE_COUNT
    red, green, blue = (round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.6, 1))
    return red, green, blue


def draw_polyline(
    image: RgbImage, points: Points2D, colour: RgbColour, closed: bool = False, thickness: int = 1
) -> None:
    """Draw anti-aliased segments. Skip those with a NaN endpoint, such as a point behind the camera."""
    if closed:
        points = np.vstack([points, points[:1]])
    segments = np.stack([points[:-1], points[1:]], axis=1)
    segments = segments[(abs(segments) < _MAX_COORDINATE_PX).all(axis=(1, 2))]
    fixed_point_segments = (segments * 2**_SUBPIXEL_BITS).round().astype(np.int32)
    cv2.polylines(image, list(fixed_point_segments), False, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_box(image: RgbImage, box: Array | Sequence[float], colour: RgbColour, thickness: int = 1) -> None:
    """Draw a COCO box: (left, top, width, height), measured from the top-left corner of the image."""
    box = np.asarray(box)
    corners = box[:2] + box[2:] * np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) - 0.5
    draw_polyline(image, corners, colour, closed=True, thickness=thickness)


def draw_arrow(image: RgbImage, start: Array, end: Array, colour: RgbColour, thickness: int = 1) -> None:
    length = max(float(np.linalg.norm(start - end)), 1e-9)
    head_axis = (start - end) * min(_MAX_ARROWHEAD_FRACTION, _MAX_ARROWHEAD_LENGTH_PX / length)
    head_half_width = head_axis[::-1] * (0.5, -0.5)
    points = np.array([start, end, end + head_axis + head_half_width, end, end + head_axis - head_half_width])
    draw_polyline(image, points, colour, thickness=thickness)


def draw_text(
    image: RgbImage,
    text: str,
    origin: tuple[int, int],
    colour: RgbColour = WHITE,
    font_scale: float = _CAPTION_FONT_SCALE,
    thickness: int = 1,
) -> None:
    """Draw `text` with the left end of its baseline at `origin`."""
    cv2.putText(image, _convert_to_ascii(text), origin, _FONT, font_scale, colour, thickness, cv2.LINE_AA)


def draw_caption(image: RgbImage, text: str) -> None:
    """Draw `text` on a darkened rectangle in the bottom-left corner."""
    (text_width, text_height), _ = cv2.getTextSize(_convert_to_ascii(text), _FONT, _CAPTION_FONT_SCALE, 1)
    image[-text_height - 10 :, : text_width + 10] //= 4
    draw_text(image, text, (5, len(image) - 6))


def tile_images(images: Sequence[Array], column_count: int) -> Array:
    """Arrange images of one size in row-major order, and fill the last row with black."""
    cells = list(images)
    while len(cells) % column_count:
        cells.append(np.zeros_like(cells[0]))
    rows = [np.hstack(cells[start : start + column_count]) for start in range(0, len(cells), column_count)]
    return np.vstack(rows)


def build_contact_sheet(images: Sequence[RgbImage]) -> RgbImage:
    """Arrange images in a square grid with black borders, each resized to the size of the first."""
    cell_size = get_image_size(images[0])
    border = (_CELL_BORDER_PX, _CELL_BORDER_PX)
    cells = [np.pad(resize_image(image, cell_size), (border, border, (0, 0))) for image in images]
    return tile_images(cells, int(np.ceil(np.sqrt(len(cells)))))


def build_comparison_sheet(crops_by_title: Mapping[str, Sequence[RgbImage]]) -> RgbImage:
    """Build one row per title: the title, then its crops at a common height. Titles without crops are omitted."""
    rows = [
        np.hstack([_render_row_title(title), *map(_resize_to_row_height, crops)])
        for title, crops in crops_by_title.items()
        if len(crops)
    ]
    width = max(row.shape[1] for row in rows)
    return np.vstack([np.pad(row, ((0, _CELL_BORDER_PX), (0, width - row.shape[1]), (0, 0))) for row in rows])


def _convert_to_ascii(text: str) -> str:
    """Remove accents, and replace other characters that OpenCV's font lacks with a question mark."""
    characters = (
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )
    return "".join(characters).encode("ascii", "replace").decode()


def _render_row_title(title: str) -> RgbImage:
    image = np.zeros((_ROW_HEIGHT_PX, _ROW_TITLE_WIDTH_PX, 3), np.uint8)
    draw_text(image, title, (6, _ROW_HEIGHT_PX // 2), font_scale=_ROW_TITLE_FONT_SCALE)
    return image


def _resize_to_row_height(crop: RgbImage) -> RgbImage:
    width = int(np.clip(_ROW_HEIGHT_PX * crop.shape[1] / crop.shape[0], _MIN_CROP_WIDTH_PX, _MAX_CROP_WIDTH_PX))
    return np.asarray(Image.fromarray(crop).resize((width, _ROW_HEIGHT_PX), Image.Resampling.BICUBIC))
