"""Inference with trained, exported and pretrained models, and the `predict` and `score` commands."""
