"""`scene.sitesynth_street`: the insertion settings of a driving frame, with the defaults and limits of `Scenario`."""

from collections.abc import Callable
from typing import Any

import bpy
from bpy import props

from ....assets.people.poses import POSE_FUNCTIONS
from ...core.insertion.scenario import (
    CASES,
    DEFAULT_CHILD_PROBABILITY,
    DEFAULT_DISTANCE_RANGES_M,
    HEADINGS,
    MAX_DISTANCE_M,
    MAX_OBJECT_COUNT,
    MIN_DISTANCE_M,
    SURFACES,
    Scenario,
)
from .angles import create_radians_property
from .tooltips import DRIVING_TOOLTIPS, UNIT_PRECISION, build_enum_items

_DEFAULT_SCENARIO = Scenario()
_DEFAULT_SUN_ANGLES_DEGREES = (135, 40)
"""Azimuth and elevation."""
_COUNT_RANGE_OPTIONS = {"size": 2, "min": 0, "max": MAX_OBJECT_COUNT}

_PROPERTY_SPECS: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "people": (props.IntVectorProperty, _COUNT_RANGE_OPTIONS | {"default": _DEFAULT_SCENARIO.people}),
    "cars": (props.IntVectorProperty, _COUNT_RANGE_OPTIONS | {"default": _DEFAULT_SCENARIO.cars}),
    "case": (props.EnumProperty, {"items": build_enum_items(CASES)}),
    "use_distance": (props.BoolProperty, {}),
    "distance": (
        props.FloatVectorProperty,
        {
            "size": 2,
            "default": DEFAULT_DISTANCE_RANGES_M[_DEFAULT_SCENARIO.case],
            "min": MIN_DISTANCE_M,
            "max": MAX_DISTANCE_M,
            "unit": "LENGTH",
            "precision": UNIT_PRECISION,
        },
    ),
    "on": (props.EnumProperty, {"items": build_enum_items(SURFACES)}),
    "heading": (props.EnumProperty, {"items": build_enum_items(HEADINGS)}),
    "pose": (props.EnumProperty, {"items": build_enum_items(("any", *POSE_FUNCTIONS))}),
    "children": (props.FloatProperty, {"default": DEFAULT_CHILD_PROBABILITY, "min": 0, "max": 1, "subtype": "FACTOR"}),
    "use_sun": (props.BoolProperty, {}),
    "sun": (
        props.FloatVectorProperty,
        {"size": 2, "default": _DEFAULT_SUN_ANGLES_DEGREES, "min": 0, "max": 360, "precision": 0},
    ),
    "seed": (props.IntProperty, {"min": 0}),
    "out": (props.StringProperty, {"subtype": "DIR_PATH"}),
}
"""The type and options of each property, by the identifier under which .blend files store it."""
_PROPERTIES = {
    key: property_type(name=DRIVING_TOOLTIPS[key].label, description=DRIVING_TOOLTIPS[key].description, **options)
    for key, (property_type, options) in _PROPERTY_SPECS.items()
}
_PROPERTIES |= create_radians_property("sun", DRIVING_TOOLTIPS["sun"], 2, (0, 360), _DEFAULT_SUN_ANGLES_DEGREES)
_PROPERTY_GROUP = type("SITESYNTH_PG_street", (bpy.types.PropertyGroup,), {"__annotations__": _PROPERTIES})


def register() -> None:
    bpy.utils.register_class(_PROPERTY_GROUP)
    bpy.types.Scene.sitesynth_street = props.PointerProperty(
        type=_PROPERTY_GROUP, description="Access the settings for inserting objects into a driving frame"
    )


def unregister() -> None:
    del bpy.types.Scene.sitesynth_street
    bpy.utils.unregister_class(_PROPERTY_GROUP)
