"""Counts, dwell times and occupancy from tracks, and their CSV files, report and video."""
