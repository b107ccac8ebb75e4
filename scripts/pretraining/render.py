"""Render the frames from which train.py makes the one-stage model's starting weights.

    python scripts/pretraining/render.py DIR [--cameras FIRST END]

Each camera has a random tilt, roll, focal length and traffic. The background is flat, so that train.py can replace it
and keep the shadows. Frame N is N.jpg, its instance map N.png, and its labels N.json.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.addon.core.dataset.annotations import build_frame_labels
from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from sitesynth.addon.core.rendering.renderer import Renderer
from sitesynth.addon.core.rendering.tracer import RayTracer
from sitesynth.addon.core.site.site import Site
from sitesynth.assets.catalogue import build_builtin_library
from sitesynth.assets.library import AssetLibrary
from sitesynth.common.files import write_json
from sitesynth.common.images import write_image

FRAME_SIZE = (640, 384)
FRAMES_PER_CAMERA = 4
BACKGROUND_LEVEL = 128
JPEG_QUALITY = 85
NIGHT_PROBABILITY = 0.15
LABEL_KEYS = ("category_id", "bbox", "iscrowd", "yaw_view")

TRAFFIC_SCALES_PX_PER_M = (13, 38)
CROWD_SCALES_PX_PER_M = (25, 65)
TRAFFIC_COUNTS = {"car": (12, 30), "person": (0, 6), "motorcycle": (0, 3), "van": (0, 2), "lorry": (0, 1)}
CROWD_COUNTS = {"person": (15, 40), "car": (0, 2), "bicycle": (0, 2)}


def sample_scene(rng: np.random.Generator) -> dict[str, Any]:
    """Sample a scene file's tables. Two thirds show traffic, and the others a crowd."""
    is_crowd = rng.random() < 1 / 3
    tilt = float(np.exp(rng.uniform(np.log(6), np.log(50 if is_crowd else 70))))
    focal = float(rng.uniform(550, 1500))
    scale = np.exp(rng.uniform(*np.log(CROWD_SCALES_PX_PER_M if is_crowd else TRAFFIC_SCALES_PX_PER_M)))
    distance = focal / scale  # to the ground at the image centre
    ground_distance = distance * np.cos(np.radians(tilt))
    near, far = ground_distance - 0.5 * distance, ground_distance + 0.6 * distance
    counts = CROWD_COUNTS if is_crowd else TRAFFIC_COUNTS | ({"bus": (0, 1)} if rng.random() < 0.3 else {})
    region: dict[str, Any] = {
        "categories": list(counts),
        "inside": "centre",
        "world": [[x * distance, y] for x, y in ((-0.5, near), (0.5, near), (0.9, far), (-0.9, far))],
    }
    if rng.random() < 0.5:  # parallel vehicles occlude each other as in queues and car parks
        yaw = rng.choice([rng.uniform(0, 180), rng.normal(90, 15)])
        region |= {"yaw": [yaw, yaw + 180], "jitter": 8}
    scene = {
        "format": 1,
        "camera": {
            "size": FRAME_SIZE,
            "focal": focal,
            "height": max(distance * np.sin(np.radians(tilt)), 2.2),
            "tilt": tilt,
            "roll": rng.normal(0, 1.5 + tilt / 12),
        },
        "regions": [region],
        "populations": [{"category": category, "count": count} for category, count in counts.items()],
        "randomize": {
            "sensor": {"enabled": False},
            "textures": {"share": 0.2},
            "lights": {"contrast": 1, "brightness": 1},
        },
        "output": {"quality": "draft"},
    }
    if not is_crowd and rng.random() < NIGHT_PROBABILITY:
        scene |= {"light": {"sun": 0.2, "sky": 0.3}, "weather": {"lamps": 1}}
    return scene


def render_camera(camera_index: int, library: AssetLibrary, tracer: RayTracer, output_directory: Path) -> None:
    site = Site(build_scene_config([sample_scene(np.random.default_rng(camera_index))]), library)
    background = np.full((*FRAME_SIZE[::-1], 3), BACKGROUND_LEVEL, np.uint8)
    renderer = Renderer(site, tracer, lambda _: background)
    for frame_index in range(camera_index * FRAMES_PER_CAMERA, (camera_index + 1) * FRAMES_PER_CAMERA):
        frame = renderer.render_frame(sample_frame_spec(site, 0, frame_index, 1, renderer.get_illumination))
        labels = [{key: entry[key] for key in LABEL_KEYS} for entry in build_frame_labels(frame, site).annotations]
        write_image(output_directory / f"{frame_index}.jpg", frame.image, JPEG_QUALITY)
        write_image(output_directory / f"{frame_index}.png", frame.instance_id_map.astype(np.uint8))
        write_json(output_directory / f"{frame_index}.json", labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", type=Path, metavar="DIR")
    parser.add_argument("--cameras", type=int, nargs=2, default=(0, 200), metavar=("FIRST", "END"))
    arguments = parser.parse_args()

    from sitesynth.addon.blender.cycles.tracer import CyclesTracer  # imports bpy

    library = build_builtin_library()
    with CyclesTracer(library) as tracer:
        for camera_index in range(*arguments.cameras):
            render_camera(camera_index, library, tracer, arguments.output_directory)


if __name__ == "__main__":
    main()
