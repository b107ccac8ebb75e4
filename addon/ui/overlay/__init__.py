"""The overlay that is drawn over the 3D viewport."""
