"""The handler of ThumbnailJob: render one thumbnail per model."""

from ....addon.blender.cycles.tracer import CyclesTracer
from ....addon.core.model_import.importer import build_library
from ....addon.core.rendering.thumbnails import ThumbnailRenderer
from ..messages import EncodedImage, ThumbnailJob, ThumbnailTask
from ..protocol import PoolConnection
from .device import initialize_device


def serve_thumbnails(job: ThumbnailJob, connection: PoolConnection) -> None:
    device = initialize_device(job, connection)
    library = build_library(job.imported_models)
    with CyclesTracer(library, device, job.thread_count) as tracer:
        renderer = ThumbnailRenderer(library, tracer, job.side_px, quality="default")
        for task in connection.iter_tasks(ThumbnailTask):
            connection.send_reply(EncodedImage.from_array(renderer.render_thumbnail(task.model_name)))
