"""Multi-object tracking on the ground plane of a fixed camera, and measurements from the tracks. Imports no torch."""
