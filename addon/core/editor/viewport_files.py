"""The files through which the panel and its viewport server exchange one frame at a time."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ViewportFiles:
    """The panel writes `scene`, and sends a line of JSON with "seed" and "device" to the server's stdin.

    The server writes `frame`, and then `reply`, which is empty or has an error message.
    """

    directory: Path

    @property
    def scene(self) -> Path:
        return self.directory / "scene.toml"

    @property
    def frame(self) -> Path:
        """The image, in the dataset's file format."""
        return self.directory / "frame"

    @property
    def reply(self) -> Path:
        return self.directory / "reply.txt"

    @property
    def log(self) -> Path:
        return self.directory / "log.txt"
