"""Procedural people: a skinned parametric body with clothing, hair, accessories and poses."""
