"""The `draw` pipeline: overlay a scene's layout and ground map on its background."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from ...addon.core.site.backgrounds.loader import load_backgrounds
from ...addon.core.site.overlay import draw_site_overlay
from .defaults import DEFAULT_OUTPUT_ROOT
from .options import AnyPath, CommandConfig, PathOrName, SceneOptions
from .preview_image import PreviewImageWriter
from .site_loader import load_site


class DrawConfig(CommandConfig):
    """The configuration of `run_draw`.

    Attributes:
        output_path: A .png file. Defaults to out/SCENE-overview.png.
        blender: The Blender application that imports the scene's model files, instead of the bpy module.
    """

    scene: SceneOptions
    output_path: AnyPath = Field(
        default_factory=lambda fields: DEFAULT_OUTPUT_ROOT / f"{fields['scene'].name}-overview.png"
    )
    blender: PathOrName | None = None


@dataclass(frozen=True)
class DrawResult:
    output_path: Path


def run_draw(config: DrawConfig) -> DrawResult:
    """Draw the overlay on the scene's first background, and write it."""
    writer = PreviewImageWriter(config.output_path, "overview", "draw")
    site = load_site(config.scene, config.blender).site
    writer.write(draw_site_overlay(site, next(load_backgrounds(site))))
    return DrawResult(config.output_path)
