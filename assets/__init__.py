"""Procedural models, textures and skies, and the built-in scene files."""
