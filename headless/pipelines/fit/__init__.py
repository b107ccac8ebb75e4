"""Training of a detector for a fixed camera from its unlabelled footage."""
