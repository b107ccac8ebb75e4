"""Measure how the time and memory of a frame grow with the number of street lamps: python benchmarks/lamps.py."""

import resource
import time

import numpy as np

from sitesynth.addon.blender.cycles.tracer import CyclesTracer
from sitesynth.addon.core.config.light import MAX_LAMPS
from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.rendering.renderer import Renderer
from sitesynth.addon.core.site.site import Site

LAMP_COUNTS = (0, 10, MAX_LAMPS)
LAMPS_PER_ROW = 5
LAMP_SPACING_M = 15
FRAME_COUNT = 2
SCENE = {
    "format": 1,
    "camera": {"size": [1920, 1080], "focal": 1800, "height": 9, "tilt": 20},
    "regions": {"world": [[-15, 15], [15, 15], [15, 70], [-15, 70]]},
    "populations": {"category": "car", "count": 15, "models": "sedan"},
    "randomize": {"distractors": False, "geometry": {"models": 1}},
}


def build_lamp_tables(lamp_count: int) -> list[dict[str, object]]:
    rows, columns = np.divmod(np.arange(lamp_count), LAMPS_PER_ROW)
    positions = np.c_[columns - LAMPS_PER_ROW // 2, rows + 1] * LAMP_SPACING_M
    return [{"position": [x, y, 7], "power": 1000, "radius": 0.15} for x, y in positions.tolist()]


def measure_frame_seconds(lamp_count: int) -> float:
    """Return the CPU seconds per night frame, after a frame that builds the meshes."""
    site = Site(build_scene_config([SCENE, {"light": {"sun": 0, "sky": 0.1, "lamps": build_lamp_tables(lamp_count)}}]))
    background = np.full((*site.camera.size[::-1], 3), 60, np.uint8)
    with CyclesTracer(site.library) as tracer:
        renderer = Renderer(site, tracer, lambda _: background)
        renderer.render_frame(sample_frame_spec(site, 0, 0))
        start_seconds = time.process_time()
        for frame_index in range(1, 1 + FRAME_COUNT):
            renderer.render_frame(sample_frame_spec(site, 0, frame_index))
        return (time.process_time() - start_seconds) / FRAME_COUNT


def main() -> None:
    for lamp_count in LAMP_COUNTS:
        seconds = measure_frame_seconds(lamp_count)
        peak_memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{lamp_count} lamps: {seconds:.1f} CPU s per frame, {peak_memory_mb:.0f} MB at peak")


if __name__ == "__main__":
    main()
