"""Lifting of 2D detections to 3D models that stand on the ground of a scene."""
