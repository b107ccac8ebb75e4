"""Materials shared by all vehicles."""

from ..model import Material

PAINT = Material("paint", roughness=0.36, paint_slot="main", finish="coat")
SHADED_PAINT = Material("pressing", roughness=0.36, paint_slot="main", paint_brightness=0.7, finish="coat")
SEAM = Material("seam", roughness=0.8, paint_slot="main", paint_brightness=0.3)
SECONDARY_PAINT = Material("second paint", roughness=0.5, paint_slot="second")
GLASS = Material("glass", alpha=0.68, finish="window")
DARK_GLASS = Material("dark glass", alpha=0.88, finish="window")
BLACK_GLOSS = Material("black gloss", (0.006, 0.006, 0.007), roughness=0.4, finish="coat")
TRIM = Material("trim", (0.032, 0.032, 0.034), roughness=0.6)
TYRE = Material("tyre", (0.024, 0.024, 0.024), roughness=0.8)
UNLIT_BLACK = Material("void", (0.004, 0.004, 0.004), finish="cabin")
"""For gaps, wheel wells and undersides, which need no lighting."""
ALLOY = Material("alloy", (0.46, 0.47, 0.49), roughness=0.45, metallic=0.3)
STEEL = Material("steel", (0.11, 0.11, 0.12), roughness=0.45)
CHROME = Material("chrome", (0.62, 0.63, 0.66), roughness=0.35, metallic=0.4, finish="coat")
LAMP_HOUSING = Material("lamp housing", (0.12, 0.13, 0.145), roughness=0.3, finish="coat")
HEAD_LAMP = Material("head lamp", (0.66, 0.69, 0.72), roughness=0.3, finish="coat", lamp="head")
TAIL_LAMP = Material("tail lamp", (0.22, 0.004, 0.007), roughness=0.3, finish="coat", lamp="tail")
REFLECTOR = Material("reflector", (0.25, 0.006, 0.008), roughness=0.3)
AMBER = Material("indicator", (0.7, 0.22, 0.01), roughness=0.3)
WHITE = Material("white", (0.72, 0.72, 0.7))
YELLOW = Material("yellow", (0.72, 0.52, 0.03))
DASHBOARD = Material("dashboard", (0.06, 0.06, 0.065), finish="cabin")
SEAT = Material("seat", (0.16, 0.155, 0.15), finish="cabin")
OCCUPANT_SKIN = Material("occupant", (0.55, 0.36, 0.26), finish="cabin")
