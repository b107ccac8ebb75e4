"""The output directory of `track`, in which earlier results are replaced only on request, and only by valid ones."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ....common.errors import SitesynthError
from ....common.files import write_json
from ....common.run_directory import WORK_DIRECTORY_NAME, lock_run_directory, read_manifest
from ....tracking.analytics.outputs import OUTPUT_FILENAMES as ANALYTICS_FILENAMES
from ....tracking.records import TRACKS_FILENAME, TrackWriter

MANIFEST_FILENAME = "track.json"
MANIFEST_FORMAT = 1
PARTIAL_TRACKS_FILENAME = "tracks.partial.csv"
VIDEO_FILENAME = "tracks.mp4"
RESULT_FILENAMES = (TRACKS_FILENAME, VIDEO_FILENAME, *ANALYTICS_FILENAMES)


class OutputDirectory:
    """A locked directory; see `open_output_directory`.

    Attributes:
        provisional_path: The tracks that are written while the frames are read. For a live stream, whose results are
            in use before it ends, this is tracks.csv itself.
        staging_directory: The final results are written here, and then published together.
    """

    def __init__(self, directory: Path, is_live: bool) -> None:
        self.path = directory
        self.provisional_path = directory / (TRACKS_FILENAME if is_live else PARTIAL_TRACKS_FILENAME)
        self.staging_directory = directory / WORK_DIRECTORY_NAME / "staging"
        self.cache_path = directory / WORK_DIRECTORY_NAME / "detections.sqlite"
        self._is_live = is_live

    @contextmanager
    def open_provisional_tracks(self, details: Mapping[str, Any]) -> Iterator[TrackWriter]:
        """Start a run. `details` are entries of the manifest."""
        if self._is_live:
            self._remove_results()
        if not self.list_results():
            self._write_manifest(details, is_finished=False)
        with open_track_writer(self.provisional_path) as writer:
            yield writer

    def list_results(self) -> list[Path]:
        return [self.path / name for name in RESULT_FILENAMES if (self.path / name).exists()]

    def publish_results(self, details: Mapping[str, Any]) -> None:
        """Replace the earlier results and the provisional tracks with the staged files."""
        self._write_manifest(details, is_finished=False)
        if not self._is_live:
            self._remove_results()
        for path in self.staging_directory.iterdir():
            path.replace(self.path / path.name)
        (self.path / PARTIAL_TRACKS_FILENAME).unlink(missing_ok=True)
        self._write_manifest(details, is_finished=True)

    def _remove_results(self) -> None:
        for path in self.list_results():
            path.unlink()

    def _write_manifest(self, details: Mapping[str, Any], is_finished: bool) -> None:
        content = {"format": MANIFEST_FORMAT, "is_finished": is_finished, **details}
        write_json(self.path / MANIFEST_FILENAME, content, indent=1)


@contextmanager
def open_output_directory(directory: Path, *, overwrite: bool, is_live: bool) -> Iterator[OutputDirectory]:
    """Create and lock `directory`. Raise SitesynthError if it has other files, or results and not `overwrite`."""
    with lock_run_directory(directory, MANIFEST_FILENAME):
        read_manifest(directory / MANIFEST_FILENAME, MANIFEST_FORMAT)  # never replace a file that is not a manifest
        outputs = OutputDirectory(directory, is_live)
        if (paths := outputs.list_results()) and not overwrite:
            raise SitesynthError(f"{paths[0]}: earlier results exist; choose another --out, or add --overwrite")
        shutil.rmtree(outputs.staging_directory, ignore_errors=True)  # a killed process may have left files
        outputs.staging_directory.mkdir(parents=True)
        try:
            yield outputs
        finally:
            shutil.rmtree(outputs.staging_directory, ignore_errors=True)


@contextmanager
def open_track_writer(path: Path) -> Iterator[TrackWriter]:
    with path.open("w", encoding="utf-8", newline="") as file:
        yield TrackWriter(file)
