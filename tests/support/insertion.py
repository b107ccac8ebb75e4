"""Helpers that read driving frames and sample insertions without rendering."""

from sitesynth.addon.core.insertion.augmenter import ModelPool
from sitesynth.addon.core.insertion.scenario import parse_scenario
from sitesynth.addon.core.insertion.sources.discovery import open_source_dataset
from sitesynth.addon.core.insertion.spawn_map import build_spawn_map
from support.driving_frames import write_cityscapes

MILLIMETRE_DEPTH_SCALE = 1000


def read_first_frame(root, depth_scale=256):
    dataset = open_source_dataset(root, "train", depth_scale)
    return dataset.read_frame(dataset.list_frame_names()[0]).frame


def build_stereo_spawn_map(directory, **options):
    """Write a Cityscapes frame that has disparity and no labels, and build its spawn map."""
    return build_spawn_map(read_first_frame(write_cityscapes(directory, modalities=["disparity"], **options)))


def build_model_pool(**settings):
    """Build a pool that inserts four running people by default. That pose has only six models to build."""
    return ModelPool(parse_scenario({"poses": ["running"], "people": 4} | settings))


def sample_instances(model_pool, spawn_map, seed_count):
    """Return the instances of the seeds 0 to `seed_count - 1` as one list."""
    specs = [model_pool.sample_frame_spec(spawn_map, seed) for seed in range(seed_count)]
    return [instance for spec in specs for instance in spec.instances]
