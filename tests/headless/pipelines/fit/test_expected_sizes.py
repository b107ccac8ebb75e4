import cv2
import numpy as np

from sitesynth.common.datasets.records import Detection
from sitesynth.headless.pipelines.fit.expected_sizes import ExpectedSizes


def project_post(x, distance, height=0.8):
    """Return the box of a post that OpenCV projects into a camera 7 m above the ground."""
    points = np.array([(x - 0.1, 7 - height, distance), (x + 0.1, 7, distance)])
    intrinsics = np.array([(900.0, 0, 480), (0, 900, 270), (0, 0, 1)])
    top_left, bottom_right = cv2.projectPoints(points, np.array([0.2, 0, 0.03]), np.zeros(3), intrinsics, None)[0][:, 0]
    return (*top_left, *(bottom_right - top_left))


def test_remove_oversized_keeps_objects_at_any_distance_and_drops_a_tall_sign():
    rng = np.random.default_rng(0)
    sizes = ExpectedSizes({"post": np.array([project_post(*rng.uniform((-5, 20), (5, 40))) for _ in range(30)])})
    kept = [Detection(0, "post", project_post(2, distance), 0.9) for distance in (12, 30, 90)]
    kept.append(Detection(0, "car", project_post(0, 60, height=3), 0.9))
    assert sizes.remove_oversized([*kept, Detection(0, "post", project_post(0, 60, height=3), 0.9)]) == kept
