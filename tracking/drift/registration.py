"""Registration of a frame to reference images of the camera's view."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...addon.core.geometry.camera import Camera
from ...common.arrays import Array, Points2D, RgbImage
from ...common.images import resize_image
from .matching import FeatureImage, Matches, match_keypoints, match_patches
from .motion import CameraMotion, fit_motion

WORKING_SIDE_PX = 480
"""The longer image side, to which all pixel distances in this package refer."""
LOCAL_SEARCH_RADIUS_PX = 8
WIDE_SEARCH_RADIUS_PX = 100
INLIER_THRESHOLD_PX = 1.2
COARSE_INLIER_THRESHOLD_PX = 4.0
MIN_COARSE_INLIER_COUNT = 4
MIN_INLIER_COUNT = 16
"""Up to 12 occur by chance between different cameras."""
MIN_INLIER_SPREAD = 0.2
CONCLUSIVE_INLIER_FRACTION = 0.3
"""Of a reference's corners. With fewer, the match may be one period off in a pattern such as parking bays."""
MAX_ZOOM = 4.0
OVERLAY_BAND_FRACTION = 0.15
"""Of the image height, at the top and the bottom, where cameras burn in their name and the time."""
MAX_OVERLAY_DISPLACEMENT_PX = 0.5
MIN_TEXTURED_CORNER_COUNT = 40
MAX_BRIGHTNESS_RATIO = 2.0
MAX_CONTRAST_RATIO = 2.5


@dataclass(frozen=True)
class Registration:
    motion: CameraMotion
    inlier_count: int
    is_conclusive: bool


