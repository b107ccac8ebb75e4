"""The schema of the scene file, and its loader."""
