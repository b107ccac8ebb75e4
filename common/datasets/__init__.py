"""Readers that convert datasets and detection results of several formats to one set of record types."""
