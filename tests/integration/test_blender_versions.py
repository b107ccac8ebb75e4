"""Tests with the Blender application, other versions of bpy, and installed copies of the package."""

import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from support.commands import OTHER_PYTHONS, get_blender_application, run_cli
from support.files import ROOT, read_directory_contents, read_json

pytestmark = [pytest.mark.blender, pytest.mark.slow]

ENTRY_SCRIPT = ROOT / "headless" / "generate.py"
MIN_MASK_IOU = 0.99
MAX_MEAN_PIXEL_DIFFERENCE = 8


def run_in_application(*arguments, blender_options=(), **options):
    program = [get_blender_application(), "-b", *blender_options, "-P", ENTRY_SCRIPT, "--"]
    return run_cli(*arguments, program=program, **options)


def run_git(*arguments, cwd):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return run_cli(*identity, *arguments, program=["git"], cwd=cwd)


@pytest.fixture(scope="module")
def generate_options(scene_file):
    return ["--scene", scene_file, "--frames=4", "--size=384x216", "--images=png", "--set=randomize.camera=true"]


@pytest.fixture(scope="module")
def reference_dataset(generate_options, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("reference")
    run_cli("generate", *generate_options, "--out", output_directory)
    return output_directory


def assert_datasets_similar(expected_directory, actual_directory):
    """Assert equal files and object positions, and masks and pixels within the tolerance between Blender versions."""
    directories = (expected_directory, actual_directory)
    assert read_directory_contents(actual_directory).keys() == read_directory_contents(expected_directory).keys()
    expected_index, actual_index = (read_json(directory / "train.json") for directory in directories)
    expected_centres = [annotation["box_3d"]["centre"] for annotation in expected_index["annotations"]]
    assert [annotation["box_3d"]["centre"] for annotation in actual_index["annotations"]] == expected_centres
    for image in expected_index["images"]:
        expected_ids, actual_ids = (np.asarray(Image.open(root / image["instances_file"])) for root in directories)
        for instance_id in np.unique(expected_ids):
            expected_mask, actual_mask = expected_ids == instance_id, actual_ids == instance_id
            assert np.sum(expected_mask & actual_mask) / np.sum(expected_mask | actual_mask) >= MIN_MASK_IOU
        expected, actual = (np.asarray(Image.open(root / image["file_name"]), float) for root in directories)
        assert abs(expected - actual)[expected_ids > 0].mean() < MAX_MEAN_PIXEL_DIFFERENCE


def read_blender_version(dataset_directory):
    return read_json(dataset_directory / "run.json")["versions"]["blender"]


@pytest.mark.parametrize("python", OTHER_PYTHONS)
def test_other_bpy_version_generates_similar_dataset(python, generate_options, reference_dataset, tmp_path):
    run_cli(*generate_options, "--out", tmp_path, program=[python, ENTRY_SCRIPT, "--"])
    assert read_blender_version(tmp_path) != read_blender_version(reference_dataset)
    assert_datasets_similar(reference_dataset, tmp_path)


@pytest.mark.application
@pytest.mark.network
def test_application_installs_libraries_once(generate_options, reference_dataset, tmp_path):
    cache_directory, first_output, second_output = tmp_path / "cache", tmp_path / "first", tmp_path / "second"
    environment = os.environ | {
        "BLENDER_USER_RESOURCES": str(tmp_path / "new-profile"),
        "SITESYNTH_CACHE": str(cache_directory),
    }
    offline_options = {"blender_options": ["--offline-mode"], "env": environment}
    result = run_in_application(*generate_options, "--out", first_output, status=1, **offline_options)
    assert "offline mode" in result.stderr
    assert not cache_directory.exists()

    result = run_in_application(*generate_options, "--out", first_output, env=environment)
    assert f"libraries into {cache_directory}" in result.stderr
    assert_datasets_similar(reference_dataset, first_output)
    assert not list(cache_directory.glob("*/numpy*"))

    result = run_in_application(*generate_options, "--out", second_output, **offline_options)
    assert "Installing" not in result.stderr
    assert read_directory_contents(second_output) == read_directory_contents(first_output)

    code = "import importlib.util; print('spec:', importlib.util.find_spec('pycocotools'))"
    result = run_cli("-b", "--python-expr", code, program=[get_blender_application()], env=environment)
    assert "spec: None" in result.stdout


@pytest.mark.application
@pytest.mark.network
def test_blender_option_renders_with_application(generate_options, reference_dataset, tmp_path):
    run_cli("generate", *generate_options, "--blender", get_blender_application(), "--out", tmp_path)
    assert_datasets_similar(reference_dataset, tmp_path)


@pytest.mark.application
@pytest.mark.network
def test_application_exits_with_error_status(tmp_path):
    result = run_in_application("--scene", "virat1", "--background", tmp_path / "missing.jpg", cwd=tmp_path, status=1)
    assert "missing.jpg: no such file" in result.stderr
    assert "required: --scene" in run_in_application(status=2).stderr


@pytest.mark.network
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="requires a git checkout")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_outside_checkout(source, generate_options, reference_dataset, tmp_path):
    checkout = tmp_path / "any name"
    for name in run_git("ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, checkout / name)
    if source == "wheel":
        run_cli("-m", "build", "--outdir", tmp_path, checkout, program=[sys.executable], cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        run_git("init", cwd=checkout)
        run_git("add", ".", cwd=checkout)
        run_git("commit", "-m", "Add all files", cwd=checkout)
        requirement = f"git+{checkout.as_uri()}"
    target = tmp_path / "installed"
    run_cli("-m", "pip", "install", "--no-deps", "--target", target, requirement, program=[sys.executable])
    shutil.rmtree(checkout)

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    result = run_cli("-c", "import sitesynth; print(sitesynth.__file__)", program=[sys.executable], **options)
    assert str(target) in result.stdout
    program = [target / "bin" / "sitesynth"]
    run_cli("generate", *generate_options, "--out", "out", program=program, **options)
    assert read_directory_contents(tmp_path / "out") == read_directory_contents(reference_dataset)
    assert "virat1" in run_cli("scenes", program=program, **options).stdout
