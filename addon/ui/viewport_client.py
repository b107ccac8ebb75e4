"""The client of the background process that renders the first frame of the dataset on request."""

import json
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from ...common.arrays import RgbImage
from ...common.errors import SitesynthError
from ...common.images import read_image
from ..core.editor.document import Document, get_setting
from ..core.editor.scene_writer import write_scene
from ..core.editor.viewport_files import ViewportFiles
from .cli_process import build_command, extract_error_message


class ViewportClient:
    """Starts the process, which ends with `close` or with Blender. It serves one request at a time."""

    def __init__(self) -> None:
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="sitesynth-", ignore_cleanup_errors=True)
        self._files = ViewportFiles(Path(self._temporary_directory.name))
        with self._files.log.open("w") as log_file:
            command = build_command("viewport-server", self._files.directory)
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=log_file)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def request_frame(self, document: Document) -> None:
        assert self._process.stdin
        write_scene(document, self._files.scene, relative_paths=False)
        request = {key: get_setting(document, "panel", key) for key in ("seed", "device")}
        with suppress(OSError):  # `poll_frame` reports why the process has ended
            self._process.stdin.write(f"{json.dumps(request)}\n".encode())
            self._process.stdin.flush()

    def poll_frame(self) -> RgbImage | None:
        """Return the requested frame, or None while it is being rendered. Raise SitesynthError if that failed."""
        if not self._files.reply.exists():
            if self.is_running:
                return None
            raise SitesynthError(extract_error_message(self._files.log.read_text(errors="replace")))
        error_message = self._files.reply.read_text(encoding="utf-8")
        self._files.reply.unlink()
        if error_message:
            raise SitesynthError(error_message)
        return read_image(self._files.frame)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._temporary_directory.cleanup()
