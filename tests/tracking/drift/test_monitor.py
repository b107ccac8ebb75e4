import cv2
import numpy as np
import pytest
from support.views import CAMERA, build_homography, move_camera, render_view

from sitesynth.tracking.drift.monitor import DriftMonitor
from sitesynth.tracking.drift.registration import Registrar

VIEW = render_view()
BLACK = np.zeros_like(VIEW)


def run_monitor(images, references=(VIEW,), interval_s=0.25):
    monitor = DriftMonitor(CAMERA, references)
    return [monitor.update(image, index * interval_s) for index, image in enumerate(images)], monitor.describe_events()


@pytest.mark.parametrize("references", [[VIEW], []])
def test_monitor_registers_a_bump_in_its_first_frame(references):
    bumped = move_camera(VIEW, tilt=2)
    views, events = run_monitor([VIEW, VIEW, bumped, bumped], references)
    pixels = np.array([(100.0, 200), (400, 60)])
    moved_pixels = cv2.perspectiveTransform(pixels[None], build_homography(tilt=2))[0]
    assert views[1].motion.is_identity
    assert views[2].motion.map_points(moved_pixels) == pytest.approx(pixels, abs=0.3)
    assert views[3] is views[2]
    assert len(events) == 1
    assert events[0].startswith("At 0.5 s: the camera has moved (pan +0.0°, tilt +2.0°")


def test_monitor_registers_a_static_camera_only_periodically(monkeypatch):
    calls = []
    register_frame = Registrar.register_frame
    monkeypatch.setattr(Registrar, "register_frame", lambda *a, **k: calls.append(a) or register_frame(*a, **k))
    assert run_monitor([VIEW] * 20)[1] == []
    assert len(calls) == 2


def test_monitor_follows_a_drift_too_slow_to_see_between_frames():
    views, _ = run_monitor([move_camera(VIEW, pan=0.05 * step) for step in range(9)], interval_s=4)
    assert views[-1].motion.rotation_deg[0] == pytest.approx(0.4, abs=0.11)


def test_monitor_withholds_another_view_until_the_camera_returns():
    views, events = run_monitor([VIEW, render_view(1), BLACK, VIEW])
    assert [view.is_registered for view in views] == [True, False, False, True]
    assert "no positions or speeds" in events[0]


def test_monitor_withholds_a_large_move_that_it_can_measure():
    (view,), _ = run_monitor([move_camera(VIEW, pan=20)])
    assert not view.is_registered


def test_monitor_keeps_the_motion_through_black_frames():
    bumped = move_camera(VIEW, pan=1)
    views, _ = run_monitor([bumped, BLACK, bumped])
    assert [(view.is_registered, view.is_verified) for view in views] == [(True, True), (True, False), (True, True)]
    assert views[0].motion is views[1].motion is views[2].motion


def test_monitor_registers_a_bump_after_the_view_has_gradually_changed():
    changed = render_view(1)
    images = [np.hstack([changed[:, :column], VIEW[:, column:]]) for column in range(0, 481, 120)]
    views, _ = run_monitor([*images, move_camera(changed, pan=1)], interval_s=4)
    assert views[-1].is_registered
    assert views[-1].motion.rotation_deg[0] == pytest.approx(1, abs=0.05)
