"""Groups of Cityscapes classes, as (65536,) boolean tables. Indexing one with an instance id map gives a mask."""

import numpy as np

from ....common.arrays import Array
from ....common.categories import CITYSCAPES_CLASS_IDS, CITYSCAPES_FIRST_INSTANCE_CLASS_ID, CITYSCAPES_IDS_PER_CLASS
from ....common.datasets.cityscapes_layout import CLASS_ID_TABLE, INSTANCE_ID_COUNT


def _build_lookup_table(*class_names: str) -> Array:
    return np.isin(CLASS_ID_TABLE, [CITYSCAPES_CLASS_IDS[name] for name in class_names])


IS_THING = CLASS_ID_TABLE >= CITYSCAPES_FIRST_INSTANCE_CLASS_ID
"""Instances and groups of the classes that have instances."""
IS_INSTANCE = np.arange(INSTANCE_ID_COUNT) >= CITYSCAPES_IDS_PER_CLASS
IS_PAVEMENT = _build_lookup_table("sidewalk")
IS_ROAD = _build_lookup_table("road")
IS_WALKABLE = _build_lookup_table("road", "sidewalk", "parking", "ground")
IS_FLAT = IS_WALKABLE | _build_lookup_table("rail track", "terrain")
IS_EGO_VEHICLE = _build_lookup_table("ego vehicle")
IS_NON_GEOMETRY = _build_lookup_table("sky", "ego vehicle", "rectification border", "out of roi")
"""Pixels that are not part of the street's geometry."""
IS_POROUS = _build_lookup_table("fence", "guard rail", "polegroup", "vegetation", "bicycle", "motorcycle", "unlabeled")
"""Classes whose labels cover gaps, so that an object behind them cannot be composited correctly."""
IS_POLE = _build_lookup_table("pole", "traffic light", "traffic sign")
IS_HUMAN = _build_lookup_table("person", "rider")
IS_VEHICLE = _build_lookup_table("car", "truck", "bus", "caravan", "trailer")
IS_OBSTACLE = ~IS_WALKABLE & ~IS_NON_GEOMETRY
"""Classes that can collide with an inserted object, or occlude it."""
