"""Readers and writers of the driving datasets that objects can be inserted into."""
