"""Lifting of boxes that come from `cv2.fisheye`."""

import numpy as np
from support.fisheye import build_camera_table, compute_opencv_box, list_radial_positions
from support.scenes import build_site

from sitesynth.addon.core.lifting.lifter import lift_detections
from sitesynth.addon.core.site.frame_spec import Instance
from sitesynth.common.datasets.image_detections import ImageDetections
from sitesynth.common.datasets.records import Detection


def test_people_are_lifted_all_around_an_overhead_fisheye():
    site = build_site(build_camera_table(), populations=[{"category": "person", "count": 0, "models": ["person-1"]}])
    positions = list_radial_positions(site.camera, [3, 40, 55, 65, 72])
    vertices = site.library["person-1"].vertices
    boxes = [
        compute_opencv_box(site.camera, Instance(0, "", None, (*xy, 0), 60).to_world(vertices)) for xy in positions
    ]
    detections = [Detection(0, "person", box, 0.9) for box in boxes]
    result = lift_detections(site, ImageDetections("1", None, None, site.camera.size, detections), 0.5)
    lifted_positions = [instance.position[:2] for instance in result.instances]
    np.testing.assert_allclose(lifted_positions, positions, atol=0.25)
