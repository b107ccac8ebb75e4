"""Default values that both a configuration and the command line's help need. Imports only the standard library."""

from pathlib import Path

DEFAULT_OUTPUT_ROOT = Path("out")
DEFAULT_CLIP_DURATION_S = 10.0
DEFAULT_FRAME_COUNT = 100
DEFAULT_SPLIT = "train"
DEFAULT_LIFT_MIN_SCORE = 0.5
DEFAULT_DETECTOR = "facebook/detr-resnet-50"
