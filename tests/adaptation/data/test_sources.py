"""Instance masks of the real domain, from footage and from boxes."""

import shutil

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from support.adaptation import TRAFFIC_SIZE, read_pixels, write_traffic_frames

from sitesynth.adaptation.data.foreground import CategoryPrior
from sitesynth.adaptation.data.instances import Instance, build_class_map
from sitesynth.adaptation.data.sources import read_real_source
from sitesynth.common.cli import logger
from sitesynth.common.errors import SitesynthError
from sitesynth.common.files import sort_naturally, write_json


@pytest.fixture
def frame_directory(tmp_path):
    return tmp_path / "frames"


@pytest.fixture
def true_masks(frame_directory):
    """Writes 1.png to 12.png, whose lexicographic order is not their natural order."""
    return write_traffic_frames(frame_directory, "{}.png")


@pytest.fixture
def images(frame_directory, true_masks):
    return [read_pixels(path).astype(np.uint8) for path in sort_naturally(frame_directory.iterdir())]


@pytest.fixture
def prior(true_masks):
    instances = [Instance.from_frame_mask(category, mask, ("synthetic",)) for category, mask in true_masks[3].items()]
    return CategoryPrior(TRAFFIC_SIZE, instances * 3)


def write_video(path, images, rotation_degrees=0):
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("libx264", rate=5, options={"crf": "4"})
        stream.codec_context.height, stream.codec_context.width, _ = images[0].shape
        if rotation_degrees:
            stream.set_display_rotation(rotation_degrees)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")))
        container.mux(stream.encode())
    return path


def assert_masks_match(source, true_masks):
    for frame, masks in zip(source.frames, true_masks, strict=True):
        image, instances = frame.read()
        class_map = build_class_map(instances, list(masks), "real", image.shape)
        for class_index, true_mask in enumerate(masks.values(), 1):
            mask = class_map == class_index
            assert (mask & true_mask).sum() / (mask | true_mask).sum() > 0.7


def test_read_real_source_segments_frames_in_natural_order(frame_directory, true_masks, prior):
    assert_masks_match(read_real_source(frame_directory, prior), true_masks)


@pytest.mark.parametrize("name", ["road.avi", "road.h264", "road.m2ts", "road.flv", "2027-01-08T12:00:00.mp4"])
def test_read_real_source_segments_video(tmp_path, monkeypatch, images, true_masks, prior, name):
    video_path = write_video(tmp_path / name, images)
    monkeypatch.chdir(tmp_path)
    assert_masks_match(read_real_source(video_path.relative_to(tmp_path), prior), true_masks)


def test_read_real_source_concatenates_directory_of_clips(tmp_path, images, true_masks, prior):
    (tmp_path / "clips").mkdir()
    write_video(tmp_path / "clips" / "9.mp4", images[:6])
    write_video(tmp_path / "clips" / "10.mp4", images[6:])
    assert_masks_match(read_real_source(tmp_path / "clips", prior), true_masks)


def test_read_real_source_applies_video_rotation(tmp_path, images, true_masks, prior):
    video_path = write_video(tmp_path / "phone.mp4", [np.rot90(image, -1) for image in images], rotation_degrees=90)
    assert_masks_match(read_real_source(video_path, prior), true_masks)


def test_read_real_source_applies_exif_orientation(frame_directory, images, true_masks, prior):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for frame_number, image in enumerate(images, 1):
        Image.fromarray(np.rot90(image)).save(frame_directory / f"{frame_number}.png", exif=exif)
    assert_masks_match(read_real_source(frame_directory, prior), true_masks)


def test_read_real_source_scales_12_bit_frames(frame_directory, images, true_masks, prior):
    for frame_number, image in enumerate(images, 1):
        cv2.imwrite(str(frame_directory / f"{frame_number}.png"), image[..., ::-1].astype(np.uint16) << 4)
    assert np.array_equal(read_real_source(frame_directory, prior).frames[0].read().image, images[0])


def test_read_real_source_skips_and_counts_empty_image(frame_directory, true_masks, prior, caplog, monkeypatch):
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    (frame_directory / "5b.jpg").touch()
    assert_masks_match(read_real_source(frame_directory, prior), true_masks)
    assert "skipped 1 unreadable file" in caplog.text
    assert "5b.jpg" in caplog.text


def test_read_real_source_segments_boxes_with_grabcut(frame_directory, true_masks, prior):
    width, height = TRAFFIC_SIZE
    coco = {"images": [], "annotations": [], "categories": [{"id": 0, "name": "Car"}, {"id": 1, "name": "pedestrian"}]}
    for image_id, masks in enumerate(true_masks, 1):
        coco["images"].append({"id": image_id, "file_name": f"{image_id}.png", "width": width, "height": height})
        for category_id, mask in enumerate(masks.values()):
            loose_box = np.add(cv2.boundingRect(np.uint8(mask)), (-3, -3, 6, 6)).tolist()
            coco["annotations"].append({"image_id": image_id, "category_id": category_id, "bbox": loose_box})
    write_json(frame_directory / "train.json", coco)
    assert_masks_match(read_real_source(frame_directory, prior), true_masks)


def test_read_real_source_rejects_moving_camera(tmp_path, prior):
    write_traffic_frames(tmp_path / "shaking", is_camera_shaking=True)
    with pytest.raises(SitesynthError, match="shaking: the camera moves"):
        read_real_source(tmp_path / "shaking", prior)


def test_read_real_source_rejects_too_few_frames(tmp_path, frame_directory, prior):
    shutil.copytree(frame_directory, tmp_path / "short", ignore=shutil.ignore_patterns("[1-8].png"))
    with pytest.raises(SitesynthError, match=r"short: .*at least 5 frames, got 4"):
        read_real_source(tmp_path / "short", prior)


def test_read_real_source_rejects_undecodable_video(tmp_path, prior):
    (tmp_path / "text.mp4").write_text("no video")
    with pytest.raises(SitesynthError, match=r"text\.mp4: .*video"):
        read_real_source(tmp_path / "text.mp4", prior)
