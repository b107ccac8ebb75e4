"""Reading and setting the direction of the main sun, whether it is a Blender object or part of the document."""

from typing import Any

import bpy
import numpy as np
from bpy_extras import view3d_utils

from ....common.errors import SitesynthError
from ...blender.viewport import DOCUMENT_PROPERTY, lights, scene_lighting, state
from ...blender.viewport.managed_datablocks import get_metres_per_unit
from ...core.editor.document import get_value
from ...core.editor.sun_pole import SunPole, get_stored_sun_angles, set_stored_sun_angles
from ...core.randomization.lighting import direction_to_angles
from . import editing


def get_sun_angles(scene: Any) -> tuple[float, float] | None:
    """Return the azimuth and elevation in degrees, or None if only a panorama has a sun."""
    if sun := _find_main_sun(scene):
        return direction_to_angles(sun.matrix[:3, 2])
    document = state.read_document(scene)
    if scene_lighting.has_panorama(scene, document) and not get_value(document, ("light", "suns")):
        return None
    return get_stored_sun_angles(document)


def set_sun_angles(scene: Any, azimuth: float, elevation: float) -> None:
    if get_sun_angles(scene) is None:
        raise SitesynthError("the only sun is part of the World; rotate the World's texture, or add a sun")
    if sun := _find_main_sun(scene):
        sun.set_direction(azimuth, elevation)
        editing.refresh_scene(scene)
        return
    with editing.edit_and_refresh(scene) as document:
        set_stored_sun_angles(document, azimuth, elevation)


def build_sun_pole(scene: Any) -> SunPole:
    return SunPole.from_partial_scene(state.get_partial_scene(scene))


class SunDrag:
    """A drag of the tip of the pole's shadow, which can be reverted."""

    def __init__(self, scene: Any) -> None:
        self._scene = scene
        self._pole = build_sun_pole(scene)
        self._initial_document = scene[DOCUMENT_PROPERTY]
        self._sun = _find_main_sun(scene)
        self._initial_matrix = self._sun and self._sun.light_object.matrix_basis.copy()

    def move_to(self, context: Any, mouse_position: tuple[int, int]) -> tuple[float, float]:
        """Put the tip under a position in the region, and return the resulting azimuth and elevation."""
        view = context.region, context.region_data, mouse_position
        origin = np.array(view3d_utils.region_2d_to_origin_3d(*view)) * get_metres_per_unit(self._scene)
        angles = self._pole.compute_sun_angles(origin, np.array(view3d_utils.region_2d_to_vector_3d(*view)))
        set_sun_angles(self._scene, *angles)
        return angles

    def revert_changes(self) -> None:
        if self._sun:
            self._sun.light_object.matrix_basis = self._initial_matrix
        self._scene[DOCUMENT_PROPERTY] = self._initial_document
        editing.refresh_scene(self._scene)


def _find_main_sun(scene: Any) -> lights.SceneLight | None:
    """Return the active object if it is a sun of the dataset, or else the strongest such sun, or None."""
    active_object = bpy.context.view_layer.objects.active
    return max(
        scene_lighting.list_linked_suns(scene),
        key=lambda sun: (sun.light_object == active_object, sun.light_object.data.energy),
        default=None,
    )
