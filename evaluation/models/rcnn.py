"""Faster R-CNN and Mask R-CNN with a feature pyramid and a yaw head, built from torchvision's components.

Boxes are (x1, y1, x2, y2) in input pixels.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.models.detection.roi_heads import RoIHeads, fastrcnn_loss, maskrcnn_loss
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool
from torchvision.ops.poolers import LevelMapper

from ..config import ModelConfig
from .backbone import Backbone, pad_to_max_stride
from .targets import Target
from .yaw import YAW_BIN_COUNT, compute_yaw_loss, decode_yaws

FEATURE_STRIDES = (4, 8, 16, 32)
FEATURE_NAMES = [str(level) for level in range(len(FEATURE_STRIDES))]
ANCHOR_ASPECT_RATIOS = (0.5, 1.0, 2.0)
BOX_POOL_SIZE = 7
MASK_POOL_SIZE = 14
MIN_IGNORED_AREA_FRACTION = 0.5
BACKGROUND_LABEL = 0
IGNORE_LABEL = -1
"""torchvision's samplers skip this label."""
MASKED_LOGIT = -1e4


@dataclass(frozen=True)
class HeadConfig:
    fpn_channels: int
    box_head_channels: int
    mask_conv_count: int
    anchor_sizes: tuple[tuple[int, ...], ...]
    canonical_box_size: int
    """The side in pixels of a box that is pooled from the feature map with stride 16."""
    train_proposal_count: int
    test_proposal_count: int
    rois_per_image: int
    positive_roi_fraction: float


STANDARD_HEADS = HeadConfig(
    fpn_channels=256,
    box_head_channels=1024,
    mask_conv_count=4,
    anchor_sizes=((32,), (64,), (128,), (256,), (512,)),
    canonical_box_size=224,
    train_proposal_count=2000,
    test_proposal_count=1000,
    rois_per_image=512,
    positive_roi_fraction=0.25,
)
LIGHT_HEADS = HeadConfig(
    fpn_channels=64,
    box_head_channels=256,
    mask_conv_count=2,
    anchor_sizes=((14, 20), (32, 48), (72, 104), (160, 256)),
    canonical_box_size=112,
    train_proposal_count=150,
    test_proposal_count=200,
    rois_per_image=48,
    positive_roi_fraction=0.4,
)


