"""The `sitesynth track` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a fit, or its model.onnx")
    parser.add_argument(
        "footage", metavar="FOOTAGE", help="a video, a directory of frames or clips, or an RTSP or HTTP stream"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the directory for tracks.csv")
    parser.add_argument("--fps", type=float, metavar="F", help="the frame rate, for frames without true timestamps")
    parser.add_argument("--scene", type=Path, metavar="FILE", help="the camera and the lines (default: the fit's)")
    scale = parser.add_mutually_exclusive_group()
    scale.add_argument("--camera-height", type=float, metavar="METRES", help="a measurement that fixes the scale")
    scale.add_argument(
        "--known-length", metavar="X1,Y1,X2,Y2,METRES", help="or the distance between two pixels on the ground"
    )
    parser.add_argument("--draw", action="store_true", help="also write a video with the tracks drawn")
    parser.add_argument("--threshold", type=float, metavar="SCORE", help="the confident score (default: the fit's)")
    parser.add_argument(
        "--detection-rate",
        type=float,
        metavar="HZ",
        help="detect at most so many frames per second, and interpolate the others (default: 6)",
    )
    parser.add_argument("--duration", type=float, metavar="SECONDS", help="stop a live stream after this time")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in DIR")


def run_from_arguments(arguments: Namespace) -> None:
    from ..pipelines.track.config import TrackConfig
    from ..pipelines.track.pipeline import run_track

    config = TrackConfig.from_options(
        model=arguments.run,
        footage=arguments.footage,
        output_directory=arguments.out,
        frame_rate=arguments.fps,
        scene=arguments.scene,
        camera_height_m=arguments.camera_height,
        known_length=arguments.known_length,
        draw=arguments.draw,
        score_threshold=arguments.threshold,
        detection_rate_hz=arguments.detection_rate,
        duration_s=arguments.duration,
        overwrite=arguments.overwrite,
    )
    run_track(config).check_complete()
