"""Objects with materials as artists build them, in the open Blender file."""

import bmesh
import bpy
import numpy as np

from sitesynth.addon.blender.datablocks import NodeTreeBuilder

TEXTURE_SIZE_PX = 256


def add_object(shape, has_uv=True):
    """Add an unlinked "sphere", "cube" or "monkey" of about 1 m, which is rotated and has a non-unit scale."""
    geometry = bmesh.new()
    if has_uv:
        geometry.loops.layers.uv.new("UVMap")
    if shape == "sphere":
        bmesh.ops.create_uvsphere(geometry, u_segments=32, v_segments=16, radius=1, calc_uvs=has_uv)
    elif shape == "cube":
        bmesh.ops.create_cube(geometry, size=1.5, calc_uvs=has_uv)
    else:
        bmesh.ops.create_monkey(geometry, calc_uvs=has_uv)
    mesh = bpy.data.meshes.new(shape)
    geometry.to_mesh(mesh)
    geometry.free()
    if shape != "cube":
        mesh.shade_smooth()
    obj = bpy.data.objects.new(shape, mesh)
    obj.location, obj.rotation_euler, obj.scale = (3, 2, 1), (0.2, 0.1, 0.5), (0.5, 0.5, 0.5)
    return obj


def add_material(obj, name):
    """Give `obj` an empty material, and return the builder of its node tree."""
    material = bpy.data.materials.new(name)
    obj.data.materials.append(material)
    return NodeTreeBuilder(material)


def add_texture(nodes, rgb, is_data=False, vector=None, **properties):
    """Add a texture node with a packed image of (H, W, 3) values in [0, 1]."""
    image = bpy.data.images.new("map", rgb.shape[1], rgb.shape[0], is_data=is_data)
    image.pixels.foreach_set(np.dstack([rgb, np.ones(rgb.shape[:2])]).astype(np.float32).ravel())
    image.pack()
    return nodes.add_node("TexImage", {"Vector": vector}, image=image, **properties)


def compute_waves(period_count):
    """Return two (H, W) sine waves in [-1, 1], along u and along v."""
    return np.sin(np.mgrid[:TEXTURE_SIZE_PX, :TEXTURE_SIZE_PX][::-1] * 2 * np.pi * period_count / TEXTURE_SIZE_PX)


def build_checker(period_count, first_colour, second_colour):
    return np.where(np.prod(compute_waves(period_count), axis=0)[..., None] > 0, first_colour, second_colour)


