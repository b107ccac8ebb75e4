"""Estimation of a scene file (camera, backgrounds, regions, lighting) from the footage of a fixed camera."""
