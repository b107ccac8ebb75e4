"""Reading a scene file, and applying presets and overrides to it."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ....assets import scenes
from ....common.config import BACKSLASH_HINT, merge_settings
from ....common.errors import SitesynthError, format_unknown_name, prefix_errors
from .image_circle import add_image_circle
from .randomization import PRESETS
from .schema import SCENE_FORMAT_VERSION, SceneConfig

MAX_SCENE_FILE_BYTES = 4_000_000

_ESCAPE_ERROR_PATTERN = re.compile(r"hex value|Unescaped|Escaped character")


def list_builtin_scenes() -> dict[str, Path]:
    """Return the path of each built-in scene file, by name."""
    return {path.stem: path for path in sorted(Path(scenes.__file__).parent.glob("*.toml"))}


def find_scene_file(name_or_path: str | Path) -> Path:
    """Resolve the path of a scene file, or the name of a built-in scene. An existing file takes precedence."""
    if (path := Path(name_or_path)).is_file():
        return path
    builtin_scenes = list_builtin_scenes()
    if (name := str(name_or_path).lower()) in builtin_scenes:
        return builtin_scenes[name]
    if path.suffix or len(path.parts) > 1:
        raise SitesynthError(f"{path}: no such scene file")
    message = format_unknown_name("scene", name, builtin_scenes)
    raise SitesynthError(f"{message}. Specify a scene file, or one of {', '.join(builtin_scenes)}")


def read_scene_config(name_or_path: str | Path, overrides: Iterable[Mapping[str, Any]] = ()) -> SceneConfig:
    """Read a scene file or built-in scene, and apply `overrides`, which have the structure of the file, in order."""
    path = find_scene_file(name_or_path)
    with prefix_errors(path):
        if (byte_count := path.stat().st_size) > MAX_SCENE_FILE_BYTES:
            raise SitesynthError(
                f"a scene file must be at most {MAX_SCENE_FILE_BYTES // 10**6} MB, got {byte_count:,} bytes"
            )
        try:
            tables = _parse_toml(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise SitesynthError("not UTF-8 text; save it as UTF-8") from error
        return add_image_circle(build_scene_config([tables, *overrides], path.parent))


def read_scene_geometry(name_or_path: str | Path) -> SceneConfig:
    """Read a scene without its backgrounds and models, whose files may be absent, as after a fit was copied."""
    try:  # a fisheye's image circle may come from the backgrounds
        return read_scene_config(name_or_path, [{"models": []}]).model_copy(update={"backgrounds": ()})
    except SitesynthError:
        return read_scene_config(name_or_path, [{"backgrounds": [], "models": []}])


def build_scene_config(layers: Iterable[Mapping[str, Any]], base_directory: Path = Path()) -> SceneConfig:
    """Merge and validate `layers`. Later layers take precedence, and relative paths start at `base_directory`."""
    tables: dict[str, Any] = {}
    for layer in layers:
        tables = merge_settings(tables, _expand_randomization(SceneConfig.normalize_keys(_normalize_key_case(layer))))
    version = tables.get("format")
    if version is None:
        raise SitesynthError(f"the format version is missing; begin the file with: format = {SCENE_FORMAT_VERSION}")
    if isinstance(version, int) and version > SCENE_FORMAT_VERSION:
        raise SitesynthError(f"format must be <= {SCENE_FORMAT_VERSION}, got {version}; upgrade sitesynth")
    return SceneConfig.from_layers(tables, context={"base_directory": base_directory})


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = f"; {BACKSLASH_HINT}" if _ESCAPE_ERROR_PATTERN.search(str(error)) else ""
        raise SitesynthError(f"not valid TOML: {error}{hint}") from error


def _normalize_key_case(value: Any) -> Any:
    """Convert keys to lower case with underscores, recursively."""
    if isinstance(value, list):
        return [_normalize_key_case(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    table: dict[str, Any] = {}
    for spelling, item in value.items():
        if (key := spelling.lower().replace("-", "_")) in table:
            raise SitesynthError(f"the key '{key}' is specified twice, once as '{spelling}'")
        table[key] = _normalize_key_case(item)
    return table


def _expand_randomization(tables: dict[str, Any]) -> dict[str, Any]:
    """Expand the shorthands of `[randomize]`: `preset = NAME`, and `lights = false` for `lights.enabled = false`."""
    settings = tables.get("randomize")
    if not isinstance(settings, dict):
        return tables
    preset_name = str(settings.pop("preset", "")).lower()
    if preset_name and preset_name not in PRESETS:
        raise SitesynthError(f"randomize.preset: {format_unknown_name('preset', preset_name, PRESETS)}")
    preset = PRESETS.get(preset_name, {})
    return tables | {"randomize": merge_settings(_expand_switches(preset), _expand_switches(settings))}


def _expand_switches(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value if isinstance(value, dict) else {"enabled": value} for key, value in settings.items()}
