"""A top-down view of the ground: the background rectified to the plane z = 0, under SVG shapes and a scale bar."""

import math
from xml.etree.ElementTree import Element

import cv2
import numpy as np
import shapely

from ...addon.core.geometry.camera import Camera, build_pixel_grid
from ...addon.core.geometry.ground_plane import compute_visible_ground
from ...common.arrays import Points2D, RgbImage
from ...common.html_report import add_caption, build_element, encode_data_url
from ...common.images import get_image_size

WIDTH_PX = 600
"""In SVG units, as are all pixel sizes here."""
IMAGE_OVERSAMPLING = 1.5
HEIGHT_TO_WIDTH_RANGE = (0.55, 1.3)
MIN_EXTENT_M = 10.0
MARGIN_FRACTION = 0.12
OUTLIER_PERCENT = 1.0
DEFAULT_RANGE_CAMERA_HEIGHTS = 6
FONT_SIZE_PX = 17
SCALE_BAR_MARGIN_PX = 16
MAX_SCALE_BAR_FRACTION = 0.3
ARROWHEAD_LENGTH_PX = 16
LABEL_OFFSET_PX = 45
BACKGROUND_BRIGHTNESS = 0.7
"""Dimming keeps the coloured shapes legible."""
EMPTY_COLOUR = (40, 42, 46)


