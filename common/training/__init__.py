"""Training infrastructure. The only part of `common` that needs torch; it is not shipped in the Blender extension."""
