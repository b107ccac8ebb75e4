"""Simulated detections and footage with a known ground truth, for the tracker and the `track` command."""

from collections import defaultdict

import cv2
import numpy as np

from sitesynth.common.datasets.records import Detection
from sitesynth.tracking.assembly import DetectedFrame, TrackAssembler
from sitesynth.tracking.association import GroundTracker
from support.box_tracks import build_camera, project_boxes, sample_car

CAMERA = build_camera()
CAR_VERTICES = sample_car(np.random.default_rng(0))
SCORE_THRESHOLD = 0.5
SMALL_CAMERA = CAMERA.resize((320, 180))
SMALL_SCENE = f"""format = 1
[camera]
size = [320, 180]
focal = {SMALL_CAMERA.focal[0]}
height = 9
tilt = 18
roll = 1
"""


def detect_car(x, y, yaw_deg=90, category="car", score=0.9, camera=CAMERA):
    """Return the exact detection of a car, clipped to the image."""
    ((left, top, width, height),) = project_boxes(camera, CAR_VERTICES, np.array([(x, y)]), np.radians([yaw_deg]))
    left, top, right, bottom = np.clip([left, top, left + width, top + height], 0, camera.size * 2).tolist()
    return Detection(0, category, (left, top, right - left, bottom - top), score)


def build_assembler(interval_s, camera=CAMERA):
    return TrackAssembler(GroundTracker(camera, SCORE_THRESHOLD, interval_s))


def track_detections(times_s, detect, assembler=None):
    """Return {track id: points} for the detections that `detect` returns for each time."""
    assembler = assembler or build_assembler(float(np.median(np.diff(times_s))))
    frames = (DetectedFrame(index, float(time_s), detect(time_s)) for index, time_s in enumerate(times_s))
    return group_by_track(point for frame in assembler.iter_tracked_frames(frames) for point in frame.points)


def group_by_track(points):
    tracks = defaultdict(list)
    for point in points:
        tracks[point.track_id].append(point)
    return dict(tracks)


def draw_cars(poses):
    """Draw the box of a car at each (x, y, yaw_deg) in white on a dark image of SMALL_CAMERA."""
    image = np.full((*SMALL_CAMERA.size[::-1], 3), 40, np.uint8)
    for pose in poses:
        left, top, width, height = detect_car(*pose, camera=SMALL_CAMERA).box
        image[round(top) : round(top + height), round(left) : round(left + width)] = 255
    return image


class BlobDetector:
    """Stands for a `TrackingDetector`, and finds the cars of `draw_cars`."""

    camera = SMALL_CAMERA
    score_threshold = SCORE_THRESHOLD
    digest = "blobs"

    def __init__(self):
        self.call_count = 0

    def detect(self, image, frame_index):
        self.call_count += 1
        contours, _ = cv2.findContours(
            (image[..., 0] > 148).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        return [Detection(frame_index, "car", tuple(map(float, cv2.boundingRect(item))), 0.9) for item in contours]
