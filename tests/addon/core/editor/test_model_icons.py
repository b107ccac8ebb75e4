import numpy as np
import pytest

from sitesynth.addon.core.editor.model_icons import render_model_icon
from sitesynth.assets.model import Material, Model

RED = Material("red", (1, 0, 0))
GREEN_TEXTURE = Material("green", texture=np.full((2, 2, 3), (0, 255, 0), np.uint8))


@pytest.mark.parametrize(("materials", "expected_channel"), [((RED, GREEN_TEXTURE), 0), ((GREEN_TEXTURE, RED), 1)])
def test_render_model_icon_shows_the_nearer_surface_on_a_transparent_background(materials, expected_channel):
    triangle = np.array([(0.0, -1, 0), (0, 1, 0), (0, 0, 2)])
    vertices = np.vstack([triangle, triangle - (0.01, 0, 0)])  # the view is from the front, which is +X
    normals, uv = np.tile([1.0, 0, 0], (6, 1)), np.zeros((6, 2))
    icon = render_model_icon(Model(vertices, normals, np.arange(6).reshape(2, 3), np.arange(2), materials, uv), 32)
    assert icon.shape == (32, 32, 4)
    assert icon[0, 0, 3] == 0
    assert icon[20, 16, 3] == pytest.approx(1)
    assert np.flatnonzero(icon[20, 16, :3]).tolist() == [expected_channel]