class Registrar:
    """Estimates the camera's motion between reference images and a frame.

    Args:
        camera: The camera of the reference view. Motions refer to its pixels.
    """

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        scale = WORKING_SIDE_PX / max(camera.size)
        self._working_camera = camera.resize((round(camera.size[0] * scale), round(camera.size[1] * scale)))

    def prepare_image(self, image: RgbImage) -> FeatureImage:
        """Convert an image to the working size. One of another aspect ratio is stretched, as substreams often are."""
        return FeatureImage(resize_image(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), self._working_camera.size))

    def warp_frame(self, frame: FeatureImage, motion: CameraMotion) -> FeatureImage:
        """Resample `frame` to the reference view."""
        if motion.is_identity:
            return frame
        return FeatureImage(replace(motion, camera=self._working_camera).warp_image(frame.image))

    def register_frame(
        self, frame: FeatureImage, references: Sequence[FeatureImage], prior: CameraMotion, is_exhaustive: bool = True
    ) -> Registration | None:
        """Return the registration with the most support, or None if `frame` matches no reference.

        Args:
            frame: From `prepare_image`, as are the references.
            references: Images of the reference view, in several lighting conditions.
            prior: The motion to try first.
            is_exhaustive: Whether to also search far from `prior`, which takes many times longer.
        """
        best: Registration | None = None
        for registration in self._iter_registrations(frame, references, prior, is_exhaustive):
            if registration and (best is None or registration.inlier_count > best.inlier_count):
                best = registration
            if best and best.is_conclusive:
                break
        return best and replace(best, motion=replace(best.motion, camera=self.camera))

    def _iter_registrations(
        self, frame: FeatureImage, references: Sequence[FeatureImage], prior: CameraMotion, is_exhaustive: bool
    ) -> Iterator[Registration | None]:
        """Yield the outcome of each attempt, starting with the cheapest."""
        prior = replace(prior, camera=self._working_camera)
        warped_frame = self.warp_frame(frame, prior)
        for reference in references:
            yield self._refine_motion(warped_frame, reference, prior)
        matchers: list[Callable[[FeatureImage, FeatureImage], Matches]] = [_match_distant_patches, match_keypoints]
        for match_images in matchers if is_exhaustive else []:
            for reference in references:
                if motion := self._estimate_coarse_motion(match_images(frame, reference)):
                    yield self._refine_motion(self.warp_frame(frame, motion), reference, motion)

    def _estimate_coarse_motion(self, matches: Matches) -> CameraMotion | None:
        matches = matches.select(~self._find_overlay_matches(matches))
        inliers = matches.select(self._find_inliers(matches, COARSE_INLIER_THRESHOLD_PX))
        if len(inliers.frame_points) < MIN_COARSE_INLIER_COUNT:
            return None
        motion = fit_motion(self._working_camera, *inliers)
        return motion if 1 / MAX_ZOOM < motion.zoom < MAX_ZOOM else None

    def _refine_motion(
        self, warped_frame: FeatureImage, reference: FeatureImage, motion: CameraMotion
    ) -> Registration | None:
        """Verify and improve `motion`, by which `warped_frame` was resampled."""
        residual_matches = match_patches(warped_frame, reference, LOCAL_SEARCH_RADIUS_PX)
        matches = residual_matches._replace(frame_points=motion.inverse.map_points(residual_matches.frame_points))
        is_usable = self._is_inside_image(matches.frame_points) & ~self._find_overlay_matches(matches)
        matches, residual_matches = matches.select(is_usable), residual_matches.select(is_usable)
        is_inlier = self._find_inliers(residual_matches, INLIER_THRESHOLD_PX)
        if is_inlier.sum() < MIN_INLIER_COUNT / 2:
            return None
        # The motion model has perspective terms that the similarity of RANSAC lacks, so it explains further matches.
        for _ in range(2):
            motion = fit_motion(self._working_camera, *matches.select(is_inlier))
            errors_px = np.linalg.norm(motion.map_points(matches.frame_points) - matches.reference_points, axis=1)
            is_inlier = errors_px < INLIER_THRESHOLD_PX
            if is_inlier.sum() < MIN_INLIER_COUNT:
                return None
        if np.ptp(matches.frame_points[is_inlier], axis=0).max() < MIN_INLIER_SPREAD * WORKING_SIDE_PX:
            return None
        inlier_count = int(is_inlier.sum())
        return Registration(motion, inlier_count, inlier_count >= CONCLUSIVE_INLIER_FRACTION * len(reference.corners))

    def _find_inliers(self, matches: Matches, threshold_px: float) -> Array:
        """Flag the largest set of matches that one similarity transform explains, undistorted if possible."""
        if len(matches.frame_points) < MIN_COARSE_INLIER_COUNT:
            return np.zeros(len(matches.frame_points), bool)
        camera = self._working_camera
        to_plane = camera.pixels_to_distorted if camera.fisheye else camera.pixels_to_normalized
        source, target = (to_plane(points) * camera.focal for points in matches)
        _, inlier_flags = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=threshold_px)
        return inlier_flags.ravel() > 0

    def _find_overlay_matches(self, matches: Matches) -> Array:
        """Flag the matches that may be burnt-in text, which stays in position when the camera moves."""
        displacements_px = np.linalg.norm(matches.frame_points - matches.reference_points, axis=1)
        is_in_band = is_in_overlay_band(matches.frame_points, self._working_camera.size[1])
        return is_in_band & (displacements_px < MAX_OVERLAY_DISPLACEMENT_PX)

    def _is_inside_image(self, points: Points2D) -> Array:
        return ((points >= 0) & (points < self._working_camera.size)).all(axis=1)


def is_comparable(frame: FeatureImage, references: Sequence[FeatureImage]) -> bool:
    """Check whether `frame` is so textured, and so similar in lighting, that the same view would have matched."""
    return has_texture(frame) and any(_has_similar_lighting(frame, reference) for reference in references)


def has_texture(frame: FeatureImage) -> bool:
    """Return False for a black frame, a covered lens, dense fog or a "no signal" card."""
    return np.count_nonzero(~is_in_overlay_band(frame.corners, len(frame.image))) >= MIN_TEXTURED_CORNER_COUNT


def is_in_overlay_band(points: Points2D, image_height: int) -> Array:
    return abs(points[:, 1] / image_height - 0.5) > 0.5 - OVERLAY_BAND_FRACTION


def _match_distant_patches(frame: FeatureImage, reference: FeatureImage) -> Matches:
    matches = match_patches(frame.half_scale, reference.half_scale, WIDE_SEARCH_RADIUS_PX // 2)
    return Matches(2 * matches.frame_points, 2 * matches.reference_points)


def _has_similar_lighting(frame: FeatureImage, reference: FeatureImage) -> bool:
    statistics = np.array([(np.median(item.image), item.image.std()) for item in (frame, reference)]) + 1
    brightness_ratio, contrast_ratio = statistics.max(axis=0) / statistics.min(axis=0)
    return bool(brightness_ratio < MAX_BRIGHTNESS_RATIO and contrast_ratio < MAX_CONTRAST_RATIO)
