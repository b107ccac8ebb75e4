import numpy as np
import pytest
from support.box_tracks import build_camera
from support.tracking import CAMERA, detect_car

from sitesynth.common.datasets.boxes import compute_pairwise_iou
from sitesynth.tracking.motion import GroundMotionModel

UNTRUNCATED = np.zeros((1, 4), bool)


def convert_to_box(edges):
    return np.hstack([edges[:, :2], edges[:, 2:4] - edges[:, :2]])


@pytest.mark.parametrize("camera", [CAMERA, build_camera(distortion=(-0.2, 0.05, 0, 0))])
def test_filter_learns_the_ground_velocity_and_predicts_the_perspective(camera):
    model = GroundMotionModel(camera)

    def observe(time_s):
        return model.compute_edges(np.array([detect_car(2, 70 - 12 * time_s, camera=camera).box]))

    means, covariances = model.initialize_states(observe(0))
    for time_s in np.arange(1, 11) * 0.2:
        predicted = model.predict_states(means, covariances, np.array([0.2]), UNTRUNCATED)
        means, covariances = model.update_states(*predicted, observe(time_s), UNTRUNCATED)
    predicted_means, _ = model.predict_states(means, covariances, np.array([1.5]), UNTRUNCATED)

    assert means[0, 4:] == pytest.approx((0, -12), abs=0.7)
    assert compute_pairwise_iou(convert_to_box(predicted_means), convert_to_box(observe(3.5))).item() > 0.7


def test_costs_are_finite_for_boxes_above_the_horizon():
    model = GroundMotionModel(build_camera(tilt=2))
    edges = model.compute_edges(np.array([(100.0, 10, 30, 20), (500, 10, 30, 20)]))
    predicted = model.predict_states(*model.initialize_states(edges), np.array([0.2, 0.2]), np.zeros((2, 4), bool))
    costs = model.compute_costs(*predicted, edges)
    assert np.isfinite(costs).all()
    assert costs.argmin(axis=1).tolist() == [0, 1]
