"""Estimation of the footage's lighting, blur and noise, as sections of the scene file."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from ....assets.colour import srgb_to_linear
from ....common.arrays import RgbImage
from ..rendering.sensor import SensorModel
from .background_model import BackgroundModel
from .foreground import estimate_shadow_attenuation
from .frame_sampling import FrameSample
from .lamp_detection import is_night_image
from .scene_geometry import SceneGeometry
from .scene_writer import Section

_AZIMUTH_JITTER_DEG = 60
_ELEVATION_JITTER_DEG = 15
"""The randomized lights deviate from the estimated sun by this much, to cover other times of day."""
_MIN_ELEVATION_DEG = 10
_MAX_ELEVATION_DEG = 85
_MAX_SUN_STRENGTH = 2
_MIN_SHADOW_LENGTH = 0.5
"""Relative to the object's height. A shorter shadow is indistinguishable from ambient occlusion under clouds."""
_REFERENCE_GREY_LEVEL = 150
_MAX_SHARPENED_BLUR_SIGMA_PX = 0.4
_MAD_PER_SIGMA = 0.6745
_SHADOW_FRAME_COUNT = 12


def build_light_sections(
    geometry: SceneGeometry, sample: FrameSample, models: Sequence[BackgroundModel]
) -> list[Section]:
    """Build the lighting sections. Intensity and colour are left to `match`, which reads them from each background."""
    estimate = geometry.estimate
    if all(is_night_image(model.image) for model in models):
        return [
            Section("[light]", {"sun": 0.3, "sky": 0.65, "match": True}, "night"),
            Section("[weather]", {"lamps": 1, "bloom": [0.5, 2.0], "wet": [0.0, 0.4]}),
            # The range includes dim lighting, since often only the lamps of a real car are visible.
            Section("[randomize.lights]", {"strength": [0.1, 1.2], "sky": [0.15, 1.2]}),
        ]
    if geometry.detected_objects is not None:  # a box says nothing about shadows
        return [Section("[light]", {"match": True}, "the direction of the sun is random")]
    if np.linalg.norm(estimate.hypothesis.shadow) < _MIN_SHADOW_LENGTH:
        overcast = {"sun": 0.4, "sky": 0.6, "elevation": 65, "softness": 12, "match": True}
        return [Section("[light]", overcast, "no hard shadows")]

    x, y = -estimate.hypothesis.shadow
    azimuth = round(np.degrees(np.arctan2(y, x))) % 360
    elevation = round(np.clip(np.degrees(np.arctan2(1, np.hypot(x, y))), _MIN_ELEVATION_DEG, _MAX_ELEVATION_DEG))
    frames = [sample.frames[index] for index in models[0].sample_indices[-_SHADOW_FRAME_COUNT:]]
    grey_levels = np.array(
        [_REFERENCE_GREY_LEVEL * estimate_shadow_attenuation(frames, models[0].image), _REFERENCE_GREY_LEVEL]
    )
    shadow_luminance, lit_luminance = srgb_to_linear(grey_levels.astype(np.uint8)).tolist()
    sky = shadow_luminance / lit_luminance
    sun = float(min((1 - sky) / np.sin(np.radians(elevation)), _MAX_SUN_STRENGTH))
    light = {"azimuth": azimuth, "elevation": elevation, "sun": round(sun, 2), "sky": round(sky, 2), "match": True}
    ranges = {
        "azimuth": [azimuth - _AZIMUTH_JITTER_DEG, azimuth + _AZIMUTH_JITTER_DEG],
        "elevation": [
            max(elevation - _ELEVATION_JITTER_DEG, _MIN_ELEVATION_DEG),
            min(elevation + _ELEVATION_JITTER_DEG, 90),
        ],
    }
    return [
        Section("[light]", light, "sun, estimated from the shadows of moving objects"),
        Section("[randomize.lights]", ranges),
    ]


def build_sensor_section(frames: Sequence[RgbImage], background: RgbImage, spectrum: Mapping[str, Any]) -> Section:
    """Build ranges around the blur and noise of `frames`, which have the size of `background`, for other weather.

    `spectrum` is the result of `estimate_spectrum`.
    """
    blur_sigma = float(np.median([SensorModel(frame).blur_sigma for frame in frames]))
    noise_sigma = float(np.median([_estimate_noise_sigma(frame, background) for frame in frames]))
    table = {
        "blur": [round(0.3 * blur_sigma, 2), round(max(1.2 * blur_sigma, 0.7), 2)],
        "sharpen": [0.3, 1.5] if blur_sigma < _MAX_SHARPENED_BLUR_SIGMA_PX else [0.0, 0.8],
        "noise": [round(0.5 * noise_sigma, 1), round(1.5 * noise_sigma + 1.5, 1)],
    }
    return Section(
        "[randomize.sensor]", {**table, **spectrum}, "ranges around the blur and noise measured in the footage"
    )


def _estimate_noise_sigma(frame: RgbImage, background: RgbImage) -> float:
    """Estimate the standard deviation, in grey levels, of the noise that the temporal median removed."""
    residual = cv2.subtract(frame, background, dtype=cv2.CV_32F)
    high_pass = residual - cv2.blur(residual, (7, 7))
    return float(np.median(abs(high_pass)[::3, ::3])) / _MAD_PER_SIGMA
