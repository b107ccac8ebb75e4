"""End-to-end tests of `generate --clips`, and of merging and exporting its output."""

import json
import shutil

import av
import numpy as np
import pytest
from support.commands import run_cli
from support.files import read_directory_contents, read_json
from support.stored_datasets import remove_frame, remove_indexes

from sitesynth import api
from sitesynth.common.datasets.mot import read_mot_dataset
from sitesynth.common.datasets.splits import SplitSelector
from sitesynth.common.errors import SitesynthError

pytestmark = [pytest.mark.blender, pytest.mark.slow]

SCENE = """
format = 1
camera = { size = [160, 90], focal = 150, height = 5, tilt = 22 }
regions = [{ heading = "lane", world = [[-30, 12], [30, 12]] }]
populations = [{ category = "car", count = 0, models = "sedan" }, { category = "person", count = 0 }]
conflicts = [{ world = [3, 12], time = 0.25, ttc = 1, speed = 20 }]
randomize = { distractors = false, geometry = { models = 1 }, sensor = { noise = 3 } }
output = { val_share = 0.5, quality = "draft", images = "png" }
"""
OPTIONS = {"clips": 2, "duration": 0.75, "fps": 4, "workers": 1}


@pytest.fixture(scope="module")
def scene_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "scene.toml"
    path.write_text(SCENE)
    return path


@pytest.fixture(scope="module")
def dataset(scene_path, tmp_path_factory):
    return api.generate(scene_path, tmp_path_factory.mktemp("clips"), **OPTIONS)


def copy_as_other_run(dataset, directory):
    shutil.copytree(dataset.root, directory)
    manifest = read_json(directory / "run.json")
    manifest["digests"]["light"] = "other"
    (directory / "run.json").write_text(json.dumps(manifest))
    return directory


def list_clip_frames(dataset):
    return sorted((frame.image["clip"], frame.image["clip_frame"], frame.split) for frame in dataset)


def test_clips_are_not_divided_between_splits(dataset):
    assert list_clip_frames(dataset) == [(clip, index, ("train", "val")[clip]) for clip in (0, 1) for index in range(3)]
    assert [image["time_s"] for image in read_json(dataset.root / "val.json")["images"]] == [0, 0.25, 0.5]


def test_labels_confirm_the_time_to_collision(dataset):
    frame = dataset.read_frame(1)
    (conflict,) = frame.image["conflicts"]
    annotations = {annotation["track_id"]: annotation for annotation in frame.annotations}
    car, person = annotations[conflict["vehicle_track_id"]], annotations[conflict["crossing_track_id"]]
    gap = np.subtract(person["position"], car["position"]) - (car["box_3d"]["size"][0] / 2, 0, 0)
    assert (conflict["time_s"], conflict["ttc_s"]) == (frame.image["time_s"], 1)
    assert gap == pytest.approx(np.subtract(car["velocity"], person["velocity"]), abs=0.01)
    assert person["num_keypoints"] == 17


def test_background_differs_only_by_sensor_noise_within_a_clip(dataset):
    first, second = (dataset.read_frame(index).pixels()[-5:].astype(int) for index in (0, 2))
    assert abs((first - second).mean()) < 0.3
    assert 2 < (first - second).std() < 3 * 2**0.5  # JPEG compression removes some of the noise


def test_resumed_shard_renders_the_same_frames(dataset, scene_path, tmp_path):
    root = shutil.copytree(dataset.root, tmp_path / "resumed")
    remove_indexes(root)
    for frame_index in (2, 4):
        remove_frame(root, frame_index)
    options = [text for key, value in OPTIONS.items() for text in (f"--{key}", value)]
    run_cli("generate", "--scene", scene_path, "--out", root, "--shard", "0/2", *options)
    prefixes = "images", "instances", "frames", "train.json", "val.json"
    assert read_directory_contents(root, *prefixes) == read_directory_contents(dataset.root, *prefixes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clips": 1, "frames": 5}, "--frames cannot be used with --clips"),
        ({"fps": 5}, "--duration and --fps require --clips"),
        ({"clips": 1, "duration": 0.1}, "a clip must have at least 2 frames"),
        ({"clips": 1, "duration": 601}, "600"),
        ({"clips": 1, "duration": 0.2}, "conflicts.1: time must be less than the duration"),
        ({"clips": 100_000}, "at most 5,000,000 frames"),
    ],
)
def test_invalid_clip_options_write_nothing(scene_path, tmp_path, options, message):
    with pytest.raises(SitesynthError, match=message):
        api.generate(scene_path, tmp_path / "dataset", **options)
    assert not (tmp_path / "dataset").exists()


