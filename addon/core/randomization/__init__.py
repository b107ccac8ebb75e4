"""Domain randomization: sampling the specification of each frame from a scene and a seed."""
