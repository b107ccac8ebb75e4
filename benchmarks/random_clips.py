"""Generate a clip with exact ground truth for each of several random roadside cameras.

    python benchmarks/random_clips.py OUT [--seeds 1 2 3 4 5] [--no-render]

For each seed it writes OUT/SEED/ with scene.toml, background.png and truth.csv, which has every object in every frame.
Unless --no-render is given, it adds the dataset (dataset/), clip.mp4 and the MOT export (mot/), and prints the CPU
seconds per frame. Seeds that are multiples of 3 show a junction, and the others a straight road.
"""

import argparse
import csv
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
import tomlkit

from sitesynth import api
from sitesynth.addon.core.config.loader import build_scene_config, read_scene_config
from sitesynth.addon.core.geometry import polygons
from sitesynth.addon.core.geometry.camera import Camera, build_pixel_grid
from sitesynth.addon.core.simulation.clip import Clip
from sitesynth.addon.core.simulation.dynamics import KMH_PER_MPS
from sitesynth.addon.core.site.regions import LaneRegion
from sitesynth.addon.core.site.site import Site
from sitesynth.common.arrays import Array, RgbImage
from sitesynth.common.images import encode_image

IMAGE_SIZE = (640, 360)
FRAME_RATE = 10
DURATION_S = 20
VEHICLES_PER_S = 0.85
ROAD_LENGTH_M = 400
SUPERSAMPLING = 3
MARKING_WIDTH_M = 0.15
PAVEMENT_WIDTH_M = 2.5
HAZE_DISTANCE_M = 900
TRUTH_COLUMNS = (
    *("frame", "time_s", "track_id", "category", "left", "top", "width", "height"),
    *("x_m", "y_m", "yaw_deg", "speed_kmh", "length_m", "width_m", "height_m"),
)


@dataclass(frozen=True)
class RoadLayout:
    """A main road along the y axis, and optionally a cross road with one lane each way at `junction_y`."""

    lanes_per_direction: int
    lane_width: float
    dash_period: float
    junction_y: float | None

    @property
    def half_width(self) -> float:
        return self.lanes_per_direction * self.lane_width


