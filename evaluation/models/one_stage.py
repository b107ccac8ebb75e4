"""A small anchor-free detector for one camera. Each cell of a single feature map predicts a score, a box and a yaw.

Shapes use B for the batch size, L for the number of cells, C for classes and G for ground-truth boxes per image.
Boxes are (x1, y1, x2, y2) in input pixels.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import box_area, box_iou, generalized_box_iou_loss, nms

from ..config import ModelConfig
from ..pyramid import MIN_COARSE_SIZE_PX
from .backbone import Backbone, pad_to_max_stride
from .decoding import BOX_VOTING_IOU_THRESHOLD, MAX_DETECTIONS, MIN_SCORE, NMS_IOU_THRESHOLD, PRE_NMS_TOP_K
from .targets import Target
from .yaw import YAW_BIN_COUNT, compute_yaw_loss, decode_yaws

FEATURE_STRIDES = (8, 16, 32)
OUTPUT_STRIDE = FEATURE_STRIDES[0]
HEAD_CHANNELS = 64
BASE_BOX_SIZE_PX = 48
MAX_LOG_SCALE = 4
PRIOR_PROBABILITY = 0.01
SUPPRESSED_LOGIT_OFFSET = 20.0

MAX_CELLS_PER_OBJECT = 9
MIN_CENTRE_RADIUS_PX = 0.6 * OUTPUT_STRIDE
BOX_LOSS_WEIGHT = 2
YAW_LOSS_WEIGHT = 0.1


class DensePredictions(NamedTuple):
    logits: Tensor
    """(B, L, C)."""
    boxes: Tensor
    """(B, L, 4)."""
    box_features: Tensor
    """(B, L, HEAD_CHANNELS), the input of the yaw head."""
    cell_centres: Tensor
    """(L, 2), as (x, y)."""


class Assignment(NamedTuple):
    matched_indices: Tensor
    """(B, L), the index of each cell's ground-truth box."""
    target_scores: Tensor
    """(B, L), the soft classification target. It is 0 for background cells."""


