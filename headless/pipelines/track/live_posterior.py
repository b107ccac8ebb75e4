"""The camera estimate for the provisional rows of a live stream."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future

from ....tracking.calibration.posterior import CameraPosterior
from ....tracking.measurement import RegisteredFrame, TrackSampler
from .site import TrackingSite

FIRST_REFINEMENT_TIME_S = 15.0


class LivePosterior:
    """Refines the camera in `executor` whenever the stream's duration has doubled, so that no frame waits for it."""

    def __init__(self, site: TrackingSite, sampler: TrackSampler, executor: Executor) -> None:
        self._site = site
        self._sampler = sampler
        self._executor = executor
        self._posterior: CameraPosterior | None = None
        self._future: Future[CameraPosterior] = executor.submit(site.estimate_posterior, [])

    def watch_frames(self, frames: Iterable[RegisteredFrame]) -> Iterator[RegisteredFrame]:
        """Yield `frames`, which must already be in the sampler, and start the refinements that are due."""
        next_time_s = FIRST_REFINEMENT_TIME_S
        for frame in frames:
            if frame.frame.time_s >= next_time_s and self._future.done():
                self._posterior = self._future.result()
                self._future = self._executor.submit(self._site.estimate_posterior, self._sampler.list_tracks())
                next_time_s = 2 * frame.frame.time_s
            yield frame

    def get_posterior(self) -> CameraPosterior:
        if self._posterior is None or self._future.done():
            self._posterior = self._future.result()
        return self._posterior
