"""The handler of LiftJob: render views of the lifted objects, and save them as a .blend file."""

import bpy

from ....addon.blender.cycles.tracer import CyclesTracer
from ....addon.core.config.loader import read_scene_config
from ....addon.core.lifting.visualization import MAX_PANEL_SIZE_PX, render_views
from ....addon.core.model_import.importer import build_library
from ....addon.core.site.site import Site
from ....addon.ui import startup
from ....addon.ui.actions.lifting import save_blend
from ....common.images import limit_size
from ..messages import EncodedImage, LiftJob, LiftReply, LiftTask
from ..protocol import PoolConnection
from .device import initialize_device


def serve_lift(job: LiftJob, connection: PoolConnection) -> None:
    device = initialize_device(job, connection)
    library = build_library(job.imported_models)
    for task in connection.iter_tasks(LiftTask):
        view_size = limit_size(read_scene_config(task.scene_path).size, MAX_PANEL_SIZE_PX)
        site = Site(read_scene_config(task.scene_path, [{"output": {"size": view_size}}]), library)
        with CyclesTracer(library, device, job.thread_count) as tracer:
            views = tuple(map(EncodedImage.from_array, render_views(site, tracer, list(task.instances))))
        _write_blend_file(task)
        connection.send_reply(LiftReply(views=views))


def _write_blend_file(task: LiftTask) -> None:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    startup.load_modules()
    try:
        save_blend(task.scene_path, list(task.instances), task.blend_path)
    finally:
        startup.unload_modules()  # otherwise the bpy module crashes at exit
