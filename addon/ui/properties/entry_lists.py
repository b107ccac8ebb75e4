"""`scene.sitesynth.lists`: the collections that the panel's lists show. Their items store only a key path."""

from typing import Any

import bpy
from bpy import props

from ...core.editor.document import parse_key_path
from ...core.editor.entry_flags import ENTRY_LISTS, HIDE_RENDER_KEY, HIDE_VIEWPORT_KEY
from ...core.editor.schema import KeyPath
from ..actions import editing, entries
from .binding import on_property_update

_STEPS_BY_LIST = {
    "backgrounds": "background",
    "areas": "background",
    "layout": "layout",
    "regions": "ground map",
    "populations": "populate",
    "models": "populate",
}
_NO_SELECTION = -1


def _create_flag_property(flag_key: str, label: str, description: str) -> Any:
    return props.BoolProperty(
        name=label,
        description=description,
        options=set(),
        get=lambda item: entries.get_flag(item.id_data, item.key_path, flag_key),
        set=lambda item, is_set: entries.set_flag(item.id_data, item.key_path, flag_key, is_set),
        update=on_property_update,
    )


class EntryItem(bpy.types.PropertyGroup):
    address: props.StringProperty(description="Identify the entry by its key path, such as regions.0")
    title: props.StringProperty(
        name="Name",
        description="Double-click to rename the entry. The dataset does not depend on names",
        get=lambda item: entries.get_title(item.id_data, item.key_path),
        set=lambda item, title: entries.set_title(item.id_data, item.key_path, title),
    )
    hide_viewport: _create_flag_property(
        HIDE_VIEWPORT_KEY, "Hide in Viewport", "Hide the entry in the viewport only. It still affects the dataset"
    )
    hide_render: _create_flag_property(
        HIDE_RENDER_KEY, "Exclude from Dataset", "Generate previews and datasets as if the entry had been removed"
    )

    @property
    def key_path(self) -> KeyPath:
        return parse_key_path(self.address)


def _create_list_properties(list_name: str) -> dict[str, Any]:
    """Return a list's collection and its active index. Only one entry of all lists is selected at a time."""

    def get_active_index(group: Any) -> int:
        addresses = [item.address for item in getattr(group, list_name)]
        selected_address = group.id_data.sitesynth.chosen
        return addresses.index(selected_address) if selected_address in addresses else _NO_SELECTION

    def set_active_index(group: Any, index: int) -> None:
        items = getattr(group, list_name)
        address = items[index].address if 0 <= index < len(items) else ""
        editing.select_entry(group.id_data, address, _STEPS_BY_LIST[list_name])

    return {
        list_name: props.CollectionProperty(type=EntryItem, description="Access the entries of the list"),
        f"active_{list_name}_index": props.IntProperty(
            name="Active Entry",
            description="Select an entry to show its settings",
            options=set(),
            get=get_active_index,
            set=set_active_index,
        ),
    }


_LIST_PROPERTIES = {key: value for name in ENTRY_LISTS for key, value in _create_list_properties(name).items()}
EntryLists = type("SITESYNTH_PG_lists", (bpy.types.PropertyGroup,), {"__annotations__": _LIST_PROPERTIES})
