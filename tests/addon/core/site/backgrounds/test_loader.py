import tracemalloc

import numpy as np
import pytest
from support.files import get_real_data_path, save_image
from support.footage import write_frame_directory, write_video
from support.media import truncate_file
from support.scenes import build_site

from sitesynth.addon.core.site.backgrounds.loader import load_backgrounds
from sitesynth.common.errors import SitesynthError
from sitesynth.common.images import encode_image, read_image
from sitesynth.common.video import open_video

IMAGE_SIZE = (96, 72)
GRADIENTS = np.meshgrid(np.arange(96) + 60, np.arange(72) * 2 + 40)
BACKGROUND = np.dstack([*GRADIENTS, np.full((72, 96), 90)]).astype(np.uint8)


def read_backgrounds(background_table, size=IMAGE_SIZE, **tables):
    return list(load_backgrounds(build_site({"size": size, "tilt": 20}, backgrounds=[background_table], **tables)))


def draw_car(left, background=BACKGROUND):
    image = background.copy()
    image[30:42, left : left + 14] = (255, 0, 0)
    return image


def compute_max_error(image, expected):
    return abs(image.astype(int) - expected).max()


def test_load_backgrounds_reads_only_images_in_directory(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (9, 72, 96, 3), np.uint8)
    for index, frame in enumerate(frames):
        save_image(tmp_path / f"{index}.{'PNG' if index % 2 else 'png'}", frame)
    (tmp_path / "._0.png").write_text("macOS metadata")
    (tmp_path / "notes.txt").write_text("not an image")
    assert np.array_equal(read_backgrounds({"path": tmp_path}), [np.median(frames, axis=0)])
    assert np.array_equal(read_backgrounds({"path": tmp_path, "each": True}), frames)


def test_load_backgrounds_takes_median_of_each_video_segment(tmp_path):
    frames = [draw_car(index * 7 % 80, BACKGROUND // (1 + index // 40)) for index in range(80)]
    day, dusk = read_backgrounds({"path": write_video(tmp_path / "día.avi", frames), "count": 2})
    assert compute_max_error(day, BACKGROUND) < 12
    assert compute_max_error(dusk, BACKGROUND // 2) < 12


def test_load_backgrounds_reads_raw_stream_without_index(tmp_path):
    path = tmp_path / "recorder.mjpeg"
    path.write_bytes(b"".join(encode_image(draw_car(index * 7 % 80), ".jpg") for index in range(300)))
    (background,) = read_backgrounds({"path": path})
    assert compute_max_error(background, BACKGROUND) < 12


def test_load_backgrounds_reads_truncated_video_with_warning(tmp_path, caplog):
    path = truncate_file(write_video(tmp_path / "truncated.avi", [BACKGROUND] * 50), 1 / 3)
    (background,) = read_backgrounds({"path": path})
    assert compute_max_error(background, BACKGROUND) < 12
    assert "truncated.avi" in caplog.text


def test_load_backgrounds_memory_is_independent_of_footage_length(tmp_path):
    def measure_peak_bytes(frame_count):
        path = write_video(tmp_path / f"{frame_count}.avi", [draw_car(index % 80) for index in range(frame_count)])
        open_video(path)  # caches the frame index, which takes about 100 bytes per frame
        tracemalloc.start()
        read_backgrounds({"path": path})
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(4000) < 1.2 * measure_peak_bytes(100)


def test_load_backgrounds_removes_traffic_from_real_footage():
    directory = get_real_data_path("cameras/tollroad/train")
    (background,) = read_backgrounds({"path": directory}, size=(640, 480))
    car_area = np.s_[255:300, 212:240]
    assert read_image(directory / "0011.jpg")[car_area].std() > 3 * background[car_area].std()


@pytest.mark.parametrize("key", ["boxes", "pixels", "mask"])
def test_load_backgrounds_inpaints_only_removed_area(tmp_path, key):
    background_table = {"path": save_image(tmp_path / "photo.png", draw_car(40))}
    hole_mask = np.zeros((72, 96), bool)
    hole_mask[29:43, 39:55] = True
    areas = {
        "boxes": [[39, 29, 54, 42]],
        "pixels": [[39, 29], [54, 29], [54, 42], [39, 42]],
        "mask": save_image(tmp_path / "mask.png", hole_mask),
    }
    (inpainted,) = read_backgrounds(background_table, remove={key: areas[key]})
    (unmatched,) = read_backgrounds(background_table, remove={key: areas[key], "only": "other*"})
    assert np.array_equal(inpainted[~hole_mask], BACKGROUND[~hole_mask])
    assert compute_max_error(inpainted, BACKGROUND) < 15
    assert np.array_equal(unmatched, draw_car(40))


@pytest.mark.parametrize(
    ("name", "write_input", "cause"),
    [
        ("truncated.jpg", lambda path: truncate_file(save_image(path, BACKGROUND), 0.75), "truncated"),
        ("text.png", lambda path: path.write_text("text"), "not an image"),
        ("text.mp4", lambda path: path.write_text("text"), "cannot read the video"),
        ("portrait.png", lambda path: save_image(path, np.rot90(BACKGROUND)), "72x96, .*aspect ratio.* 96x72"),
        ("empty", lambda path: path.mkdir(), "no images"),
        ("short", lambda path: write_frame_directory(path, [BACKGROUND] * 2), "too few frames"),
    ],
)
def test_load_backgrounds_names_invalid_input_and_cause(tmp_path, name, write_input, cause):
    write_input(tmp_path / name)
    with pytest.raises(SitesynthError, match=f"{name}: .*{cause}"):
        read_backgrounds({"path": tmp_path / name})
