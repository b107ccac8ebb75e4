"""An H.264 video of each clip."""

from pathlib import Path

from .....common.video import open_video_writer
from .plan import ExportClip, ExportPlan


def write_clip_video(plan: ExportPlan, clip: ExportClip, output_directory: Path) -> None:
    """Write the frames of a clip at their own timestamps, so that a missing frame does not shift the later ones."""
    with open_video_writer(output_directory / clip.split / f"{clip.name}.mp4", clip.frame_rate) as writer:
        for frame in plan.iter_clip_frames(clip):
            writer.write(frame.pixels(), frame.image["clip_frame"] / clip.frame_rate)
