"""The stages of `track`: detection and association, camera refinement, measurement in metres, and analytics."""

from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....common.cli import create_progress_bar, logger
from ....common.errors import SitesynthError
from ....common.files import check_paths_disjoint
from ....common.footage import DecodeFailures
from ....common.stream_url import is_url
from ....tracking.analytics.analysis import TrafficAnalysis, analyze_tracks
from ....tracking.analytics.outputs import write_analytics
from ....tracking.analytics.video import write_track_video
from ....tracking.analytics.zones import build_zones
from ....tracking.association import MAX_PREDICTION_S
from ....tracking.calibration.posterior import CameraPosterior
from ....tracking.records import TRACKS_FILENAME, iter_track_points
from ....tracking.schedule import DetectionSchedule
from .config import TrackConfig
from .detection_cache import open_detection_cache
from .inference import TrackingDetector
from .outputs import VIDEO_FILENAME, OutputDirectory, open_output_directory, open_track_writer
from .session import TrackingSession
from .site import load_tracking_site
from .source import FrameSource, open_source

TIME_LAPSE_VIDEO_FRAME_RATE = 2.0


@dataclass(frozen=True)
class TrackResult:
    """The outcome of `track`, whose outputs cover all frames that could be decoded.

    Attributes:
        duration_s: From the first frame to the end of the last.
        failures: The files and frames that were skipped, or decoded with errors.
    """

    tracks_path: Path
    frame_count: int
    duration_s: float
    track_count: int
    failures: DecodeFailures

    def check_complete(self) -> None:
        """Raise SitesynthError if a frame or a file was damaged, since objects may then be missing."""
        if self.failures:
            raise SitesynthError(
                f"{self.tracks_path} covers only the {self.frame_count} frame(s) that decode: {self.failures}"
            )


def run_track(config: TrackConfig, detector: TrackingDetector | None = None) -> TrackResult:
    """Track every frame that can be decoded, and write the results. See `TrackResult.check_complete`.

    Args:
        config: The fit, the input and the outputs.
        detector: A loaded model to use instead of that of `config.model`.
    """
    if not is_url(config.footage):
        check_paths_disjoint(config.output_directory, Path(config.footage))
    detector = detector or TrackingDetector(config.model, config.score_threshold)
    with ExitStack() as output_stack:  # the lock outlasts the connection to a stream
        with open_source(config) as source:
            site = load_tracking_site(config, detector.camera, source)
            schedule = DetectionSchedule(source.frame_rate, config.detection_rate_hz)
            session = TrackingSession(site, schedule, detector.score_threshold)
            details = _describe_input(source, schedule, detector.score_threshold)
            outputs = output_stack.enter_context(
                open_output_directory(config.output_directory, overwrite=config.overwrite, is_live=source.is_live)
            )
            cache = (
                nullcontext(detector.detect) if source.is_live else open_detection_cache(outputs.cache_path, detector)
            )
            with outputs.open_provisional_tracks(details) as writer, cache as detect:
                session.write_provisional_tracks(source, detect, writer)
        return _write_results(config, source, session, outputs, details)


def _write_results(
    config: TrackConfig,
    source: FrameSource,
    session: TrackingSession,
    outputs: OutputDirectory,
    details: dict[str, Any],
) -> TrackResult:
    if not session.frame_count:
        raise SitesynthError(f"{source.name}: the input ended before its first frame was processed")
    result = TrackResult(
        tracks_path=outputs.path / TRACKS_FILENAME,
        frame_count=session.frame_count,
        duration_s=round(session.frame_times_s[-1] + 1 / source.frame_rate, 6),
        track_count=session.assembler.track_count,
        failures=source.failures,
    )
    logger.info("Refining the camera, and measuring %d track(s).", result.track_count)
    posterior = session.refine_camera()
    tracks_path = outputs.staging_directory / TRACKS_FILENAME
    with open_track_writer(tracks_path) as writer:
        session.write_final_tracks(outputs.provisional_path, posterior, writer)

    notes = _collect_notes(session, posterior)
    analysis = analyze_tracks(
        iter_track_points(tracks_path),
        posterior.camera,
        build_zones(session.site.scene, posterior.camera),
        session.frame_times_s,
        is_stills=session.schedule.interval_s > MAX_PREDICTION_S,
    )
    summary = _summarize_run(source, posterior)
    report_notes = [*notes, f"The input is damaged: {source.failures}."] if source.failures else notes
    write_analytics(analysis, outputs.staging_directory, session.site.background, summary, report_notes)
    if config.draw:
        _write_video(config, analysis, outputs.staging_directory)
    totals = {"frame_count": result.frame_count, "duration_s": result.duration_s, "track_count": result.track_count}
    outputs.publish_results(details | totals | {"calibration": posterior.to_json(), "notes": report_notes})

    for note in notes:
        logger.warning("%s", note)
    logger.info("%s", analysis.describe())
    logger.info("%s: %d track(s) in %d frame(s).", result.tracks_path, result.track_count, result.frame_count)
    return result


def _write_video(config: TrackConfig, analysis: TrafficAnalysis, directory: Path) -> None:
    """Decode the footage again, so that the video shows the final speeds."""
    with (
        open_source(config) as source,
        create_progress_bar(source.frames, desc="drawing", total=source.frame_count, unit="frame") as frames,
    ):
        write_track_video(
            ((frame.index, frame.time_s, frame.image) for frame in frames),
            iter_track_points(directory / TRACKS_FILENAME),
            analysis,
            directory / VIDEO_FILENAME,
            TIME_LAPSE_VIDEO_FRAME_RATE if analysis.is_stills else source.frame_rate,
        )


def _describe_input(source: FrameSource, schedule: DetectionSchedule, score_threshold: float) -> dict[str, Any]:
    return {
        "input": source.name,
        "started_at": source.started_at.isoformat(timespec="milliseconds") if source.started_at else None,
        "frame_size": source.size,
        "frame_rate": source.frame_rate,
        "detection_rate": 1 / schedule.interval_s,
        "threshold": score_threshold,
    }


def _summarize_run(source: FrameSource, posterior: CameraPosterior) -> dict[str, str]:
    """Return the rows of the report's header."""
    summary = {
        "Input": source.name,
        "Camera height": f"{posterior.camera.position[2]:.1f} m",
        "Scale from": posterior.scale_source or "unknown",
    }
    if source.started_at:
        summary["Start"] = source.started_at.astimezone().isoformat(" ", "seconds")
    return summary


def _collect_notes(session: TrackingSession, posterior: CameraPosterior) -> list[str]:
    notes = session.monitor.describe_events()
    if posterior.scale_source is None and session.assembler.track_count:
        notes.append("There are no speeds, since no object has a known size. Give --known-length or --camera-height.")
    if session.site.scene and any(mesh.walkable for mesh in session.site.scene.layout.meshes):
        notes.append("Positions and speeds are measured on the plane z = 0, so they are wrong on the walkable meshes.")
    return notes
