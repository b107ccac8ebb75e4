"""Parsers of the text forms of options, for the command line and for configurations.

Imports only the standard library. Invalid input raises ValueError.
"""

import json
import os
import re
from collections.abc import Mapping

_NUMBER_PATTERN = r"\s*(\d+(?:\.\d*)?)\s*"
_RANGE_PATTERN = re.compile(rf"{_NUMBER_PATTERN}(?:(?:[-\N{{EN DASH}},:]|to){_NUMBER_PATTERN})?")
_SIZE_PATTERN = re.compile(r"\s*(\d+)\s*[xX\N{MULTIPLICATION SIGN},]\s*(\d+)\s*")
_SHARD_PATTERN = re.compile(r"\s*(\d+)\s*[/,]\s*(\d+)\s*")
_REQUIRED_PLACEMENT_KEYS = ("model", "x", "y")
_PLACEMENT_KEYS = (*_REQUIRED_PLACEMENT_KEYS, "yaw", "scale")
_MODEL_SETTING_PATTERN = re.compile(
    r"(?P<rest>.*),\s*(?:(?P<key>[a-z]+)\s*=(?P<value>[^,]*)|recolou?r\s*)", re.IGNORECASE
)


def parse_size(text: str) -> tuple[int, int]:
    """Parse "1440x810" into (width, height)."""
    if not (match := _SIZE_PATTERN.fullmatch(text)):
        raise ValueError(f"must have the form WxH, such as 1440x810, got '{text}'")
    return int(match[1]), int(match[2])


def parse_shard(text: str) -> tuple[int, int]:
    """Parse "0/4" into (shard index, shard count)."""
    if not (match := _SHARD_PATTERN.fullmatch(text)):
        raise ValueError(f"must have the form I/N, such as 0/4, got '{text}'")
    return int(match[1]), int(match[2])


def parse_range(text: str) -> tuple[float, float]:
    """Parse "1-5" into (minimum, maximum). A single number is both."""
    if not (match := _RANGE_PATTERN.fullmatch(text)):
        raise ValueError(f"must be a number or a range, such as 3 or 1-5, got '{text}'")
    return float(match[1]), float(match[2] or match[1])


def parse_category_count(text: str) -> dict[str, object]:
    """Parse "traffic cone=2-6" into the keys of an ObjectPopulation."""
    category, separator, count = text.rpartition("=")
    if not separator:
        raise ValueError(f"must have the form CATEGORY=N or CATEGORY=N-M, such as truck=0-2, got '{text}'")
    return {"category": category, "count": parse_range(count)}


def parse_placement(text: str) -> dict[str, str]:
    """Split "person-7,12.5,-2,90" into the keys of a FixedPlacement, which validates the values."""
    values = [value.strip() for value in text.split(",")]
    if not len(_REQUIRED_PLACEMENT_KEYS) <= len(values) <= len(_PLACEMENT_KEYS):
        raise ValueError(f"must have the form MODEL,X,Y[,YAW[,SCALE]], such as person-7,12.5,-2,90, got '{text}'")
    return dict(zip(_PLACEMENT_KEYS, values, strict=False))


def parse_model_table(text: str) -> dict[str, str]:
    """Parse "[CATEGORY=]PATH[,KEY=VALUE...][,recolour]" into the keys of a ModelSource, which validates the values.

    An existing path is never split.
    """
    table: dict[str, str] = {}
    while not os.path.exists(text) and (match := _MODEL_SETTING_PATTERN.fullmatch(text)):  # noqa: PTH110 (never raises)
        table |= {match["key"].lower(): match["value"].strip()} if match["key"] else {"recolour": "true"}
        text = match["rest"]
    if "=" in text and not os.path.exists(text):  # noqa: PTH110
        table["category"], text = text.split("=", 1)
    if not text.strip():
        raise ValueError("must have the form [CATEGORY=]PATH[,KEY=VALUE...], such as cone=cone.glb,height=0.7")
    return table | {"path": text}


def parse_sun_angles(text: str) -> tuple[float, float]:
    """Parse "120,35" into (azimuth, elevation) in degrees."""
    try:
        azimuth, elevation = map(float, text.split(","))
    except ValueError:
        raise ValueError(f"must have the form AZIMUTH,ELEVATION, such as 120,35, got '{text}'") from None
    return azimuth, elevation


def format_assignments(overrides: object) -> list[str]:
    """Convert a "KEY=VALUE" string, a mapping from dotted keys to values, or a list of those, to such strings."""
    if isinstance(overrides, str):
        return [overrides]
    if isinstance(overrides, Mapping):
        return [f"{key}={_format_value(key, value)}" for key, value in overrides.items()]
    if isinstance(overrides, list | tuple):
        return [assignment for item in overrides for assignment in format_assignments(item)]
    raise ValueError(f"must be a mapping or KEY=VALUE strings, got {overrides!r}")


def _format_value(key: object, value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=os.fspath)
    except TypeError:
        raise ValueError(f"{key} must be a number, boolean, string, path, list or mapping, got {value!r}") from None
