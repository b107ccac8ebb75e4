"""Models what an artist adds to a scene: a ramp, a sun, and three cabinets. The window test runs it inside Blender."""

import math

import bpy
import numpy as np


def add_cabinet(name, collection, metallic, has_normal_map):
    bpy.ops.mesh.primitive_cube_add(size=1.6, location=(0, -40, 0.8))
    cabinet = bpy.context.object
    cabinet.name = name
    cabinet.users_collection[0].objects.unlink(cabinet)
    collection.objects.link(cabinet)

    material = bpy.data.materials.new(name)
    material.use_nodes = True
    cabinet.data.materials.append(material)
    nodes, links = material.node_tree.nodes, material.node_tree.links
    inputs = nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value = (0.9, 0.6, 0.2, 1)
    inputs["Metallic"].default_value = metallic
    inputs["Roughness"].default_value = 0.3
    if has_normal_map:
        texture_node, normal_node = nodes.new("ShaderNodeTexImage"), nodes.new("ShaderNodeNormalMap")
        texture_node.image = create_checkered_normal_map()
        links.new(texture_node.outputs["Color"], normal_node.inputs["Color"])
        links.new(normal_node.outputs["Normal"], inputs["Normal"])


def create_checkered_normal_map(side_px=64, cell_px=4):
    signs = 1 - 2 * ((np.indices((side_px, side_px)) // cell_px).sum(axis=0) % 2)
    image = bpy.data.images.new("Normals", side_px, side_px, is_data=True)
    image.pixels = (np.array([0.5, 0.5, 0.9, 1]) + signs[..., None] * (0.21, 0.21, 0, 0)).ravel()
    image.pack()
    return image


def build_scene(ramp_corners):
    """Add the objects. The sun is 45 degrees above +Y, and `ramp_corners` are four (x, y, z) in metres."""
    scene_collection = bpy.context.scene.collection
    cabinets = bpy.data.collections.new("Cabinets")
    scene_collection.children.link(cabinets)
    add_cabinet("embossed", cabinets, metallic=1, has_normal_map=True)
    add_cabinet("polished", cabinets, metallic=1, has_normal_map=False)
    add_cabinet("painted", cabinets, metallic=0, has_normal_map=False)

    ramp_mesh = bpy.data.meshes.new("Ramp")
    ramp_mesh.from_pydata(ramp_corners, [], [range(4)])
    scene_collection.objects.link(bpy.data.objects.new("Ramp", ramp_mesh))
    bpy.ops.object.light_add(type="SUN", location=(0, -40, 5), rotation=(math.radians(-45), 0, 0))
    bpy.context.object.data.energy = 4
