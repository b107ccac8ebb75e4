"""The labels of enum values and categories in the panel."""

_CHOICE_LABELS = {
    "cpu": "CPU",
    "gpu": "GPU",
    "jpg": "JPEG",
    "png": "PNG",
    "centre": "Center",
    "lorry": "Truck",
    "pavement": "Sidewalk",
    "towards": "Toward",
    "wheels": "Footprint",
}
"""The labels of enum values that are acronyms or British English. Blender's interface is in American English."""


def get_choice_label(choice: str) -> str:
    return _CHOICE_LABELS.get(choice, choice.title())