class IgnoreAwareRPN(RegionProposalNetwork):
    """A region proposal network that samples no negative anchors from ignore regions."""

    def assign_targets_to_anchors(
        self, anchors: list[Tensor], targets: list[Target]
    ) -> tuple[list[Tensor], list[Tensor]]:
        labels, matched_boxes = super().assign_targets_to_anchors(anchors, targets)
        _mark_ignored_negatives(labels, anchors, targets)
        return labels, matched_boxes

    def compute_loss(
        self, objectness: Tensor, box_deltas: Tensor, labels: list[Tensor], regression_targets: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        if all((image_labels == IGNORE_LABEL).all() for image_labels in labels):  # the mean would be NaN
            return 0 * objectness.sum(), 0 * box_deltas.sum()
        return super().compute_loss(objectness, box_deltas, labels, regression_targets)


class IgnoreAwareRoIHeads(RoIHeads):
    """RoI heads that sample no negative proposals from ignore regions."""

    def select_training_samples(
        self, proposals: list[Tensor], targets: list[Target]
    ) -> tuple[list[Tensor], list[Tensor], list[Tensor], list[Tensor]]:
        self._targets = targets  # torchvision passes only their boxes and labels to assign_targets_to_proposals
        return super().select_training_samples(proposals, targets)

    def assign_targets_to_proposals(
        self, proposals: list[Tensor], gt_boxes: list[Tensor], gt_labels: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        matched_indices, labels = super().assign_targets_to_proposals(proposals, gt_boxes, gt_labels)
        _mark_ignored_negatives(labels, proposals, self._targets)
        return matched_indices, labels


class RCNN(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        train_config = config.train_config
        heads = LIGHT_HEADS if train_config.light_heads else STANDARD_HEADS
        self._yaw_sigma = train_config.yaw_sigma
        self.backbone = Backbone(train_config, FEATURE_STRIDES)
        extra_level = None if train_config.light_heads else LastLevelMaxPool()
        self.fpn = FeaturePyramidNetwork(self.backbone.out_channels, heads.fpn_channels, extra_level)
        self.rpn = _build_rpn(heads)
        self.roi_heads = _build_roi_heads(heads, len(config.categories) + 1, train_config.model == "mask-rcnn")
        self.yaw_head = nn.Linear(heads.box_head_channels, YAW_BIN_COUNT) if config.has_yaw else None

    def forward(self, images: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        """Compute the RPN's losses and the class, box, pose and mask losses for (N, H, W, 3) images."""
        features, image_list = self.extract_features(images)
        with torch.autocast(images.device.type, enabled=False):  # 16-bit floats are too coarse for coordinates
            proposals, rpn_losses = self.rpn(image_list, features, targets)
            return {
                "proposal class": rpn_losses["loss_objectness"],
                "proposal box": rpn_losses["loss_rpn_box_reg"],
                **self._compute_roi_losses(features, proposals, image_list, targets),
            }

    def predict(self, image: Tensor) -> dict[str, Tensor]:
        """Detect objects in one (H, W, 3) image.

        Returns:
            `boxes`, zero-based `labels` and `scores`; optionally (N, 1, 28, 28) `masks` of the boxes, and `yaws`.
        """
        features, image_list = self.extract_features(image[None])
        proposals, _ = self.rpn(image_list, features)
        (outputs,), _ = self.roi_heads(features, proposals, image_list.image_sizes)
        outputs["labels"] = outputs["labels"] - 1
        if self.yaw_head is not None:
            outputs["yaws"] = self._decode_roi_yaws(features, outputs["boxes"], image_list)
        return outputs

    def predict_yaws(self, image: Tensor, boxes: Tensor) -> Tensor:
        """Predict the (N,) yaws in degrees of (N, 4) `boxes` in one (H, W, 3) image."""
        features, image_list = self.extract_features(image[None])
        return self._decode_roi_yaws(features, boxes, image_list)

    def extract_features(self, images: Tensor) -> tuple[dict[str, Tensor], ImageList]:
        """Return the float32 feature pyramid of (N, H, W, 3) images, and the padded images with their sizes."""
        image_count, height, width, _ = images.shape
        padded = pad_to_max_stride(images)
        features = self.fpn(dict(zip(FEATURE_NAMES, self.backbone(padded), strict=True)))
        image_list = ImageList(padded.permute(0, 3, 1, 2), [(height, width)] * int(image_count))
        return {name: feature.float() for name, feature in features.items()}, image_list

    def extract_box_features(self, features: dict[str, Tensor], boxes: list[Tensor], image_list: ImageList) -> Tensor:
        return self.roi_heads.box_head(self.roi_heads.box_roi_pool(features, boxes, image_list.image_sizes))

    def _decode_roi_yaws(self, features: dict[str, Tensor], boxes: Tensor, image_list: ImageList) -> Tensor:
        assert self.yaw_head is not None
        return decode_yaws(self.yaw_head(self.extract_box_features(features, [boxes], image_list)).softmax(1))

    def _compute_roi_losses(
        self, features: dict[str, Tensor], proposals: list[Tensor], image_list: ImageList, targets: list[Target]
    ) -> dict[str, Tensor]:
        heads = self.roi_heads
        rois, matched_indices, labels, regression_targets = heads.select_training_samples(proposals, targets)
        box_features = self.extract_box_features(features, rois, image_list)
        logits, box_deltas = heads.box_predictor(box_features)
        logits = _merge_unlabelled_into_background(logits, labels, targets)
        if len(logits):
            class_loss, box_loss = fastrcnn_loss(logits, box_deltas, labels, regression_targets)
        else:  # every proposal is ignored, so the mean would be NaN
            class_loss = box_loss = logits.sum() + box_deltas.sum()
        losses = {"class": class_loss, "box": box_loss}

        is_positive = [image_labels > BACKGROUND_LABEL for image_labels in labels]
        positive_matches = [indices[mask] for indices, mask in zip(matched_indices, is_positive, strict=True)]
        if self.yaw_head is not None:
            yaws = [target["yaws"][indices] for target, indices in zip(targets, positive_matches, strict=True)]
            yaw_logits = self.yaw_head(box_features[torch.cat(is_positive)])
            losses["pose"] = compute_yaw_loss(yaw_logits, torch.cat(yaws), self._yaw_sigma)
        if heads.has_mask():
            positive_rois = [boxes[mask] for boxes, mask in zip(rois, is_positive, strict=True)]
            mask_features = heads.mask_head(heads.mask_roi_pool(features, positive_rois, image_list.image_sizes))
            gt_masks = [target["masks"] for target in targets]
            gt_labels = [target["labels"] for target in targets]
            mask_logits = heads.mask_predictor(mask_features)
            losses["mask"] = maskrcnn_loss(mask_logits, positive_rois, gt_masks, gt_labels, positive_matches)
        return losses


def _build_rpn(heads: HeadConfig) -> IgnoreAwareRPN:
    anchor_generator = AnchorGenerator(heads.anchor_sizes, (ANCHOR_ASPECT_RATIOS,) * len(heads.anchor_sizes))
    proposal_counts = {"training": heads.train_proposal_count, "testing": heads.test_proposal_count}
    return IgnoreAwareRPN(
        anchor_generator,
        RPNHead(heads.fpn_channels, anchor_generator.num_anchors_per_location()[0]),
        fg_iou_thresh=0.7,
        bg_iou_thresh=0.3,
        batch_size_per_image=256,
        positive_fraction=0.5,
        pre_nms_top_n=proposal_counts,
        post_nms_top_n=proposal_counts,
        nms_thresh=0.7,
    )


def _build_roi_heads(heads: HeadConfig, class_count: int, has_masks: bool) -> IgnoreAwareRoIHeads:
    channels = heads.fpn_channels
    # These are built even if unused, so that a seed gives both R-CNNs the same initial box head.
    mask_modules = {
        "mask_roi_pool": _build_roi_pooler(heads, MASK_POOL_SIZE),
        "mask_head": MaskRCNNHeads(channels, (channels,) * heads.mask_conv_count, 1),
        "mask_predictor": MaskRCNNPredictor(channels, channels, class_count),
    }
    return IgnoreAwareRoIHeads(
        _build_roi_pooler(heads, BOX_POOL_SIZE),
        TwoMLPHead(channels * BOX_POOL_SIZE**2, heads.box_head_channels),
        FastRCNNPredictor(heads.box_head_channels, class_count),
        fg_iou_thresh=0.5,
        bg_iou_thresh=0.5,
        batch_size_per_image=heads.rois_per_image,
        positive_fraction=heads.positive_roi_fraction,
        bbox_reg_weights=None,
        score_thresh=0.05,
        nms_thresh=0.5,
        detections_per_img=100,
        **(mask_modules if has_masks else {}),
    )


def _build_roi_pooler(heads: HeadConfig, output_size: int) -> MultiScaleRoIAlign:
    pooler = MultiScaleRoIAlign(FEATURE_NAMES, output_size, sampling_ratio=2)
    pooler.scales = [1 / stride for stride in FEATURE_STRIDES]  # torchvision would infer them from the first image
    pooler.map_levels = LevelMapper(k_min=2, k_max=5, canonical_scale=heads.canonical_box_size)
    return pooler


def _mark_ignored_negatives(labels: list[Tensor], boxes: list[Tensor], targets: list[Target]) -> None:
    """Set IGNORE_LABEL in place for the background boxes of each image that lie mostly inside its ignore regions."""
    for image_labels, image_boxes, target in zip(labels, boxes, targets, strict=True):
        ignore_boxes = target["ignore_boxes"]
        if not len(ignore_boxes):
            continue
        top_left = torch.max(image_boxes[:, None, :2], ignore_boxes[:, :2])
        bottom_right = torch.min(image_boxes[:, None, 2:], ignore_boxes[:, 2:])
        ignored_areas = (bottom_right - top_left).clamp(min=0).prod(2).sum(1)
        areas = (image_boxes[:, 2:] - image_boxes[:, :2]).prod(1)
        is_ignored = ignored_areas >= MIN_IGNORED_AREA_FRACTION * areas
        image_labels[is_ignored & (image_labels == BACKGROUND_LABEL)] = IGNORE_LABEL


def _merge_unlabelled_into_background(logits: Tensor, labels: list[Tensor], targets: list[Target]) -> Tensor:
    """For background RoIs, add the probability of the classes that their dataset does not annotate to the background.

    Such an RoI may contain an object of those classes, so predicting one must not be penalized.
    """
    is_unlabelled = torch.cat(
        [
            (image_labels[:, None] == BACKGROUND_LABEL) & target["unlabelled_classes"]
            for image_labels, target in zip(labels, targets, strict=True)
        ]
    )
    unlabelled_logits = logits.masked_fill(~is_unlabelled, MASKED_LOGIT).logsumexp(1, keepdim=True)
    background_logits = torch.logaddexp(logits[:, :1], unlabelled_logits)
    return torch.cat([background_logits, logits.masked_fill(is_unlabelled, MASKED_LOGIT)[:, 1:]], 1)
