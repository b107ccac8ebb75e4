"""Write sample model files with Blender's exporters: python model_samples.py OUTPUT_DIRECTORY.

It replaces the open Blender file, so tests run it in a subprocess. See `support.model_import`.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import bpy
import numpy as np
from PIL import Image

CAR_COLOURS = {
    "Green": (0.05, 0.4, 0.1),
    "Pane": (0.01, 0.015, 0.04),
    "Tyre": (0.02, 0.02, 0.02),
    "Ruby": (0.6, 0.01, 0.01),
}


class BoneSpec(NamedTuple):
    """A bone, and the box that is skinned to it."""

    parent: str | None
    head: tuple
    tail: tuple
    thickness: float
    material: str


CENTRE_BONES = {
    "Hips": BoneSpec(None, (0, 0, 0.95), (0, 0, 1.45), 0.3, "Shirt"),
    "Head": BoneSpec("Hips", (0, 0, 1.5), (0, 0, 1.75), 0.17, "Skin"),
}
LEFT_BONES = {
    "UpperArm": BoneSpec("Hips", (0.2, 0, 1.42), (0.48, 0, 1.42), 0.09, "Shirt"),
    "ForeArm": BoneSpec("UpperArm", (0.48, 0, 1.42), (0.72, 0, 1.42), 0.07, "Skin"),
    "Hand": BoneSpec("ForeArm", (0.72, 0, 1.42), (0.85, 0, 1.42), 0.06, "Skin"),
    "Thigh": BoneSpec("Hips", (0.1, 0, 0.95), (0.1, 0, 0.5), 0.14, "Pants"),
    "Shin": BoneSpec("Thigh", (0.1, 0, 0.5), (0.1, 0, 0.04), 0.1, "Pants"),
    "Foot": BoneSpec("Shin", (0.1, 0, 0.04), (0.1, -0.2, 0.04), 0.08, "Shoes"),
}


def ensure_material(name):
    if name not in bpy.data.materials:
        bpy.data.materials.new(name).use_nodes = True
        colour = CAR_COLOURS.get(name, (0.3, 0.1, len(name) / 8))
        get_shader(name).inputs["Base Color"].default_value = (*colour, 1)
        get_shader(name).inputs["Alpha"].default_value = 0.4 if name == "Pane" else 1
    return bpy.data.materials[name]


def get_shader(material_name):
    return ensure_material(material_name).node_tree.nodes["Principled BSDF"]


def attach_rgba_texture(material_name, image_path):
    tree = ensure_material(material_name).node_tree
    texture_node = tree.nodes.new("ShaderNodeTexImage")
    texture_node.image = bpy.data.images.load(str(image_path))
    tree.links.new(texture_node.outputs["Color"], get_shader(material_name).inputs["Base Color"])
    tree.links.new(texture_node.outputs["Alpha"], get_shader(material_name).inputs["Alpha"])


def add_box(corner, opposite_corner, material_name):
    bpy.ops.mesh.primitive_cube_add(size=1)
    box = bpy.context.object
    lower_bound, upper_bound = np.minimum(corner, opposite_corner), np.maximum(corner, opposite_corner)
    for vertex in box.data.vertices:
        vertex.co = np.where(np.array(vertex.co) < 0, lower_bound, upper_bound)
    box.data.materials.append(ensure_material(material_name))
    return box


def build_car():
    """Replace the open file with a car that faces +X, and return [body, cabin, lamp, four wheels].

    No name indicates the direction. One wheel has a negative scale, and one tail lamp comes from a mirror modifier.
    """
    bpy.ops.wm.read_homefile(use_empty=True)
    body = add_box((-2.08, -0.85, 0.25), (2.1, 0.85, 0.9), "Green")
    cabin = add_box((-1.7, -0.8, 0.9), (0.9, 0.8, 1.5), "Pane")
    for vertex in cabin.data.vertices:
        if vertex.co.z > 1:
            vertex.co.x = 0.2 if vertex.co.x > 0 else -1.4
    cabin.data.materials.append(ensure_material("Green"))
    roof = max(cabin.data.polygons, key=lambda face: face.center.z)
    roof.material_index = 1
    lamp = add_box((-2.1, 0.5, 0.7), (-2.08, 0.8, 0.85), "Ruby")
    lamp.modifiers.new("mirror", "MIRROR").use_axis = False, True, False
    wheels = []
    for x, y in ((1.3, 0.8), (1.3, -0.8), (-1.3, 0.8), (-1.3, -0.8)):
        bpy.ops.mesh.primitive_cylinder_add(radius=0.32, depth=0.2, location=(x, y, 0.32), rotation=(np.pi / 2, 0, 0))
        bpy.context.object.data.materials.append(ensure_material("Tyre"))
        wheels.append(bpy.context.object)
    wheels[-1].scale.z = -1
    return [body, cabin, lamp, *wheels]


def iter_loops(parts):
    """Yield (mesh, loop index, material name) for every face corner of the objects `parts`."""
    for mesh in (part.data for part in parts):
        for face in mesh.polygons:
            for loop_index in face.loop_indices:
                yield mesh, loop_index, mesh.materials[face.material_index].name


def write_format_samples(directory):
    """Write the car in each exchange format, with various units and axes."""
    directory.mkdir()
    parts = build_car()
    bpy.ops.wm.obj_export(filepath=str(directory / "y-up-cm.obj"), global_scale=100)
    bpy.ops.wm.stl_export(filepath=str(directory / "z-up-mm.stl"), global_scale=1000)
    bpy.ops.export_scene.gltf(filepath=str(directory / "metres.glb"), export_apply=True)
    bpy.ops.export_scene.gltf(
        filepath=str(directory / "separate.gltf"), export_apply=True, export_format="GLTF_SEPARATE"
    )
    bpy.ops.export_scene.fbx(filepath=str(directory / "binary.FBX"))
    get_shader("Pane").inputs["Transmission Weight"].default_value = 0.3  # Blender 5.2 derives USD opacity from it
    for name in ("stage.usda", "packed.usdz"):
        bpy.ops.wm.usd_export(filepath=str(directory / name))

    # PLY has vertex colours instead of materials.
    for mesh, loop_index, material_name in iter_loops(parts):
        attribute = mesh.color_attributes.get("Colour") or mesh.color_attributes.new("Colour", "FLOAT_COLOR", "CORNER")
        attribute.data[loop_index].color = (*CAR_COLOURS[material_name], 1)
        mesh.color_attributes.active_color = attribute
    bpy.ops.object.select_all(action="SELECT")
    bpy.ops.object.convert(target="MESH")
    bpy.ops.object.join()
    bpy.context.object.modifiers.new("split", "EDGE_SPLIT").split_angle = 0
    bpy.ops.wm.ply_export(
        filepath=str(directory / "inches.ply"), global_scale=1 / 0.0254, forward_axis="X", up_axis="Y"
    )


def write_studio_sample(path):
    """Write the car under a transformed empty, with an instanced wheel, a floor, a camera, a light and a hidden box."""
    parts = build_car()
    bpy.ops.object.empty_add(location=(10, -3, -2), rotation=(0, 0, 0.6), scale=(1, 1, 1))
    parent = bpy.context.object
    parent.scale = 0.01, 0.01, 0.01
    for part in parts:
        part.parent = parent
        part.matrix_parent_inverse = np.diag([100, 100, 100, 1]).tolist()
    instanced_wheel = parts[3]
    bpy.data.collections.new("wheel").objects.link(instanced_wheel)
    bpy.context.scene.collection.objects.unlink(instanced_wheel)
    bpy.ops.object.collection_instance_add(collection="wheel", location=(0, 0, 0))
    bpy.ops.mesh.primitive_plane_add(size=40, location=(10, -3, -2))
    bpy.ops.object.camera_add(location=(0, -30, 9))
    bpy.ops.object.light_add(location=(0, 0, 30))
    add_box((9, -3, 0), (11, -2, 3), "Ruby").hide_render = True
    bpy.ops.wm.save_as_mainfile(filepath=str(path))


def write_atlas_sample(directory):
    """Write the car with one texture atlas, which the .mtl file references by a wrong path."""
    parts = build_car()
    for mesh, loop_index, material_name in iter_loops(parts):
        stripe_index = list(CAR_COLOURS).index(material_name)
        mesh.uv_layers[0].uv[loop_index].vector = (stripe_index + 0.5) / len(CAR_COLOURS), 0.5
    for part in parts:
        part.data.materials.clear()
        part.data.materials.append(ensure_material("Atlas"))
    for name in ("meshes", "Textures"):
        (directory / name).mkdir(parents=True)
    stripes = (np.array([list(CAR_COLOURS.values())]) ** 0.45 * 255).astype(np.uint8)
    Image.fromarray(stripes.repeat(16, 0).repeat(16, 1)).save(directory / "Textures/colours.png")
    bpy.ops.wm.obj_export(filepath=str(directory / "meshes/model.obj"))
    (directory / "meshes/model.mtl").write_text("newmtl Atlas\nTf 1 1 1\nmap_Kd C:\\Users\\me\\Colours.PNG\n")


def write_cutout_sample(path):
    """Write the car with a sign, whose 2048 x 8 texture is transparent in its right half."""
    build_car()
    pixels = np.full((8, 2048, 4), 255, np.uint8)
    pixels[:, 1024:, 3] = 0
    Image.fromarray(pixels).save(path.with_suffix(".png"))
    add_box((-1, -0.2, 1.5), (-0.9, 0.2, 1.6), "Sign")
    attach_rgba_texture("Sign", path.with_suffix(".png"))
    bpy.ops.export_scene.gltf(filepath=str(path), export_apply=True)


def write_zero_alpha_sample(path):
    build_car()
    for name in CAR_COLOURS:
        get_shader(name).inputs["Alpha"].default_value = 0
    bpy.ops.export_scene.fbx(filepath=str(path))


def write_metal_sample(path):
    build_car()
    get_shader("Tyre").inputs["Metallic"].default_value = 1
    bpy.ops.export_scene.fbx(filepath=str(path))


def write_scripted_sample(path):
    """Write the car with a start-up script and a driver, which create the files "ran-*" next to `path` if they run."""
    body, *_ = build_car()
    script = bpy.data.texts.new("start.py")
    script.write(f"open({str(path.with_name('ran-script'))!a}, 'w')")
    script.use_module = True
    body.driver_add("location", 2).driver.expression = f"open({str(path.with_name('ran-driver'))!a}, 'w').write('')"
    bpy.ops.wm.save_as_mainfile(filepath=str(path))


def build_person():
    """Replace the open file with a rigged person in a T-pose, at three units per metre, and return the armature."""
    bone_specs = dict(CENTRE_BONES)
    for name, spec in LEFT_BONES.items():
        for suffix, sign in ((".L", 1), (".R", -1)):
            parent = spec.parent if spec.parent in CENTRE_BONES else spec.parent + suffix
            head, tail = np.multiply([spec.head, spec.tail], (sign, 1, 1))
            bone_specs[name + suffix] = spec._replace(parent=parent, head=head, tail=tail)

    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.object.add(type="ARMATURE", enter_editmode=True)
    armature = bpy.context.object
    for name, spec in bone_specs.items():
        bone = armature.data.edit_bones.new(name)
        bone.head, bone.tail = spec.head, spec.tail
        if spec.parent:
            bone.parent = armature.data.edit_bones[spec.parent]
    bpy.ops.object.mode_set(mode="OBJECT")
    for name, spec in bone_specs.items():
        margin = np.where(np.equal(spec.head, spec.tail), np.minimum(spec.thickness, (1, 0.2, 1)) / 2, 0)
        limb = add_box(spec.head - margin, spec.tail + margin, spec.material)
        limb.vertex_groups.new(name=name).add(range(8), 1, "REPLACE")
        limb.modifiers.new("armature", "ARMATURE").object = armature
        limb.parent = armature
    armature.scale = 3, 3, 3
    return armature


def write_person_samples(directory):
    """Write the person without actions, and with the actions "Walk" and "Death", of which "Death" is active."""
    armature = build_person()
    bpy.ops.export_scene.gltf(filepath=str(directory / "t-pose.glb"))

    for action_name, amplitudes in {"Walk": {"Thigh.L": 0.4, "Thigh.R": -0.4}, "Death": {"Hips": 1.5}}.items():
        armature.animation_data_create().action = bpy.data.actions.new(action_name)
        armature.animation_data.action.use_fake_user = True
        for frame, sign in ((1, 1), (9, -1), (17, 1)):
            for bone in armature.pose.bones:
                bone.rotation_mode = "XYZ"
                bone.rotation_euler = (sign * amplitudes.get(bone.name, 0), 0, 0)
                bone.keyframe_insert("rotation_euler", frame=frame)
    bpy.ops.wm.save_as_mainfile(filepath=str(directory / "walker.blend"))
    bpy.ops.export_scene.gltf(filepath=str(directory / "walker.glb"))
    bpy.ops.export_scene.fbx(filepath=str(directory / "walker.fbx"))


def main():
    output_directory = Path(sys.argv[-1])
    write_format_samples(output_directory / "formats")
    write_studio_sample(output_directory / "formats/studio.blend")
    write_atlas_sample(output_directory / "atlas")
    write_cutout_sample(output_directory / "sign.glb")
    write_zero_alpha_sample(output_directory / "zero-alpha.fbx")
    write_metal_sample(output_directory / "metal.fbx")
    write_scripted_sample(output_directory / "scripted.blend")
    write_person_samples(output_directory)


if __name__ == "__main__":
    main()
