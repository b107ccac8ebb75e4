"""The label and tooltip of each key that has a widget. Types, defaults and limits come from the config classes."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from ...core.editor.choice_labels import get_choice_label

UNIT_PRECISION = 5
"""For a number with a unit, Blender's `precision` counts significant digits: its default shows 21.6 m as "22 m"."""


class Tooltip(NamedTuple):
    """The presentation of a key.

    Attributes:
        unit: "length" for metres, which are shown in the scene's unit; "angle" for degrees; "time" for seconds.
        is_directory: Whether a path names a directory, instead of a file.
        initial_value: The value that an optional key gets when its checkbox is enabled.
        camera_default: "size", "focal", "height" or "image_circle", to take the initial value from the camera instead.
    """

    label: str
    description: str
    initial_value: Any = None
    camera_default: str = ""
    unit: Literal["", "length", "angle", "pixel", "time"] = ""
    is_directory: bool = False


def build_enum_items(choices: Iterable[str]) -> list[tuple[str, str, str]]:
    """Return the (identifier, label, description) items of an EnumProperty."""
    return [(choice, get_choice_label(choice), "") for choice in choices]


_STRUCTURE_TOOLTIPS = {
    "height": Tooltip("Height", "Set the height of the structure above its base", unit="length"),
    "base": Tooltip("Base", "Raise the underside above the ground, as for a bridge or a canopy", unit="length"),
}
_SEED_TOOLTIP = Tooltip("Seed", "Set the random seed. The same seed and settings always give the same frames")

