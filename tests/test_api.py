"""Tests of `sitesynth.api`."""

import inspect
import re
import sys
from argparse import ArgumentParser

import numpy as np
import pytest
from pycocotools.coco import COCO
from support.commands import run_cli
from support.files import ROOT, read_directory_contents, read_json
from support.training import write_rectangle_dataset

from sitesynth import api
from sitesynth.headless.cli.main import COMMANDS
from sitesynth.headless.pipelines.augment import AugmentConfig
from sitesynth.headless.pipelines.generate import GenerateConfig


class PipelineCalledError(Exception):
    """Carries the configuration of a pipeline that was replaced by `capture_config`."""


@pytest.fixture
def capture_config(monkeypatch):
    """Return a function that calls an API function, and returns the configuration of its pipeline."""

    def raise_config(config):
        raise PipelineCalledError(config)

    for pipeline in ("generate", "augment"):
        monkeypatch.setattr(api, f"run_{pipeline}", raise_config)
        monkeypatch.setattr(f"sitesynth.headless.pipelines.{pipeline}.run_{pipeline}", raise_config)

    def call_function(function, *arguments, **options):
        with pytest.raises(PipelineCalledError) as exception_info:
            function(*arguments, **options)
        return exception_info.value.args[0]

    return call_function


@pytest.mark.blender
@pytest.mark.slow
def test_generate_matches_command_line(mixed_job, mixed_data, tmp_path):
    overrides = {"output.quality": "draft", "output.size": [384, 216]}
    dataset = api.generate(
        mixed_job[2], tmp_path / "-out", frames=10, shard=(0, 1), depth=False, set=overrides, workers=1
    )
    assert read_directory_contents(dataset.root) == read_directory_contents(mixed_data)
    assert len(dataset) == 10
    assert dataset.categories == ["car", "person"]

    coco = COCO(mixed_data / "val.json")
    validation_frames = [frame for frame in dataset if frame.split == "val"]
    for frame, image in zip(validation_frames, coco.imgs.values(), strict=True):
        assert frame.image == image
        assert frame.pixels().shape == (216, 384, 3)
        for annotation, expected in zip(frame.annotations, coco.imgToAnns[image["id"]], strict=True):
            assert np.array_equal(frame.mask(annotation), coco.annToMask(expected))


@pytest.mark.parametrize(
    "options",
    [
        {"size": (640, 480), "shard": (1, 4), "background": ["a.jpg", "b.jpg"], "depth": True, "frames": 3},
        {"size": "640x480", "shard": "1/4", "background": "a.jpg", "frames": "3", "quality": "DRAFT", "seed": 0},
        {"set": {"randomize.camera": True, "objects": [{"model": "suv", "world": (1, 2.5)}], "a.path": ROOT}},
        {"set": ["camera.tilt=26", "output.quality=draft"], "remove": ROOT, "images": "PNG", "blender": ROOT},
        {"set": "camera.tilt=26", "frames": None, "preset": False, "workers": None, "depth": False, "background": []},
    ],
)
def test_generate_builds_same_config_as_parser(capture_config, options):
    config = capture_config(api.generate, "virat1", "out", **options)
    assert isinstance(config, GenerateConfig)
    assert config == capture_config(api.run, "generate", scene="virat1", out="out", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"people": (1, 3), "cars": 2, "distance": (8, 20), "sun": (120, 35), "heading": 90, "pose": "running"},
        {"people": "1-3", "cars": "2", "distance": "8-20", "sun": "120,35", "pose": ["running", "walking"]},
        {"place": ("person-3", 9, -1.5, 90), "only": 7, "people": 0, "children": 0, "depth_scale": 1000},
        {"place": ["person-3,9,0", ("suv", 13, 2)], "only": ["a*", "b*"], "case": "Crossing", "models": ROOT},
    ],
)
def test_augment_builds_same_config_as_parser(capture_config, options):
    config = capture_config(api.augment, "root", "out", **options)
    assert isinstance(config, AugmentConfig)
    assert config == capture_config(api.run, "augment", "root", out="out", **options)


