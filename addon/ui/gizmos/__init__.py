"""Gizmos in the 3D viewport."""
