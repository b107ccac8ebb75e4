"""PNG previews, which replace only earlier previews of the same command."""

from pathlib import Path

from PIL import Image, PngImagePlugin

from ...common.arrays import RgbImage
from ...common.cli import logger
from ...common.errors import SitesynthError
from ...common.files import open_atomic
from ...common.images import open_image

_SOFTWARE_KEY = "Software"


class PreviewImageWriter:
    """Writes a PNG file whose Software field names the command.

    Args:
        path: The output file. It is checked on construction, before the preview is computed.
        description: A noun for messages, such as "overlay".
        command: The name of the command.

    Raises:
        SitesynthError: If `path` is not a .png file, or exists without that Software field.
    """

    def __init__(self, path: Path, description: str, command: str) -> None:
        self.path = path
        self._description = description
        self._software_tag = f"sitesynth {command}"
        if path.suffix.lower() != ".png":
            raise SitesynthError(f"{path}: the file name of the {description} must end in .png")
        if path.exists() and not self._has_software_tag():
            raise SitesynthError(f"{path}: the file exists and is not an earlier {description}; choose another name")

    def write(self, image: RgbImage) -> None:
        metadata = PngImagePlugin.PngInfo()
        metadata.add_text(_SOFTWARE_KEY, self._software_tag)
        with open_atomic(self.path) as file:
            Image.fromarray(image).save(file, "PNG", pnginfo=metadata, compress_level=1)
        logger.info("Wrote the %s to %s", self._description, self.path)

    def _has_software_tag(self) -> bool:
        try:
            with open_image(self.path) as image:
                return image.info.get(_SOFTWARE_KEY) == self._software_tag
        except SitesynthError:
            return False
