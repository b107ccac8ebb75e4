"""The materials of the models in the user's scene."""

import numpy as np
import pytest

from sitesynth.addon.core.site.frame_spec import MaterialSpec, TextureSpec
from sitesynth.assets.catalogue import build_builtin_library
from sitesynth.assets.model import Material
from sitesynth.assets.shader_graph import Link, ShaderGraph, ShaderImage, ShaderNode
from sitesynth.assets.vehicles.materials import PAINT

bpy = pytest.importorskip("bpy")
from support.material_reference import remove_new_datablocks  # noqa: E402

from sitesynth.addon.blender.datablocks import find_nodes  # noqa: E402
from sitesynth.addon.blender.viewport.managed_datablocks import SPAWNED_ROLE, ManagedDatablocks  # noqa: E402
from sitesynth.addon.blender.viewport.materials import ensure_viewport_material  # noqa: E402

pytestmark = pytest.mark.blender


@pytest.fixture
def ensure_material():
    datablocks, library = ManagedDatablocks(bpy.context.scene, SPAWNED_ROLE), build_builtin_library()
    with remove_new_datablocks():
        yield lambda material, paint: ensure_viewport_material(datablocks, library, material, paint)


def build_roughness_mapped_material(level):
    nodes = ShaderNode("TexImage", image_index=0), ShaderNode("BsdfPrincipled", links={"Roughness": Link(0)})
    image = ShaderImage(np.full((2, 2, 4), (level, level, level, 255), np.uint8), is_srgb=False)
    return Material("steel", graph=ShaderGraph(nodes, Link(1), images=(image,)))


def test_material_is_reused_by_content_and_has_packed_maps(ensure_material):
    material = ensure_material(build_roughness_mapped_material(51), MaterialSpec())
    (shader,) = find_nodes(material, "BSDF_PRINCIPLED")
    image = shader.inputs["Roughness"].links[0].from_node.image
    image.reload()
    assert image.pixels[0] == pytest.approx(0.2)
    assert image.colorspace_settings.is_data
    assert ensure_material(build_roughness_mapped_material(51), MaterialSpec((1, 0, 0))) == material
    assert ensure_material(build_roughness_mapped_material(52), MaterialSpec()) != material


def test_paint_has_the_colour_or_pattern_of_the_instance(ensure_material):
    red_paint = ensure_material(PAINT, MaterialSpec((0.8, 0, 0)))
    patterned_paint = ensure_material(PAINT, MaterialSpec(texture=TextureSpec(3, size=2, angle=0, hue=0.5)))
    assert red_paint.diffuse_color[:] == pytest.approx((0.8, 0, 0, 1))
    assert find_nodes(red_paint, "RGB")[0].outputs[0].default_value[:] == pytest.approx((0.8, 0, 0, 1))
    assert len(find_nodes(patterned_paint, "TEX_IMAGE")) == 1
