"""The properties of `scene.sitesynth` that select the scene's own lights, and control the rendered views."""

from typing import Any

from bpy import props

from ...blender.viewport import preview_labels
from ...blender.viewport.scene_lighting import USE_LIGHTS_PROPERTY, USE_WORLD_PROPERTY
from .binding import on_property_update


def _create_link_property(custom_property: str, name: str, description: str) -> Any:
    """Create a checkbox that is stored as a custom property, which `blender -b` can read without the add-on."""

    def set_value(group: Any, value: bool) -> None:
        group.id_data[custom_property] = value

    return props.BoolProperty(
        name=name,
        description=description,
        default=True,
        options=set(),
        get=lambda group: bool(group.id_data.get(custom_property)),
        set=set_value,
        update=on_property_update,
    )


LIGHTING_PROPERTIES = {
    "use_scene_lights": _create_link_property(
        USE_LIGHTS_PROPERTY,
        "Scene Lights",
        "Use the suns and lamps of this scene in the dataset. Blender's default light is ignored until it is edited",
    ),
    "use_scene_world": _create_link_property(
        USE_WORLD_PROPERTY,
        "Scene World",
        "Use the World of this scene to light the dataset. Blender's default gray is ignored until it is edited",
    ),
    "show_sun_gizmo": props.BoolProperty(
        name="Sun Gizmo",
        description="Show a pole and its shadow. Drag the tip of the shadow to set the direction of the sun",
        options=set(),
    ),
    "show_rendered_frame": props.BoolProperty(
        name="Dataset in Rendered View",
        description="Show the first frame of the dataset when the view of the photo has Rendered shading",
        default=True,
        options=set(),
    ),
    "show_labels": props.BoolProperty(
        name="Labels",
        description="Show the boxes, outlines and headings of the objects on the preview",
        default=True,
        options=set(),
        update=lambda group, context: preview_labels.set_labels_visible(group.id_data, group.show_labels),
    ),
}
