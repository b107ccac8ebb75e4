"""The live link from the user's lights and World to the `light` table of the scene file."""

from typing import Any

import bpy

from ...core.editor.document import Document, get_value
from . import lights, world

USE_LIGHTS_PROPERTY = "sitesynth_use_lights"
USE_WORLD_PROPERTY = "sitesynth_use_world"
"""Custom properties of the scene. Files of release 0.5.0 lack them, and so keep their lighting."""
_MIN_CACHED_OBJECT_COUNT = 50
"""One redraw of the panel takes tens of snapshots, which is slow in a file with this many objects."""

_light_tables_by_scene: dict[int, Document] = {}
"""By session UID. It is cleared in the next iteration of the event loop, before Blender draws again."""


def enable_scene_lighting(scene: Any) -> None:
    scene[USE_LIGHTS_PROPERTY] = scene[USE_WORLD_PROPERTY] = True


def find_linked_world(scene: Any) -> Any:
    """Return the user's World if it lights the dataset, or None."""
    return world.find_user_world(scene) if scene.get(USE_WORLD_PROPERTY) else None


def has_panorama(scene: Any, document: Document) -> bool:
    """Return whether a textured World, or else a stored panorama, replaces the built-in sun and sky."""
    if linked_world := find_linked_world(scene):
        return world.build_uniform_table(linked_world) is None
    return bool(get_value(document, ("light", "world", "panorama")))


def list_linked_suns(scene: Any) -> list[lights.SceneLight]:
    """Return the user's suns that light the dataset."""
    scene_lights = lights.list_scene_lights(scene) if scene.get(USE_LIGHTS_PROPERTY) else []
    return [light for light in scene_lights if light.is_sun and not light.unused_reason]


def snapshot_lighting(scene: Any) -> Document:
    """Return the keys of the `light` table that the Blender scene defines, except for a World that needs baking."""
    tables = dict(_get_light_tables(scene)) if scene.get(USE_LIGHTS_PROPERTY) else {}
    if linked_world := find_linked_world(scene):
        tables["world"] = world.build_uniform_table(linked_world)
    return {key: value for key, value in tables.items() if value}


def bake_lighting(scene: Any) -> Document:
    """Return the keys that `snapshot_lighting` omits. It must not be called while Blender draws."""
    _clear_light_tables()
    linked_world = find_linked_world(scene)
    if not linked_world or world.build_uniform_table(linked_world):
        return {}
    return {"world": world.bake_world_table(linked_world, scene.frame_current)}


def merge_lighting(document: Document, linked_tables: Document) -> None:
    """Add `linked_tables` to the `light` table. They replace a stored World, and stored lights of the same names."""
    for key, value in linked_tables.items():
        light_table = document.setdefault("light", {})
        if key == "world":
            light_table[key] = value
        else:
            names = {entry["name"] for entry in value}
            light_table[key] = [entry for entry in light_table.get(key, ()) if entry.get("name") not in names] + value


def _get_light_tables(scene: Any) -> Document:
    if bpy.app.background or len(bpy.data.objects) < _MIN_CACHED_OBJECT_COUNT:
        return lights.build_light_tables(scene)
    if scene.session_uid not in _light_tables_by_scene:
        _light_tables_by_scene[scene.session_uid] = lights.build_light_tables(scene)
        if not bpy.app.timers.is_registered(_clear_light_tables):
            bpy.app.timers.register(_clear_light_tables, persistent=True)
    return _light_tables_by_scene[scene.session_uid]


def _clear_light_tables() -> None:
    _light_tables_by_scene.clear()
