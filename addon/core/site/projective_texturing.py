"""Projection of the background onto the layout's faces, and reprojection to another viewpoint.

The source camera is the one that captured the background. The target camera is the one that renders the frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import value_indices

from ....common.arrays import Array, Mask, RgbImage
from ....common.images import ImageSize, get_image_size
from ..geometry import ground_plane
from ..geometry.camera import Camera, build_pixel_grid
from .backgrounds.inpainting import fill_holes
from .gbuffer import GBuffer
from .layout.faces import GROUND_FACE, NO_FACE, Face, MeshFace

MAX_TEXTURE_SIZE = 1024
_MIN_TEXTURE_SIZE = 4
_PIXELS_PER_MESH_TEXEL = 2
"""More than 1, so that scattering leaves few texels empty."""
_MIRROR_RADIUS_FRACTION = 0.99
"""The rim of an image circle is dark."""
_MAX_REMAP_COORDINATE_PX = 30_000
"""`cv2.remap` converts coordinates to 16-bit integers."""


@dataclass(frozen=True, eq=False)
class FaceTexture:
    """The mapping from a face's texels to background pixels: where the camera sees the surface at each texel.

    The texture spans the bounding box of the face's shape, and its first row is at the minimum y.
    """

    face: Face
    source_pixels: Array
    """(H, W, 2) the (x, y) in the background of each texel."""
    visible_mask: Mask
    """False for texels that are outside the image, behind the camera, or occluded by another face."""

    def bake_texture(self, background: RgbImage) -> RgbImage:
        """Sample the texture from `background`, and inpaint the texels that are not visible."""
        if not self.visible_mask.any():
            mean_colour = background[::16, ::16].mean(axis=(0, 1))
            return np.full((*self.visible_mask.shape, 3), mean_colour, np.uint8)
        return fill_holes(_remap_image(background, self.source_pixels, cv2.INTER_LINEAR), ~self.visible_mask)


def build_face_textures(gbuffer: GBuffer) -> list[FaceTexture]:
    """Build a mapping for each face of the layout. The ground face is cropped to the field of view."""
    ground, *other_faces = gbuffer.layout.faces
    visible_ground = ground.shape.intersection(ground_plane.compute_visible_ground(gbuffer.camera))
    faces = [replace(ground, shape=visible_ground), *other_faces]
    pixel_counts = np.bincount(gbuffer.face_index[gbuffer.face_index != NO_FACE], minlength=len(faces))
    mesh_pixels = value_indices(gbuffer.face_index) if isinstance(faces[-1], MeshFace) else {}
    return [
        _build_mesh_texture(gbuffer, face, *mesh_pixels.get(index, np.empty((2, 0), int)))
        if isinstance(face, MeshFace)
        else _build_face_texture(gbuffer, face, index, int(pixel_counts[index]))
        for index, face in enumerate(faces)
    ]


def compute_source_pixels(target: GBuffer, source_camera: Camera) -> Array:
    """Return the (H, W, 2) coordinates in the source image of the point at each target pixel."""
    source_pixels = np.nan_to_num(source_camera.project_points(target.positions), nan=-1)
    if lens := source_camera.fisheye:  # mirror at the image circle, as `_remap_image` does at the border
        points = source_camera.pixels_to_distorted(source_pixels)
        radii = np.maximum(np.hypot(points[..., :1], points[..., 1:]), 1e-9)
        scales = np.minimum(2 * _MIRROR_RADIUS_FRACTION * lens.circle_radius / radii - 1, 1)
        source_pixels = points * scales * source_camera.focal + source_camera.principal_point
    return source_pixels.clip(-_MAX_REMAP_COORDINATE_PX, _MAX_REMAP_COORDINATE_PX).astype(np.float32)


def reproject_background(
    background: RgbImage,
    source: GBuffer,
    target: GBuffer,
    source_pixels: Array,
    face_textures: Sequence[FaceTexture],
    baked_textures: Sequence[RgbImage],
) -> RgbImage:
    """Render the textured layout from the target camera.

    Points that are visible to the source camera are sampled directly from `background`, which is sharper than the baked
    textures, and is mirrored beyond its border. Disoccluded points are sampled from the baked textures.

    Args:
        background: The image of the source camera.
        source: The G-buffer of the source camera.
        target: The G-buffer of the target camera.
        source_pixels: The result of `compute_source_pixels`.
        face_textures: The result of `build_face_textures(source)`.
        baked_textures: The result of `bake_texture(background)` for each of `face_textures`.
    """
    image = _remap_image(background, source_pixels, cv2.INTER_CUBIC)
    source_face_index = _remap_image(source.face_index.astype(np.float32), source_pixels, cv2.INTER_NEAREST)
    disoccluded_mask = (source_face_index != target.face_index) & (source_face_index > GROUND_FACE)
    for face_index in np.unique(target.face_index[disoccluded_mask]):
        mask = disoccluded_mask & (target.face_index == face_index)
        if face_index == NO_FACE:
            image = fill_holes(image, mask)
            continue
        face, texture = face_textures[face_index].face, baked_textures[face_index]
        x, y = _find_texels(face, target.positions[mask], get_image_size(texture)).T
        image[mask] = texture[y, x]
    return target.camera.fill_outside_circle(image, background)


def reproject_mask(mask: Mask, source_pixels: Array) -> Mask:
    """Warp a mask from the source image to the target image. See `compute_source_pixels`."""
    return _remap_image(mask.astype(np.uint8), source_pixels, cv2.INTER_NEAREST).astype(bool)


def _build_face_texture(gbuffer: GBuffer, face: Face, face_index: int, pixel_count: int) -> FaceTexture:
    """Build the mapping of a planar face, which `pixel_count` pixels show, by projecting its texels."""
    lower, upper = np.reshape(face.shape.bounds, (2, 2))
    width, height = _compute_texture_size(face, pixel_count)
    uv = (build_pixel_grid((width, height)) + 0.5) / (width, height)
    projected = gbuffer.camera.project_points(face.to_world(lower + uv * (upper - lower)))
    source_pixels = np.nan_to_num(projected, nan=-1).clip(-1, gbuffer.camera.size).astype(np.float32)
    padded_face_index = np.pad(gbuffer.face_index, 1, constant_values=NO_FACE)
    x, y = np.moveaxis(np.round(source_pixels).astype(int) + 1, -1, 0)
    return FaceTexture(face, source_pixels, padded_face_index[y, x] == face_index)


def _build_mesh_texture(gbuffer: GBuffer, face: MeshFace, rows: Array, columns: Array) -> FaceTexture:
    """Build the mapping of a mesh face, by scattering the pixels that show it onto its texels."""
    width, height = _compute_texture_size(face, len(rows) // _PIXELS_PER_MESH_TEXEL)
    x, y = _find_texels(face, gbuffer.positions[rows, columns], (width, height)).T
    source_pixels = np.full((height, width, 2), -1, np.float32)
    source_pixels[y, x] = np.column_stack([columns, rows])
    return FaceTexture(face, source_pixels, source_pixels[..., 0] >= 0)


def _compute_texture_size(face: Face, texel_count: int) -> ImageSize:
    """Compute a (width, height) that gives the face about `texel_count` square texels."""
    lower, upper = np.reshape(face.shape.bounds, (2, 2))
    texels_per_metre = np.sqrt(texel_count / face.shape.area)
    width, height = np.clip((upper - lower) * texels_per_metre, _MIN_TEXTURE_SIZE, MAX_TEXTURE_SIZE).astype(int)
    return width, height


def _find_texels(face: Face, positions: Array, texture_size: ImageSize) -> Array:
    """Return the (N, 2) integer x and y of the texel at each of (N, 3) `positions` on the face."""
    return np.clip(face.compute_uv(positions) * texture_size, 0, np.subtract(texture_size, 1)).astype(int)


def _remap_image(image: Array, source_pixels: Array, interpolation: int) -> Array:
    return cv2.remap(image, source_pixels[..., 0], source_pixels[..., 1], interpolation, borderMode=cv2.BORDER_REFLECT)
