import pytest
from support.box_tracks import build_camera

from sitesynth.common.errors import SitesynthError
from sitesynth.tracking.calibration.known_scale import KnownHeight, KnownLength, parse_known_length


def test_parse_known_length_accepts_spaces():
    assert parse_known_length(" 10, 20,300.5 ,40, 3.5") == KnownLength(((10, 20), (300.5, 40)), 3.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("10,20,300,40", "five numbers"),
        ("10,20,300,40,3,5", "five numbers"),
        ("10,20,300,40,3m", "five numbers"),
        ("10,20,300,40,0", "must be from 0.05"),
        ("10,20,300,40,nan", "must be from 0.05"),
        ("10,20,12,20,3", "must span >= 10 px"),
        ("nan,20,300,40,3", "must span >= 10 px"),
    ],
)
def test_parse_known_length_names_the_fault(text, message):
    with pytest.raises(SitesynthError, match=message):
        parse_known_length(text)


@pytest.mark.parametrize(("pixel", "message"), [((480, 5), "above the horizon"), ((1500, 400), "outside the frames")])
def test_check_camera_rejects_a_pixel_that_is_not_on_the_visible_ground(pixel, message):
    with pytest.raises(SitesynthError, match=message):
        KnownLength(((400, 500), pixel), 5).check_camera(build_camera(tilt=5))


def test_known_height_rejects_a_negative_height():
    with pytest.raises(SitesynthError, match="camera height must be from"):
        KnownHeight(-3)
