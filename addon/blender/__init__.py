"""Code that uses bpy without a user interface: the Cycles ray tracer, file importers and viewport objects."""
