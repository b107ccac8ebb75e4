"""The add-on: `core` runs without Blender, `blender` adapts it to bpy, and `ui` holds what Blender registers."""
