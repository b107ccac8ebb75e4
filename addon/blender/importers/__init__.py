"""Readers that convert files to arrays with Blender. They replace the open file, so only workers may call them."""
