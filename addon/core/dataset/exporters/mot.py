"""The MOT format, as CVAT writes it: a directory for each clip, with its frames, gt/gt.txt and a list of classes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import numpy as np

from .....common.errors import SitesynthError
from ..annotations import Annotation
from ..reader import FrameRecord
from .base import FileContents, encode_lines
from .plan import ExportClip, ExportPlan

_IMAGE_DIRECTORY_NAME = "img1"
_FIRST_UNTRACKED_ID = 100_000
"""Ignore regions, and boxes that were added by hand, are numbered from here in each frame. Track ids are lower."""


def check_clips_complete(plan: ExportPlan) -> None:
    """Raise SitesynthError if a clip has a gap, since the format has no timestamps."""
    for clip in plan.clips:
        if missing_indices := set(range(max(clip.positions))).difference(clip.positions):
            raise SitesynthError(
                f"{plan.source.path}: clip {clip.index} lacks {len(missing_indices)} frame(s), such as its frame "
                f"{min(missing_indices)}; merge all shards or resume generate first"
            )


def iter_sequence_files(plan: ExportPlan, clip: ExportClip) -> Iterator[FileContents]:
    """Yield the files of a clip: each of its images unchanged, and then its labels."""
    directory = f"{clip.split}/{clip.name}"
    # TrackEval evaluates class 1 as pedestrians.
    categories = sorted(plan.categories, key=lambda category: category != "person")
    lines = []
    for frame in plan.iter_clip_frames(clip):
        frame_number = frame.image["clip_frame"] + 1
        yield {f"{directory}/{_IMAGE_DIRECTORY_NAME}/{frame_number:06d}{frame.path.suffix}": [frame.path.read_bytes()]}
        untracked_ids = count(_FIRST_UNTRACKED_ID)
        for annotation in frame.annotations:
            track_id = annotation.get("track_id") or next(untracked_ids)
            class_id = categories.index(frame.get_category(annotation)) + 1
            box = (f"{value:g}" for value in _compute_amodal_box(frame, annotation))
            visibility = (1 - annotation.get("occlusion", 0)) * (1 - annotation.get("truncation", 0))
            fields = frame_number, track_id, *box, int(not annotation["iscrowd"]), class_id, f"{visibility:.3f}"
            lines.append(",".join(map(str, fields)))

    width, height = frame.size
    sequence_info = {
        "name": clip.name,
        "imDir": _IMAGE_DIRECTORY_NAME,
        "frameRate": f"{clip.frame_rate:g}",
        "seqLength": len(clip.positions),
        "imWidth": width,
        "imHeight": height,
        "imExt": frame.path.suffix,
    }
    yield {
        f"{directory}/seqinfo.ini": encode_lines(
            ["[Sequence]", *(f"{key}={value}" for key, value in sequence_info.items())]
        ),
        f"{directory}/gt/labels.txt": encode_lines(plan.class_names[category] for category in categories),
        f"{directory}/gt/gt.txt": encode_lines(lines),
    }


def build_sequence_maps(plan: ExportPlan) -> FileContents:
    """Build TrackEval's list of the sequences of each split."""
    names_by_split = defaultdict(list)
    for clip in plan.clips:
        names_by_split[clip.split].append(clip.name)
    return {f"seqmaps/{split}.txt": encode_lines(["name", *names]) for split, names in names_by_split.items()}


def _compute_amodal_box(frame: FrameRecord, annotation: Annotation) -> list[float]:
    """Return (left, top, width, height) with the occluded parts of the object, clipped to the image."""
    box = annotation.get("full_bbox") or annotation["bbox"]
    corners = np.reshape(box, (2, 2)).cumsum(axis=0).clip(0, frame.size)
    return [*corners[0], *(corners[1] - corners[0])]
