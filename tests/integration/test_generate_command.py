"""End-to-end tests of `sitesynth generate`, `draw` and `scenes`."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support.commands import SITESYNTH_COMMAND, run_cli
from support.files import ROOT, get_real_data_path, read_directory_contents, read_json, save_image
from support.scenes import SMALL_SCENE

pytestmark = [pytest.mark.blender, pytest.mark.slow]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="requires /proc or mount")

FRAME_DIRECTORIES = ("images", "instances", "semantic", "depth", "frames")
IGNORE_INDEX = 255


@pytest.fixture(scope="module")
def generate_arguments(scene_file):
    return ["generate", "--scene", scene_file, "--depth", "--frames", 40]


@pytest.fixture(scope="module")
def reference_dataset(generate_arguments, tmp_path_factory):
    """The output of an uninterrupted run."""
    output_directory = tmp_path_factory.mktemp("données propres")
    stderr = run_cli(*generate_arguments, "--out", output_directory).stderr
    assert "has no background" in stderr
    assert "40/40" in stderr
    assert "frame/s" in stderr or "s/frame" in stderr
    return output_directory


def start_run(arguments, output_directory, min_frame_count):
    """Start a run in its own process group, and return it once it has written `min_frame_count` frames."""
    command = [str(argument) for argument in (*SITESYNTH_COMMAND, *arguments, "--out", output_directory)]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while len(list(output_directory.glob("frames/*"))) < min_frame_count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    return process


def list_child_pids(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def test_generate_writes_consistent_coco_indexes(reference_dataset):
    train, val = COCO(reference_dataset / "train.json"), COCO(reference_dataset / "val.json")
    assert (len(train.imgs), len(val.imgs)) == (32, 8)
    assert sorted([*train.imgs, *val.imgs]) == list(range(1, 41))
    assert sorted([*train.anns, *val.anns]) == list(range(1, len(train.anns) + len(val.anns) + 1))
    assert {category["id"]: category["name"] for category in val.cats.values()} == {1: "car", 2: "person"}
    assert any(annotation["truncation"] > 0.2 for annotation in train.anns.values())
    assert any(annotation["occlusion"] > 0.2 for annotation in train.anns.values())


def test_generate_writes_label_images_that_match_annotations(reference_dataset):
    coco = COCO(reference_dataset / "train.json")
    for image in coco.imgs.values():
        instance_map, semantic_map, depth_map = (
            np.asarray(Image.open(reference_dataset / image[f"{kind}_file"]))
            for kind in ("instances", "semantic", "depth")
        )
        assert Image.open(reference_dataset / image["file_name"]).size == (image["width"], image["height"])
        assert instance_map.shape == (image["height"], image["width"])
        assert (instance_map.dtype, depth_map.dtype) == (np.uint16, np.float32)
        annotations = coco.imgToAnns[image["id"]]
        assert set(np.unique(instance_map)) == {0, *(annotation["instance_id"] for annotation in annotations)}
        for annotation in annotations:
            mask = coco.annToMask(annotation).astype(bool)
            rows, columns = np.nonzero(mask)
            assert np.array_equal(mask, instance_map == annotation["instance_id"])
            assert mask.sum() == annotation["area"]
            assert annotation["bbox"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
            assert (semantic_map[mask] == (IGNORE_INDEX if annotation["iscrowd"] else annotation["category_id"])).all()
            box = annotation["box_3d"]
            assert abs(depth_map[mask] - box["centre_camera"][2]).max() <= np.linalg.norm(box["size"]) / 2


def test_generate_writes_manifest_and_contact_sheet(reference_dataset):
    manifest = read_json(reference_dataset / "run.json")
    assert (manifest["format"], manifest["seed"], manifest["settings"]["camera"]["tilt"]) == (1, 0, 25)
    assert {"sitesynth", "blender"} <= set(manifest["versions"])
    greenness = np.asarray(Image.open(reference_dataset / "sheet.jpg")).astype(int) @ (-1, 2, -1)
    assert (greenness > 200).mean() > 0.001


class LinkCollector(HTMLParser):
    def __init__(self):
        super().__init__()
        self.links = []

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("src", "href")]


def test_generate_report_is_self_contained_and_counts_every_object(mixed_data):
    html = (mixed_data / "report.html").read_text()
    collector = LinkCollector()
    collector.feed(html)
    assert len(collector.links) == 9
    assert all(link.startswith("data:image/jpeg") for link in collector.links)

    category_ids = [
        annotation["category_id"]
        for split in ("train", "val")
        for annotation in read_json(mixed_data / f"{split}.json")["annotations"]
        if not annotation["iscrowd"]
    ]
    chart_totals = [sum(map(int, re.findall(r"(\d+)</title>", chart))) for chart in re.findall(r"<svg.*?</svg>", html)]
    assert chart_totals == [category_ids.count(1)] * 4 + [category_ids.count(2)] * 4


def test_generate_ground_truth_scores_perfectly_with_empty_frames(scene_file, tmp_path):
    overrides = ["--set", "populations=[{category='car', count=[0, 1]}]", "--set", "output.val_share=0"]
    run_cli("generate", "--scene", scene_file, *overrides, "--frames", 6, "--out", tmp_path)
    coco = COCO(tmp_path / "train.json")
    assert {len(coco.imgToAnns[image_id]) for image_id in coco.imgs} == {0, 1}
    assert (min(coco.imgs), min(coco.anns), min(coco.cats)) == (1, 1, 1)
    assert coco.dataset["info"]
    for iou_type, key in (("bbox", "bbox"), ("segm", "segmentation")):
        detections = [
            {name: annotation[name] for name in ("image_id", "category_id", key)} | {"score": 1}
            for annotation in coco.anns.values()
        ]
        evaluation = COCOeval(coco, coco.loadRes(detections), iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        assert evaluation.stats[0] == pytest.approx(1)
    assert read_json(tmp_path / "val.json")["images"] == []


@pytest.mark.parametrize(("shard", "frame_count", "hash_seed"), [("37/40", 1, "1"), ("1/4", 10, "2")])
def test_generate_frame_is_independent_of_shard(
    generate_arguments, reference_dataset, tmp_path, shard, frame_count, hash_seed
):
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    run_cli(*generate_arguments, "--shard", shard, "--workers", 1, "--out", tmp_path, env=environment)
    contents = read_directory_contents(tmp_path, *FRAME_DIRECTORIES)
    assert len(contents) == len(FRAME_DIRECTORIES) * frame_count
    assert "images/0000037.jpg" in contents
    assert contents.items() <= read_directory_contents(reference_dataset).items()


def test_generate_concurrent_shards_share_directory(generate_arguments, reference_dataset, tmp_path):
    processes = [
        start_run([*generate_arguments, "--shard", f"{shard_index}/2", "--workers", 1], tmp_path, 0)
        for shard_index in (0, 1)
    ]
    outputs = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert read_directory_contents(tmp_path) == read_directory_contents(reference_dataset)


@linux_only
@pytest.mark.parametrize(("failure", "expected_status"), [("kill_worker", 1), ("kill_group", -9), ("interrupt", 130)])
def test_generate_resumes_to_identical_files(generate_arguments, reference_dataset, tmp_path, failure, expected_status):
    process = start_run(generate_arguments, tmp_path, 7)
    if failure == "kill_worker":
        os.kill(list_child_pids(process)[0], signal.SIGKILL)
    else:
        os.killpg(process.pid, signal.SIGKILL if failure == "kill_group" else signal.SIGINT)
    _, stderr = process.communicate()
    assert process.returncode == expected_status
    if failure != "kill_group":
        assert "Finished frames are kept" in stderr
        assert "Traceback" not in stderr

    complete_stems = {path.stem for path in tmp_path.glob("frames/*")}
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*") if path.stem in complete_stems}
    assert 7 <= len(complete_stems) < 40
    assert "Resuming" in run_cli(*generate_arguments, "--out", tmp_path).stderr
    assert read_directory_contents(tmp_path) == read_directory_contents(reference_dataset)
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    assert not list(tmp_path.rglob("*.part"))


def test_generate_does_not_start_blender_for_finished_run(generate_arguments, reference_dataset, tmp_path):
    expected = read_directory_contents(reference_dataset)
    result = run_cli(*generate_arguments, "--blender", tmp_path / "missing-blender", "--out", reference_dataset)
    assert "Nothing to render" in result.stderr
    assert read_directory_contents(reference_dataset) == expected


@pytest.mark.parametrize(
    ("options", "setting"),
    [(["--seed", 1], "seed"), (["--preset", "baseline"], "randomize"), (["--set", "camera.tilt=26"], "camera")],
)
def test_generate_rejects_changed_settings(generate_arguments, reference_dataset, options, setting):
    expected = read_directory_contents(reference_dataset)
    stderr = run_cli(*generate_arguments, *options, "--out", reference_dataset, status=1).stderr
    assert f"cannot resume {reference_dataset}: {setting}" in stderr
    assert read_directory_contents(reference_dataset) == expected


def test_generate_repairs_and_extends_moved_run(generate_arguments, reference_dataset, tmp_path):
    run_cli(*generate_arguments, "--frames", 3, "--out", tmp_path / "first")
    moved_directory = (tmp_path / "first").rename(tmp_path / "second")
    (moved_directory / "images" / "0000001.jpg").unlink()
    shutil.rmtree(moved_directory / "backgrounds")
    run_cli(*generate_arguments, "--frames", 6, "--out", moved_directory)
    contents = read_directory_contents(moved_directory, *FRAME_DIRECTORIES)
    assert len(contents) == 6 * len(FRAME_DIRECTORIES)
    assert contents.items() <= read_directory_contents(reference_dataset).items()


def test_generate_rejects_locked_directory(generate_arguments, tmp_path):
    process = start_run([*generate_arguments, "--frames", 5000, "--workers", 1], tmp_path, 1)
    try:
        assert "locked by another sitesynth" in run_cli(*generate_arguments, "--out", tmp_path, status=1).stderr
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def test_generate_rejects_directory_with_other_files(generate_arguments, tmp_path):
    (tmp_path / "train.json").write_text("user data")
    assert "contains other files" in run_cli(*generate_arguments, "--out", tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["train.json"]


def test_generate_rejects_invalid_or_changed_background(generate_arguments, tmp_path):
    background_path = tmp_path / "view.png"
    arguments = [*generate_arguments, "--frames", 1, "--background", background_path, "--out", tmp_path / "out"]
    assert f"{background_path}: no such file" in run_cli(*arguments, status=1).stderr
    background_path.write_text("not an image")
    assert f"{background_path}: not a" in run_cli(*arguments, status=1).stderr
    save_image(background_path, np.full((108, 192), 90, np.uint8))
    assert "has no background" not in run_cli(*arguments).stderr
    save_image(background_path, np.full((108, 192), 91, np.uint8))
    assert "backgrounds differs" in run_cli(*arguments, status=1).stderr


def test_generate_empty_png_frame_equals_background(scene_file, tmp_path):
    ramp = np.resize(np.arange(256, dtype=np.uint8), (108, 192, 3))
    background_paths = [save_image(tmp_path / "up.png", ramp), save_image(tmp_path / "down.png", 255 - ramp)]
    options = ["--preset", "baseline", "--set", "populations=[]", "--images", "png", "--frames", 8]
    run_cli("generate", "--scene", scene_file, "--background", *background_paths, *options, "--out", tmp_path / "out")
    images = read_json(tmp_path / "out" / "train.json")["images"]
    assert {image["background"] for image in images} == {0, 1}
    for image in images:
        expected = Image.open(background_paths[image["background"]])
        assert np.array_equal(Image.open(tmp_path / "out" / image["file_name"]), expected)


def test_generate_reports_objects_that_do_not_fit(scene_file, tmp_path):
    overrides = [
        "--set=populations=[{category='car', count=50}]",
        "--set=regions=[{world=[[0,18],[5,18],[5,23],[0,23]]}]",
    ]
    stderr = run_cli("generate", "--scene", scene_file, *overrides, "--frames", 1, "--out", tmp_path).stderr
    placement_count = read_json(tmp_path / "train.json")["images"][0]["placement"][0]
    assert placement_count["asked"] == 50
    assert f"car: placed {placement_count['placed']} of 50" in stderr


@linux_only
def test_generate_reports_full_disk_and_resumes(generate_arguments, reference_dataset, tmp_path):
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400k", "none", tmp_path]).returncode:
        pytest.skip("requires permission to mount a tmpfs")
    try:
        stderr = run_cli(*generate_arguments, "--out", tmp_path, status=1).stderr
        assert "No space left on device" in stderr
        assert str(tmp_path) in stderr
        assert read_directory_contents(tmp_path, "frames")
        assert read_directory_contents(tmp_path).items() <= read_directory_contents(reference_dataset).items()

        subprocess.run(["mount", "-o", "remount,size=50m", tmp_path], check=True)
        run_cli(*generate_arguments, "--out", tmp_path)
        assert read_directory_contents(tmp_path) == read_directory_contents(reference_dataset)
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_generate_reports_unwritable_temporary_file(generate_arguments, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    stderr = run_cli(*generate_arguments, "--out", tmp_path, status=1, preexec_fn=limit_file_size).stderr
    assert "could not render to" in stderr


def test_generate_runs_without_display_and_reports_missing_gpu(generate_arguments, tmp_path):
    hidden_variables = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "DISPLAY", "WAYLAND_DISPLAY")
    environment = os.environ | dict.fromkeys(hidden_variables, "")
    arguments = [*generate_arguments, "--frames", 1, "--out", tmp_path / "out"]
    assert "use --device cpu" in run_cli(*arguments, "--device", "gpu", env=environment, status=1).stderr
    assert not (tmp_path / "out").exists()
    assert "on CPU" in run_cli(*arguments, env=environment).stderr


def test_generate_geometry_error_names_scene_file(tmp_path):
    (tmp_path / "low.toml").write_text(SMALL_SCENE.replace("height = 8", "height = -8"))
    stderr = run_cli("generate", "--scene", "low.toml", cwd=tmp_path, status=1).stderr
    assert re.fullmatch(r"sitesynth: error: low\.toml: camera: .*above the ground.*-8 m\n", stderr)


def test_draw_accepts_printed_scene_and_replaces_own_output(tmp_path):
    assert len(run_cli("scenes").stdout.splitlines()) == 5
    (tmp_path / "copy.toml").write_text(run_cli("scenes", "detrac-night").stdout)
    for _ in range(2):
        run_cli("draw", "--scene", "copy.toml", cwd=tmp_path)
    assert Image.open(tmp_path / "out" / "copy-overview.png").size == (1440, 810)


def test_draw_does_not_overwrite_other_image(tmp_path):
    image_path = save_image(tmp_path / "photo.png", np.zeros((540, 960), np.uint8))
    result = run_cli("draw", "--scene", "detrac-night", "--background", image_path, "--out", image_path, status=1)
    assert "exists" in result.stderr
    assert not np.asarray(Image.open(image_path)).any()


def test_virat1_car_matches_real_car_box(tmp_path):
    """The expected box is that of the 4.45 m saloon in the still, model-labelled at 1920x1080."""
    background_path = get_real_data_path("virat/scene0000_one_car.jpg")
    fixed_car = "objects=[{model='sedan', pixel=[748, 588], yaw=273, scale=[0.96, 1, 1]}]"
    options = ["--set", fixed_car, "--set", "populations=[]", "--preset", "baseline", "--size", "1920x1080"]
    run_cli("generate", "--scene", "virat1", "--background", background_path, *options, "--frames=1", "--out", tmp_path)
    left, top, width, height = read_json(tmp_path / "train.json")["annotations"][0]["bbox"]
    assert (left, top, left + width, top + height) == pytest.approx((621, 470, 866, 646), abs=12)


def estimate_box_width(annotation_path, bottom_row):
    """Fit box width against bottom edge for the unoccluded cars at middle distance, and evaluate the line."""
    annotations = read_json(annotation_path)["annotations"]
    boxes = np.array([entry["bbox"] for entry in annotations if not entry["iscrowd"] and not entry.get("occlusion")])
    _, tops, widths, heights = boxes[(boxes[:, 1] > 190) & (boxes[:, 1] < 380)].T
    return np.polyval(np.polyfit(tops + heights, widths, 1), bottom_row)


def test_tollroad_cars_match_real_car_width(tmp_path):
    data_directory = get_real_data_path("cameras/tollroad")
    scene_path = ROOT / "docs" / "examples" / "tollroad.toml"
    options = ["--background", data_directory / "train", "--frames", 15, "--quality", "draft"]
    run_cli("generate", "--scene", scene_path, *options, "--out", tmp_path)
    expected_width = estimate_box_width(data_directory / "train.json", 300)
    assert estimate_box_width(tmp_path / "train.json", 300) == pytest.approx(expected_width, rel=0.15)
