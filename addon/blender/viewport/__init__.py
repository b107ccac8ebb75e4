"""The add-on's data in a .blend file: the scene document, and the Blender objects that display or extend it.

Custom property keys, role values and datablock names in this package are stored in users' files and must not change.
"""

DOCUMENT_PROPERTY = "sitesynth_document"
"""The scene's custom property with the JSON of its document."""
DRIVING_FRAME_PROPERTY = "sitesynth_frame"
"""The custom property with the image path, on a scene that displays a real driving frame."""
