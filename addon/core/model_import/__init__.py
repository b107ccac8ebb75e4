"""Conversion of users' 3D model files to library models: orientation, scale, category and material classes."""
