"""Insertion of synthetic people and cars into real driving frames."""
