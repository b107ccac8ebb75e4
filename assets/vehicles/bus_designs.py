"""The dimensions of the built-in buses, in metres."""

from dataclasses import dataclass, replace

from ..model import Material
from .coachwork import BodyShell
from .materials import BLACK_GLOSS, PAINT, WHITE


@dataclass(frozen=True)
class BusDesign:
    """The shell and the layout of one bus."""

    shell: BodyShell
    window_z_ranges: tuple[tuple[float, float], ...]
    """The bottom and the top of the side windows on each deck, starting with the lowest."""
    windscreen_top_z: float
    wheel_radius: float
    axle_fractions: tuple[float, ...]
    """The positions of the axles as fractions of the length, from the front."""
    door_fractions: tuple[float, ...]
    """The centres of the doors as fractions of the length, from the front."""
    is_coach: bool = False
    """Whether it has a single narrow door and no destination display."""
    pillar_material: Material = BLACK_GLOSS
    """`WHITE` also makes the upper body of a coach white."""

    @property
    def is_single_deck(self) -> bool:
        return len(self.window_z_ranges) == 1

    @property
    def sill_z(self) -> float:
        """The bottom of the side windows on the lowest deck."""
        return self.window_z_ranges[0][0]


_CITY_BUS = BusDesign(
    shell=BodyShell(
        length=11.8,
        width=2.52,
        bottom_z=0.3,
        belt_z=1.1,
        top_z=2.9,
        rake=0.16,
        tumblehome=0.05,
        corner_radius=0.24,
        front_curvature=0.14,
        rear_curvature=0.09,
    ),
    window_z_ranges=((1.25, 2.45),),
    windscreen_top_z=2.42,
    wheel_radius=0.48,
    axle_fractions=(0.225, 0.72),
    door_fractions=(0.095, 0.5),
)
_COACH = BusDesign(
    shell=BodyShell(
        length=12.2,
        width=2.52,
        bottom_z=0.34,
        belt_z=1.4,
        top_z=3.5,
        rake=0.42,
        tumblehome=0.07,
        corner_radius=0.3,
        front_curvature=0.2,
        rear_curvature=0.16,
    ),
    window_z_ranges=((2.0, 3.05),),
    windscreen_top_z=3.15,
    wheel_radius=0.52,
    axle_fractions=(0.22, 0.73),
    door_fractions=(0.1,),
    is_coach=True,
)
_MINIBUS = BusDesign(
    shell=BodyShell(
        length=6.95,
        width=2.05,
        bottom_z=0.38,
        belt_z=1.35,
        top_z=2.6,
        rake=0.5,
        tumblehome=0.12,
        corner_radius=0.32,
        front_curvature=0.16,
        rear_curvature=0.12,
    ),
    window_z_ranges=((1.45, 2.15),),
    windscreen_top_z=2.28,
    wheel_radius=0.38,
    axle_fractions=(0.17, 0.74),
    door_fractions=(0.36,),
    is_coach=True,
    pillar_material=WHITE,
)
BUS_DESIGNS = (
    _CITY_BUS,
    _COACH,
    _MINIBUS,
    replace(
        _CITY_BUS,
        shell=replace(_CITY_BUS.shell, length=10.8, top_z=4.35, rake=0.25, corner_radius=0.28),
        window_z_ranges=((1.25, 2.15), (3.05, 3.9)),
        windscreen_top_z=2.25,
        pillar_material=PAINT,
    ),
    replace(
        _CITY_BUS,
        shell=replace(_CITY_BUS.shell, length=9.4, width=2.4, rake=0.3, front_curvature=0.2),
        axle_fractions=(0.26, 0.76),
        door_fractions=(0.125, 0.55),
    ),
    replace(_COACH, shell=replace(_COACH.shell, length=13.4, top_z=3.65), axle_fractions=(0.2, 0.68, 0.79)),
)
