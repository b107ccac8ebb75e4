"""The handler of GenerateJob: sample, render, label and write frames."""

from ....addon.blender.cycles.tracer import CyclesTracer
from ....addon.core.dataset.annotations import build_frame_labels
from ....addon.core.dataset.writer import DatasetWriter
from ....addon.core.model_import.importer import build_library
from ....addon.core.randomization.frame_sampler import sample_frame_spec
from ....addon.core.rendering.renderer import Renderer
from ....addon.core.simulation.clip import Clip
from ....addon.core.site.hdri import load_hdri
from ....addon.core.site.site import Site
from ..messages import FrameReply, GenerateJob, GenerateTask
from ..protocol import PoolConnection
from .device import initialize_device


def serve_generate(job: GenerateJob, connection: PoolConnection) -> None:
    device = initialize_device(job, connection)
    hdris = [load_hdri(path) for path in job.hdri_cache_paths]
    site = Site(job.scene, build_library(job.imported_models), hdris)
    renderer = clip = None
    with CyclesTracer(site.library, device, job.thread_count) as tracer:
        tracer.preload_models(site.all_models if job.preload_models else ())
        for task in connection.iter_tasks(GenerateTask):
            writer = DatasetWriter(task.output_directory, site.scene.output, task.temporary_directory)
            if renderer is None:  # it reads the backgrounds, which do not exist until the first task
                renderer = Renderer(site, tracer, writer.read_background)
            backgrounds = task.background_count, renderer.get_illumination
            if site.scene.output.clip_duration_s is None:
                spec = sample_frame_spec(site, job.seed, task.frame_index, *backgrounds)
            else:
                clip_index, clip_frame_index = divmod(task.frame_index, site.scene.output.frames_per_clip)
                if clip is None or clip.index != clip_index:
                    clip = Clip(site, job.seed, clip_index, *backgrounds)
                    tracer.preload_models(track.body.instance.model for track in clip.tracks)
                spec = clip.build_frame_spec(clip_frame_index)
            frame = renderer.render_frame(spec)
            writer.write_frame(task.frame_index, frame, build_frame_labels(frame, site))
            connection.send_reply(FrameReply(placement_counts=tuple(frame.spec.placement_counts)))