class GroundView:
    """A map in which the camera looks up the page. Shapes are added in world coordinates, in metres.

    Args:
        camera: The camera that took the background.
        positions: (N, 2) points to include, apart from a few outliers. Without any, it shows the nearer ground.
        required_positions: (M, 2) further points to include.
    """

    def __init__(self, camera: Camera, positions: Points2D, required_positions: Points2D) -> None:
        self._camera = camera
        heading = math.radians(camera.heading)
        self._axes = np.array([(math.sin(heading), -math.cos(heading)), (-math.cos(heading), -math.sin(heading))])
        if not len(positions):
            positions = _list_near_ground_corners(camera)
        bounds = np.percentile(positions @ self._axes.T, (OUTLIER_PERCENT, 100 - OUTLIER_PERCENT), axis=0)
        points = np.vstack([bounds, required_positions @ self._axes.T])
        width_m, height_m = np.maximum(np.ptp(points, axis=0), MIN_EXTENT_M) * (1 + 2 * MARGIN_FRACTION)
        height_to_width = np.clip(height_m / width_m, *HEIGHT_TO_WIDTH_RANGE)
        self._size = WIDTH_PX, round(WIDTH_PX * height_to_width)
        self.pixels_per_metre = float(min(self._size[0] / width_m, self._size[1] / height_m))
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        self._origin = centre - np.divide(self._size, 2 * self.pixels_per_metre)
        self._shapes: list[Element] = []
        self._labels: list[Element] = []
        self._label_points: list[tuple[float, float]] = []

    def project_points(self, positions: Points2D) -> Points2D:
        """Convert (..., 2) ground positions to SVG units."""
        return (positions @ self._axes.T - self._origin) * self.pixels_per_metre

    def rectify_image(self, image: RgbImage) -> RgbImage:
        """Resample a camera image to this view. Anything above the ground is stretched away from the camera."""
        width, height = (round(side * IMAGE_OVERSAMPLING) for side in self._size)
        view_points = (build_pixel_grid((width, height)) + 0.5) / IMAGE_OVERSAMPLING
        positions = (view_points / self.pixels_per_metre + self._origin) @ self._axes
        camera = self._camera.resize(get_image_size(image))
        pixels = camera.project_points(np.pad(positions, ((0, 0), (0, 0), (0, 1))))
        pixels = np.nan_to_num(pixels, nan=-2).clip(-2, max(camera.size) + 1).astype(np.float32)
        return cv2.remap(image, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR, borderValue=EMPTY_COLOUR)

    def add_polyline(self, positions: Points2D, colour: str, width_px: float, opacity: float = 1) -> None:
        points = _format_points(self.project_points(positions))
        self._shapes.append(
            build_element("polyline", points=points, fill="none", stroke=colour, stroke_width=width_px, opacity=opacity)
        )

    def add_polygon(self, positions: Points2D, colour: str, tooltip: str) -> None:
        points = _format_points(self.project_points(positions))
        title = build_element("title", tooltip)
        self._shapes.append(build_element("polygon", title, points=points, fill=colour, stroke="#000", opacity=0.85))

    def add_arrow(self, positions: Points2D, colour: str, label: str) -> None:
        """Add an outlined path with an arrowhead and a label. It is cut at the border, so that both are visible."""
        margin_px = FONT_SIZE_PX
        interior = shapely.box(margin_px, margin_px, self._size[0] - margin_px, self._size[1] - margin_px)
        parts = shapely.get_parts(
            shapely.clip_by_rect(shapely.LineString(self.project_points(positions)), *interior.bounds)
        )
        line = max(parts, key=lambda part: part.length, default=None)
        if line is None or line.length < ARROWHEAD_LENGTH_PX:
            return
        tip, base = shapely.get_coordinates([line.interpolate(line.length), line.interpolate(-ARROWHEAD_LENGTH_PX)])
        half_width = (tip - base)[::-1] * (0.45, -0.45)
        points = np.vstack([shapely.get_coordinates(line), base + half_width, tip, base - half_width])
        for stroke, width_px in (("#000", 6), (colour, 3)):
            attributes = {"fill": "none", "stroke": stroke, "stroke_width": width_px, "stroke_linejoin": "round"}
            self._shapes.append(build_element("polyline", points=_format_points(points), **attributes))
        self._add_text(shapely.get_coordinates(line.interpolate(-LABEL_OFFSET_PX))[0], label, colour)

    def add_label(self, position: Points2D, text: str, colour: str) -> None:
        self._add_text(self.project_points(position), text, colour)

    def build_figure(self, background: RgbImage | None, caption: str) -> Element:
        width, height = self._size
        layers = [build_element("rect", width=width, height=height, fill=f"rgb{EMPTY_COLOUR}")]
        if background is not None:
            url = encode_data_url(self.rectify_image(background))
            layers.append(build_element("image", href=url, width=width, height=height, opacity=BACKGROUND_BRIGHTNESS))
        layers += [*self._shapes, *self._labels, *self._build_scale_bar()]
        svg = build_element("svg", *layers, viewBox=f"0 0 {width} {height}", role="img", aria_label=caption)
        return add_caption(svg, caption)

    def _add_text(self, point: Points2D, text: str, colour: str) -> None:
        """Add a label at `point` in SVG units, moved inside the view and below the labels that it would cover."""
        half_size = np.array([0.3 * len(text), 0.6]) * FONT_SIZE_PX
        x, y = np.minimum(np.maximum(point, half_size), self._size - half_size)
        for other_x, other_y in sorted(self._label_points, key=lambda other: other[1]):
            if abs(x - other_x) < 2 * half_size[0] + FONT_SIZE_PX / 2 and abs(y - other_y) < FONT_SIZE_PX:
                y = other_y + FONT_SIZE_PX
        self._label_points.append((x, y))
        self._labels.append(_build_text(x, y + FONT_SIZE_PX / 3, text, colour))

    def _build_scale_bar(self) -> list[Element]:
        max_length_m = MAX_SCALE_BAR_FRACTION * WIDTH_PX / self.pixels_per_metre
        magnitude = 10 ** math.floor(math.log10(max_length_m))
        length_m = max(digit * magnitude for digit in (1, 2, 5) if digit * magnitude <= max_length_m)
        length_px = round(length_m * self.pixels_per_metre, 1)
        x, y = SCALE_BAR_MARGIN_PX, self._size[1] - SCALE_BAR_MARGIN_PX
        bar = build_element("rect", x=x, y=y, width=length_px, height=5, fill="#fff", stroke="#000", class_="scale-bar")
        return [bar, _build_text(x + length_px / 2, y - 6, f"{length_m:g} m", "#fff")]


def _list_near_ground_corners(camera: Camera) -> Points2D:
    ground = compute_visible_ground(camera)
    foot = shapely.Point(camera.position[:2])
    radius_m = ground.distance(foot) + DEFAULT_RANGE_CAMERA_HEIGHTS * camera.position[2]
    return shapely.get_coordinates(ground.intersection(foot.buffer(radius_m)))


def _build_text(x: float, y: float, text: str, colour: str) -> Element:
    style = f"font: 600 {FONT_SIZE_PX}px system-ui, sans-serif; fill: {colour}; stroke: #000; stroke-width: 4px"
    position = {"x": f"{x:.0f}", "y": f"{y:.0f}", "text_anchor": "middle"}
    return build_element("text", text, style=style, paint_order="stroke", stroke_linejoin="round", **position)


def _format_points(points: Points2D) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())