class OneStageDetector(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self._yaw_sigma = config.train_config.yaw_sigma
        self._coarse_level_count = config.train_config.coarse_level_count
        self.backbone = Backbone(config.train_config, FEATURE_STRIDES)
        self.lateral_convs = nn.ModuleList(_build_conv_block(channels, 1) for channels in self.backbone.out_channels)
        self.fusion_convs = nn.ModuleList(_build_conv_block(HEAD_CHANNELS, 3) for _ in FEATURE_STRIDES)
        self.class_tower = _build_conv_block(HEAD_CHANNELS, 3)
        self.box_tower = _build_conv_block(HEAD_CHANNELS, 3)
        self.classifier = nn.Linear(HEAD_CHANNELS, len(config.categories))
        self.box_regressor = nn.Linear(HEAD_CHANNELS, 4)
        self.yaw_head = nn.Linear(HEAD_CHANNELS, YAW_BIN_COUNT) if config.has_yaw else None
        for layer, bias in ((self.classifier, math.log(PRIOR_PROBABILITY)), (self.box_regressor, 0)):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.constant_(layer.bias, bias)

    def forward(self, images: Tensor, targets: list[Target]) -> dict[str, Tensor]:
        """Compute the losses for (B, H, W, 3) images."""
        predictions = self._predict_dense(images)
        with torch.autocast(images.device.type, enabled=False):
            gt_boxes = _pad_and_stack([target["boxes"] for target in targets])
            gt_labels = _pad_and_stack([target["labels"] for target in targets])
            assignment = _assign_targets(predictions, gt_boxes, gt_labels)
            matched_indices, target_scores = assignment
            normalizer = target_scores.sum().clamp(min=1)

            class_losses = _compute_quality_focal_loss(predictions, assignment, gt_labels, targets)
            matched_boxes = gt_boxes.gather(1, matched_indices[..., None].expand_as(predictions.boxes))
            box_losses = generalized_box_iou_loss(predictions.boxes, matched_boxes) * target_scores
            losses = {"class": class_losses.sum() / normalizer, "box": BOX_LOSS_WEIGHT * box_losses.sum() / normalizer}
            if self.yaw_head is not None:
                is_positive = target_scores > 0
                gt_yaws = _pad_and_stack([target["yaws"] for target in targets])
                yaw_logits = self.yaw_head(predictions.box_features[is_positive])
                matched_yaws = gt_yaws.gather(1, matched_indices)[is_positive]
                losses["pose"] = YAW_LOSS_WEIGHT * compute_yaw_loss(yaw_logits, matched_yaws, self._yaw_sigma)
            return losses

    def predict(self, image: Tensor) -> dict[str, Tensor]:
        """Detect objects in one (H, W, 3) image. Return `boxes`, zero-based `labels`, `scores` and optional `yaws`.

        Without any object there is one row with the score 0, because OpenCV and OpenVINO fail on empty tensors.
        """
        predictions = self._predict_pyramid(image[None])
        scores, labels = predictions.logits[0].sigmoid().max(1)
        # The padding keeps top-k valid for images with fewer cells than PRE_NMS_TOP_K, also in an ONNX graph.
        scores, cell_indices = torch.cat([scores, -scores.new_ones(PRE_NMS_TOP_K)]).topk(PRE_NMS_TOP_K)
        candidate_count = 1 + (scores[1:] > MIN_SCORE).sum()
        scores, cell_indices = scores[:candidate_count], cell_indices[:candidate_count]
        boxes, labels = predictions.boxes[0][cell_indices], labels[cell_indices]
        positive_scores = scores.clamp(min=MIN_SCORE)
        # Offsets separate the classes. `batched_nms` would export an If node, whose first result in OpenVINO is wrong.
        class_offsets = labels[:, None] * (boxes.max() - boxes.min() + 1)
        keep = nms(boxes + class_offsets, positive_scores, NMS_IOU_THRESHOLD)[:MAX_DETECTIONS]

        # Box voting: average each kept box with the candidates of its class that overlap it.
        is_overlapping = _compute_pairwise_iou(boxes[keep], boxes) > BOX_VOTING_IOU_THRESHOLD
        vote_weights = is_overlapping * (labels[keep, None] == labels) * positive_scores.square()
        voted_boxes = vote_weights @ boxes / vote_weights.sum(1, keepdim=True)

        outputs = {"boxes": voted_boxes, "labels": labels[keep], "scores": (scores * (scores > MIN_SCORE))[keep]}
        if self.yaw_head is not None:
            yaw_logits = self.yaw_head(predictions.box_features[0][cell_indices[keep]])
            outputs["yaws"] = decode_yaws(yaw_logits.softmax(1))
        return outputs

    def predict_cells(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (B, L, 4) boxes and (B, L, C) class probabilities of (B, H, W, 3) images, before NMS."""
        predictions = self._predict_pyramid(images)
        return predictions.boxes, predictions.logits.sigmoid()

    def _predict_pyramid(self, images: Tensor) -> DensePredictions:
        """Concatenate the cells of all pyramid levels, in pixels of `images`."""
        levels = [self._predict_dense(images)]
        for level in range(1, self._coarse_level_count + 1):
            images = functional.avg_pool2d(pad_to_max_stride(images).permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
            logits, boxes, box_features, cell_centres = self._predict_dense(images)
            sizes = (boxes[..., 2:] - boxes[..., :2]).max(2, keepdim=True).values
            logits = logits - SUPPRESSED_LOGIT_OFFSET * (sizes < MIN_COARSE_SIZE_PX)
            levels.append(DensePredictions(logits, boxes * 2**level, box_features, cell_centres * 2**level))
        if len(levels) == 1:
            return levels[0]
        return DensePredictions(*(torch.cat(tensors, -2) for tensors in zip(*levels, strict=True)))

    def _extract_features(self, images: Tensor) -> Tensor:
        """Fuse the backbone's feature maps top-down into one map at OUTPUT_STRIDE."""
        levels = list(zip(self.backbone(pad_to_max_stride(images)), self.lateral_convs, self.fusion_convs, strict=True))
        fused = None
        for features, lateral_conv, fusion_conv in reversed(levels):
            lateral = lateral_conv(features)
            if fused is not None:
                lateral = lateral + functional.interpolate(fused, scale_factor=2.0)
            fused = fusion_conv(lateral)
        assert fused is not None
        return fused

    def _predict_dense(self, images: Tensor) -> DensePredictions:
        features = self._extract_features(images)
        class_features = self.class_tower(features).flatten(2).transpose(1, 2).float()
        box_features = self.box_tower(features).flatten(2).transpose(1, 2).float()

        rows, columns = (torch.arange(length, device=images.device) for length in features.shape[2:])
        grid_y, grid_x = torch.meshgrid(rows, columns, indexing="ij")
        cell_centres = OUTPUT_STRIDE * (torch.stack([grid_x, grid_y], 2).flatten(0, 1) + 0.5)

        with torch.autocast(images.device.type, enabled=False):  # 16-bit floats are too coarse for coordinates
            offsets, log_scales = self.box_regressor(box_features).split(2, 2)
            half_sizes = BASE_BOX_SIZE_PX / 2 * log_scales.clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE).exp()
            box_centres = cell_centres + offsets * (half_sizes.detach() / 2 + OUTPUT_STRIDE / 2)
            logits = self.classifier(class_features)
            boxes = torch.cat([box_centres - half_sizes, box_centres + half_sizes], 2)
        return DensePredictions(logits, boxes, box_features, cell_centres)


def _build_conv_block(in_channels: int, kernel_size: int) -> nn.Module:
    convolution = nn.Conv2d(in_channels, HEAD_CHANNELS, kernel_size, padding=kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(HEAD_CHANNELS), nn.ReLU())


def _compute_pairwise_iou(row_boxes: Tensor, column_boxes: Tensor) -> Tensor:
    """Return the (N, M) overlaps. `box_iou` broadcasts over a last axis of 2, which is slow in ONNX Runtime."""
    x1, y1, x2, y2 = row_boxes[..., None].unbind(1)
    other_x1, other_y1, other_x2, other_y2 = column_boxes.unbind(1)
    widths = (torch.minimum(x2, other_x2) - torch.maximum(x1, other_x1)).relu()
    heights = (torch.minimum(y2, other_y2) - torch.maximum(y1, other_y1)).relu()
    intersections = widths * heights
    return intersections / (box_area(row_boxes)[:, None] + box_area(column_boxes) - intersections)


def _pad_and_stack(tensors: list[Tensor]) -> Tensor:
    """Stack tensors of shape (N_i, ...) into (B, max N_i + 1, ...), so that each has at least one row of zeros."""
    longest = tensors[0].new_zeros(max(map(len, tensors)) + 1, *tensors[0].shape[1:])
    return pad_sequence([*tensors, longest], batch_first=True)[:-1]


def _assign_targets(predictions: DensePredictions, gt_boxes: Tensor, gt_labels: Tensor) -> Assignment:
    """Task-aligned assignment: match each object to the cells near its centre that predict it best.

    Args:
        predictions: No gradient flows through the assignment.
        gt_boxes: (B, G, 4).
        gt_labels: (B, G), starting at 1. Padding has label 0.
    """
    gt_centres = (gt_boxes[..., :2] + gt_boxes[..., 2:]) / 2
    gt_sizes = gt_boxes[..., 2:] - gt_boxes[..., :2]
    radii = (gt_sizes / 2).clamp(min=MIN_CENTRE_RADIUS_PX)
    centre_distances = (predictions.cell_centres - gt_centres[:, :, None]).abs() / radii[:, :, None]  # (B, G, L, 2)
    ious = box_iou(gt_boxes, predictions.boxes.detach()) * (centre_distances < 1).all(3) * (gt_labels > 0)[..., None]

    class_indices = (gt_labels - 1).clamp(min=0)[..., None].expand_as(ious)
    scores = predictions.logits.detach().sigmoid().transpose(1, 2).gather(1, class_indices)
    alignment = scores.sqrt() * ious**4 * (-centre_distances.square().sum(3)).exp()
    alignment = alignment / alignment.amax(2, keepdim=True).clamp(min=1e-30)
    top_k = min(MAX_CELLS_PER_OBJECT, len(predictions.cell_centres))
    alignment = alignment * (alignment >= alignment.topk(top_k, 2).values[..., -1:])

    matched_indices = (ious * (alignment > 0)).argmax(1, keepdim=True)
    target_scores = alignment.sqrt() * ious.amax(2, keepdim=True)
    return Assignment(matched_indices[:, 0], target_scores.gather(1, matched_indices)[:, 0])


def _compute_quality_focal_loss(
    predictions: DensePredictions, assignment: Assignment, gt_labels: Tensor, targets: list[Target]
) -> Tensor:
    """Compute the (B, L, C) classification losses. The target is IoU-aware, so that accurate boxes rank first.

    Background cells have no loss inside ignore regions, nor for the classes that their dataset does not annotate.
    """
    logits = predictions.logits
    class_indices = (gt_labels.gather(1, assignment.matched_indices) - 1).clamp(min=0)
    soft_labels = functional.one_hot(class_indices, logits.shape[2]) * assignment.target_scores[..., None]

    ignore_boxes = _pad_and_stack([target["ignore_boxes"] for target in targets])[:, :, None]
    centres = predictions.cell_centres
    is_ignored = ((centres > ignore_boxes[..., :2]) & (centres < ignore_boxes[..., 2:])).all(3).any(1)
    is_unlabelled = torch.stack([target["unlabelled_classes"][1:] for target in targets])[:, None]
    is_valid = (assignment.target_scores > 0)[..., None] | ~(is_unlabelled | is_ignored[..., None])

    cross_entropy = functional.binary_cross_entropy_with_logits(logits, soft_labels, reduction="none")
    return cross_entropy * (logits.sigmoid() - soft_labels).square() * is_valid
