"""Sampling of a frame specification, as a pure function of the site, the seed and the frame index."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....assets.library import CLUTTER_KIND, SHAPE_KIND, is_category
from ..config.randomization import CameraRandomization
from ..config.schema import SceneConfig
from ..geometry.camera import Camera, rotation_from_rotvec
from ..site.backgrounds.illumination import Illumination
from ..site.frame_spec import FrameSpec, Instance, PlacementCount, to_vector
from ..site.grounding import ground_instance
from ..site.placement import ObjectPlacer
from ..site.site import Site
from .appearance import sample_lamp_intensities, sample_material, sample_post_effects, sample_weather
from .lighting import build_base_lighting, sample_lighting

_CLUTTER_SCALE_RANGE = (0.9, 1.1)
_MIN_CAMERA_HEIGHT_FRACTION = 0.25
_RENDER_SEED_COUNT = 2**30


class RngStreams(NamedTuple):
    """An independent generator for each aspect of a frame, so that disabling one aspect does not change the others.

    The position of a field seeds its generator. Append new fields, and never reorder them.
    """

    camera: np.random.Generator
    population: np.random.Generator
    scale: np.random.Generator
    placement: np.random.Generator
    material: np.random.Generator
    lighting: np.random.Generator
    effects: np.random.Generator
    background: np.random.Generator
    render: np.random.Generator
    weather: np.random.Generator

    def sample_render_seed(self) -> int:
        return int(self.render.integers(_RENDER_SEED_COUNT))


def build_rng_streams(seed: int, frame_index: int) -> RngStreams:
    stream_indices = range(len(RngStreams._fields))
    return RngStreams(*(np.random.default_rng([stream_index, frame_index, seed]) for stream_index in stream_indices))


def sample_frame_spec(
    site: Site,
    seed: int,
    frame_index: int,
    background_count: int = 1,
    get_illumination: Callable[[int], Illumination] | None = None,
) -> FrameSpec:
    """Sample the camera, instances, lighting, weather and effects of one frame.

    Args:
        site: The scene with its layout, regions and models.
        seed: The seed of the dataset.
        frame_index: The index of the frame in the dataset.
        background_count: The number of backgrounds to choose from.
        get_illumination: Maps a background index to its illumination. Used if the scene sets `match_background`.
    """
    streams = build_rng_streams(seed, frame_index)
    camera = jitter_camera(site.camera, site.scene.randomize.camera, streams.camera)
    instances, placement_counts = _place_instances(site, camera, streams)
    spec = sample_frame_style(site, camera, instances, streams, background_count, get_illumination)
    return replace(spec, placement_counts=tuple(placement_counts))


def sample_frame_style(
    site: Site,
    camera: Camera,
    instances: Sequence[Instance],
    streams: RngStreams,
    background_count: int,
    get_illumination: Callable[[int], Illumination] | None,
) -> FrameSpec:
    """Number the placed `instances` from 1, and sample their materials and the rest of the frame."""
    scene, config = site.scene, site.scene.randomize
    background_index = int(streams.background.integers(background_count))
    has_random_background = config.background.enabled and streams.background.random() < config.background.probability
    illumination = get_illumination(background_index) if get_illumination and scene.light.match_background else None
    base_lighting = build_base_lighting(scene.light, illumination)
    ground_positions = site.layout.terrain.to_world(np.reshape([item.position[:2] for item in instances], (-1, 2)))

    styled_instances = []
    for instance_id, instance in enumerate(instances, 1):
        kind = site.library.entries[instance.model].kind
        material = sample_material(config.textures, kind, len(site.library.textures), streams.material)
        intensities = sample_lamp_intensities(scene.weather, base_lighting.night_factor, streams.weather)
        styled_instances.append(replace(instance, id=instance_id, material=material, lamp_intensities=intensities))

    return FrameSpec(
        camera,
        tuple(styled_instances),
        sample_lighting(base_lighting, config.lights, ground_positions, site.hdris, streams.lighting),
        sample_post_effects(config, streams.effects),
        background_index=background_index,
        has_random_background=has_random_background,
        weather=sample_weather(scene.weather, streams.weather),
        seed=streams.sample_render_seed(),
    )


def _place_instances(site: Site, camera: Camera, streams: RngStreams) -> tuple[list[Instance], list[PlacementCount]]:
    """Return the fixed objects followed by the randomly placed ones, and the placement count of each population."""
    placer = ObjectPlacer(site.regions, site.layout, site.library, camera, streams.placement)
    instances = list(iter_fixed_instances(site))
    for instance in instances:
        placer.reserve_footprint(instance)
    placement_counts = []
    for kind, requested_instances, group_probability in _sample_populations(site, streams):
        placed_instances = placer.place_instances(requested_instances, kind, group_probability=group_probability)
        instances += placed_instances
        placement_counts.append(PlacementCount(kind, len(requested_instances), len(placed_instances)))
    return [ground_instance(instance, site.layout.terrain, site.library) for instance in instances], placement_counts


def iter_fixed_instances(site: Site) -> Iterator[Instance]:
    """Yield the instances of `[[objects]]`, with z relative to the terrain."""
    for fixed_object, ground_position in zip(site.scene.objects, site.fixed_positions, strict=True):
        kind = site.library.entries[fixed_object.model].kind
        category = kind if is_category(kind) else None
        position = to_vector(np.append(ground_position, fixed_object.base))
        yield Instance(0, fixed_object.model, category, position, fixed_object.yaw % 360, fixed_object.scale)


def _sample_populations(site: Site, streams: RngStreams) -> Iterator[tuple[str, list[Instance], float]]:
    """Yield the kind, unplaced instances and group probability of each population, and then of the distractors."""
    distractors, scale_range = site.scene.randomize.distractors, get_scale_range(site.scene)
    for population, model_names in zip(site.scene.populations, site.population_models, strict=True):
        if distractors.enabled or not population.distractor:
            count = int(streams.population.integers(*population.count, endpoint=True))
            category = population.category if population.label else None
            instances = sample_instances(model_names, category, count, scale_range, streams)
            yield population.category, instances, population.group_probability

    if distractors.enabled and site.regions:
        yield SHAPE_KIND, sample_distractors(site, streams), 0


def get_scale_range(scene: SceneConfig) -> tuple[float, float]:
    return scene.randomize.geometry.scale if scene.randomize.geometry.enabled else (1.0, 1.0)


def sample_distractors(site: Site, streams: RngStreams) -> list[Instance]:
    """Sample the unplaced shapes and clutter of a frame."""
    distractors = site.scene.randomize.distractors
    count = int(streams.population.integers(*distractors.count, endpoint=True))
    clutter_count = int(np.sum(streams.population.random(count) < distractors.clutter_probability))
    shape_names, clutter_names = site.distractor_models[SHAPE_KIND], site.distractor_models[CLUTTER_KIND]
    shapes = sample_instances(shape_names, None, count - clutter_count, distractors.size, streams)
    clutter = sample_instances(clutter_names, None, clutter_count, _CLUTTER_SCALE_RANGE, streams)
    return shapes + clutter


def sample_instances(
    model_names: list[str], category: str | None, count: int, scale_range: tuple[float, float], streams: RngStreams
) -> list[Instance]:
    """Sample `count` instances at the origin, each with a model and a scale per axis, or none if there is no model."""
    instances = []
    for _ in range(count if model_names else 0):
        model_name = model_names[streams.population.integers(len(model_names))]
        scale = to_vector(streams.scale.uniform(*scale_range, 3))
        instances.append(Instance(0, model_name, category, (0, 0, 0), scale=scale))
    return instances


def jitter_camera(camera: Camera, config: CameraRandomization, rng: np.random.Generator) -> Camera:
    if not config.enabled:
        return camera
    position = camera.position + rng.uniform(-1, 1, 3) * config.translation
    position[2] = max(position[2], camera.position[2] * _MIN_CAMERA_HEIGHT_FRACTION)
    rotation = rotation_from_rotvec(np.radians(rng.uniform(-1, 1, 3) * config.rotation)) @ camera.rotation
    return replace(camera, position=position, rotation=rotation).zoom(rng.uniform(*config.zoom))
