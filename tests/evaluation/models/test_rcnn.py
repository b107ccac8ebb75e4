import pytest

pytest.importorskip("torch")

from support.networks import build_target, build_test_model_config, sample_noise_images

from sitesynth.evaluation.models.networks import build_network

pytestmark = pytest.mark.torch

CAR_BOXES = [(10, 10, 42, 42)]
WHOLE_IMAGE_BOXES = [(-999, -999, 999, 999)]


@pytest.mark.parametrize("is_background_ignored", [False, True])
def test_rcnn_samples_no_negatives_from_ignore_regions(is_background_ignored):
    images = sample_noise_images(2, 64, 64)
    network = build_network(build_test_model_config())
    ignore_boxes = WHOLE_IMAGE_BOXES if is_background_ignored else ()
    losses = network(images, [build_target(CAR_BOXES, ignore_boxes), build_target((), ignore_boxes)])
    sum(losses.values()).backward()
    assert set(losses) == {"proposal class", "proposal box", "class", "box", "pose"}
    # Without negatives the gradient raises every score. With them, it lowers the scores, since they are the majority.
    assert (network.rpn.head.cls_logits.bias.grad <= 0).all() == is_background_ignored
    assert (network.roi_heads.box_predictor.cls_score.bias.grad[1] < 0) == is_background_ignored


def test_rcnn_losses_are_zero_if_everything_is_ignored():
    images = sample_noise_images(2, 64, 64)
    losses = build_network(build_test_model_config())(images, [build_target((), WHOLE_IMAGE_BOXES)] * 2)
    assert all(float(loss.detach()) == 0 for loss in losses.values())


def test_rcnn_does_not_penalize_classes_that_the_dataset_does_not_annotate():
    images = sample_noise_images(2, 64, 64)
    network = build_network(build_test_model_config(categories=("car", "person")))
    network(images, [build_target(unlabelled_classes=(False, False, True))] * 2)["class"].backward()
    background_gradient, car_gradient, person_gradient = network.roi_heads.box_predictor.cls_score.bias.grad
    assert background_gradient < 0
    assert car_gradient > 0
    assert person_gradient < 0
