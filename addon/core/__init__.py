"""The Blender-independent core: scene configuration, frame sampling, compositing, labelling and dataset output."""
