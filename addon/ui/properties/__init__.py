"""Blender properties. Those of `scene.sitesynth` read and write the scene's document and store no settings."""