TOOLTIPS: dict[str, dict[str, Tooltip]] = {
    "panel": {
        "seed": _SEED_TOOLTIP,
        "frames": Tooltip("Frames", "Set the number of labeled images to generate. Increase it to extend a dataset"),
        "out": Tooltip(
            "Output Directory",
            "Write the dataset to this new or empty directory, or resume the run in it",
            is_directory=True,
        ),
        "device": Tooltip("Device", "Select the device that Cycles renders on. Auto uses a GPU if one is available"),
        "workers": Tooltip(
            "Processes", "Render this many frames in parallel. If disabled, each CPU core renders one", initial_value=1
        ),
    },
    "backgrounds": {
        "count": Tooltip(
            "Clean Plates",
            "Compute this many median backgrounds, each from one segment of the footage, for varied lighting",
        ),
        "each": Tooltip("Use Each Image", "Use every image in the directory as a background, instead of their median"),
    },
    "remove": {
        "only": Tooltip(
            "File Filter", "Apply only to backgrounds whose file name matches a pattern, such as noon*.jpg"
        ),
        "source": Tooltip("Source Photo", "Take the area from another photo of the same view, in which it is empty"),
    },
    "camera": {
        "name": Tooltip(
            "Camera", "Select a camera by name, in a file with several. If empty, the format's default is used"
        ),
        "unit": Tooltip("Unit", "Select the length unit of the calibration file"),
        "up": Tooltip("Up Axis", "Select the up axis of the calibration file's world coordinates"),
        "unfold": Tooltip(
            "Unfold Distortion", "Extrapolate a distortion model that stops being monotonic before the image corners"
        ),
        "model": Tooltip("Lens", "Select the projection. Auto takes it from the file, the photo or the points"),
        "field_of_view": Tooltip(
            "Field of View",
            "Set the angle across the image circle of a fisheye. Without a focal length, it determines that",
            unit="angle",
            initial_value=180,
        ),
        "image_circle": Tooltip(
            "Image Circle",
            "Set the center and the radius of a fisheye's image circle. If disabled, it is detected in the photo",
            unit="pixel",
            camera_default="image_circle",
        ),
        "focal": Tooltip(
            "Focal Length",
            "Set the horizontal and vertical focal length. If disabled, it is estimated",
            unit="pixel",
            camera_default="focal",
        ),
        "height": Tooltip(
            "Height",
            "Set the height of the camera above the ground, which sets the scale",
            unit="length",
            camera_default="height",
        ),
        "position": Tooltip(
            "Location",
            "Set the location of the camera, with the ground at Z = 0",
            unit="length",
            initial_value=(0.0, 0.0, 6.0),
        ),
        "pan": Tooltip("Pan", "Turn the camera to the left of +Y by this angle", unit="angle"),
        "tilt": Tooltip("Tilt", "Point the camera this far below the horizon", unit="angle"),
        "roll": Tooltip(
            "Roll", "Rotate the camera about its optical axis. A positive angle lowers its right side", unit="angle"
        ),
    },
    "camera.rectangle": {
        "sides": Tooltip(
            "Sides", "Enter the real distances from corner 1 to corner 2, and from corner 2 to corner 3", unit="length"
        )
    },
    "camera.length": {
        "metres": Tooltip("Length", "Enter the real distance between the two points", unit="length"),
        "vertical": Tooltip("Vertical", "Measure vertically up from the ground, instead of along it"),
    },
    "layout.walls": _STRUCTURE_TOOLTIPS,
    "layout.boxes": _STRUCTURE_TOOLTIPS,
    "layout.occluders": {
        "width": Tooltip(
            "Width", "Treat the points as a line of this width, as for a pole", unit="pixel", initial_value=8.0
        ),
        "distance": Tooltip(
            "Distance",
            "Set the depth from the camera. If disabled, its lowest point is on the ground",
            unit="length",
            initial_value=10.0,
        ),
    },
    "regions": {
        "categories": Tooltip(
            "Categories", "Select the categories that can be placed in the region. Shift-click to select several"
        ),
        "density": Tooltip("Density", "Set the number of objects per square meter, relative to the other regions"),
        "inside": Tooltip("Keep Inside", "Select the part of an object that must be inside the region"),
        "yaw": Tooltip(
            "Headings (°)",
            "List the headings to sample from, in degrees from +X and separated by commas. If empty, any is used",
        ),
        "jitter": Tooltip("Jitter", "Deviate from the heading by up to this angle", unit="angle"),
        "width": Tooltip("Width", "Set the width of the lane", unit="length"),
        "queue": Tooltip(
            "Traffic Jam Probability", "Set the probability that the lane is filled bumper to bumper in a frame"
        ),
        "bays": Tooltip(
            "Bays",
            "Set the number of parking bays in the row. If disabled, it is derived from the length",
            initial_value=4,
        ),
    },
    "models": {
        "category": Tooltip(
            "Category",
            "Label the model with this category, which can be any name. If empty, it is inferred",
        ),
        "up": Tooltip("Up Axis", "Select the up axis of the model file"),
        "front": Tooltip("Forward Axis", "Select the forward axis of the model file"),
        "length": Tooltip("Length", "Scale the model to this length", unit="length", initial_value=4.5),
        "height": Tooltip("Height", "Scale the model to this height", unit="length", initial_value=1.75),
        "recolour": Tooltip("Randomize Color", "Randomize the dominant color of a model of a custom category"),
        "paint": Tooltip(
            "Randomized Materials", "List the materials or parts whose color is randomized, separated by commas"
        ),
        "keep": Tooltip("Fixed Materials", "List the materials or parts that keep their color, separated by commas"),
        "exclude": Tooltip("Excluded Parts", "List the materials or parts to leave out, separated by commas"),
    },
    "populations": {
        "category": Tooltip("Category", "Select the category of the objects to place"),
        "count": Tooltip("Count", "Set the minimum and maximum number of objects per frame"),
        "models": Tooltip(
            "Models", "List model or group names, separated by commas. If empty, all models of the category are used"
        ),
        "label": Tooltip("Labeled", "Annotate the objects. If disabled, they are rendered without labels"),
        "groups": Tooltip(
            "Group Probability", "Set how often an object stands beside the previous one, as companions do"
        ),
        "distractor": Tooltip("Distractor", "Omit the objects when Distractors is disabled"),
    },
    "light": {
        "match": Tooltip("Match Background", "Estimate the strength and color of the light from the background"),
        "azimuth": Tooltip("Azimuth", "Set the direction of the sun, counterclockwise from +X", unit="angle"),
        "elevation": Tooltip("Elevation", "Set the angle of the sun above the horizon", unit="angle"),
        "sun": Tooltip(
            "Sun Strength", "Set the strength of direct light. At 1, a white surface that faces the sun is white"
        ),
        "sky": Tooltip("Sky Strength", "Set the strength of ambient light"),
        "sun_colour": Tooltip("Sun Color", "Set the color of direct light"),
        "sky_colour": Tooltip("Sky Color", "Set the color of ambient light"),
        "softness": Tooltip(
            "Sun Angle", "Set the angular diameter of the sun. Larger values give softer shadows", unit="angle"
        ),
    },
    "weather": {
        "lamps": Tooltip(
            "Vehicle Lights",
            "Set the probability that a vehicle has its lights on. If disabled, they are on at night",
            initial_value=1,
        ),
        "bloom": Tooltip("Bloom", "Set the range of the strength of the glow around vehicle lights"),
        "wet": Tooltip("Wetness", "Set the range of the wetness of the ground"),
        "haze": Tooltip("Haze", "Set the range of the fraction of light that haze replaces per 100 m"),
    },
    "randomize.textures": {
        "enabled": Tooltip("Textures", "Randomize colors and textures. If disabled, objects have one of seven colors"),
        "share": Tooltip("Probability", "Set the probability that an object gets a texture"),
        "size": Tooltip("Tile Size", "Set the range of the length after which a texture repeats", unit="length"),
        "natural": Tooltip(
            "Natural Color Probability", "Set the probability that an untextured object gets a realistic color"
        ),
        "files": Tooltip("Custom Textures", "Add images, or directories of images, to use as textures"),
        "own_share": Tooltip(
            "Custom Texture Probability",
            "Set the probability that a texture is one of the custom textures, if there are any",
        ),
    },
    "randomize.lights": {
        "enabled": Tooltip(
            "Lights", "Randomize lights, contrast and brightness. If disabled, the base lighting is used unchanged"
        ),
        "count": Tooltip("Count", "Set the range of the number of lights, in addition to the sky"),
        "lamp_share": Tooltip(
            "Point Light Probability",
            "Set the probability that a light is a point light near an object, instead of a sun",
        ),
        "azimuth": Tooltip(
            "Azimuth", "Sample the direction of each light from this range, counterclockwise from +X", unit="angle"
        ),
        "elevation": Tooltip(
            "Elevation", "Sample the angle of each light above the horizon from this range", unit="angle"
        ),
        "jitter": Tooltip(
            "Sun Jitter", "Set the maximum random rotation of the scene's own suns and World", unit="angle"
        ),
        "strength": Tooltip("Strength", "Set the range of the total strength of the lights, relative to Sun Strength"),
        "sky": Tooltip("Sky", "Set the range of the strength of ambient light, relative to Sky Strength"),
        "hdris": Tooltip("HDRIs", "Add HDR environment maps, or directories of them, to light the objects with"),
        "hdri_share": Tooltip(
            "HDRI Probability", "Set the probability that a frame is lit by an HDRI, if there are any"
        ),
        "tint": Tooltip("Tint", "Set the maximum deviation of each color channel of a light"),
        "contrast": Tooltip("Contrast", "Set the range of the contrast factor of the final image"),
        "brightness": Tooltip("Brightness", "Set the range of the brightness factor of the final image"),
    },
    "randomize.geometry": {
        "enabled": Tooltip("Geometry", "Randomize the scale of each object. If disabled, models keep their dimensions"),
        "scale": Tooltip(
            "Scale", "Set the range of the scale factors, sampled independently for length, width and height"
        ),
        "models": Tooltip("Max Models", "Use only the first N models of each population", initial_value=4),
    },
    "randomize.distractors": {
        "enabled": Tooltip("Distractors", "Add unlabeled primitive shapes and street furniture"),
        "count": Tooltip("Count", "Set the range of the number of distractors per frame"),
        "size": Tooltip("Size", "Set the range of the size of a primitive shape, sampled for each axis", unit="length"),
        "clutter": Tooltip(
            "Clutter Probability",
            "Set the probability that a distractor is street furniture, instead of a primitive shape",
        ),
    },
    "randomize.camera": {
        "enabled": Tooltip("Camera", "Jitter the camera in each frame. It then renders the textured layout"),
        "shift": Tooltip("Location", "Move the camera by up to these distances along X, Y and Z", unit="length"),
        "turn": Tooltip("Rotation", "Rotate the camera by up to this angle about each axis", unit="angle"),
        "zoom": Tooltip("Zoom", "Set the range of the focal length factor"),
    },
    "randomize.background": {
        "enabled": Tooltip("Background", "Replace the background with a random texture or image in some frames"),
        "share": Tooltip("Probability", "Set the probability that the background of a frame is replaced"),
        "files": Tooltip("Custom Images", "Add images, or directories of images, to use as replacement backgrounds"),
    },
    "randomize.sensor": {
        "enabled": Tooltip("Sensor", "Simulate camera blur, noise and compression"),
        "blur": Tooltip("Blur", "Sample the standard deviation of the blur from this range", unit="pixel"),
        "noise": Tooltip("Noise", "Set the range of the standard deviation of the noise, in 8-bit gray levels"),
        "sharpen": Tooltip("Sharpen", "Set the range of the sharpening of objects, to match that of the background"),
        "jpeg": Tooltip("JPEG Quality", "Set the range of the quality of the simulated JPEG compression"),
        "monochrome": Tooltip("Monochrome", "Convert frames to gray, as an infrared night mode does"),
        "thermal": Tooltip(
            "Thermal", "Simulate a thermal camera, with this range of gray levels for objects", initial_value=[130, 200]
        ),
    },
    "output": {
        "size": Tooltip(
            "Resolution",
            "Set the size of the images, with the aspect ratio of the photo. If disabled, they have its size",
            unit="pixel",
            camera_default="size",
        ),
        "quality": Tooltip("Quality", "Select the number of render samples. The labels do not depend on it"),
        "images": Tooltip("File Format", "Select the file format of the images"),
        "depth": Tooltip("Depth Maps", "Write a depth map for each frame too"),
        "val_share": Tooltip("Validation Fraction", "Write this fraction of the frames to val.json"),
        "min_size": Tooltip("Min Size", "Mark objects that are smaller than this as ignored", unit="pixel"),
        "min_visible": Tooltip("Min Visibility", "Mark objects with a smaller visible fraction as ignored"),
        "duration": Tooltip(
            "Clip Duration",
            "Generate clips of this duration. If disabled, the frames are independent",
            unit="time",
            initial_value=10.0,
        ),
        "fps": Tooltip("Frame Rate (fps)", "Set the number of frames per second of the clips"),
    },
}
"""By table and scene file key."""

