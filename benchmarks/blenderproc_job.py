import blenderproc as bproc  # BlenderProc requires this to be the first line

# The BlenderProc side of versus_blenderproc.py, which runs this script with BlenderProc's Python. It renders the same
# frames with sitesynth's meshes, shaders, lights and camera, on a ground plane that is textured with the background.
# isort: split
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Vector
from workload import BlenderProcTask, build_workload_site

from sitesynth.addon.blender.cycles.environment import EnvironmentShader
from sitesynth.addon.blender.cycles.materials import MaterialCache
from sitesynth.addon.blender.cycles.object_pool import ObjectPool
from sitesynth.addon.blender.datablocks import Workspace
from sitesynth.addon.core.geometry.camera import Camera
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.rendering.environment_maps import build_environment_images, select_environment_map
from sitesynth.addon.core.site.frame_spec import Instance, Light
from sitesynth.common.images import read_image

CAR_CATEGORY_ID = 1
GROUND_SIZE_M = 1000


def create_car(object_pool: ObjectPool, materials: MaterialCache, instance: Instance) -> Any:
    car = bproc.object.create_from_blender_mesh(object_pool.ensure_mesh(instance.model))
    car.set_location(instance.position)
    car.set_rotation_euler([0, 0, np.radians(instance.yaw)])
    car.set_scale(instance.scale)
    car.set_cp("category_id", CAR_CATEGORY_ID)
    car.blender_obj.pass_index = instance.id + 1
    materials.set_object_attributes(car.blender_obj, instance)
    return car


def create_light(light_spec: Light) -> Any:
    light = bproc.types.Light("SUN" if light_spec.is_sun else "POINT")
    strength = max(light_spec.colour)
    angular_diameter_rad = np.radians(light_spec.angular_diameter)
    light.set_color([channel / strength for channel in light_spec.colour])
    if light_spec.is_sun:
        light.set_energy(np.pi * strength)
        light.set_rotation_euler(Vector(light_spec.position).to_track_quat("Z", "Y").to_euler())
        light.blender_obj.data.angle = angular_diameter_rad
    else:
        height_m = light_spec.position[2]
        light.set_energy(strength * (2 * np.pi * height_m) ** 2)
        light.set_location(light_spec.position)
        light.set_radius(height_m * np.tan(angular_diameter_rad / 2))
    return light


def create_ground(background_path: Path) -> None:
    """Create a diffuse plane that shows the background. It receives shadows more cheaply than a shadow catcher."""
    material = bproc.object.create_primitive("PLANE", size=GROUND_SIZE_M).new_material("ground")
    coordinates = material.new_node("ShaderNodeTexCoord")
    texture = material.new_node("ShaderNodeTexImage")
    diffuse_bsdf = material.new_node("ShaderNodeBsdfDiffuse")
    texture.image = bpy.data.images.load(str(background_path))
    material.link(coordinates.outputs["Window"], texture.inputs[0])
    material.link(texture.outputs[0], diffuse_bsdf.inputs[0])
    material.link(diffuse_bsdf.outputs[0], material.get_the_one_node_with_type("OutputMaterial").inputs[0])


def configure_camera(camera: Camera) -> None:
    parameters = camera.to_json()
    bproc.camera.set_intrinsics_from_K_matrix(np.array(parameters["K"]), parameters["width"], parameters["height"])
    camera_to_world = np.linalg.inv(np.vstack([np.c_[parameters["R"], parameters["t"]], [0, 0, 0, 1]]))
    bproc.camera.add_camera_pose(
        bproc.math.change_source_coordinate_frame_of_transformation_matrix(camera_to_world, ["X", "-Y", "-Z"])
    )


def configure_renderer(task: BlenderProcTask) -> None:
    bproc.renderer.set_output_format("JPEG" if task.is_timed else "PNG", view_transform="Standard")
    bproc.renderer.set_denoiser(task.denoiser)
    bproc.renderer.set_noise_threshold(0)
    bproc.renderer.set_max_amount_of_samples(task.sample_count)
    bproc.renderer.set_light_bounces(diffuse_bounces=0, glossy_bounces=0, max_bounces=0, ao_bounces_render=0)
    bproc.renderer.set_cpu_threads(task.thread_count)
    bpy.context.scene.cycles.seed = task.cycles_seed
    bproc.renderer.enable_segmentation_output(["category_id", "instance"], default_values={"category_id": 0})


def set_render_border(border: list[float]) -> None:
    render = bpy.context.scene.render
    render.use_border = True
    render.border_min_x, render.border_min_y, render.border_max_x, render.border_max_y = border


def write_frame(outputs: dict[str, Any], task: BlenderProcTask, frame_index: int) -> None:
    if task.is_timed:
        bproc.writer.write_coco_annotations(
            task.output_prefix,
            outputs["instance_segmaps"],
            outputs["instance_attribute_maps"],
            outputs["colors"],
            color_file_format="JPEG",
        )
    else:
        mask = outputs["category_id_segmaps"][0] == CAR_CATEGORY_ID
        np.savez(f"{task.output_prefix}-{frame_index}", image=outputs["colors"][0], mask=mask)


def main(working_directory: Path, task: BlenderProcTask) -> None:
    background_path = working_directory / "background.png"
    site, background = build_workload_site(None), read_image(background_path)
    frame_specs = [sample_frame_spec(site, task.scene_seed, frame_index) for frame_index in task.frame_indices]
    bproc.init(temp_dir=str(working_directory))
    configure_camera(site.camera)
    create_ground(background_path)
    configure_renderer(task)

    workspace = Workspace()
    environment = EnvironmentShader(workspace)
    environment.set_panoramas(build_environment_images(()))
    materials = MaterialCache(workspace, environment, site.library.textures)
    object_pool = ObjectPool(workspace, site.library, materials)
    for model_name in {instance.model for spec in frame_specs for instance in spec.instances}:  # not timed
        object_pool.ensure_mesh(model_name)

    frame_seconds = []
    for frame_index, spec in zip(task.frame_indices, frame_specs, strict=True):
        start_time = time.perf_counter()
        cars = [create_car(object_pool, materials, instance) for instance in spec.instances]
        lights = [create_light(light_spec) for light_spec in spec.lighting.lights]
        bproc.renderer.set_world_background(list(spec.lighting.sky))
        for car in cars:
            environment.set_object_attributes(car.blender_obj, select_environment_map(spec.lighting, background))
        if task.borders:
            set_render_border(task.borders[frame_index])
        write_frame(bproc.renderer.render(), task, frame_index)
        bproc.object.delete_multiple(cars + lights)
        frame_seconds.append(time.perf_counter() - start_time)
    Path(f"{task.output_prefix}.json").write_text(json.dumps(frame_seconds))


main(Path(sys.argv[1]), BlenderProcTask(**json.loads(sys.argv[2])))
os._exit(0)  # bpy 4.2 crashes at shutdown after BlenderProc has run
