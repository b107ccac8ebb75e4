"""Tests of the command table, parsing and dispatch."""

import sys

import pytest
from support.commands import run_cli

from sitesynth.common.errors import SitesynthError
from sitesynth.headless.cli import adapt
from sitesynth.headless.cli.main import COMMANDS, dispatch_command


@pytest.mark.parametrize("command", COMMANDS)
def test_dispatch_command_prints_help(command, capsys):
    with pytest.raises(SystemExit) as exception_info:
        dispatch_command([command, "--help"])
    assert exception_info.value.code == 0
    assert f"usage: sitesynth {command}" in capsys.readouterr().out


def test_dispatch_command_exits_with_status_2_on_malformed_value(capsys):
    with pytest.raises(SystemExit) as exception_info:
        dispatch_command(["generate", "--scene", "virat1", "--size", "wide"])
    assert exception_info.value.code == 2
    assert "--size: must have the form WxH" in capsys.readouterr().err


def test_training_command_names_missing_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SitesynthError, match=r"train requires torch.*pip install '\.\[train\]'"):
        dispatch_command(["train", "--data", "dataset", "--out", "run"])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], ["train"]),
        (["--synthetic", "apply"], ["train", "--synthetic", "apply"]),
        (["train", "--steps", "1"], ["train", "--steps", "1"]),
        (["apply", "run", "dataset"], ["apply", "run", "dataset"]),
        (["--help"], ["--help"]),
    ],
)
def test_insert_default_action_selects_train(options, expected):
    assert adapt.insert_default_action(options) == expected


def test_build_parser_imports_only_standard_library():
    code = (
        "import sys; from sitesynth.headless.cli import blender_script, main; main.build_parser(); "
        "import sitesynth.headless.workers.worker_main; "
        "print(sorted({'numpy', 'cv2', 'bpy', 'pydantic', 'torch', 'tqdm', 'PIL'} & set(sys.modules)))"
    )
    assert run_cli("-P", "-c", code, program=[sys.executable]).stdout == "[]\n"


def test_parser_errors_do_not_quote_the_password_of_a_url(capsys):
    with pytest.raises(SystemExit):
        dispatch_command(["scenes", "virat2", "rtsp://admin:s3cret@cam/1"])
    assert "unrecognized arguments: rtsp://***" in capsys.readouterr().err
