"""Dataset readers, instance masks and the sampling of training pairs. This package does not import torch."""
