"""`track` on drawn boxes of one car that approaches at 36 km/h and one that is parked."""

import csv
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from support import media
from support.commands import run_cli
from support.files import read_directory_contents, read_json
from support.stream_servers import PASSWORD, HttpCamera
from support.tiny_fit import extract_archive
from support.tracking import SMALL_CAMERA, SMALL_SCENE, BlobDetector, draw_cars, group_by_track

from sitesynth.common.errors import SitesynthError
from sitesynth.common.video import open_video
from sitesynth.headless.pipelines.track import session
from sitesynth.headless.pipelines.track.config import TrackConfig
from sitesynth.headless.pipelines.track.pipeline import run_track
from sitesynth.tracking import assembly
from sitesynth.tracking.measurement import Window
from sitesynth.tracking.records import iter_track_points

FRAME_RATE = 12
TIMES_S = np.arange(31) / FRAME_RATE
SPEED_KMH = 36
TRACKS_PATH = Path("out/tracks.csv")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scene.toml").write_text(SMALL_SCENE)


@pytest.fixture
def sigint_handler():
    """Install Python's handler, which a test runner in the background or bpy may have replaced."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


class InterruptingDetector(BlobDetector):
    """Reports a parked car, and sends SIGINT once `is_due` returns true for a frame index."""

    def __init__(self, is_due):
        super().__init__()
        self.is_due = is_due
        self.last_frame_index = None

    def detect(self, image, frame_index):
        if self.is_due and self.is_due(frame_index):
            self.is_due = None
            os.kill(os.getpid(), signal.SIGINT)
        self.last_frame_index = frame_index
        return super().detect(draw_cars([(0, 25)]), frame_index)


def draw_frames(times_s=TIMES_S):
    return [draw_cars([(2, 45 - SPEED_KMH / 3.6 * time_s), (-7, 24)]) for time_s in times_s]


def write_footage(name="clip.mp4", times_s=TIMES_S):
    return media.write_video(Path(name), draw_frames(times_s), frame_rate=FRAME_RATE, timestamps_s=times_s)


def track_footage(footage, detector=None, **options):
    defaults = {"model": "model.onnx", "footage": footage, "output_directory": "out", "scene": "scene.toml"}
    return run_track(TrackConfig(**(defaults | options)), detector or BlobDetector())


def read_median_speeds():
    tracks = group_by_track(iter_track_points(TRACKS_PATH)).values()
    return sorted(np.nanmedian([point.speed_kmh for point in points]) for points in tracks)


def test_track_writes_every_frame_of_a_video_with_its_true_time():
    times_s = np.r_[TIMES_S[:10], TIMES_S[18:]]
    result = track_footage(write_footage(times_s=times_s), draw=True)
    with TRACKS_PATH.open(newline="") as file:
        rows = list(csv.DictReader(file))

    assert ",".join(rows[0]).startswith(
        "frame,time_s,track_id,category,left,top,width,height,score,x_m,y_m,yaw_deg,speed_kmh,speed_low_kmh,speed_high"
    )
    assert [(int(row["frame"]), int(row["track_id"])) for row in rows] == [
        (frame_index, track_id) for frame_index in range(len(times_s)) for track_id in (1, 2)
    ]
    assert [float(row["time_s"]) for row in rows[::2]] == pytest.approx(times_s, abs=0.001)
    assert read_median_speeds() == pytest.approx([0, SPEED_KMH], abs=2)
    assert (result.frame_count, result.track_count) == (len(times_s), 2)
    assert read_json(Path("out/track.json"))["is_finished"]
    assert open_video(Path("out/tracks.mp4")).frame_count == len(times_s)
    assert Path("out/report.html").exists()
    assert not Path("out/tracks.partial.csv").exists()


def test_fps_times_images_and_camera_height_sets_the_scale():
    track_footage(
        media.write_image_directory(Path("frames"), draw_frames()), frame_rate=FRAME_RATE / 2, camera_height_m=9.9
    )
    assert read_median_speeds() == pytest.approx([0, 1.1 * SPEED_KMH / 2], abs=1)


def test_time_lapse_gives_a_position_for_every_object():
    track_footage(media.write_image_directory(Path("frames"), draw_frames([0, 1, 2])), frame_rate=0.001)
    points = list(iter_track_points(TRACKS_PATH))
    assert sorted(point.y_m for point in points) == pytest.approx([24, 24, 24, 25, 35, 45], abs=1)
    assert len(group_by_track(points)) == 4


@pytest.mark.parametrize("name", ["frames", "clip.h264"])
def test_frames_without_timestamps_require_fps(name):
    write = media.write_image_directory if name == "frames" else media.write_video
    with pytest.raises(SitesynthError, match=f"{name}: the frames have no timestamps.*--fps"):
        track_footage(write(Path(name), draw_frames(TIMES_S[:2])))
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"frame_rate": 0}, "fps: should be greater"),
        ({"duration_s": 5}, "--duration applies only to a live stream"),
        ({"known_length": "10,20,900,100,5"}, "outside the frames of 320x180"),
        ({"known_length": (1, 2, 3), "camera_height_m": 5}, "cannot be used together"),
        ({"output_directory": "."}, "must not equal, contain or be inside the input"),
    ],
)
def test_invalid_options_are_refused_before_any_output(options, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        track_footage(write_footage(times_s=TIMES_S[:2]), **options)
    assert not Path("out").exists()


def test_footage_of_another_aspect_ratio_is_refused():
    with pytest.raises(SitesynthError, match="is 100x100, which is not the aspect ratio"):
        track_footage(media.write_video(Path("clip.mp4"), [np.zeros((100, 100, 3), np.uint8)]))


def test_damaged_frame_is_reported_after_the_results_are_written():
    directory = media.write_image_directory(Path("frames"), draw_frames(TIMES_S[:9]))
    (directory / "4.jpg").write_bytes(b"")
    result = track_footage(directory, frame_rate=FRAME_RATE)
    assert {point.frame_index for point in iter_track_points(TRACKS_PATH)} == set(range(9)) - {3}
    with pytest.raises(SitesynthError, match=r"covers only the 8 frame.*4\.jpg"):
        result.check_complete()


def test_earlier_results_survive_a_repeated_and_an_interrupted_run(sigint_handler):
    footage = write_footage()
    track_footage(footage)
    contents = {path: path.read_bytes() for path in Path("out").glob("[!.]*")}
    with pytest.raises(SitesynthError, match="earlier results exist; choose another --out, or add --overwrite"):
        track_footage(footage)
    detector = InterruptingDetector(lambda frame_index: frame_index > 4)
    detector.digest = "another model"
    with pytest.raises(KeyboardInterrupt):
        track_footage(footage, detector, overwrite=True)
    assert {path: path.read_bytes() for path in contents} == contents


def test_overwrite_reuses_only_the_detections_of_unchanged_frames():
    frames = draw_frames(TIMES_S[:9])
    directory = media.write_image_directory(Path("frames"), frames)
    track_footage(directory, frame_rate=FRAME_RATE, draw=True)
    media.write_image_directory(directory, frames[1:2])
    detector = BlobDetector()
    track_footage(directory, detector, frame_rate=FRAME_RATE, overwrite=True)
    assert detector.call_count == 1
    assert not Path("out/tracks.mp4").exists()


def test_directory_with_other_files_is_refused_even_with_overwrite():
    TRACKS_PATH.parent.mkdir()
    TRACKS_PATH.write_text("from another tool")
    with pytest.raises(SitesynthError, match="contains other files"):
        track_footage(write_footage(times_s=TIMES_S[:2]), overwrite=True)
    assert TRACKS_PATH.read_text() == "from another tool"


def test_ctrl_c_finishes_a_live_stream_with_all_buffered_frames(sigint_handler, monkeypatch):
    monkeypatch.setattr(assembly, "DELAY_S", 0.6)
    monkeypatch.setattr(session, "LIVE_WINDOW", Window(duration_s=0.1, margin_s=0.2))
    monkeypatch.setattr(Window, "extend_to_interval", lambda window, interval_s: window)
    detector = InterruptingDetector(lambda frame_index: TRACKS_PATH.read_text().count("\n") > 1)
    with HttpCamera(size=SMALL_CAMERA.size) as camera:
        result = track_footage(camera.get_url(), detector)
    points = list(iter_track_points(TRACKS_PATH))

    assert len(points) == result.frame_count
    assert points[-1].frame_index == detector.last_frame_index
    assert points[-1].y_m == pytest.approx(25, abs=1)
    assert read_json(Path("out/track.json"))["is_finished"]
    assert not any(PASSWORD[:6].encode() in content for content in read_directory_contents(Path("out")).values())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_command_runs_a_fit_of_release_0_5_0_without_torch_or_blender():
    pytest.importorskip("onnxruntime")
    extract_archive("fit/fits.tar.xz")
    code = (
        "import sys; from sitesynth.headless.cli.main import main; status = main(sys.argv[1:]); "
        "print(status, {'torch', 'bpy', 'onnx', 'safetensors', 'timm'} & set(sys.modules))"
    )
    result = run_cli("-c", code, "track", "finished", "footage", "--fps", 1, "--out", "out", program=[sys.executable])
    points = list(iter_track_points(TRACKS_PATH))
    assert result.stdout == "0 set()\n"
    assert len({point.frame_index for point in points}) > 6
    assert np.isfinite([(point.x_m, point.y_m) for point in points]).all()


def test_run_track_reports_that_it_ignores_walkable_meshes():
    ramp = "vertices = [[-5, 20, 0], [5, 20, 0], [0, 40, 2]]\ntriangles = [[0, 1, 2]]\nwalkable = true\n"
    Path("scene.toml").write_text(f"{SMALL_SCENE}[[layout.meshes]]\n{ramp}")
    track_footage(write_footage(times_s=TIMES_S[:8]))
    assert "wrong on the walkable meshes" in Path("out/report.html").read_text()