@pytest.mark.parametrize(
    "command",
    ["generate", "augment", "export", "export-model", "merge", "setup", "fit", "train", "predict", "score", "track"],
)
def test_api_function_has_parameter_for_each_argument(command):
    parser = ArgumentParser(add_help=False)
    COMMANDS[command].module.add_arguments(parser)
    argument_names = {
        action.option_strings[0].removeprefix("--").replace("-", "_") if action.option_strings else action.dest
        for action in parser._actions
    }
    assert set(inspect.signature(getattr(api, command.replace("-", "_"))).parameters) == argument_names


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"frame": 3}, "unknown keyword 'frame'; the nearest is 'frames'"),
        ({"frames": 0}, "frames: should be greater than or equal to 1, got 0"),
        ({"quality": "best"}, "draft"),
        ({"size": "wide"}, "size: must have the form WxH"),
        ({"shard": (4, 4)}, "0 <= I < N, got 4/4"),
        ({"set": 3}, "set: must be a mapping"),
        ({"workers": 2, "cluster": "tcp://127.0.0.1:0"}, "--workers cannot be used with --cluster"),
    ],
)
def test_generate_raises_on_invalid_option(options, expected_message, tmp_path):
    with pytest.raises(api.SitesynthError, match=expected_message):
        api.generate("virat1", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_generate_raises_on_missing_argument():
    with pytest.raises(api.SitesynthError, match="missing a required argument: 'out'"):
        api.generate("virat1")


def test_run_raises_on_abbreviated_option():
    with pytest.raises(api.SitesynthError, match="unrecognized arguments: --frame"):
        api.run("generate", scene="virat1", frame=3)


def test_api_import_loads_no_heavy_library():
    code = "import sys, sitesynth.api; print(sorted({'torch', 'bpy', 'sklearn'} & set(sys.modules)))"
    assert run_cli("-P", "-c", code, program=[sys.executable]).stdout == "[]\n"


@pytest.mark.blender
@pytest.mark.slow
def test_documented_example_runs(tmp_path, monkeypatch, capsys):
    (page_path,) = (ROOT / "docs").rglob("python.md")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page_path.read_text(), re.DOTALL)[1], {})
    assert "train" in capsys.readouterr().out
    assert (tmp_path / "yolo" / "data.yaml").exists()


@pytest.mark.torch
@pytest.mark.slow
def test_train_predict_and_score_return_results(tmp_path):
    pytest.importorskip("torch")
    data = write_rectangle_dataset(tmp_path / "data")
    options = {"backbone": "test_resnet", "init": "scratch", "device": "cpu", "precision": "fp32"}
    training = api.train(
        str(data), tmp_path / "run", model="one-stage", steps=2, categories="car", set={"batch": 2}, **options
    )
    assert training.step_count == 2
    assert training.model_config.train_config.batch_size == 2

    prediction = api.predict(training.model_path, data.parent, str(tmp_path / "results.json"), device="cpu")
    assert prediction.frame_count == 4
    assert prediction.output_path.exists()

    scores = api.score(tmp_path / "run", data, out=tmp_path / "scores.json", device="cpu")
    assert scores.metrics.keys() == read_json(tmp_path / "scores.json")["scores"].keys()


@pytest.mark.torch
@pytest.mark.slow
def test_train_adapter_and_apply_adapter_return_results(tmp_path):
    pytest.importorskip("torch")
    from sitesynth.adaptation.data.demonstration import write_demonstration_dataset

    for domain in ("synthetic", "real"):
        write_demonstration_dataset(tmp_path / domain, domain, frame_count=4)
    settings = {"pretrained": False, "crop_size": 32, "batch_size": 2}
    training = api.train_adapter(
        tmp_path / "synthetic", tmp_path / "real", tmp_path / "run", steps=1, set=settings, device="cpu"
    )
    assert training.step_count == 1

    result = api.apply_adapter(tmp_path / "run", tmp_path / "synthetic", tmp_path / "adapted", no_guard=True)
    assert result.frame_count == 4
    assert result.restored_count == 0

    api.run("adapt", "apply", tmp_path / "run", tmp_path / "synthetic", out=tmp_path / "command", no_guard=True)
    expected_images = read_directory_contents(tmp_path / "adapted", "images")
    assert read_directory_contents(tmp_path / "command", "images") == expected_images


@pytest.mark.torch
@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"steps": 2, "minutes": 1}, "steps and minutes"),
        ({"fraction": "half"}, "fraction: should be a valid number"),
        ({"set": {"learning_rat": 1}}, "the nearest is 'learning_rate'"),
    ],
)
def test_train_raises_on_invalid_option(options, expected_message, tmp_path):
    pytest.importorskip("torch")
    with pytest.raises(api.SitesynthError, match=expected_message):
        api.train(tmp_path / "data", tmp_path / "run", **options)
