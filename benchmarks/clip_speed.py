"""Compare the CPU seconds per frame of a clip with those of still frames, without start-up and file writing.

python benchmarks/clip_speed.py SCENE... [--frames N] [--models N]
"""

import argparse
import os
import sys
import time
from collections.abc import Sequence

import numpy as np

from sitesynth.addon.blender.cycles.tracer import CyclesTracer
from sitesynth.addon.core.config.loader import read_scene_config
from sitesynth.addon.core.dataset.annotations import build_frame_labels
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.rendering.renderer import Renderer
from sitesynth.addon.core.simulation.clip import Clip
from sitesynth.addon.core.site.frame_spec import FrameSpec
from sitesynth.addon.core.site.site import Site

DURATION_S = 20


def measure_frames(site: Site, specs: Sequence[FrameSpec]) -> str:
    """Render `specs`, and describe the median frame."""
    background = np.full((*site.camera.size[::-1], 3), 128, np.uint8)
    cpu_seconds = []
    with CyclesTracer(site.library) as tracer:
        tracer.preload_models(instance.model for spec in specs for instance in spec.instances)
        renderer = Renderer(site, tracer, lambda _: background)
        for spec in specs:
            start_time = time.process_time()
            build_frame_labels(renderer.render_frame(spec), site)
            cpu_seconds.append(time.process_time() - start_time)
    return f"{np.median(cpu_seconds):.2f} s per frame of {np.median([len(spec.instances) for spec in specs]):g} objects"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", nargs="+")
    parser.add_argument("--frames", type=int, default=7)
    parser.add_argument("--models", type=int, default=4, help="per population")
    arguments = parser.parse_args()
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Cycles logs each render
    settings = {
        "output": {"duration": DURATION_S, "quality": "draft"},
        "randomize": {"geometry": {"models": arguments.models}, "distractors": False},
    }
    for scene in arguments.scenes:
        site = Site(read_scene_config(scene, [settings]))
        still_specs = [sample_frame_spec(site, 0, index) for index in range(arguments.frames)]
        start_time = time.process_time()
        clip = Clip(site, 0, 0)
        simulation_seconds = time.process_time() - start_time
        frame_indices = np.linspace(0, site.scene.output.frames_per_clip - 1, arguments.frames).astype(int).tolist()
        clip_specs = [clip.build_frame_spec(index) for index in frame_indices]
        print(f"{scene}\n  stills: {measure_frames(site, still_specs)}", file=sys.stderr)
        print(f"  clip: {measure_frames(site, clip_specs)}", file=sys.stderr)
        print(f"  simulation: {simulation_seconds:.1f} s for {DURATION_S} s", file=sys.stderr)


if __name__ == "__main__":
    main()
