"""The geometry of a scene: layout, regions, object placement, backgrounds and frame specifications."""
