"""The Lighting section of the Randomize panel: which lights the dataset uses, and the built-in sun and sky."""

from typing import Any

from ...blender.viewport import lights, scene_lighting, state, world
from ...core.editor.document import Document, get_setting, get_value
from ...core.editor.partial_scene import PartialScene
from .base import draw_message
from .widgets import draw_fields, draw_remove_button, draw_subpanel

_MAX_LISTED_LIGHTS = 6
_MATCHED_MESSAGE = "Sun and sky are scaled together to the exposure of the photo"
_UNMATCHED_MESSAGE = "Sun and sky keep their strengths, which may not suit the photo"
_BUILTIN_SUN_KEYS = ("azimuth", "elevation", "sun", "sun_colour", "softness")
_RANDOM_LIGHT_KEYS = ("count", "lamp_share", "azimuth", "elevation")
_BUILTIN_SKY_KEYS = ("sky", "sky_colour")


def draw_lighting_section(layout: Any, scene: Any, partial_scene: PartialScene) -> None:
    """Draw the section, and above it a notice of anything that is unused, which stays visible when it is collapsed."""
    settings, scene_lights = scene.sitesynth, lights.list_scene_lights(scene)
    _draw_unused_lighting(layout, scene, scene_lights)
    if not (body := draw_subpanel(layout, "Lighting", is_closed=False)):
        return
    body.prop(settings, "use_scene_lights")
    if settings.use_scene_lights:
        _draw_light_names(body, scene_lights)
    body.prop(settings, "use_scene_world")
    if linked_world := scene_lighting.find_linked_world(scene):
        body.label(text=linked_world.name, icon="WORLD", translate=False)
    _draw_stored_entries(body, state.read_document(scene))
    body.prop(settings, "show_sun_gizmo")
    body.prop(settings, "show_rendered_frame")

    document, light_group = partial_scene.document, scene.sitesynth.light
    has_own_sun = _has_own_sun(scene, document)
    has_own_sky = linked_world or get_value(document, ("light", "world"))
    draw_fields(body, light_group, ["match"])
    if has_own_sun or has_own_sky:
        draw_message(body, _MATCHED_MESSAGE if get_setting(document, "light", "match") else _UNMATCHED_MESSAGE)
    if not has_own_sun and (sun_body := draw_subpanel(body, "Built-in Sun")):
        draw_fields(sun_body, light_group, _BUILTIN_SUN_KEYS)
    if not has_own_sky and (sky_body := draw_subpanel(body, "Built-in Sky")):
        draw_fields(sky_body, light_group, _BUILTIN_SKY_KEYS)


def list_inapplicable_keys(scene: Any, partial_scene: PartialScene) -> tuple[str, ...]:
    """Return the keys of `[randomize.lights]` that have no effect on the kind of sun that the scene uses."""
    return _RANDOM_LIGHT_KEYS if _has_own_sun(scene, partial_scene.document) else ("jitter",)


def list_light_warnings(scene_lights: list[lights.SceneLight]) -> list[str]:
    """Return a message for each light that the dataset omits, or uses without some of its settings."""
    warnings = []
    for light in scene_lights:
        if light.unused_reason:
            warnings.append(f"'{light.light_object.name}' is not used: {light.unused_reason}")
        elif ignored_settings := light.list_ignored_settings():
            warnings.append(f"'{light.light_object.name}' is used without its {', '.join(ignored_settings)}")
    return list(dict.fromkeys(warnings))  # the instances of a light have the same name


def _has_own_sun(scene: Any, document: Document) -> bool:
    return bool(get_value(document, ("light", "suns"))) or scene_lighting.has_panorama(scene, document)


def _draw_unused_lighting(layout: Any, scene: Any, scene_lights: list[lights.SceneLight]) -> None:
    settings = scene.sitesynth
    if settings.use_scene_lights:
        for warning in list_light_warnings(scene_lights)[:_MAX_LISTED_LIGHTS]:
            draw_message(layout, warning, "ERROR")
    elif scene_lights:
        draw_message(layout, "The lights of this scene are not used")
        layout.prop(settings, "use_scene_lights", text="Use Scene Lights", toggle=True)
    if world.find_user_world(scene) and not settings.use_scene_world:
        draw_message(layout, "The World of this scene is not used")
        layout.prop(settings, "use_scene_world", text="Use Scene World", toggle=True)


def _draw_light_names(layout: Any, scene_lights: list[lights.SceneLight]) -> None:
    used_objects = [light.light_object for light in scene_lights if not light.unused_reason]
    for light_object in used_objects[:_MAX_LISTED_LIGHTS]:
        layout.label(text=light_object.name, icon=f"LIGHT_{light_object.data.type}", translate=False)
    if len(used_objects) > _MAX_LISTED_LIGHTS:
        layout.label(text=f"and {len(used_objects) - _MAX_LISTED_LIGHTS} more", icon="BLANK1")


def _draw_stored_entries(layout: Any, document: Document) -> None:
    """Draw a removable row for each kind of lighting that came from a scene file, and so has no Blender object."""
    for key, icon in (("suns", "LIGHT_SUN"), ("lamps", "LIGHT_POINT"), ("world", "WORLD")):
        if get_value(document, ("light", key)):
            row = layout.row(align=True)
            row.label(text=f"{key.title()} of the Scene File", icon=icon)
            draw_remove_button(row, ("light", key))
