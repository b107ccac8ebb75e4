"""Detectors of several transformers architectures as the teacher. They are built from configurations, untrained."""

import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers")

import torch
import transformers

from sitesynth.common.datasets.scores import CONFIDENT_SCORE
from sitesynth.headless.pipelines.teacher import list_sampling_order, load_teacher

pytestmark = pytest.mark.torch

LABELS = {"id2label": {0: "person", 1: "car", 2: "kite"}, "label2id": {"person": 0, "car": 1, "kite": 2}}
IMAGE = np.random.default_rng(0).integers(0, 255, (150, 260, 3), np.uint8)
FIXED_SIZE = {"height": 192, "width": 192}
DECODER = {"decoder_layers": 2, "num_queries": 10, **LABELS}


def build_resnet_config(out_indices):
    return transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 32, 64], depths=[1] * 4, out_indices=out_indices
    )


def build_detr():
    config = transformers.DetrConfig(backbone_config=build_resnet_config([4]), encoder_layers=1, **DECODER)
    return config, transformers.DetrImageProcessor()


def build_rt_detr():
    config = transformers.RTDetrV2Config(backbone_config=build_resnet_config([2, 3, 4]), **DECODER)
    return config, transformers.RTDetrImageProcessor(size=FIXED_SIZE)


def build_d_fine():
    config = transformers.DFineConfig(backbone_config=build_resnet_config([2, 3, 4]), **DECODER)
    return config, transformers.RTDetrImageProcessor(size=FIXED_SIZE)


def build_rf_detr():
    return transformers.RfDetrConfig(group_detr=1, **DECODER), transformers.RfDetrImageProcessor(
        size={"height": 224, "width": 224}
    )


def load_constant_teacher(build_model, car_probability, directory):
    """Save and load a detector whose class heads give every box `car_probability`, and other classes nearly 0."""
    config, processor = build_model()
    torch.manual_seed(0)
    model = transformers.AutoModelForObjectDetection.from_config(config)
    car_logit = torch.logit(torch.tensor(car_probability))
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear) and ("class_" in name or "reg_conf" in name):
            torch.nn.init.zeros_(module.weight)
            torch.nn.init.zeros_(module.bias)  # for a softmax, the last logit is that of "no object"
            if "class_" in name:
                module.bias.data[:3] = torch.tensor([-12, car_logit, -12])
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return load_teacher(str(directory), "cpu")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build_model", "is_confident"),
    [(build_detr, False), (build_rt_detr, True), (build_d_fine, True), (build_rf_detr, True)],
)
def test_teacher_normalizes_scores_for_the_type_of_head(build_model, is_confident, tmp_path):
    """A score of 0.6 is uncertain for DETR's softmax, and typical of a true object for the sigmoids of the others."""
    teacher = load_constant_teacher(build_model, 0.6, tmp_path)
    detections = teacher.detect(IMAGE, input_area_px=40_000)
    assert teacher.categories == ["person", "car"]
    assert {(item.category, item.score >= CONFIDENT_SCORE) for item in detections} == {("car", is_confident)}
    assert all(
        left + width <= 260 and top + height <= 150 for left, top, width, height in (item.box for item in detections)
    )


@pytest.mark.parametrize("frame_count", [1, 7, 100, 100_000])
def test_list_sampling_order_spreads_its_first_frames_and_repeats_none(frame_count):
    order = list_sampling_order(frame_count)
    assert len(set(order)) == len(order) >= min(frame_count, 512)
    assert np.diff([0, *sorted(order[:8]), frame_count]).max() <= frame_count / 8 + 1
