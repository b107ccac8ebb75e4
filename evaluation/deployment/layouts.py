"""The YOLO and DeepStream layouts. Both take a float (1, 3, H, W) RGB image in [0, 1], and leave NMS to the consumer.

For N cells and C categories, in input pixels:
- "yolo" gives (1, 4 + C, N): centre x, centre y, width, height, and the class probabilities.
- "deepstream" gives (1, N, 6): x1, y1, x2, y2, the score and the class index.
"""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from ...common.categories import list_exported_names
from ...common.errors import SitesynthError
from ...common.images import ImageSize
from ..models.backbone import MAX_STRIDE
from ..models.checkpoint import ModelCheckpoint
from ..models.metadata import LAYOUT_KEY, DenseLayout, encode_metadata
from ..models.one_stage import OneStageDetector
from ..models.onnx_export import check_output_path, trace_module, write_graph

TENSOR_NAMES = {"yolo": ("images", "output0"), "deepstream": ("input", "output")}
"""The (input, output) names that the exporters of Ultralytics and DeepStream-Yolo use."""


class _LayoutWrapper(nn.Module):
    def __init__(self, network: OneStageDetector, layout: DenseLayout) -> None:
        super().__init__()
        self.network = network
        self.layout = layout

    def forward(self, images: Tensor) -> Tensor:
        corners, probabilities = self.network.predict_cells((255 * images).permute(0, 2, 3, 1))
        if self.layout == "deepstream":
            scores, labels = probabilities.max(2, keepdim=True)
            return torch.cat([corners, scores, labels.float()], 2)
        top_lefts, bottom_rights = corners.split(2, 2)
        return torch.cat([(top_lefts + bottom_rights) / 2, bottom_rights - top_lefts, probabilities], 2).transpose(1, 2)


class DenseExporter:
    """Writes a one-stage detector in the layouts of other tools.

    Raises:
        SitesynthError: If the checkpoint has another model.
    """

    def __init__(self, checkpoint: ModelCheckpoint) -> None:
        network = checkpoint.load_network()
        if not isinstance(network, OneStageDetector):
            model_name = checkpoint.model_config.train_config.model
            raise SitesynthError(
                f"the YOLO and DeepStream layouts need a one-stage model, got {model_name}; "
                "train with --model one-stage, or use: python -m sitesynth.evaluation.export"
            )
        self._network = network
        self._checkpoint = checkpoint

    def write_model(
        self, layout: DenseLayout, input_size: ImageSize, path: Path, extra_metadata: Mapping[str, str] | None = None
    ) -> None:
        """Write a graph for inputs of `input_size` (width, height). Only a file in the same layout is replaced."""
        check_output_path(path, layout)
        width, height = input_size
        input_name, output_name = TENSOR_NAMES[layout]
        example_input = torch.zeros(1, 3, height, width)
        model = trace_module(_LayoutWrapper(self._network, layout), example_input, input_name, [output_name])

        config = self._checkpoint.model_config
        metadata = encode_metadata(config, self._checkpoint.deployment) | {LAYOUT_KEY: layout, **(extra_metadata or {})}
        if layout == "yolo":
            metadata |= {
                "task": "detect",
                # Ultralytics rounds `imgsz` up to a multiple of `stride`, whereas the graph pads its own input.
                "stride": str(math.gcd(width, height, MAX_STRIDE)),
                "batch": "1",
                "channels": "3",
                "imgsz": repr([height, width]),
                "names": repr(dict(enumerate(list_exported_names(config.categories)))),
            }
        write_graph(_fold_constants(model), metadata, path)


def _fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Precompute the padding and the cell grid. Compilers for GPUs and NPUs reject much of the shape arithmetic."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # standard operators only
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory) / "folded.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        folded_model = onnx.load(options.optimized_model_filepath)
    del folded_model.opset_import[:]  # ONNX Runtime lists every domain that it knows
    folded_model.opset_import.extend(model.opset_import)
    return folded_model
