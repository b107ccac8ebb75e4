"""The sample model files, and a context manager that imports them as a user's files are imported."""

import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from sitesynth.addon.core.model_import.importer import ImportedModel, import_models
from sitesynth.addon.core.model_import.source import ModelSource
from sitesynth.assets.model import Model
from sitesynth.common.errors import SitesynthError
from sitesynth.headless.workers.file_import import FileImporter
from support.commands import run_cli

CAR_SIZE_M = (4.2, 1.8, 1.5)
CAR_PATHS_WITH_MATERIALS = [
    "formats/y-up-cm.obj",
    "formats/metres.glb",
    "formats/separate.gltf",
    "formats/binary.FBX",
    "formats/stage.usda",
    "formats/packed.usdz",
    "formats/studio.blend",
]
CAR_PATHS = [*CAR_PATHS_WITH_MATERIALS, "formats/z-up-mm.stl", "formats/inches.ply"]


class ImportResult(NamedTuple):
    record: ImportedModel
    poses: list[Model]

    @property
    def model(self):
        """The only pose."""
        (model,) = self.poses
        return model


class SampleImporter:
    """Imports files with one worker. Relative paths are resolved against `directory`, which has the samples."""

    def __init__(self, directory, file_importer):
        self.directory = directory
        self._file_importer = file_importer

    def import_sources(self, *sources):
        return list(import_models(sources, self._file_importer.import_file))

    def load(self, path, **settings):
        """Import one file with the `[[models]]` keys `settings`, and build its poses. Raise its error, if any."""
        (record,) = self.import_sources(ModelSource(path=self.directory / path, **settings))
        if isinstance(record, SitesynthError):
            raise record
        return ImportResult(record, [entry.build() for entry in record.build_entries().values()])


def ensure_samples(tmp_path_factory):
    """Write the files of model_samples.py once per session, and return their directory."""
    directory = tmp_path_factory.getbasetemp() / "modèles ü"
    if not directory.exists():
        directory.mkdir()
        run_cli(Path(__file__).with_name("model_samples.py"), directory, program=[sys.executable, "-P"])
    return directory


@contextmanager
def open_sample_importer(tmp_path_factory):
    """Yield a `SampleImporter`, with SITESYNTH_CACHE set to a directory that the session's importers have in common."""
    directory = ensure_samples(tmp_path_factory)
    with pytest.MonkeyPatch.context() as monkeypatch, FileImporter(None) as file_importer:
        monkeypatch.setenv("SITESYNTH_CACHE", str(tmp_path_factory.getbasetemp() / "model-cache"))
        yield SampleImporter(directory, file_importer)


def select_corners(model, predicate):
    """Return the (3 N, 3) corners of the N triangles whose material satisfies `predicate`."""
    material_mask = np.array([bool(predicate(material)) for material in model.materials])
    return model.vertices[model.triangles[material_mask[model.material_indices]]].reshape(-1, 3)
