import numpy as np
import pytest
from support.box_tracks import IMAGE_SIZE, build_camera, project_boxes

from sitesynth.tracking.calibration.localization import BoxFrusta, compute_edge_stds
from sitesynth.tracking.calibration.size_priors import SIZE_PRIORS

POSITIONS = np.array([(0, 25), (-6, 22), (9, 40), (4, 18.0)])
YAWS_RAD = np.radians([90, 20, 200, 305])


def locate_boxes(camera, prior, boxes, is_edge_hidden):
    frusta = BoxFrusta(camera, boxes, compute_edge_stds(prior, boxes, is_edge_hidden, IMAGE_SIZE))
    return frusta.locate_shapes(prior.vertices, YAWS_RAD)


@pytest.mark.parametrize("category", ["car", "person", "van", "bicycle"])
@pytest.mark.parametrize(("distortion", "tolerance_m"), [((), 0.001), ((-0.25, 0.08, 0.002, 0, 0), 0.06)])
def test_locate_shapes_inverts_the_projection_of_opencv(category, distortion, tolerance_m):
    camera, prior = build_camera(distortion=distortion), SIZE_PRIORS[category]
    boxes = project_boxes(camera, prior.vertices, POSITIONS, YAWS_RAD)
    localization = locate_boxes(camera, prior, boxes, np.zeros(4, bool))
    np.testing.assert_allclose(localization.positions, POSITIONS, atol=tolerance_m)


def test_locate_shapes_ignores_a_hidden_edge():
    camera, prior = build_camera(), SIZE_PRIORS["car"]
    boxes = project_boxes(camera, prior.vertices, POSITIONS, YAWS_RAD) * (1, 1, 1, 0.6)
    localization = locate_boxes(camera, prior, boxes, np.array([False, False, False, True]))
    np.testing.assert_allclose(localization.positions, POSITIONS, atol=0.1)


def test_locate_shapes_predicts_the_scatter_of_noisy_boxes():
    camera, prior, rng = build_camera(), SIZE_PRIORS["car"], np.random.default_rng(0)
    boxes = project_boxes(camera, prior.vertices, POSITIONS, YAWS_RAD)
    edge_stds = compute_edge_stds(prior, boxes, np.zeros(4, bool), IMAGE_SIZE)
    noise = rng.normal(size=(300, *boxes.shape)) * edge_stds * np.tile(boxes[:, 2:], 2)
    noisy_boxes = boxes + np.concatenate([noise[..., :2], noise[..., 2:] - noise[..., :2]], axis=-1)
    localization = BoxFrusta(camera, noisy_boxes, edge_stds).locate_shapes(prior.vertices, YAWS_RAD)
    errors = localization.positions - POSITIONS
    squared_distances = np.einsum("...i,...ij,...j", errors, localization.precisions, errors)
    assert squared_distances.mean() == pytest.approx(2, rel=0.15)
