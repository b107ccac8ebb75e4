"""Metrics of detections, poses and semantic maps against a dataset. This package does not import torch."""
