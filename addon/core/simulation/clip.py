"""A simulated clip, as a pure function of the site, the seed and the clip index."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....common.arrays import Array
from ..randomization.frame_sampler import build_rng_streams, jitter_camera, sample_frame_style
from ..site.backgrounds.illumination import Illumination
from ..site.frame_spec import ClipFrame, Conflict, FrameSpec, Instance, to_vector
from ..site.grounding import ground_instance
from ..site.site import Site
from .footsteps import Footsteps
from .tracks import Track
from .traffic import simulate_traffic
from .view import CameraView


class Clip:
    """The traffic of one clip, with a camera, lighting, weather, background and materials that last throughout.

    The motion does not depend on the frame rate.

    Args:
        site: The scene with its layout, regions and models. Its `[output]` table must set the duration.
        seed: The seed of the dataset.
        clip_index: The index of the clip in the dataset.
        background_count: The number of backgrounds to choose from.
        get_illumination: Maps a background index to its illumination. Used if the scene sets `match_background`.

    Attributes:
        index: `clip_index`.
        tracks: The objects that are in view at some time. The id of each one's instance is its track id.

    Raises:
        SitesynthError: If a scripted conflict cannot take place, or the clip has too many objects.
    """

    def __init__(
        self,
        site: Site,
        seed: int,
        clip_index: int,
        background_count: int = 1,
        get_illumination: Callable[[int], Illumination] | None = None,
    ) -> None:
        output = site.scene.output
        assert output.clip_duration_s
        self._duration_s = output.clip_duration_s
        self._frame_rate = output.frame_rate
        self.index = clip_index
        self._terrain, self._library = site.layout.terrain, site.library
        streams = build_rng_streams(seed, clip_index)
        self._view = CameraView(jitter_camera(site.camera, site.scene.randomize.camera, streams.camera), self._terrain)
        traffic = simulate_traffic(site, self._view, self._duration_s, streams)

        scripted_tracks = {track for conflict in traffic.conflicts for track in (conflict.vehicle, conflict.crossing)}
        tracks = [track for track in traffic.tracks if track in scripted_tracks or self._is_ever_in_view(track)]
        instances = [self._build_representative_instance(track) for track in tracks]
        self._base_spec = sample_frame_style(
            site, self._view.camera, instances, streams, background_count, get_illumination
        )
        self.tracks = [
            replace(track, body=track.body._replace(instance=instance))
            for track, instance in zip(tracks, self._base_spec.instances, strict=True)
        ]
        track_ids = {track: instance.id for track, instance in zip(tracks, self._base_spec.instances, strict=True)}
        self._conflicts = tuple(
            Conflict(track_ids[vehicle], track_ids[crossing], conflict.time_s, conflict.time_to_collision_s)
            for conflict, vehicle, crossing in traffic.conflicts
        )
        self._footsteps = {track: Footsteps(track, self._terrain) for track in self.tracks if track.body.instance.pose}
        self._noise_seeds = [streams.sample_render_seed() for _ in range(output.frames_per_clip)]

    def build_frame_spec(self, frame_index: int) -> FrameSpec:
        """Build the specification of the frame at `frame_index` within the clip."""
        time_s = frame_index / self._frame_rate
        instances = [instance for track in self.tracks if (instance := self._build_instance(track, time_s))]
        clip_frame = ClipFrame(
            self.index, frame_index, self._frame_rate, self._noise_seeds[frame_index], self._conflicts
        )
        return replace(self._base_spec, instances=tuple(instances), clip_frame=clip_frame)

    def _is_ever_in_view(self, track: Track) -> bool:
        positions = track.step_states.positions[max(-track.start_step, 0) :]
        is_in_frustum = self._view.is_in_frustum(positions, _get_extent(track))
        return track.start_s < self._duration_s and bool(is_in_frustum.any())

    def _build_representative_instance(self, track: Track) -> Instance:
        """Return the instance at its position nearest to the camera, at which a point light may be aimed."""
        positions = track.step_states.positions
        x, y = positions[np.linalg.norm(positions - self._view.camera.position[:2], axis=1).argmin()].tolist()
        return replace(track.body.instance, position=(x, y, track.body.instance.position[2]))

    def _build_instance(self, track: Track, time_s: float) -> Instance | None:
        """Return the object at `time_s`, or None if it does not exist then or cannot affect the image."""
        if not track.start_s <= time_s <= track.end_s:
            return None
        state = track.interpolate_states(time_s)
        if not self._view.is_in_frustum(state.positions[None], _get_extent(track))[0]:
            return None
        climb_rate = self._terrain.sample_surface(state.positions).gradients @ state.velocities
        instance = replace(
            track.body.instance,
            position=to_vector(np.append(state.positions, track.body.instance.position[2])),
            yaw=float(np.degrees(state.headings) % 360),
            velocity=to_vector(np.append(state.velocities, climb_rate + 0.0)),
        )
        if footsteps := self._footsteps.get(track):
            return footsteps.pose_instance(time_s, instance)
        return ground_instance(instance, self._terrain, self._library)


def _get_extent(track: Track) -> Array:
    """Return the size of the body, with the height above the ground of a fixed object that is raised."""
    return track.body.size + np.array([0, 0, max(track.body.instance.position[2], 0)])
