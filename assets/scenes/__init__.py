"""The built-in scene files."""