def add_normal_map(nodes, period_count, vector=None, uv_map=""):
    normals = np.dstack([*(0.4 * compute_waves(period_count)), np.ones((TEXTURE_SIZE_PX,) * 2)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    return nodes.add_node("NormalMap", {"Color": add_texture(nodes, normals / 2 + 0.5, True, vector)}, uv_map=uv_map)


def add_ramp(nodes, factor, *stops):
    ramp = nodes.add_node("ValToRGB", {0: factor})
    for element, (position, colour) in zip(ramp.color_ramp.elements, stops, strict=True):
        element.position, element.color = position, (*colour, 1)
    return ramp


def build_normal_mapped_metal():
    obj = add_object("sphere")
    nodes = add_material(obj, "Brass")
    inputs = {"Base Color": (0.9, 0.6, 0.2, 1), "Metallic": 1, "Roughness": 0.3, "Normal": add_normal_map(nodes, 12)}
    nodes.connect_outputs(nodes.add_node("BsdfPrincipled", inputs))
    return obj


def build_noise_with_bump():
    """Build a concave mesh without UVs, with a modifier and implicit generated coordinates."""
    obj = add_object("monkey", has_uv=False)
    obj.modifiers.new("subdivision", "SUBSURF").render_levels = 1
    nodes = add_material(obj, "Stone")
    noise = nodes.add_node("TexNoise", {"Scale": 8, "Detail": 4})
    colour = add_ramp(nodes, noise, (0.35, (0.1, 0.2, 0.05)), (0.65, (0.7, 0.6, 0.5)))
    bump = nodes.add_node("Bump", {"Height": noise, "Distance": 0.05})
    nodes.connect_outputs(nodes.add_node("BsdfPrincipled", {"Base Color": colour, "Normal": bump}))
    return obj


def build_brick_with_bump():
    obj = add_object("cube", has_uv=False)
    nodes = add_material(obj, "Brick")
    vector = nodes.add_node("Mapping", {0: nodes.add_node("TexCoord").outputs["Object"], "Rotation": (1.2, 0.3, 0)})
    colours = {"Color1": (0.5, 0.1, 0.05, 1), "Color2": (0.3, 0.15, 0.1, 1), "Mortar": (0.6, 0.6, 0.55, 1)}
    brick = nodes.add_node("TexBrick", {"Vector": vector, "Scale": 1.5, "Mortar Smooth": 0.6, **colours})
    bump = nodes.add_node("Bump", {"Height": brick.outputs[1], "Distance": 0.01}, invert=True)
    nodes.connect_outputs(nodes.add_node("BsdfPrincipled", {"Base Color": brick, "Roughness": 0.8, "Normal": bump}))
    return obj


def build_roughness_and_metallic_maps():
    obj = add_object("sphere")
    nodes = add_material(obj, "Steel")
    texture = add_texture(nodes, build_checker(6, (0, 0.15, 1), (0, 0.7, 0.6)), is_data=True)
    _, roughness, metallic = nodes.add_node("SeparateColor", {0: texture}).outputs
    inputs = {"Base Color": (0.6, 0.6, 0.65, 1), "Roughness": roughness, "Metallic": metallic}
    nodes.connect_outputs(nodes.add_node("BsdfPrincipled", inputs))
    return obj


def build_emission_map():
    obj = add_object("cube")
    nodes = add_material(obj, "Display")
    emission = add_texture(nodes, build_checker(8, (0, 0, 0), (0.1, 0.7, 0.9)))
    inputs = {"Base Color": (0.05, 0.05, 0.05, 1), "Emission Color": emission, "Emission Strength": 1.5}
    nodes.connect_outputs(nodes.add_node("BsdfPrincipled", inputs))
    return obj


def build_group_with_mix_shader():
    """Build rust over metal in a node group, masked by vertex colours through a curve and a muted node."""
    obj = add_object("monkey")
    colours = obj.data.color_attributes.new("Wear", "BYTE_COLOR", "POINT")
    for vertex, element in zip(obj.data.vertices, colours.data, strict=True):
        element.color = (abs(vertex.co.x),) * 3 + (1,)

    group = bpy.data.node_groups.new("Rust", "ShaderNodeTree")
    group.interface.new_socket("Mask", socket_type="NodeSocketFloat")
    group.interface.new_socket("Tint", socket_type="NodeSocketColor")
    group.interface.new_socket("Shader", in_out="OUTPUT", socket_type="NodeSocketShader")
    group_input, inner_nodes = group.nodes.new("NodeGroupInput"), NodeTreeBuilder(group)
    metal = inner_nodes.add_node("BsdfAnisotropic", {"Color": group_input.outputs["Tint"], "Roughness": 0.35})
    rust_colour = inner_nodes.add_vector_math("MULTIPLY", inner_nodes.add_node("TexVoronoi"), (0.6, 0.2, 0.05))
    rust = inner_nodes.add_node("BsdfDiffuse", {"Color": rust_colour})
    inner_nodes.connect_outputs(inner_nodes.add_node("MixShader", {0: group_input, 1: metal, 2: rust}))

    nodes = add_material(obj, "Rusty")
    curves = nodes.add_node("RGBCurve", {"Color": nodes.add_node("VertexColor", layer_name="Wear")})
    curves.mapping.curves[3].points.new(0.4, 0.8)
    mask = nodes.add_node("Invert", {"Color": curves}, mute=True)
    nodes.connect_outputs(nodes.add_node("Group", {"Mask": mask, "Tint": (0.3, 0.5, 0.8, 1)}, node_tree=group))
    return obj


def build_tiled_second_uv_map():
    """Build a mirrored object whose normal map tiles over a second, overlapping UV map."""
    obj = add_object("sphere")
    obj.scale.x *= -1
    for element in obj.data.uv_layers.new(name="Detail").uv:
        element.vector = abs(element.vector.y - 0.5), element.vector.x
    nodes = add_material(obj, "Tiles")
    vector = nodes.add_node("Mapping", {0: nodes.add_node("UVMap", uv_map="Detail"), "Scale": (3, 4, 1)})
    inputs = {
        "Base Color": add_texture(nodes, build_checker(2, (0.8, 0.2, 0.2), (0.9, 0.9, 0.8))),
        "Normal": add_normal_map(nodes, 3, vector, uv_map="Detail"),
        "Coat Weight": 1,
        "Coat Roughness": 0.15,
    }
    nodes.connect_outputs(nodes.add_node("BsdfPrincipled", inputs))
    return obj


def build_box_projection_with_displacement():
    obj = add_object("sphere", has_uv=False)
    nodes = add_material(obj, "Projected")
    vector = nodes.add_node("TexCoord").outputs["Object"]
    rgb = np.dstack([*(compute_waves(1) * 0.4 + 0.5), compute_waves(2)[0] * 0.2 + 0.3])
    texture = add_texture(nodes, rgb, vector=vector, projection="BOX", projection_blend=0.2)
    displacement = nodes.add_node("Displacement", {"Height": nodes.add_node("TexWave", {"Scale": 3}), "Scale": 0.03})
    nodes.connect_outputs(nodes.add_node("BsdfPrincipled", {"Base Color": texture}), None, displacement)
    return obj


def build_glass():
    obj = add_object("sphere")
    nodes = add_material(obj, "Bottle")
    inputs = {"Base Color": (0.5, 0.9, 0.6, 1), "Roughness": 0.1, "Transmission Weight": 1}
    nodes.connect_outputs(nodes.add_node("BsdfPrincipled", inputs))
    return obj


def build_float_udim():
    obj = add_object("cube")
    for element in obj.data.uv_layers[0].uv:
        element.vector.x *= 2
    image = bpy.data.images.new("tiles", TEXTURE_SIZE_PX, TEXTURE_SIZE_PX, tiled=True, float_buffer=True)
    with bpy.context.temp_override(edit_image=image):
        bpy.ops.image.tile_add(
            number=1002, color=(1, 0, 0, 1), width=TEXTURE_SIZE_PX, height=TEXTURE_SIZE_PX, float=True
        )
    image.pixels.foreach_set(np.tile(np.float32([0.05, 0.2, 0.6, 1]), TEXTURE_SIZE_PX**2))
    image.pack()
    nodes = add_material(obj, "Tiled")
    nodes.connect_outputs(nodes.add_node("BsdfDiffuse", {"Color": nodes.add_node("TexImage", image=image)}))
    return obj


def build_subsurface_with_alpha():
    obj = add_object("sphere")
    nodes = add_material(obj, "Wax")
    alpha = nodes.add_math("MAXIMUM", nodes.add_node("TexChecker", {"Scale": 2}).outputs[1], 0.6)
    inputs = {"Base Color": (0.8, 0.5, 0.4, 1), "Subsurface Weight": 1, "Subsurface Scale": 0.1, "Alpha": alpha}
    nodes.connect_outputs(nodes.add_node("BsdfPrincipled", inputs))
    return obj


SAMPLE_BUILDERS = {
    "normal-mapped metal": build_normal_mapped_metal,
    "noise with bump": build_noise_with_bump,
    "brick with bump": build_brick_with_bump,
    "roughness and metallic maps": build_roughness_and_metallic_maps,
    "emission map": build_emission_map,
    "group with mix shader": build_group_with_mix_shader,
    "tiled second UV map": build_tiled_second_uv_map,
    "box projection with displacement": build_box_projection_with_displacement,
    "float UDIM": build_float_udim,
    "subsurface with alpha": build_subsurface_with_alpha,
    "glass": build_glass,
}