DRIVING_TOOLTIPS = {
    "people": Tooltip("People", "Set the minimum and maximum number of people per frame"),
    "cars": Tooltip("Cars", "Set the minimum and maximum number of cars per frame"),
    "case": Tooltip("Case", "Select whether people stand anywhere, cross close ahead, or emerge from behind a vehicle"),
    "use_distance": Tooltip("Distance", "Set the distance range. If disabled, the default range of the case is used"),
    "distance": Tooltip("Distance", "Set the minimum and maximum distance from the camera"),
    "on": Tooltip(
        "Surface", "Select the surface to place people on. Without semantic labels, the curb delimits the sidewalk"
    ),
    "heading": Tooltip("Heading", "Select the direction that people face, relative to the ego vehicle"),
    "pose": Tooltip("Pose", "Select the body pose of the people"),
    "children": Tooltip("Child Probability", "Set the probability that a person is a child"),
    "use_sun": Tooltip("Sun", "Set the sun direction. If disabled, it is estimated from the shadows in the frame"),
    "sun": Tooltip("Sun", "Set the azimuth (0° is ahead, 90° is left) and the elevation of the sun"),
    "seed": _SEED_TOOLTIP,
    "out": Tooltip(
        "Output Directory", "Save each render in a new subdirectory, and the whole split in the subdirectory 'all'"
    ),
}
"""By property of `scene.sitesynth_street`."""
