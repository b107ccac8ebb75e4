"""Annotations and the dataset directory: writing, indexing, reading, merging and exporting."""
