"""Check for leaks of Blender datablocks and memory over many 64x64 frames in one process.

    python benchmarks/datablocks.py [--frames N] > /dev/null

Cycles prints to standard output, so the results go to standard error.
"""

import argparse
import sys
import time

import bpy
from measure import read_resident_megabytes

from sitesynth.addon.blender.cycles.tracer import CyclesTracer
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.dataset.annotations import build_frame_labels
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.rendering.renderer import Renderer
from sitesynth.addon.core.site.backgrounds.loader import load_backgrounds
from sitesynth.addon.core.site.site import Site

INTERVAL_COUNT = 20
REPORTED_INTERVALS = (0, 1, INTERVAL_COUNT - 1)
DATABLOCK_TYPES = ("objects", "meshes", "materials", "images", "lights")
SCENE_SETTINGS = {"camera": {"size": [64, 64], "focal": 60}, "output": {"size": [64, 64]}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=2000)
    frames_per_interval = max(parser.parse_args().frames // INTERVAL_COUNT, 1)

    site = Site(read_scene_config("epfl", [SCENE_SETTINGS]))
    background = next(load_backgrounds(site))
    with CyclesTracer(site.library) as tracer:
        tracer.preload_models(site.all_models)
        renderer = Renderer(site, tracer, lambda _: background)
        for interval in range(INTERVAL_COUNT):
            frame_indices = range(interval * frames_per_interval, (interval + 1) * frames_per_interval)
            start_time = time.perf_counter()
            for frame_index in frame_indices:
                build_frame_labels(renderer.render_frame(sample_frame_spec(site, 0, frame_index)), site)
            seconds_per_frame = (time.perf_counter() - start_time) / frames_per_interval
            renderer.render_frame(sample_frame_spec(site, 0, 0))  # counts are comparable only after the same frame
            if interval in REPORTED_INTERVALS:
                counts = {name: len(getattr(bpy.data, name)) for name in DATABLOCK_TYPES}
                usage = f"{seconds_per_frame:.3f} s per frame, {read_resident_megabytes():.0f} MB"
                print(f"frame {frame_indices.stop}: {usage}, {counts}", file=sys.stderr)


if __name__ == "__main__":
    main()
