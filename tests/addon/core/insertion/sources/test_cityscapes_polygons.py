import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw

from sitesynth.addon.core.insertion.sources.cityscapes_polygons import mask_to_polygons, mask_to_single_polygon

HEIGHT = 9
WIDTH = 12


def rasterize_polygon(polygon):
    image = Image.new("1", (WIDTH, HEIGHT))
    ImageDraw.Draw(image).polygon([tuple(vertex) for vertex in polygon], fill=1)
    return np.asarray(image)


def has_holes(mask):
    _, background_components = cv2.connectedComponents(np.pad(~mask, 1, constant_values=1).view(np.uint8), None, 4)
    return background_components.max() > 1


@given(arrays(np.uint16, (HEIGHT, WIDTH), elements=st.sampled_from([7, 7, 7, 17, 24, 24000, 24002, 26001])))
def test_polygons_cover_mask_and_are_exact_without_holes(instance_ids):
    window = slice(0, HEIGHT), slice(0, WIDTH)
    for instance_id in np.unique(instance_ids):
        mask = instance_ids == instance_id
        rasterized_mask = np.any([rasterize_polygon(polygon) for polygon in mask_to_polygons(mask, window)], axis=0)
        assert rasterized_mask[mask].all()
        assert rasterize_polygon(mask_to_single_polygon(mask, window))[mask].all()
        if not has_holes(mask):
            assert np.array_equal(rasterized_mask, mask)
