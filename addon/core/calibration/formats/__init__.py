"""Parsers of third-party calibration file formats."""
