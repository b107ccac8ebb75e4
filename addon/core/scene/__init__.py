"""The public entry point for calibrating a camera from scene-file keys."""