def sample_scene(seed: int) -> tuple[dict[str, Any], RoadLayout]:
    """Sample the tables of a scene file. The camera looks at the middle of the main road, from above or beside it."""
    rng = np.random.default_rng([seed, 2027])
    has_junction = seed % 3 == 0
    height, tilt = rng.uniform(6, 13), rng.uniform(16, 30)
    pan = rng.choice([-1, 1]) * rng.uniform(5, 55)
    target_distance = height / np.tan(np.radians(tilt))
    focal = float(np.hypot(height, target_distance) * rng.uniform(17, 26))
    # The point at the centre of the image is the origin.
    position = target_distance * np.array([np.sin(np.radians(pan)), -np.cos(np.radians(pan))])
    parameters = {"tilt": tilt, "pan": pan, "roll": rng.uniform(-4, 4), "focal": focal}
    camera = {"size": list(IMAGE_SIZE), "position": np.append(position, height).round(2).tolist()}
    camera |= {key: round(float(value), 2) for key, value in parameters.items()}
    layout = RoadLayout(2, rng.uniform(3.1, 3.7), rng.uniform(6, 12), 4.0 if has_junction else None)

    regions = []
    for lane_index in range(layout.lanes_per_direction):
        for direction in (1, -1):
            x = direction * (lane_index + 0.5) * layout.lane_width
            points = [[x, -direction * ROAD_LENGTH_M], [x, direction * ROAD_LENGTH_M]]
            regions.append({"heading": "lane", "world": points, "queue": 0})
    if layout.junction_y is not None:
        for direction in (1, -1):
            y = layout.junction_y - direction * layout.lane_width / 2
            points = [[-direction * ROAD_LENGTH_M, y], [direction * ROAD_LENGTH_M, y]]
            regions.append({"heading": "lane", "world": points, "queue": 0, "density": 0.3})
    min_speed_kmh = 25 if has_junction else int(rng.integers(30, 55))
    speeds_kmh = [min_speed_kmh, min_speed_kmh + 35]
    (lane,) = Site(build_scene_config([{"format": 1, "camera": camera, "regions": regions[:1]}])).regions
    assert isinstance(lane, LaneRegion)
    vehicle_count = round(VEHICLES_PER_S * lane.centreline.length * KMH_PER_MPS / np.mean(speeds_kmh))
    van_count = max(vehicle_count // 10, 1)
    scene = {
        "format": 1,
        "camera": camera,
        "backgrounds": [{"path": "background.png"}],
        "regions": regions,
        "populations": [
            {"category": "car", "count": vehicle_count, "speed": speeds_kmh},
            {"category": "van", "count": van_count, "speed": speeds_kmh},
        ],
        "light": {"match": True},
        "randomize": {"preset": "natural", "distractors": False, "lights": {"count": 1, "lamp_share": 0}},
        "output": {"quality": "draft", "duration": DURATION_S, "fps": FRAME_RATE},
    }
    return scene, layout


def render_background(camera: Camera, layout: RoadLayout, seed: int) -> RgbImage:
    """Paint asphalt, markings, pavements and grass on the ground, under a hazy sky."""
    rng = np.random.default_rng(seed)
    fine_camera = camera.resize((camera.size[0] * SUPERSAMPLING, camera.size[1] * SUPERSAMPLING))
    rays = fine_camera.compute_rays(build_pixel_grid(fine_camera.size))
    distances = camera.position[2] / np.maximum(-rays[..., 2], 1e-4)
    x, y = np.moveaxis(camera.position[:2] + rays[..., :2] * distances[..., None], -1, 0)

    def sample_noise(cell_size_m: float) -> Array:
        cells = rng.standard_normal((256, 256)).astype(np.float32)
        map_x, map_y = ((axis / cell_size_m % 256).astype(np.float32) for axis in (x, y))
        return cv2.remap(cells, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)[..., None]

    kerb_distances = abs(x) - layout.half_width
    is_marking = find_markings(x, y, layout, layout.half_width)
    if layout.junction_y is not None:
        cross_y = y - layout.junction_y
        is_marking &= abs(cross_y) > layout.lane_width + 3
        is_marking |= find_markings(cross_y, x, layout, layout.lane_width) & (kerb_distances > 3)
        corner_offsets = np.maximum(5 - np.stack([kerb_distances, abs(cross_y) - layout.lane_width]), 0)
        kerb_distances = 5 - np.linalg.norm(corner_offsets, axis=0)

    wheel_tracks = np.cos(4 * np.pi * x / layout.lane_width)[..., None]
    asphalt = rng.uniform(90, 125) + 2.5 * wheel_tracks + 3 * sample_noise(4) + 4 * sample_noise(0.1) + (0, 0, 4)
    grass = (88, 112, 58) * (1 + 0.08 * sample_noise(3) + 0.08 * sample_noise(0.7) + 0.14 * sample_noise(0.15))
    pavement = (160, 154, 144) + 4 * sample_noise(0.6)
    surfaces = [
        (is_marking, 215 + 10 * sample_noise(0.2)),
        (kerb_distances < 0.5, asphalt),
        (kerb_distances < 0.7, 185),
        (kerb_distances < 0.7 + PAVEMENT_WIDTH_M, pavement),
    ]
    image = np.select([mask[..., None] for mask, _ in surfaces], [colour for _, colour in surfaces], grass)
    haze = 1 - np.exp(-distances[..., None] / HAZE_DISTANCE_M)
    image += haze * ((196, 208, 222) - image)
    return cv2.resize(image.clip(0, 255).astype(np.uint8), camera.size, interpolation=cv2.INTER_AREA)


def find_markings(across: Array, along: Array, layout: RoadLayout, half_width: float) -> Array:
    """Find the solid centre and edge lines of a road, and the dashed lines between its lanes."""
    line_offsets = np.round(across / layout.lane_width) * layout.lane_width
    is_on_line = (abs(across - line_offsets) < MARKING_WIDTH_M / 2) & (abs(across) < half_width + 1)
    is_solid = (line_offsets == 0) | (abs(line_offsets) > half_width - 1)
    return is_on_line & (is_solid | (along % layout.dash_period < layout.dash_period / 3))


def write_scene(directory: Path, seed: int) -> Site:
    """Write scene.toml and background.png, and return their site."""
    scene, layout = sample_scene(seed)
    camera = Site(build_scene_config([{"format": 1, "camera": scene["camera"]}])).camera
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "background.png").write_bytes(encode_image(render_background(camera, layout, seed), ".png"))
    (directory / "scene.toml").write_text(tomlkit.dumps(scene))
    return Site(read_scene_config(directory / "scene.toml"))


