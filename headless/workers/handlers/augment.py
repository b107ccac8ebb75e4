"""The handler of AugmentJob: insert objects into driving frames, and write them."""

from ....addon.blender.cycles.tracer import CyclesTracer
from ....addon.core.insertion.augmenter import FrameAugmenter, ModelPool
from ....addon.core.insertion.sources.discovery import open_source_dataset
from ....addon.core.insertion.writer import AugmentedDatasetWriter
from ....common.errors import SitesynthError
from ..messages import AugmentJob, AugmentTask, FrameReply
from ..protocol import PoolConnection
from .device import initialize_device


def serve_augment(job: AugmentJob, connection: PoolConnection) -> None:
    device = initialize_device(job, connection)
    model_pool = ModelPool(job.scenario, job.imported_models)
    source = open_source_dataset(job.source_directory, job.split, job.scenario.depth_scale)
    augmenter = None
    with CyclesTracer(model_pool.library, device, job.thread_count) as tracer:
        for task in connection.iter_tasks(AugmentTask):
            try:
                source_frame = source.read_frame(task.frame_name)
            except SitesynthError as error:
                connection.send_failure(error)
                continue
            if augmenter is None:  # preloading is slow, and unnecessary if no frame is readable
                tracer.preload_models(model_pool.models if job.preload_models else ())
                augmenter = FrameAugmenter(model_pool, tracer, job.seed)
            result = augmenter.augment_frame(source_frame.frame)
            writer = AugmentedDatasetWriter(task.output_directory, source, task.temporary_directory)
            writer.write_frame(task.frame_name, source_frame, result)
            connection.send_reply(FrameReply(placement_counts=tuple(result.placement_counts)))
