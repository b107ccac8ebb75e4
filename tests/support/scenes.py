"""Small scenes and models, and helpers that render them in the test process."""

from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from sitesynth.addon.core.config.loader import build_scene_config
from sitesynth.addon.core.dataset.annotations import build_frame_labels
from sitesynth.addon.core.rendering.renderer import Renderer
from sitesynth.addon.core.site.frame_spec import FrameSpec, Instance, Lighting
from sitesynth.addon.core.site.site import Site
from sitesynth.assets import primitives
from sitesynth.assets.catalogue import build_builtin_library
from sitesynth.assets.library import AssetLibrary, LibraryEntry
from sitesynth.assets.model import Material

WHITE_MATERIAL = Material("white", (0.8, 0.8, 0.8), roughness=1)
UNIFORM_LIGHTING = Lighting((1, 1, 1))
CAMERA_HEIGHT_M = 5.0
"""The height of the default camera of `build_site`, which is level and faces +Y."""

SMALL_SCENE = """
format = 1

[camera]
size = [192, 108]
focal = 200
height = 8
tilt = 25

[[layout.walls]]
world = [[-3, 16], [0, 16]]
height = 1.2

[[regions]]
categories = ["car", "person"]
pixels = [[0, 15], [191, 15], [191, 107], [0, 107]]

[[populations]]
category = "car"
count = [2, 5]

[[populations]]
category = "person"
count = [1, 3]
"""


IGNORED_AREA = """
[[ignore]]
pixels = [[150, 20], [180, 20], [180, 40], [150, 40]]
"""


def build_site(camera=None, models=None, directory=Path(), category="car", **tables):
    """Build a site, with further `models` of `category`.

    The default camera is level and 400x300 with a focal length of 1000, so 1 px is 1 cm at 10 m.
    """
    camera = {"size": [400, 300], "focal": 1000, "height": CAMERA_HEIGHT_M} | (camera or {})
    entries = build_builtin_library().entries | {
        name: LibraryEntry(category, lambda m=model: m) for name, model in (models or {}).items()
    }
    return Site(build_scene_config([{"format": 1, "camera": camera} | tables], directory), AssetLibrary(entries))


def build_box_model(length, width, height, material=WHITE_MATERIAL):
    return primitives.build_box((0, 0, 0), (length, width, height), material).to_model()


def build_panel_model(side=1.0, material=WHITE_MATERIAL):
    """Build a thin square that faces the default camera."""
    return build_box_model(side, 1e-4, side, material)


def build_sphere_model(radius, material=WHITE_MATERIAL):
    return primitives.build_superellipsoid((0, 0, 0), [2 * radius] * 3, material, sides=48).to_model()


def build_glazed_car(glass, name="suv"):
    """Return a built-in car whose windows have the material `glass`."""
    car = build_builtin_library()[name]
    return replace(
        car, materials=tuple(glass if material.finish == "window" else material for material in car.materials)
    )


def build_centred_instance(site, model, x, y, z, id=1, **fields):
    """Build an instance whose centre is at (x, y, z) in the frame of the default camera."""
    return Instance(id, model, "car", (x, z, CAMERA_HEIGHT_M - y - site.library[model].size[2] / 2), **fields)


@contextmanager
def open_renderer(site, background=0, quality=None):
    """Yield a function that renders instances and returns (frame, labels)."""
    from sitesynth.addon.blender.cycles.tracer import CyclesTracer

    background_image = np.broadcast_to(np.asarray(background, np.uint8), (*site.camera.size[::-1], 3)).copy()
    with CyclesTracer(site.library, threads=2) as tracer:
        renderer = Renderer(site, tracer, lambda _: background_image, quality)

        def render_instances(instances=(), lighting=UNIFORM_LIGHTING, spec=None, **fields):
            frame = renderer.render_frame(
                spec or FrameSpec(fields.pop("camera", site.camera), tuple(instances), lighting, **fields)
            )
            return frame, build_frame_labels(frame, site)

        yield render_instances


def render_once(site, instances, lighting=UNIFORM_LIGHTING, background=0, quality=None, **fields):
    with open_renderer(site, background, quality) as render:
        return render(instances, lighting, **fields)


def compute_centroid(weights):
    y, x = np.indices(weights.shape)
    return np.average(x, weights=weights), np.average(y, weights=weights)
