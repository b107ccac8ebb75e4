"""Scenes of cars on a ground map, for the tests of placement and frame sampling."""

from sitesynth.addon.core.randomization.frame_sampler import sample_frame_spec
from support.scenes import build_site

TILTED_CAMERA = {"size": [640, 480], "focal": 500, "height": 12, "tilt": 35}
SQUARE_REGION = {"world": [[-9, 12], [9, 12], [9, 30], [-9, 30]]}


def build_car_site(regions, count=10, camera=TILTED_CAMERA, **tables):
    """Build a site with one population of cars, and by default no distractors."""
    tables.setdefault("randomize", {"distractors": False})
    return build_site(camera, regions=regions, populations=[{"category": "car", "count": count}], **tables)


def sample_instances(site, frame_count=10):
    return [instance for index in range(frame_count) for instance in sample_frame_spec(site, 0, index).instances]
