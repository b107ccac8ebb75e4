"""Device selection, with which a handler acknowledges its job."""

import bpy
import cv2

from ....addon.blender.cycles.devices import select_device
from ..messages import RenderJob, WorkerInfo
from ..protocol import PoolConnection


def acknowledge_job(connection: PoolConnection, device: str = "CPU") -> None:
    connection.send_reply(WorkerInfo(blender_version=bpy.app.version_string, device=device))


def initialize_device(job: RenderJob, connection: PoolConnection) -> str:
    """Apply the job's thread count and device, acknowledge the job, and return the Cycles device type."""
    cv2.setNumThreads(job.thread_count)
    device = select_device(job.device)
    acknowledge_job(connection, device)
    return device
