"""Frame sampling for the teacher, on valid and faulty footage."""

import pytest
from support.media import (
    FRAME_SIZE,
    build_numbered_frames,
    build_variable_timestamps,
    decode_frame_number,
    write_anamorphic_video,
    write_clip_directory,
    write_concatenated_video,
    write_image_directory,
    write_video,
)
from support.teachers import build_constant_teacher

from sitesynth.common.datasets.records import Detection
from sitesynth.common.errors import SitesynthError
from sitesynth.common.footage import Footage
from sitesynth.common.images import read_image
from sitesynth.headless.pipelines.fit.teacher_inference import (
    TeacherPredictionCache,
    list_held_out_indices,
    run_teacher_inference,
)

FRAME_COUNT = 30
UNLIMITED_SECONDS = 1000

FOOTAGE_WRITERS = {
    "MKV with a gap and a variable rate": lambda directory: write_video(
        directory / "gaps.mkv", FRAME_COUNT, timestamps_s=build_variable_timestamps(FRAME_COUNT)
    ),
    "TS with a gap and a variable rate": lambda directory: write_video(
        directory / "gaps.ts", FRAME_COUNT, timestamps_s=build_variable_timestamps(FRAME_COUNT)
    ),
    "MKV with longer audio": lambda directory: write_video(directory / "audio.mkv", FRAME_COUNT, audio_duration_s=10),
    "concatenated TS": lambda directory: write_concatenated_video(
        directory / "joined.ts", build_numbered_frames(15), build_numbered_frames(15, start=15)
    ),
    "anamorphic video": lambda directory: write_anamorphic_video(directory / "anamorphic.mp4", FRAME_COUNT),
    "directory of clips": lambda directory: write_clip_directory(directory / "clips", FRAME_COUNT, clip_count=3),
    "unpadded image numbers": lambda directory: write_image_directory(directory / "images", FRAME_COUNT),
}


@pytest.fixture
def cache(tmp_path):
    return TeacherPredictionCache(tmp_path / "cache")


@pytest.mark.parametrize("write_footage", FOOTAGE_WRITERS.values(), ids=FOOTAGE_WRITERS)
def test_run_teacher_inference_reads_every_frame_at_its_index(write_footage, cache, tmp_path):
    footage = Footage(write_footage(tmp_path))
    assert run_teacher_inference(cache, footage, None, ["car"], UNLIMITED_SECONDS) == FRAME_COUNT
    images = [read_image(cache.get_image_path(index)) for index in cache.list_frame_indices()]
    assert [decode_frame_number(image) for image in images] == list(range(FRAME_COUNT))
    assert {image.shape[1::-1] for image in images} == {FRAME_SIZE}
    assert not footage.failures


def test_run_teacher_inference_samples_eight_uniform_frames_without_time(cache, tmp_path):
    footage = Footage(write_image_directory(tmp_path / "images", FRAME_COUNT))
    assert run_teacher_inference(cache, footage, build_constant_teacher([]), ["car"], budget_seconds=0) == 8
    assert cache.list_frame_indices() == [1, 5, 9, 13, 16, 20, 24, 28]


def test_run_teacher_inference_skips_and_counts_an_empty_image(cache, tmp_path):
    directory = write_image_directory(tmp_path / "images", 100)
    (directory / "7.jpg").write_bytes(b"")
    footage = Footage(directory)
    assert run_teacher_inference(cache, footage, None, ["car"], UNLIMITED_SECONDS) == 99
    assert 6 not in cache.list_frame_indices()
    assert footage.failures.skipped_file_count == 1


def test_run_teacher_inference_caches_only_the_known_categories(cache, tmp_path):
    car, kite = Detection(1, "car", (1, 2, 30, 20), 0.9, yaw=45), Detection(1, "kite", (5, 5, 9, 20), 0.9)
    footage = Footage(write_image_directory(tmp_path / "images", 8))
    run_teacher_inference(cache, footage, build_constant_teacher([car, kite]), ["car"], 0)
    assert cache.read_detections(1) == [car]


def test_list_held_out_indices_keeps_its_frames_as_the_cache_grows(cache, tmp_path):
    footage = Footage(write_image_directory(tmp_path / "images", FRAME_COUNT))
    run_teacher_inference(cache, footage, build_constant_teacher([]), ["car"], 0)
    first_indices, first_held_out_indices = cache.list_frame_indices(), list_held_out_indices(cache, footage)
    run_teacher_inference(cache, footage, build_constant_teacher([]), ["car"], UNLIMITED_SECONDS)
    held_out_indices = list_held_out_indices(cache, footage)
    assert (len(first_held_out_indices), len(held_out_indices)) == (2, 5)
    assert sorted(set(held_out_indices) & set(first_indices)) == first_held_out_indices


@pytest.mark.parametrize("content", ["", "[1]", '[{"image_id": 3}]'])
def test_read_detections_names_a_damaged_file(content, cache):
    cache.directory.mkdir()
    (cache.directory / "00000003.json").write_text(content)
    with pytest.raises(SitesynthError, match=r"00000003\.json: not a valid list of detections"):
        cache.read_detections(3)
