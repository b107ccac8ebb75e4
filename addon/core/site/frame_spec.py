"""The specification of one frame: plain data that determines its rendering completely.

Positions are world coordinates in metres with +Z up, angles are in degrees, and colours are linear RGB.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from ....assets.library import ModelKey, PosedModel
from ....assets.model import Model
from ....assets.walk_pose import WalkPose
from ....common.arrays import Array, Points3D, Vector
from ..config.light import LampConfig
from ..geometry.camera import Camera, rotation_from_euler_zyx
from ..geometry.polygons import UNIT_BOX_CORNERS

SUN_DISTANCE_M = 1e5
"""Far enough for the sun to be treated like any other positioned light."""
_LAMP_GROUND_FACTOR = 0.5


def to_vector(values: Array) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])


@dataclass(frozen=True)
class TextureSpec:
    index: int
    """The index in the texture bank."""
    size: float
    """The repeat period, in metres."""
    angle: float
    hue: float


@dataclass(frozen=True)
class MaterialSpec:
    primary_colour: Vector = (0.5, 0.5, 0.5)
    secondary_colour: Vector = (0.1, 0.1, 0.1)
    texture: TextureSpec | None = None
    metallic: float = 0.0
    """Applies to vehicle paint."""


@dataclass(frozen=True)
class GroundContact:
    """How an instance stands on the terrain. The defaults are those of the plane z = 0."""

    height: float = 0.0
    """Of the terrain under the instance's origin. It is included in the z of its position."""
    pitch: float = 0.0
    """Positive raises the front."""
    roll: float = 0.0
    """Positive raises the left side. The roll is applied first, then the pitch, and then the yaw."""
    foot_slope: tuple[float, float] = (0.0, 0.0)
    """For a person, who stays upright: the rise of the ground per unit of x and of y, in model space."""


@dataclass(frozen=True)
class Instance:
    """A model with a pose, a scale and a material."""

    id: int
    """The value in the instance mask, from 1 to 65535."""
    model: str
    category: str | None
    """None for an unlabelled object."""
    position: Vector
    yaw: float = 0.0
    scale: Vector = (1.0, 1.0, 1.0)
    material: MaterialSpec = MaterialSpec()
    lamp_intensities: tuple[float, float] = (0.0, 0.0)
    """The emission of the (head, tail) lamps, where 1 is display white."""
    velocity: Vector | None = None
    """In m/s. None in a still frame."""
    pose: WalkPose | None = None
    """Replaces the model's own pose, for a person in a clip."""
    contact: GroundContact = GroundContact()

    @property
    def model_key(self) -> ModelKey:
        """The key of the instance's mesh in the library."""
        if self.pose is None and not any(self.contact.foot_slope):
            return self.model
        return PosedModel(self.model, self.pose, self.contact.foot_slope)

    @property
    def base_height(self) -> float:
        """The height of the origin above the terrain."""
        return self.position[2] - self.contact.height

    @property
    def euler_angles_rad(self) -> Vector:
        """The rotations about the world's x, y and z axes, which are applied in that order."""
        return to_vector(np.radians([self.contact.roll, 0.0 - self.contact.pitch, self.yaw]))

    @property
    def matrix(self) -> Array:
        """The (3, 3) rotation and scale from model axes to world axes."""
        if self.contact.pitch or self.contact.roll:
            return rotation_from_euler_zyx(*self.euler_angles_rad[::-1]) * self.scale
        cos, sin = np.cos(np.radians(self.yaw)), np.sin(np.radians(self.yaw))
        return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * self.scale

    def with_contact(self, contact: GroundContact) -> "Instance":
        """Return the instance at the same `base_height` above another ground."""
        x, y, _ = self.position
        return replace(self, position=(x, y, self.base_height + contact.height), contact=contact)

    def to_world(self, points: Points3D) -> Points3D:
        return points @ self.matrix.T + self.position

    def get_box_corners(self, model: Model) -> Points3D:
        """Return the (8, 3) world corners of the 3D box: rear before front, right before left, bottom before top."""
        return self.to_world(UNIT_BOX_CORNERS * model.size + (0, 0, model.base_height))


