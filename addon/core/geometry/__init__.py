"""The camera model, lens distortion, and projection of polygons."""
