import cv2
import numpy as np
import pytest
from support.footage import FRAME_SIZE, SyntheticCamera, generate_traffic, write_frame_directory

from sitesynth.addon.core.autocalibration.frame_sampling import sample_frames
from sitesynth.addon.core.autocalibration.stabilization import stabilize_frames

CAMERA = SyntheticCamera(focal=480, height=10, tilt=22)
FRAME_COUNT = 13
SHIFTS = {
    "jitter": [(2, -1) if index % 4 == 0 else (0, 0) for index in range(FRAME_COUNT)],
    "bump": [(0, 0) if index < 7 else (12, 9) for index in range(FRAME_COUNT)],
    "drift": [(index - 6, 0) for index in range(FRAME_COUNT)],
}


def render_frames():
    rng = np.random.default_rng(4)
    return [CAMERA.render_frame(generate_traffic(index), rng) for index in range(FRAME_COUNT)]


def stabilize_as_footage(frames, tmp_path):
    return stabilize_frames(sample_frames(write_frame_directory(tmp_path / "frames", frames)))


@pytest.mark.parametrize("shifts", SHIFTS.values(), ids=SHIFTS)
def test_stabilize_frames_measures_the_shifts_under_a_fixed_overlay(shifts, tmp_path):
    frames = [np.roll(frame, shift, (1, 0)) for frame, shift in zip(render_frames(), shifts, strict=True)]
    frames = [cv2.putText(frame, "CAMERA 4 NORTH GATE", (9, 24), 0, 0.8, (255, 255, 255), 2) for frame in frames]
    assert stabilize_as_footage(frames, tmp_path).sample.shifts == pytest.approx(np.array(shifts), abs=0.3)


@pytest.mark.parametrize("card", ["black", "text", "colour bars"])
def test_stabilize_frames_drops_blank_frames(card, tmp_path):
    image = np.zeros((*FRAME_SIZE[::-1], 3), np.uint8)
    if card == "text":
        image = cv2.putText(image + np.uint8([0, 0, 200]), "NO SIGNAL", (90, 140), 0, 1.3, (255, 255, 255), 3)
    if card == "colour bars":
        image[:] = np.random.default_rng(0).integers(0, 255, (8, 3)).repeat(FRAME_SIZE[0] // 8, axis=0)
    sample, groups = stabilize_as_footage([image] * 4 + render_frames(), tmp_path)
    assert sample.frame_indices == list(range(4, 4 + FRAME_COUNT))
    assert groups == [list(range(FRAME_COUNT))]


def test_stabilize_frames_keeps_repeated_frames_of_the_empty_view(tmp_path):
    sample, _ = stabilize_as_footage([CAMERA.background] * 4 + render_frames(), tmp_path)
    assert len(sample.frames) == 4 + FRAME_COUNT


def test_stabilize_frames_groups_interleaved_day_and_night(tmp_path):
    frames = [frame // 4 if index % 3 == 0 else frame for index, frame in enumerate(render_frames())]
    assert stabilize_as_footage(frames, tmp_path).groups == [[1, 2, 4, 5, 7, 8, 10, 11], [0, 3, 6, 9, 12]]
