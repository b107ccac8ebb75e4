"""Every test in this directory runs with the add-on registered, in an empty .blend file."""

from support.panel import empty_blend_file, loaded_photo, project_directory, registered_addon

__all__ = ["empty_blend_file", "loaded_photo", "project_directory", "registered_addon"]
