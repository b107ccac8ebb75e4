"""The process behind Rendered shading. Imports only the standard library until `ensure_libraries` has run."""

import json
import sys
from contextlib import closing
from pathlib import Path

from ...common.cli import run_command
from ...common.errors import SitesynthError
from ..bootstrap import ensure_libraries


def main(directory: Path) -> int:
    """Answer the requests that `ViewportFiles` describes until stdin closes, and return the exit status."""
    return run_command(lambda: _serve_requests(directory))


def _serve_requests(directory: Path) -> None:
    ensure_libraries()
    from ...addon.core.editor.viewport_files import ViewportFiles
    from ...common.files import write_atomic
    from ..pipelines.first_frame import FirstFrameRenderer

    files = ViewportFiles(directory)
    with closing(FirstFrameRenderer(directory)) as renderer:
        for line in sys.stdin:
            request, error_message = json.loads(line), ""
            try:
                files.frame.write_bytes(renderer.render_image_file(files.scene, request["seed"], request["device"]))
            except SitesynthError as error:
                error_message = str(error).replace(f"{files.scene}: ", "")
            write_atomic(files.reply, error_message.encode(), directory)
