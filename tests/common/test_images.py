import io

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from support.files import save_image

from sitesynth.common import images
from sitesynth.common.errors import SitesynthError
from sitesynth.common.images import (
    encode_image,
    has_same_aspect_ratio,
    limit_size,
    read_cropped_image,
    read_image,
    read_image_size,
    read_label_image,
    read_mask,
    resize_to_camera,
    write_image,
)

SIZE = (64, 48)
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
GREY = NOISE[..., :1].repeat(3, axis=2)
MASK = np.pad(np.ones((16, 32), np.uint8), ((8, 24), (16, 16)))


def build_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (NOISE, NOISE),
        (GREY[..., 0], GREY),
        (GREY[..., 0].astype(np.uint16) * 257, GREY),
        ((GREY[..., 0] // 32).astype(np.uint16) * 257, GREY // 32),
        (np.dstack([NOISE, GREY[..., 0]]), NOISE),
    ],
    ids=["colour", "grey", "16-bit", "dark-16-bit", "alpha"],
)
def test_read_image_returns_writable_8_bit_rgb(tmp_path, stored, expected):
    image = read_image(save_image(tmp_path / "Straße é.png", stored))
    assert image.dtype == np.uint8
    assert image.flags.writeable
    assert np.array_equal(image, expected)


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("name", ["grey.png", "grey.tif", "grey.pgm", "colour.png", "colour.tif", "colour.ppm"])
def test_read_image_scales_by_bit_depth_in_use(tmp_path, name, bit_depth):
    expected = NOISE if name.startswith("colour") else GREY
    stored = NOISE[..., ::-1] if name.startswith("colour") else GREY[..., 0]
    cv2.imwrite(str(tmp_path / name), stored.astype(np.uint16) << (bit_depth - 8))
    assert np.array_equal(read_image(tmp_path / name), expected)


def test_read_image_saturates_above_given_bit_depth(tmp_path):
    path = save_image(tmp_path / "a.png", np.array([[160, 5000]], np.uint16))
    assert read_image(path, bit_depth=12)[0, :, 0].tolist() == [10, 255]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize(("orientation", "quarter_turns"), [(3, 2), (6, -1), (8, 1)])
def test_read_image_applies_exif_orientation(tmp_path, suffix, orientation, quarter_turns):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :16] = 255
    path = save_image(tmp_path / f"a{suffix}", stored, exif=build_exif(orientation))
    expected = np.rot90(stored, quarter_turns)
    assert read_image_size(path) == expected.shape[1::-1]
    assert np.array_equal(read_image(path) > 127, expected > 127)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".bmp"])
@pytest.mark.parametrize("kept_fraction", [0, 0.02, 0.7])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_read_image_names_truncated_file(tmp_path, suffix, kept_fraction):
    path = save_image(tmp_path / f"a{suffix}", NOISE)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)])
    with pytest.raises(SitesynthError, match=rf"a\{suffix}: (not an image|cannot read the image)"):
        read_image(path)


def test_read_image_rejects_floating_point_samples(tmp_path):
    with pytest.raises(SitesynthError, match="floating-point"):
        read_image(save_image(tmp_path / "a.tif", np.zeros((4, 4), np.float32)))


def test_read_image_rejects_oversized_image(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(SitesynthError, match="64x48 is more than 1,000 pixels"):
        read_image(save_image(tmp_path / "a.png", NOISE))


def test_read_cropped_image_keeps_centre(tmp_path):
    assert np.array_equal(read_cropped_image(save_image(tmp_path / "a.png", NOISE), (48, 48)), NOISE[:, 8:56])


@pytest.mark.parametrize("channel_count", [1, 3])
def test_read_label_image_returns_stored_values(tmp_path, channel_count):
    ids = np.array([[0, 7, 300, 26001]], np.uint16)
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([ids] * channel_count))
    assert np.array_equal(read_label_image(tmp_path / "a.png"), ids)


def test_read_label_image_returns_palette_indices(tmp_path):
    image = Image.fromarray(MASK * 3)
    image.putpalette(NOISE.ravel()[:768].tolist())
    image.save(tmp_path / "a.png")
    assert np.array_equal(read_label_image(tmp_path / "a.png"), MASK * 3)


def test_read_label_image_rejects_colour_and_wrong_size(tmp_path):
    with pytest.raises(SitesynthError, match="expected one channel"):
        read_label_image(save_image(tmp_path / "a.png", NOISE))
    with pytest.raises(SitesynthError, match="expected 48x64 pixels, got 64x48"):
        read_label_image(save_image(tmp_path / "a.png", MASK), (48, 64))


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("ones.png", MASK),
        ("16-bit.png", MASK.astype(np.uint16) * 65535),
        ("red.png", MASK[..., None] * np.uint8([255, 0, 0])),
        ("opaque.png", np.dstack([MASK * 255] * 3 + [np.full_like(MASK, 255)])),
        ("layer.png", MASK[..., None] * np.uint8([0, 0, 0, 255])),
        ("lossy.jpg", MASK * 255),
        ("large.png", MASK.repeat(2, 0).repeat(2, 1) * 255),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_mask_accepts_common_encodings(tmp_path, name, stored):
    assert np.array_equal(read_mask(save_image(tmp_path / name, stored), SIZE), MASK)


def test_has_same_aspect_ratio_allows_rounding():
    assert has_same_aspect_ratio((1920, 1080), (853, 480))
    assert not has_same_aspect_ratio((1920, 1080), (1920, 1088))


def test_limit_size_only_scales_down():
    assert limit_size((1920, 1080), 960) == (960, 540)
    assert limit_size((640, 480), 960) == (640, 480)


def test_resize_to_camera_rejects_other_aspect_ratio(tmp_path):
    with pytest.raises(SitesynthError, match="64x48, which is not the aspect ratio of the camera's 48x64"):
        resize_to_camera(NOISE, (48, 64), tmp_path)


def test_encode_image_applies_jpeg_artefacts_to_lossless_format():
    png, jpeg = (np.asarray(Image.open(io.BytesIO(encode_image(NOISE, suffix, 30)))) for suffix in (".png", ".jpg"))
    assert np.abs(png.astype(int) - jpeg).mean() < 1
    assert np.abs(png.astype(int) - NOISE).mean() > 10


@pytest.mark.parametrize("name", ["a.png", "a.TIF"])
def test_write_image_round_trips_losslessly(tmp_path, name):
    write_image(tmp_path / name, NOISE)
    assert np.array_equal(read_image(tmp_path / name), NOISE)
