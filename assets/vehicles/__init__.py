"""Procedural road vehicles: cars, vans, lorries, buses, motorcycles and bicycles."""
