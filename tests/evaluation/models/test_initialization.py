import numpy as np
import pytest

pytest.importorskip("torch")

import huggingface_hub
import timm
import torch
from support.files import get_real_data_path
from support.networks import build_test_model_config, sample_noise_images
from torchvision.models.detection import maskrcnn_resnet50_fpn

from sitesynth.common.datasets.boxes import compute_pairwise_iou
from sitesynth.common.datasets.pixels import read_record_image
from sitesynth.common.datasets.reader import read_dataset
from sitesynth.common.errors import SitesynthError
from sitesynth.evaluation.config import ModelConfig, build_train_config
from sitesynth.evaluation.models import initialization
from sitesynth.evaluation.models.checkpoint import MODEL_FILENAME, ModelCheckpoint, write_model_checkpoint
from sitesynth.evaluation.models.initialization import initialize_weights
from sitesynth.evaluation.models.networks import build_network

pytestmark = pytest.mark.torch

COCO_PERSON_INDEX = 1
COCO_TRUCK_INDEX = 8


def build_initialized_network(config):
    network = build_network(config).eval()
    initialize_weights(network, config)
    return network


@pytest.fixture
def source_network(tmp_path):
    """A Faster R-CNN for cars and people, saved as the model of the run directory `tmp_path`."""
    config = build_test_model_config(categories=("car", "person"))
    network = build_network(config)
    write_model_checkpoint(ModelCheckpoint(config, network.state_dict()), tmp_path / MODEL_FILENAME)
    return network


@pytest.mark.slow
def test_coco_initialization_reproduces_torchvision_mask_rcnn(monkeypatch):
    """The download is replaced by torchvision's network with random weights."""
    torch.manual_seed(0)
    reference = maskrcnn_resnet50_fpn(weights_backbone=None, min_size=64, max_size=96, box_score_thresh=0).eval()
    image = sample_noise_images(64, 96)
    for module in reference.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.eps = 1e-30
            module.weight.data *= 0.5
    monkeypatch.setattr(initialization, "get_model", lambda name, weights: reference)
    network = build_initialized_network(build_test_model_config("mask-rcnn", "paper", ("lorry", "person", "van")))

    with torch.no_grad():
        reference_images, _ = reference.transform([image.permute(2, 0, 1) / 255])
        expected_features = reference.backbone(reference_images.tensors)
        expected_proposals, _ = reference.rpn(reference_images, expected_features)
        heads = reference.roi_heads
        pooled = heads.box_roi_pool(expected_features, expected_proposals, reference_images.image_sizes)
        expected_logits, expected_deltas = heads.box_predictor(heads.box_head(pooled))

        features, images = network.extract_features(image[None])
        proposals, _ = network.rpn(images, expected_features)
        box_features = network.extract_box_features(expected_features, expected_proposals, reference_images)
        logits, deltas = network.roi_heads.box_predictor(box_features)

    for level, expected in expected_features.items():
        torch.testing.assert_close(features[level], expected, rtol=1e-3, atol=1e-4)
    assert torch.cdist(proposals[0], expected_proposals[0], p=1).min(0).values.max() < 0.01
    torch.testing.assert_close(logits[:, :3], expected_logits[:, [0, COCO_TRUCK_INDEX, COCO_PERSON_INDEX]])
    torch.testing.assert_close(deltas[:, 4:8], expected_deltas[:, 4 * COCO_TRUCK_INDEX : 4 * COCO_TRUCK_INDEX + 4])
    person_mask_weights = network.roi_heads.mask_predictor[-1].weight[2]
    assert torch.equal(person_mask_weights, heads.mask_predictor[-1].weight[COCO_PERSON_INDEX])


def test_initialize_weights_transfers_a_run_to_other_classes_and_models(source_network, tmp_path):
    config = build_test_model_config("mask-rcnn", categories=("person",), init=str(tmp_path))
    network = build_initialized_network(config)
    source_class_weights = source_network.roi_heads.box_predictor.cls_score.weight
    assert torch.equal(network.roi_heads.box_predictor.cls_score.weight, source_class_weights[[0, 2]])
    assert torch.equal(network.yaw_head.weight, source_network.yaw_head.weight)


@pytest.mark.usefixtures("source_network")
def test_initialize_weights_rejects_another_backbone(tmp_path):
    with pytest.raises(SitesynthError, match="do not match the backbone resnet18"):
        build_initialized_network(build_test_model_config(backbone="resnet18", init=str(tmp_path)))


def test_initialize_weights_lists_the_alternatives_if_a_download_fails(monkeypatch):
    config = build_test_model_config(init="imagenet")
    network = build_network(config)

    def raise_connection_error(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(timm, "create_model", raise_connection_error)
    with pytest.raises(SitesynthError, match=r"could not be downloaded \(no route\).*coco.*scratch.*earlier run"):
        initialize_weights(network, config)


@pytest.mark.network
@pytest.mark.parametrize(("backbone", "init"), [("resnet18", "imagenet"), ("resnet50", "coco-backbone")])
def test_downloaded_weights_replace_every_backbone_tensor(backbone, init, monkeypatch):
    """The test uses a new connection, and a timeout that would overflow the Hub's client."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    huggingface_hub.close_session()
    config = build_test_model_config(backbone=backbone, init=init)
    network = build_network(config)
    random_tensors = {key: tensor.clone() for key, tensor in network.backbone.state_dict().items() if tensor.ndim}
    initialize_weights(network, config)
    loaded_tensors = network.backbone.state_dict()
    assert not any(torch.equal(loaded_tensors[key], tensor) for key, tensor in random_tensors.items())


@pytest.mark.network
@pytest.mark.slow
def test_synthetic_initialization_detects_real_people_without_training():
    record = read_dataset(get_real_data_path("cameras/campus/train.json")).images[10]
    train_config = build_train_config("one-stage", overrides={"init": "synthetic"})
    network = build_initialized_network(ModelConfig(train_config=train_config, categories=("person",), has_yaw=True))
    with torch.inference_mode():
        corners = network.predict(torch.tensor(read_record_image(record)))["boxes"].numpy()
    true_boxes = [annotation.box for annotation in record.get_objects(["person"])]
    boxes = np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]][: len(true_boxes)]
    assert np.mean(compute_pairwise_iou(true_boxes, boxes).max(axis=1) > 0.5) >= 0.6


def test_synthetic_initialization_rejects_a_backbone_without_packaged_weights():
    train_config = build_train_config("one-stage", overrides={"init": "synthetic", "backbone": "test_resnet"})
    with pytest.raises(SitesynthError, match="no synthetic weights for one-stage on test_resnet"):
        build_initialized_network(ModelConfig(train_config=train_config, categories=("car",), has_yaw=False))