@dataclass(frozen=True)
class Light:
    position: Vector
    colour: Vector
    """The value of a white surface that faces the light: anywhere for a sun, and on the ground below it for a lamp."""
    angular_diameter: float = 1.0
    """As seen from that surface."""
    is_sun: bool = True
    casts_shadow: bool = True


@dataclass(frozen=True)
class Lighting:
    sky: Vector
    lights: tuple[Light, ...] = ()
    skyline_index: int = 0
    """The procedural environment map that paint and glass reflect."""
    environment_rotation: float = 0.0
    """The rotation of the environment map about +Z."""
    hdri_index: int | None = None
    """The user HDRI that replaces the procedural environment map, if any."""
    black_level: Vector = (0.0, 0.0, 0.0)
    """Added to every object, so that its black is no darker than the background's."""
    night_factor: float = 0.0
    """From 0 by day to 1 when the scene's illumination is so low that all vehicles have their lamps on."""
    lamps: tuple[LampConfig, ...] = ()
    """The scene's own lamps. Their light is local, so `white_level` excludes them."""
    panorama_gain: Vector | None = None
    """The factor on the scene's own panorama, if that replaces the uniform sky and the procedural environment map."""
    has_own_suns: bool = False
    """Whether `lights` come from the scene's own suns and panorama, so that randomization only perturbs them."""

    @property
    def white_level(self) -> Vector:
        """The approximate value of white ground."""
        contributions = [
            np.multiply(light.colour, light.position[2] / SUN_DISTANCE_M if light.is_sun else _LAMP_GROUND_FACTOR)
            for light in self.lights
        ]
        return to_vector(sum(contributions, np.array(self.sky, float)))


@dataclass(frozen=True)
class Weather:
    bloom: float = 1.0
    wetness: float = 0.0
    haze: float = 0.0


@dataclass(frozen=True)
class PostEffects:
    """Post-processing of the composited image. The defaults leave it unchanged."""

    contrast: float = 1.0
    brightness: float = 1.0
    blur: float = 0.0
    noise: float = 0.0
    jpeg_quality: int | None = None
    sharpen: float = 0.0
    highlight_rolloff: bool = False
    """Whether to compress the highlights of objects, as the camera has already done in the background."""
    is_monochrome: bool = False
    thermal_levels: tuple[float, float] | None = None
    """For a thermal camera, the range of the objects' grey levels."""


@dataclass(frozen=True)
class PlacementCount:
    """The numbers of requested and of placed objects of one kind. The field names are keys in the dataset's JSON."""

    kind: str
    asked: int
    placed: int

    def __str__(self) -> str:
        return f"{self.kind}: placed {self.placed} of {self.asked}"


@dataclass(frozen=True)
class Conflict:
    """A scripted conflict, with its time to collision at `time_s`. The field names are keys in the dataset's JSON."""

    vehicle_track_id: int
    crossing_track_id: int
    time_s: float
    ttc_s: float


@dataclass(frozen=True)
class ClipFrame:
    """The position of a frame in a clip. In a clip, the id of an instance is its track id."""

    clip_index: int
    frame_index: int
    """From 0 in each clip."""
    frame_rate: float
    noise_seed: int
    """Seeds the sensor noise in place of `FrameSpec.seed`, which all frames of the clip share."""
    conflicts: tuple[Conflict, ...] = ()

    @property
    def time_s(self) -> float:
        return self.frame_index / self.frame_rate


@dataclass(frozen=True)
class FrameSpec:
    camera: Camera
    instances: tuple[Instance, ...]
    lighting: Lighting
    effects: PostEffects = field(default_factory=PostEffects)
    background_index: int = 0
    """The index among the scene's backgrounds."""
    has_random_background: bool = False
    """Whether random textures replace the background."""
    seed: int = 0
    """Seeds the randomness of rendering: ray sampling, sensor noise and the random background."""
    placement_counts: tuple[PlacementCount, ...] = ()
    weather: Weather = Weather()
    clip_frame: ClipFrame | None = None
    """None for a still frame."""
