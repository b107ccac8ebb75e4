"""The drawing tools of the panel: what each adds to a document, and how many points it takes."""

from dataclasses import dataclass, field
from typing import Any

from ....common.visualization import CATEGORY_COLOURS, GREY, WHITE, YELLOW, RgbColour
from ..config.field_types import MAX_POLYGON_POINTS
from ..site.overlay import LAYOUT_COLOUR
from .schema import KeyPath

REFERENCE_KEY_PATH: KeyPath = ("panel", "figures")
"""The pixel of the reference figures: a life-size car and person for checking the calibration."""
_REMOVAL_COLOUR = (255, 120, 60)
_AXIS_COLOURS = {"x": (255, 70, 85), "y": (140, 220, 0), "z": (60, 150, 255)}


@dataclass(frozen=True, kw_only=True)
class DrawingTool:
    """A tool that adds points on the photo to a document.

    Attributes:
        hint: The instruction in the tooltip and the status bar.
        step: The workflow step that the tool belongs to.
        key_path: The list that it appends to, or the table that it replaces if `is_singleton`.
        is_closed: Whether the points form a polygon rather than a polyline.
        entry_defaults: The keys of a new entry besides `pixels`. None if an entry is a bare list of coordinates.
    """

    label: str
    hint: str
    step: str
    key_path: KeyPath
    colour: RgbColour
    min_points: int = 3
    max_points: int = MAX_POLYGON_POINTS
    is_closed: bool = True
    entry_defaults: dict[str, Any] | None = field(default_factory=dict)
    is_singleton: bool = False

    @property
    def has_fixed_point_count(self) -> bool:
        return self.min_points == self.max_points


def _create_axis_tool(axis: str, hint: str) -> DrawingTool:
    return DrawingTool(
        label=f"{axis.upper()} Line",
        hint=hint,
        step="camera",
        key_path=("camera", "lines", axis),
        colour=_AXIS_COLOURS[axis],
        min_points=2,
        max_points=2,
        is_closed=False,
        entry_defaults=None,
    )


DRAWING_TOOLS = {
    "remove": DrawingTool(
        label="Paint Out",
        hint="Outline a real car or person, including its shadow, to remove it from the background",
        step="background",
        key_path=("remove",),
        colour=_REMOVAL_COLOUR,
    ),
    "ignore": DrawingTool(
        label="Ignore",
        hint="Outline an ignore region, whose real objects are neither positives nor negatives",
        step="background",
        key_path=("ignore",),
        colour=GREY,
    ),
    "rectangle": DrawingTool(
        label="Rectangle",
        hint="Click the four corners of a rectangle on the ground, in order",
        step="camera",
        key_path=("camera", "rectangle"),
        colour=YELLOW,
        min_points=4,
        max_points=4,
        is_singleton=True,
    ),
    "point": DrawingTool(
        label="Point",
        hint="Click points with known world coordinates",
        step="camera",
        key_path=("camera", "points"),
        colour=YELLOW,
        min_points=1,
        max_points=1,
        is_closed=False,
        entry_defaults=None,
    ),
    "x": _create_axis_tool("x", "Click both ends of horizontal edges that are parallel in the world"),
    "y": _create_axis_tool("y", "Click both ends of horizontal edges that are perpendicular to the X lines"),
    "z": _create_axis_tool("z", "Click both ends of vertical edges"),
    "length": DrawingTool(
        label="Known Length",
        hint="Click both ends of a known length: along the ground, or vertically up from it",
        step="camera",
        key_path=("camera", "length"),
        colour=YELLOW,
        min_points=2,
        max_points=2,
        is_closed=False,
        is_singleton=True,
    ),
    "ground": DrawingTool(
        label="Ground",
        hint="Outline the ground that receives shadows",
        step="layout",
        key_path=("layout", "ground"),
        colour=LAYOUT_COLOUR,
        is_singleton=True,
    ),
    "wall": DrawingTool(
        label="Wall",
        hint="Click along the base of a wall",
        step="layout",
        key_path=("layout", "walls"),
        colour=LAYOUT_COLOUR,
        min_points=2,
        is_closed=False,
        entry_defaults={"height": 2.0},
    ),
    "box": DrawingTool(
        label="Box",
        hint="Click the corners of a building's footprint; three corners define a parallelogram",
        step="layout",
        key_path=("layout", "boxes"),
        colour=LAYOUT_COLOUR,
        is_closed=False,
        entry_defaults={"height": 3.0},
    ),
    "occluder": DrawingTool(
        label="Occluder",
        hint="Outline an occluder, such as a tree or a sign, down to its base",
        step="layout",
        key_path=("layout", "occluders"),
        colour=LAYOUT_COLOUR,
    ),
    "pole": DrawingTool(
        label="Pole",
        hint="Click the base and the top of a pole",
        step="layout",
        key_path=("layout", "occluders"),
        colour=LAYOUT_COLOUR,
        min_points=2,
        max_points=2,
        is_closed=False,
        entry_defaults={"width": 8.0},
    ),
    "cars": DrawingTool(
        label="Car Region",
        hint="Outline the ground where cars can be placed",
        step="ground map",
        key_path=("regions",),
        colour=CATEGORY_COLOURS["car"],
    ),
    "people": DrawingTool(
        label="People Region",
        hint="Outline the ground where people can be placed",
        step="ground map",
        key_path=("regions",),
        colour=CATEGORY_COLOURS["person"],
        entry_defaults={"categories": ["person"]},
    ),
    "lane": DrawingTool(
        label="Lane",
        hint="Click along the center line of a lane, in the direction of travel",
        step="ground map",
        key_path=("regions",),
        colour=CATEGORY_COLOURS["car"],
        min_points=2,
        is_closed=False,
        entry_defaults={"heading": "lane"},
    ),
    "bays": DrawingTool(
        label="Bays",
        hint="Click the four corners of a row of parking bays, starting with the two on its open side",
        step="ground map",
        key_path=("regions",),
        colour=CATEGORY_COLOURS["car"],
        min_points=4,
        max_points=4,
        entry_defaults={"heading": "bays"},
    ),
}
"""By the `tool` argument of the draw operator. Of tools with the same key path, the more specific comes later."""

REFERENCE_TOOL = DrawingTool(
    label="Reference Figures",
    hint="",
    step="camera",
    key_path=REFERENCE_KEY_PATH,
    colour=WHITE,
    min_points=1,
    max_points=1,
    is_closed=False,
    entry_defaults=None,
    is_singleton=True,
)
