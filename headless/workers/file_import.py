"""Import the user's model and HDRI files in a worker, so that a file that crashes Blender affects no other."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from ...addon.core.model_import import importer
from ...addon.core.model_import.cache import ImportRequest
from ...addon.core.model_import.files import describe_unsupported_files
from ...addon.core.model_import.importer import MISSING_CATEGORY_MESSAGE, ImportedModel
from ...addon.core.model_import.source import ModelSource
from ...addon.core.site.hdri import Hdri, load_hdri
from ...addon.core.site.user_images import MAX_HDRIS, list_files
from ...assets.library import UNKNOWN_KIND
from ...common.cli import logger
from ...common.errors import SitesynthError, prefix_errors
from ...common.images import HDR_SUFFIXES
from .local_pool import LocalPool, WorkerCrashError
from .messages import ImportJob, ImportReply, ImportTask

IMPORT_TIMEOUT_SECONDS = 180.0
"""Seconds per file, in addition to IMPORT_TIMEOUT_SECONDS_PER_MB for each megabyte of it."""
IMPORT_TIMEOUT_SECONDS_PER_MB = 5.0


class ModelImportResult(NamedTuple):
    models: list[ImportedModel]
    errors: list[SitesynthError]
    """One for each file that could not be imported."""

    def check_readable(self) -> None:
        """Raise a SitesynthError that lists all errors, if there are any."""
        if self.errors:
            raise SitesynthError("\n  ".join(map(str, self.errors)))

    def check_complete(self) -> None:
        """Raise a SitesynthError that lists each file that is unreadable or needs a category, if there is any."""
        category_errors = [
            SitesynthError(f"{model.file}: {MISSING_CATEGORY_MESSAGE}")
            for model in self.models
            if model.canonical_pose.category == UNKNOWN_KIND
        ]
        self._replace(errors=self.errors + category_errors).check_readable()


class FileImporter:
    """A context manager that reads files into the cache. Its worker starts on a cache miss, and again after a crash."""

    def __init__(self, blender: str | None) -> None:
        self._blender = blender
        self._pool: LocalPool | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool = None

    def import_file(self, request: ImportRequest) -> Path:
        """Return the path of the file's cache entry. The caller must add the file name to any SitesynthError."""
        if cache_path := request.find_cache_entry():
            return cache_path
        timeout_seconds = IMPORT_TIMEOUT_SECONDS + IMPORT_TIMEOUT_SECONDS_PER_MB * request.file.stat().st_size / 1e6
        try:
            return self._ensure_pool().run_task(ImportTask(request=request), ImportReply, timeout_seconds).cache_path
        except WorkerCrashError as error:
            self.close()
            message = f"Blender {error.exit_reason} while reading it"
            if stderr_lines := error.stderr_tail.strip().splitlines():
                message += f": {stderr_lines[-1]}"
            raise SitesynthError(message) from error

    def _ensure_pool(self) -> LocalPool:
        if self._pool is None:
            self._pool = LocalPool(1, self._blender)
            try:
                self._pool.initialize_workers(ImportJob())
            except SitesynthError:
                self.close()
                raise
        return self._pool


def import_models(sources: Sequence[ModelSource], blender: str | None) -> ModelImportResult:
    """Import and log each model. A file that fails does not prevent the import of the others."""
    result = ModelImportResult(models=[], errors=[])
    with FileImporter(blender) as file_importer:
        for model_or_error in importer.import_models(sources, file_importer.import_file):
            if isinstance(model_or_error, SitesynthError):
                result.errors.append(model_or_error)
            else:
                result.models.append(model_or_error)
                _log_model(model_or_error)
    for source in sources:
        if description := describe_unsupported_files(source.path):
            logger.warning("%s: %s", source.path, description)
    return result


def _log_model(model: ImportedModel) -> None:
    logger.info("%s", model)
    for note in model.notes:
        logger.warning("  %s: %s", model.file.name, note)


def import_hdris(paths: Sequence[Path], blender: str | None) -> list[Hdri]:
    """Import the HDRIs in `paths`, which are files or directories."""
    hdris = []
    with FileImporter(blender) as file_importer, prefix_errors("randomize.lights.hdris"):
        for path in list_files(paths, MAX_HDRIS, HDR_SUFFIXES):
            with prefix_errors(path):
                hdris.append(load_hdri(file_importer.import_file(ImportRequest("panorama", path))))
    return hdris
