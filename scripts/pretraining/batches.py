"""Training batches from the frames of render.py, cropped, composited and augmented on the training device."""

import math
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.transforms.v2.functional import gaussian_blur

from sitesynth.common.arrays import RgbImage
from sitesynth.common.categories import CATEGORY_IDS
from sitesynth.common.files import read_json
from sitesynth.common.images import read_image, read_label_image
from sitesynth.evaluation.models.targets import Target
from sitesynth.evaluation.preprocessing import PADDING_VALUE

CROP_SIZE_PX = 192
RENDERED_BACKGROUND_LEVEL = 128
BACKGROUND_COUNT = 2000
SCALE_RANGE = (0.55, 1.7)
ASPECT_RANGE = (0.85, 1.3)
MIN_VISIBLE_FRACTION = 0.4
MIN_YAW_SIZE_PX = 28
"""The yaw of a smaller object is mostly noise."""
THERMAL_PROBABILITY = 0.08
GREYSCALE_PROBABILITY = 0.15
OCCLUDER_PROBABILITY = 0.4
MAX_INSTANCE_COUNT = 256


def draw_background(rng: np.random.Generator) -> RgbImage:
    """Draw overlapping polygons, discs and stripes with power-law sizes, which have the statistics of a photograph."""
    side = CROP_SIZE_PX
    image = np.full((side, side, 3), rng.uniform(70, 190), np.uint8)
    saturation, min_radius = rng.uniform(0, 35), rng.uniform(1.5, 12)
    for radius in np.sort(min_radius / np.sqrt(rng.uniform(0.002, 1, int(rng.uniform(1.5, 22) ** 2))))[::-1]:
        colour = (rng.normal(125, 55) + rng.normal(0, saturation, 3)).clip(0, 255).tolist()
        x, y = rng.integers(side, size=2).tolist()
        angle, shape_selector = rng.choice([0, rng.uniform(0, 180)]), rng.random()
        if shape_selector < 0.3:
            cv2.ellipse(image, ((x, y), (2 * radius, rng.uniform(0.6, 2) * radius), angle), colour, -1, cv2.LINE_AA)
            continue
        size = (2 * radius, 2 * radius * np.exp(rng.normal(0, 1)))
        corners = cv2.boxPoints(((x, y), size, angle)) + rng.normal(0, 0.15 * radius, (4, 2))
        offset = rng.normal(0, 3 * radius, 2)
        for repeat_index in range(rng.integers(2, 7) if shape_selector > 0.9 else 1):
            cv2.fillPoly(image, [(corners + repeat_index * offset).astype(np.int32)], colour, cv2.LINE_AA)
    noise = sum(
        cv2.resize(rng.normal(0, rng.exponential(6), (cell_count, cell_count)), (side, side))
        for cell_count in (4, 12, 36, 100)
    )
    return (image + np.expand_dims(noise, 2)).clip(0, 255).astype(np.uint8)


