"""Repeated rendering of the first frame of a scene that is being edited, in this process."""

from contextlib import ExitStack
from pathlib import Path

from ...addon.blender.cycles.devices import select_device
from ...addon.blender.cycles.tracer import CyclesTracer
from ...addon.core.dataset.directory import format_background_name
from ...addon.core.randomization.frame_sampler import sample_frame_spec
from ...addon.core.rendering.renderer import Renderer
from ...addon.core.simulation.clip import Clip
from ...addon.core.site.backgrounds.loader import load_backgrounds
from ...addon.core.site.site import Site
from ...common.cpu import count_compute_threads
from ...common.images import encode_image, read_image, write_image
from .options import SceneOptions
from .site_loader import LoadedSite, load_site


class FirstFrameRenderer:
    """Gives the image that `generate` writes for frame 0. It keeps the meshes and backgrounds that are unchanged.

    Args:
        temporary_directory: An existing directory for the backgrounds.
    """

    def __init__(self, temporary_directory: Path) -> None:
        self._temporary_directory = temporary_directory
        self._tracer_stack = ExitStack()
        self._tracer_key: object = None
        self._background_key: object = None
        self._background_paths: list[Path] = []

    def close(self) -> None:
        self._tracer_key = None
        self._tracer_stack.close()

    def render_image_file(self, scene_path: Path, seed: int, device: str) -> bytes:
        """Return the content of the frame's JPEG or PNG file. `device` is "auto", "cpu" or "gpu"."""
        loaded_site = load_site(SceneOptions(scene=str(scene_path)))
        site = loaded_site.site
        self._update_backgrounds(site)
        self._update_tracer(loaded_site, device)
        renderer = Renderer(site, self._tracer, lambda index: read_image(self._background_paths[index]))
        backgrounds = len(self._background_paths), renderer.get_illumination
        if site.scene.output.clip_duration_s is None:
            spec = sample_frame_spec(site, seed, 0, *backgrounds)
        else:
            spec = Clip(site, seed, 0, *backgrounds).build_frame_spec(0)
        image = renderer.render_frame(spec).image
        return encode_image(image, f".{site.scene.output.images}", spec.effects.jpeg_quality)

    def _update_backgrounds(self, site: Site) -> None:
        scene = site.scene
        modification_times = [background.path.stat().st_mtime_ns for background in scene.backgrounds]
        # A placeholder background is drawn from the rest of the scene.
        key = scene.backgrounds or scene, modification_times, scene.remove, scene.camera, scene.size
        if key == self._background_key:
            return
        self._background_key, self._background_paths = None, []
        for index, image in enumerate(load_backgrounds(site)):
            self._background_paths.append(self._temporary_directory / format_background_name(index))
            write_image(self._background_paths[-1], image)
        self._background_key = key

    def _update_tracer(self, loaded_site: LoadedSite, device: str) -> None:
        scene = loaded_site.site.scene
        cache_paths = [model.cache_path for model in loaded_site.imported_models]
        # The sampling noise depends on the number of lamps that the tracer has held.
        key = scene.models, cache_paths, scene.randomize.textures.files, len(scene.light.lamps), device
        if key != self._tracer_key:
            self.close()
            tracer = CyclesTracer(loaded_site.site.library, select_device(device), count_compute_threads())
            self._tracer = self._tracer_stack.enter_context(tracer)
            self._tracer_key = key
