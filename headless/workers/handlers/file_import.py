"""The handler of ImportJob: read model and HDRI files into the cache."""

from ....addon.blender.importers.readers import read_into_cache
from ....common.errors import SitesynthError
from ..messages import ImportReply, ImportTask
from ..protocol import PoolConnection
from .device import acknowledge_job


def serve_import(connection: PoolConnection) -> None:
    acknowledge_job(connection)
    for task in connection.iter_tasks(ImportTask):
        try:
            cache_path = read_into_cache(task.request)
        except (SitesynthError, OSError) as error:
            connection.send_failure(error)
        else:
            connection.send_reply(ImportReply(cache_path=cache_path))