def test_merge_renumbers_clips_and_keeps_their_splits(dataset, tmp_path):
    merged = api.merge(dataset.root, copy_as_other_run(dataset, tmp_path / "other"), out=tmp_path / "merged")
    merged_again = api.merge(merged.root, dataset.root, out=tmp_path / "merged again")
    expected_frames = [(clip, index, ("train", "val")[clip % 2]) for clip in range(6) for index in range(3)]
    assert list_clip_frames(merged_again) == expected_frames


def test_mot_export_is_read_back(dataset, tmp_path):
    api.export(dataset.root, tmp_path, "mot")
    exported = read_mot_dataset(tmp_path / "val" / "clip-0001", SplitSelector(None, "val"))
    for image, frame in zip(exported.images, list(dataset)[3:], strict=True):
        assert image.path.read_bytes() == frame.path.read_bytes()
        boxes = {annotation.category: list(annotation.box) for annotation in image.annotations}
        (person,) = (annotation for annotation in frame.annotations if frame.get_category(annotation) == "person")
        assert boxes["person"] == person["full_bbox"]
        assert len(boxes) == 2


def test_trackeval_reads_the_mot_export(dataset, tmp_path):
    trackeval = pytest.importorskip("trackeval")
    api.export(dataset.root, tmp_path / "mot", "mot")
    (tmp_path / "tracker" / "data").mkdir(parents=True)
    rows = np.loadtxt(tmp_path / "mot/train/clip-0000/gt/gt.txt", delimiter=",")
    np.savetxt(tmp_path / "tracker/data/clip-0000.txt", rows[:, :7], "%g", ",")
    config = {
        "GT_FOLDER": tmp_path / "mot/train",
        "SEQMAP_FILE": tmp_path / "mot/seqmaps/train.txt",
        "TRACKERS_FOLDER": tmp_path,
        "TRACKERS_TO_EVAL": ["tracker"],
        "SKIP_SPLIT_FOL": True,
        "DO_PREPROC": False,
    }
    benchmark = trackeval.datasets.MotChallenge2DBox(config)
    sequence = benchmark.get_preprocessed_seq_data(benchmark.get_raw_seq_data("tracker", "clip-0000"), "pedestrian")
    assert (sequence["num_gt_ids"], sequence["num_gt_dets"]) == (2, 6)
    assert trackeval.metrics.HOTA().eval_sequence(sequence)["HOTA"] == pytest.approx(1)


def test_missing_frame_keeps_mp4_timestamps_and_is_an_error_for_mot(dataset, tmp_path):
    root = shutil.copytree(dataset.root, tmp_path / "dataset")
    remove_indexes(root)
    remove_frame(root, 1)
    api.export(root, tmp_path / "videos", "mp4")
    for file_name, expected_times_s in {"train/clip-0000.mp4": [0, 0.5], "val/clip-0001.mp4": [0, 0.25, 0.5]}.items():
        with av.open(tmp_path / "videos" / file_name) as container:
            assert [frame.time for frame in container.decode(video=0)] == expected_times_s
    with pytest.raises(SitesynthError, match="clip 0 lacks 1 frame"):
        api.export(root, tmp_path / "mot", "mot")


def test_yolo_export_holds_out_whole_clips(dataset, tmp_path):
    root = shutil.copytree(dataset.root, tmp_path / "dataset")
    remove_indexes(root)
    manifest = read_json(root / "run.json")
    manifest["settings"]["output"]["val_share"] = 0
    (root / "run.json").write_text(json.dumps(manifest))
    api.export(root, tmp_path / "yolo", "yolo")
    assert sorted(path.stem for path in (tmp_path / "yolo/images/val").iterdir()) == ["0000003", "0000004", "0000005"]