class BatchSampler:
    """Holds all frames on `device`, and samples augmented crops from them with torch's global generator."""

    def __init__(self, directory: Path, device: torch.device) -> None:
        label_paths = [path for path in sorted(directory.glob("*.json")) if read_json(path)]
        images = np.stack([read_image(path.with_suffix(".jpg")) for path in label_paths])
        id_maps = np.stack([read_label_image(path.with_suffix(".png")) for path in label_paths])
        backgrounds = np.stack([draw_background(np.random.default_rng(index)) for index in range(BACKGROUND_COUNT)])
        labels = [
            torch.tensor([[*row["bbox"], row["category_id"], row["iscrowd"], row["yaw_view"]] for row in rows])
            for rows in map(read_json, label_paths)
        ]
        self._device = device
        self._images = torch.from_numpy(images).to(device).permute(0, 3, 1, 2)
        self._id_maps = torch.from_numpy(id_maps).to(device)[:, None]
        self._backgrounds = torch.from_numpy(backgrounds).to(device).permute(0, 3, 1, 2).contiguous()
        self._labels = pad_sequence(labels, batch_first=True).to(device)

    def sample_batch(self, batch_size: int) -> tuple[Tensor, list[Target]]:
        """Return (B, H, W, 3) images in [0, 255], and their targets."""
        frame_indices = torch.randint(len(self._images), (batch_size,), device=self._device)
        labels = self._labels[frame_indices]
        anchor_indices = torch.multinomial((labels[..., 4] > 0).float(), 1)[:, 0]
        anchors = labels[torch.arange(batch_size), anchor_indices]

        # A crop pixel is `scales * (frame pixel - centres) + CROP_SIZE_PX / 2`. A negative x scale is a flip.
        scales = self._sample_log_uniform(SCALE_RANGE, batch_size, 1).repeat(1, 2)
        scales[:, 1] *= self._sample_log_uniform(ASPECT_RANGE, batch_size)
        frame_size = labels.new_tensor(self._images.shape[:1:-1])
        half_extents = CROP_SIZE_PX / 2 / scales
        centres = anchors[:, :2] + anchors[:, 2:4] / 2 + (2 * torch.rand_like(scales) - 1) * 0.8 * half_extents
        centres = centres.clamp(min=0.9 * half_extents).clamp(max=frame_size - 0.9 * half_extents)
        scales[:, 0] *= torch.where(self._sample_uniform(0, 1, batch_size) < 0.5, -1, 1)

        affine = torch.cat([torch.diag_embed(CROP_SIZE_PX / scales / frame_size), 2 * centres[..., None]], 2)
        affine[..., 2] = affine[..., 2] / frame_size - 1
        grid = functional.affine_grid(affine, [batch_size, 1, CROP_SIZE_PX, CROP_SIZE_PX], align_corners=False)
        images = self._apply_camera_effects(self._composite_crops(frame_indices, grid))
        is_outside = (grid.abs() > 1).any(3, keepdim=True)
        return images.permute(0, 2, 3, 1).masked_fill(is_outside, PADDING_VALUE), _build_targets(
            labels, scales, centres
        )

    def _composite_crops(self, frame_indices: Tensor, grid: Tensor) -> Tensor:
        """Recolour each object, replace the background but keep its shadows, and add poles in front."""
        count = len(frame_indices)
        crops = functional.grid_sample(self._images[frame_indices].float(), grid, "bilinear", "border", False)
        id_maps = functional.grid_sample(self._id_maps[frame_indices].float(), grid, "nearest", "border", False).long()
        gains = self._sample_log_uniform((0.55, 1.35), count, 1, MAX_INSTANCE_COUNT)
        gains = gains * self._sample_log_uniform((0.9, 1.1), count, 3, MAX_INSTANCE_COUNT)
        pixel_gains = gains.gather(2, id_maps.flatten(2).expand(-1, 3, -1)).view_as(crops)

        backgrounds = self._sample_backgrounds(count)
        means = backgrounds.mean((2, 3), keepdim=True)
        backgrounds = means + (backgrounds - means) * self._sample_uniform(0.1, 1.4, count, 1, 1, 1).clamp(max=1.1)
        backgrounds = backgrounds * self._sample_log_uniform((0.45, 1.6), count, 1, 1, 1)
        is_thermal = self._sample_events(THERMAL_PROBABILITY, count)
        objects = torch.where(is_thermal, 0.25 * crops + 170, crops) * pixel_gains
        shadows = (crops / RENDERED_BACKGROUND_LEVEL) ** self._sample_uniform(0.5, 1.8, count, 1, 1, 1)
        images = torch.where(id_maps > 0, objects, backgrounds * torch.where(is_thermal, 0.4, shadows))

        coordinates = torch.linspace(-1, 1, images.shape[3], device=self._device)
        angles = self._sample_uniform(0, math.pi, count, 1, 1, 1) * self._sample_events(0.5, count)
        distances = coordinates * angles.cos() + coordinates[:, None] * angles.sin()
        distances = (distances - self._sample_uniform(-0.7, 0.7, count, 1, 1, 1)).abs()
        half_widths = self._sample_uniform(0.005, 0.04, count, 1, 1, 1)
        is_occluded = (distances < half_widths) & self._sample_events(OCCLUDER_PROBABILITY, count)
        images = torch.where(is_occluded, self._sample_backgrounds(count), images)
        is_grey = is_thermal | self._sample_events(GREYSCALE_PROBABILITY, count)
        images = torch.where(is_grey, images.mean(1, keepdim=True), images)
        return images.clamp(0, 255)

    def _apply_camera_effects(self, images: Tensor) -> Tensor:
        """Randomize the saturation, white balance, tone curve, haze, sharpness and noise of (B, 3, H, W) images."""
        count = len(images)
        grey = images.mean(1, keepdim=True)
        images = grey + (images - grey) * self._sample_log_uniform((0.4, 1.3), count, 1, 1, 1)
        images = images * self._sample_log_uniform((0.8, 1.25), count, 3, 1, 1) ** torch.rand_like(grey[:, :, :1, :1])
        images = 255 * (images.clamp(0, 255) / 255) ** self._sample_log_uniform((0.6, 1.6), count, 1, 1, 1)
        images = images * self._sample_log_uniform((0.55, 1.4), count, 1, 1, 1)
        images = images.lerp(images.mean((2, 3), keepdim=True), 0.5 * self._sample_uniform(0, 1, count, 1, 1, 1) ** 3)
        for sigma, weight_range in ((2.0, (-0.3, 0.4)), (1.0, (-0.6, 1))):  # a negative weight sharpens
            blurred = gaussian_blur(images, [9, 9], [sigma, sigma])
            images = images.lerp(blurred, self._sample_uniform(*weight_range, count, 1, 1, 1))
        return (images + torch.randn_like(grey) * self._sample_uniform(0, 2.5, count, 1, 1, 1) ** 2).clamp(0, 255)

    def _sample_backgrounds(self, count: int) -> Tensor:
        return self._backgrounds[torch.randint(BACKGROUND_COUNT, (count,), device=self._device)].float()

    def _sample_events(self, probability: float, count: int) -> Tensor:
        return self._sample_uniform(0, 1, count, 1, 1, 1) < probability

    def _sample_uniform(self, lower: float, upper: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=self._device).uniform_(lower, upper)

    def _sample_log_uniform(self, bounds: tuple[float, float], *shape: int) -> Tensor:
        return self._sample_uniform(math.log(bounds[0]), math.log(bounds[1]), *shape).exp()


