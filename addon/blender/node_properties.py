"""Conversion of a shader node's settings, including its colour ramp or curves, to and from JSON values."""

from typing import Any

import bpy

_NODE_BASE_PROPERTIES = frozenset(bpy.types.ShaderNode.bl_rna.properties.keys())
"""The name, position and other editor state that all nodes have."""


def read_node_properties(node: Any) -> dict[str, Any]:
    """Return the settings of `node`, except references to datablocks."""
    properties = _read_scalar_properties(node, excluded_names=_NODE_BASE_PROPERTIES)
    if ramp := getattr(node, "color_ramp", None):
        elements = [(element.position, list(element.color)) for element in ramp.elements]
        properties["color_ramp"] = _read_scalar_properties(ramp) | {"elements": elements}
    if mapping := getattr(node, "mapping", None):
        curves = [[(list(point.location), point.handle_type) for point in curve.points] for curve in mapping.curves]
        properties["mapping"] = _read_scalar_properties(mapping) | {"curves": curves}
    return properties


def write_node_properties(struct: Any, properties: dict[str, Any]) -> None:
    """Apply the result of `read_node_properties` to a node, skipping the settings that this Blender does not have."""
    for name, value in properties.items():
        if name == "elements":
            _write_ramp_elements(struct.elements, value)
        elif name == "curves":
            _write_curves(struct, value)
        elif isinstance(value, dict):
            write_node_properties(getattr(struct, name), value)
        elif hasattr(struct, name) and getattr(struct, name) != value:
            setattr(struct, name, value)


def convert_to_json(value: Any) -> Any:
    """Convert a scalar, string or array property to a JSON value."""
    return value if isinstance(value, str | int | float) else list(value)


def _read_scalar_properties(struct: Any, excluded_names: frozenset[str] = frozenset()) -> dict[str, Any]:
    return {
        name: convert_to_json(getattr(struct, name))
        for name, definition in struct.bl_rna.properties.items()
        if name not in excluded_names and not definition.is_readonly and definition.type != "POINTER"
    }


def _write_ramp_elements(elements: Any, stops: list[tuple[float, list[float]]]) -> None:
    """Replace the two default elements of a ramp, which cannot be empty."""
    elements.remove(elements[1])
    elements[0].position, elements[0].color = stops[0]
    for position, colour in stops[1:]:
        elements.new(position).color = colour


def _write_curves(mapping: Any, curves: list[list[tuple[list[float], str]]]) -> None:
    for curve, points in zip(mapping.curves, curves, strict=True):
        for _ in range(len(points) - len(curve.points)):
            curve.points.new(0, 0)
        for point, (location, handle_type) in zip(curve.points, points, strict=True):
            point.location, point.handle_type = location, handle_type
    mapping.update()
