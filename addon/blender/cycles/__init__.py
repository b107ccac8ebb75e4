"""The `RayTracer` implementation on Cycles."""
