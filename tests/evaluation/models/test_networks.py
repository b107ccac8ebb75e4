import pytest

pytest.importorskip("torch")

from support.networks import build_target, build_test_model_config, sample_noise_images

from sitesynth.evaluation.models.networks import build_network

pytestmark = [pytest.mark.torch, pytest.mark.slow]


def test_paper_preset_builds_faster_rcnn_on_resnet101():
    network = build_network(build_test_model_config(preset="paper"))
    body = network.backbone.body
    trainable_stages = {name.split(".")[0] for name, parameter in body.named_parameters() if parameter.requires_grad}
    losses = network(sample_noise_images(1, 64, 64), [build_target([(5, 5, 40, 40)])])
    assert len(body.layer3) == 23
    assert network.yaw_head.weight.shape == (36, 1024)
    assert trainable_stages == {"layer2", "layer3", "layer4"}
    assert all(loss.isfinite() for loss in losses.values())


def test_paper_preset_builds_deeplab_on_xception():
    network = build_network(build_test_model_config("deeplab", "paper", categories=("a", "b", "c"))).eval()
    assert type(network.backbone.body.blocks_0).__name__ == "XceptionModule"
    assert network.backbone.out_channels[1] == 2048
    assert network.predict(sample_noise_images(65, 65))["logits"].shape == (3, 65, 65)
