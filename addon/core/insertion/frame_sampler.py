"""Sampling of the objects to insert, as a pure function of the frame, the scenario and the seed."""

import zlib
from dataclasses import replace

import numpy as np

from ....assets.library import AssetLibrary
from ..config.randomization import TextureRandomization
from ..randomization.appearance import sample_material
from ..randomization.frame_sampler import RngStreams, build_rng_streams
from ..site.frame_spec import FrameSpec, Instance, Lighting, MaterialSpec, PlacementCount, to_vector
from ..site.placement import ObjectPlacer
from .driving_frame import GROUND_PLANE_LAYOUT
from .placement import PlacementValidator
from .scenario import FixedPlacement, ModelSelection, Scenario
from .spawn_map import SpawnMap
from .spawn_region import SpawnRegion

_NATURAL_COLOURS_ONLY = TextureRandomization(probability=0, natural_colour_probability=1)
_MIN_CLOTH_ALBEDO = 0.015
"""The albedo of black cloth. Without it, the folds would be darker than the frame's black level."""
_SCALE_RANGE = (1.0, 1.06)
"""The built-in people are slightly shorter than those in Cityscapes and KITTI."""


def sample_insertion_spec(
    spawn_map: SpawnMap, scenario: Scenario, models: ModelSelection, library: AssetLibrary, seed: int
) -> FrameSpec:
    """Sample the instances to insert. The lighting is a placeholder, because each instance gets its own estimate."""
    frame = spawn_map.frame
    streams = build_rng_streams(seed, zlib.crc32(frame.name.encode()))
    placement_counts: list[PlacementCount] = []
    if scenario.fixed_placements:
        instances = [_build_fixed_instance(placement, spawn_map, library) for placement in scenario.fixed_placements]
    else:
        instances, placement_counts = _place_random_instances(spawn_map, scenario, models, library, streams)
    styled_instances = tuple(
        replace(instance, id=instance_id, material=_sample_natural_material(str(instance.category), streams.material))
        for instance_id, instance in enumerate(instances, 1)
    )
    return FrameSpec(
        frame.camera,
        styled_instances,
        Lighting((1, 1, 1)),
        seed=streams.sample_render_seed(),
        placement_counts=tuple(placement_counts),
    )


def _build_fixed_instance(placement: FixedPlacement, spawn_map: SpawnMap, library: AssetLibrary) -> Instance:
    model_name = library.resolve_name(placement.model)
    category = library.entries[model_name].kind
    position = spawn_map.project_to_ground(placement.x, placement.y)
    scale = (placement.scale, placement.scale, placement.scale)
    return Instance(0, model_name, category, position, placement.yaw % 360, scale)


def _place_random_instances(
    spawn_map: SpawnMap, scenario: Scenario, models: ModelSelection, library: AssetLibrary, streams: RngStreams
) -> tuple[list[Instance], list[PlacementCount]]:
    """Place the objects, people last. Return them, and the placement count of each category."""
    regions = [SpawnRegion(spawn_map, scenario, category) for category in scenario.count_ranges]
    placer = ObjectPlacer(regions, GROUND_PLANE_LAYOUT, library, spawn_map.frame.camera, streams.placement)
    validator = PlacementValidator(spawn_map, scenario, library)
    instances, placement_counts = [], []
    for category, (min_count, max_count) in scenario.count_ranges.items():
        count = streams.population.integers(min_count, max_count, endpoint=True)
        requested_instances = [
            _sample_instance(category, models, scenario.child_probability, streams.scale) for _ in range(count)
        ]
        placed_instances = placer.place_instances(requested_instances, category, validator.validate_pose)
        instances += placed_instances
        placement_counts.append(PlacementCount(category, len(requested_instances), len(placed_instances)))
    return instances, placement_counts


def _sample_instance(
    category: str, models: ModelSelection, child_probability: float, rng: np.random.Generator
) -> Instance:
    """Sample an instance at the origin, with a model and a uniform scale."""
    is_child = rng.random() < child_probability
    if category != "person":
        model_names = models.by_category[category]
    elif (is_child and models.children) or not models.adults:
        model_names = models.children
    else:
        model_names = models.adults
    model_name = model_names[rng.integers(len(model_names))]
    scale = rng.uniform(*_SCALE_RANGE)
    return Instance(0, model_name, category, (0, 0, 0), scale=(scale, scale, scale))


def _sample_natural_material(category: str, rng: np.random.Generator) -> MaterialSpec:
    material = sample_material(_NATURAL_COLOURS_ONLY, category, 0, rng)
    if category != "person":
        return material
    return replace(
        material,
        primary_colour=to_vector(np.add(material.primary_colour, _MIN_CLOTH_ALBEDO)),
        secondary_colour=to_vector(np.add(material.secondary_colour, _MIN_CLOTH_ALBEDO)),
    )
