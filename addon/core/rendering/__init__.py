"""Rendering of a frame specification to an image and its labels, through a ray tracer protocol."""
