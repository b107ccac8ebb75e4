"""The two images of a preview, with and without its labels, of which the camera's result slot shows one."""

from typing import Any

from ....common.arrays import RgbImage
from . import camera
from .managed_datablocks import VIEW_ROLE, ManagedDatablocks, remove_unused_datablocks

_LABELLED_PROPERTY = "sitesynth_labelled_preview"
_UNLABELLED_PROPERTY = "sitesynth_unlabelled_preview"
"""Custom properties of the camera. They keep the image that is not shown from being removed as unused."""


def add_unlabelled_image(scene: Any, image: RgbImage) -> None:
    """Store `image` as the alternative to the labelled image that `show_result` has just displayed."""
    camera_data = camera.find_camera(scene).data
    camera_data[_LABELLED_PROPERTY] = camera.find_result_slot(scene).image
    camera_data[_UNLABELLED_PROPERTY] = ManagedDatablocks(scene, VIEW_ROLE).add_packed_image("result", image)
    remove_unused_datablocks()


def is_result_a_preview(scene: Any) -> bool:
    slot = camera.find_result_slot(scene)
    return bool(slot) and slot.image in (slot.id_data.get(_LABELLED_PROPERTY), slot.id_data.get(_UNLABELLED_PROPERTY))


def set_labels_visible(scene: Any, is_visible: bool) -> None:
    """Switch between the two images, if the result is a preview."""
    if is_result_a_preview(scene):
        slot = camera.find_result_slot(scene)
        slot.image = slot.id_data[_LABELLED_PROPERTY if is_visible else _UNLABELLED_PROPERTY]