def _build_targets(labels: Tensor, scales: Tensor, centres: Tensor) -> list[Target]:
    """Transform (B, G, 7) labels to the crops. A row that is not an object there gets label 0, which is padding."""
    corners = labels[..., :4].unflatten(2, (2, 2)).cumsum(2)
    corners = (scales[:, None, None] * (corners - centres[:, None, None]) + CROP_SIZE_PX / 2).sort(2).values
    clipped_corners = corners.clamp(0, CROP_SIZE_PX)
    visible_fractions = clipped_corners.diff(dim=2).prod(3) / corners.diff(dim=2).prod(3).clamp(min=1e-6)
    is_object = (visible_fractions[..., 0] >= MIN_VISIBLE_FRACTION) & (labels[..., 5] == 0)
    boxes = clipped_corners.flatten(2)
    yaws = (labels[..., 6] * scales[:, :1].sign()) % 360
    yaws[clipped_corners.diff(dim=2).prod(3)[..., 0] < MIN_YAW_SIZE_PX**2] = torch.nan
    unlabelled_classes = torch.zeros(len(CATEGORY_IDS) + 1, dtype=torch.bool, device=labels.device)
    rows = zip(
        boxes * is_object[..., None],
        (labels[..., 4] * is_object).long(),
        yaws,
        boxes * ~is_object[..., None],
        strict=True,
    )
    return [
        Target(boxes=boxes, labels=classes, yaws=yaws, ignore_boxes=ignore_boxes, unlabelled_classes=unlabelled_classes)
        for boxes, classes, yaws, ignore_boxes in rows
    ]
