"""Backgrounds rendered from the layout: a placeholder for a scene without images, and randomized backgrounds."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import shapely

from .....assets import textures
from .....common.arrays import Array, RgbImage
from .....common.images import read_cropped_image
from ..gbuffer import GBuffer
from ..layout.faces import NO_FACE
from ..regions import Region

_FACE_COLOURS = {"ground": (84, 104, 62), "wall": (150, 120, 104), "roof": (112, 108, 110), "occluder": (62, 66, 62)}
_PAVING_COLOUR = (168, 163, 155)
_ASPHALT_COLOUR = (112, 113, 117)
_MARKING_COLOUR = (205, 205, 200)
_ZENITH_COLOUR = np.array([150, 180, 220])
_HORIZON_COLOUR = np.array([215, 222, 230])
_LIGHT_DIRECTION = (0.35, 0.5, 0.8)
_PAVING_MARGIN_M = 0.8
_ASPHALT_MARGIN_M = 0.5
_MARKING_HALF_WIDTH_M = 0.06
_NOISE_PERIOD_M = 14
_RANDOM_TEXTURE_PERIOD_RANGE_M = (2, 10)
_SKY_TEXTURE_WIDTH_M = 10
"""The sky is textured like a plane on which the longer side of the image has this length."""


def render_placeholder_background(gbuffer: GBuffer, regions: Sequence[Region], brightness: float) -> RgbImage:
    """Render the layout on grass, with paving under all regions and asphalt under those for cars."""
    faces = gbuffer.layout.faces
    shading = [0.85 + 0.15 * abs(face.normal @ _LIGHT_DIRECTION) for face in faces]
    palette = np.array([_FACE_COLOURS[face.kind] for face in faces], np.float32) * np.c_[shading]
    image = palette[gbuffer.face_index].astype(np.float32)
    _draw_regions(image, gbuffer, regions)

    noise_texture = textures.sample_fractal_noise(np.random.default_rng(0), 1.1).astype(np.float32)
    noise_coordinates = gbuffer.positions[..., :2] + gbuffer.positions[..., 2:]
    image *= 0.84 + 0.32 * _sample_tiled_texture(noise_texture, noise_coordinates, _NOISE_PERIOD_M)[..., None]

    sky_mask = gbuffer.face_index == NO_FACE
    sky_rows = np.nonzero(sky_mask)[0]
    image[sky_mask] = _ZENITH_COLOUR + np.c_[sky_rows / sky_rows.max(initial=1)] * (_HORIZON_COLOUR - _ZENITH_COLOUR)
    gbuffer.camera.fill_outside_circle(image)
    return cv2.convertScaleAbs(cv2.GaussianBlur(image, (0, 0), 0.6), alpha=brightness)


def render_random_background(gbuffer: GBuffer, seed: int, texture_bank: Array, image_paths: Sequence[Path]) -> RgbImage:
    """Render each face with its own random texture, so that occluders remain visible.

    If there are `image_paths`, a random one of them replaces the ground and the sky.
    """
    rng = np.random.default_rng(seed)
    image = np.empty((*gbuffer.face_index.shape, 3), np.uint8)
    face_indices = set(np.unique(gbuffer.face_index).tolist())
    if image_paths:
        image = read_cropped_image(image_paths[rng.integers(len(image_paths))], gbuffer.camera.size)
        face_indices = {index for index in face_indices - {NO_FACE} if gbuffer.layout.faces[index].kind != "ground"}
    for face_index in sorted(face_indices):
        face_mask = gbuffer.face_index == face_index
        texture = texture_bank[rng.integers(len(texture_bank))][..., rng.permutation(3)]
        if face_index == NO_FACE:
            coordinates = np.argwhere(face_mask) / max(gbuffer.camera.size) * _SKY_TEXTURE_WIDTH_M
        else:
            coordinates = gbuffer.layout.faces[face_index].to_plane(gbuffer.positions[face_mask])
        angle = rng.uniform(0, np.pi)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        period_m = rng.uniform(*_RANDOM_TEXTURE_PERIOD_RANGE_M)
        image[face_mask] = _sample_tiled_texture(texture, coordinates @ rotation, period_m)
    return cv2.GaussianBlur(gbuffer.camera.fill_outside_circle(image), (0, 0), 0.7)


def _draw_regions(image: Array, gbuffer: GBuffer, regions: Sequence[Region]) -> None:
    """Draw paving, asphalt and road markings on the ground, in place."""
    paving = [region.shape.buffer(_PAVING_MARGIN_M) for region in regions]
    asphalt = [region.shape.buffer(_ASPHALT_MARGIN_M) for region in regions if "car" in region.categories]
    markings = [line.buffer(_MARKING_HALF_WIDTH_M) for region in regions for line in region.get_markings()]
    ground_mask = gbuffer.layout.is_ground(gbuffer.face_index)
    x, y, _ = gbuffer.positions[ground_mask].T
    ground_colours = image[ground_mask]
    for colour, shapes in ((_PAVING_COLOUR, paving), (_ASPHALT_COLOUR, asphalt), (_MARKING_COLOUR, markings)):
        shape = shapely.union_all(shapes)
        shapely.prepare(shape)
        ground_colours[shapely.contains_xy(shape, x, y)] = colour
    image[ground_mask] = ground_colours


def _sample_tiled_texture(texture: Array, coordinates: Array, period_m: float) -> Array:
    """Look up the nearest texel for (..., 2) coordinates in metres, in a texture that repeats every `period_m`."""
    texels = np.floor(coordinates * (textures.TEXTURE_SIZE_PX / period_m)).astype(int) % textures.TEXTURE_SIZE_PX
    return texture[texels[..., 1], texels[..., 0]]
