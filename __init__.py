"""sitesynth: synthetic training data with exact labels for a real camera view.

This directory is both the pip package and the Blender extension, so this module has no top-level imports.
The Python interface is `sitesynth.api`.
"""

__version__ = "0.6.0"


def register() -> None:
    """Register the user interface. Blender calls this when the extension is enabled."""
    from .addon import ui

    ui.register()


def unregister() -> None:
    """Unregister the user interface. Blender calls this when the extension is disabled."""
    from .addon import ui

    ui.unregister()