def build_site(seed: int) -> Site:
    """Build the site of a seed without its background, which the traffic does not depend on."""
    return Site(build_scene_config([sample_scene(seed)[0] | {"backgrounds": []}]))


def iter_truth_rows(site: Site, seed: int) -> Iterator[dict[str, Any]]:
    """Yield `TRUTH_COLUMNS` for each labelled object in each frame of the first clip, without rendering.

    A box encloses the projected mesh, including occluded parts. It is clipped to the image, and measured from its
    corner. The position is the centre of the footprint, in the scene's world frame.
    """
    clip = Clip(site, seed, 0)
    for frame_index in range(site.scene.output.frames_per_clip):
        spec = clip.build_frame_spec(frame_index)
        for instance in spec.instances:
            model = site.library[instance.model_key]
            outline = polygons.project_convex_hull(spec.camera, instance.to_world(model.hull_vertices))
            silhouette = shapely.MultiPoint(outline + 0.5).convex_hull.intersection(
                shapely.box(0, 0, *spec.camera.size)
            )
            if instance.category and silhouette.area:
                assert instance.velocity is not None and spec.clip_frame is not None
                left, top, right, bottom = silhouette.bounds
                speed_kmh = np.linalg.norm(instance.velocity) * KMH_PER_MPS
                box = left, top, right - left, bottom - top
                values = np.array([*box, *instance.position[:2], instance.yaw, speed_kmh, *model.size * instance.scale])
                identity = frame_index, spec.clip_frame.time_s, instance.id, instance.category
                yield dict(zip(TRUTH_COLUMNS, (*identity, *values.round(3).tolist()), strict=True))


def render_clip(directory: Path, seed: int) -> None:
    start_times = os.times()
    dataset = api.generate(directory / "scene.toml", directory / "dataset", clips=1, seed=seed, workers=1)
    cpu_seconds = sum(os.times()[:4]) - sum(start_times[:4])
    print(f"  {cpu_seconds / len(dataset):.2f} CPU seconds per frame")
    api.export(directory / "dataset", directory / "mot", format="mot")
    with tempfile.TemporaryDirectory() as video_directory:
        api.export(directory / "dataset", video_directory, format="mp4")
        shutil.copyfile(next(Path(video_directory).rglob("*.mp4")), directory / "clip.mp4")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 6))
    parser.add_argument("--no-render", action="store_true")
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        directory = arguments.out / str(seed)
        rows = list(iter_truth_rows(write_scene(directory, seed), seed))
        with (directory / "truth.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, TRUTH_COLUMNS)
            writer.writeheader()
            writer.writerows(rows)
        print(f"{directory}: {len({row['track_id'] for row in rows})} vehicles, {len(rows)} boxes")
        if not arguments.no_render:
            render_clip(directory, seed)


if __name__ == "__main__":
    main()
