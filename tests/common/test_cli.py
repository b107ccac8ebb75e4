import os
import signal

import pytest

from sitesynth.common.cli import create_progress_bar, logger, run_command
from sitesynth.common.errors import SitesynthError


@pytest.fixture(autouse=True)
def isolated_process_state(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)
    level = logger.level
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    logger.setLevel(level)
    for signal_number, handler in handlers.items():
        signal.signal(signal_number, handler)


def build_failing_command(error):
    def raise_error():
        raise error

    return raise_error


@pytest.mark.parametrize(("rank", "expected_output"), [("0", "Done.\n"), ("1", "")])
def test_run_command_logs_in_main_process_only(capsys, rank, expected_output):
    os.environ["RANK"] = rank
    assert run_command(lambda: logger.info("Done.")) == 0
    assert capsys.readouterr().err == expected_output


@pytest.mark.parametrize(
    ("error", "expected_message"),
    [
        (SitesynthError("100% invalid"), "100% invalid"),
        (PermissionError(13, "Permission denied", "a.jpg"), "a.jpg: Permission denied"),
        (
            ModuleNotFoundError(name="torch"),
            "torch is not installed. In the sitesynth directory, run: pip install '.[train]'",
        ),
    ],
)
def test_run_command_reports_error(capsys, error, expected_message):
    assert run_command(build_failing_command(error), required_extra="train") == 1
    assert capsys.readouterr().err == f"sitesynth: error: {expected_message}\n"


@pytest.mark.parametrize("error", [ValueError(), ModuleNotFoundError(name="torch")])
def test_run_command_propagates_unexpected_error(error):
    with pytest.raises(type(error)):
        run_command(build_failing_command(error))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_run_command_handles_signal(capsys, signal_number):
    assert run_command(lambda: signal.raise_signal(signal_number), interrupt_message="Stopped.") == 130
    assert capsys.readouterr().err == "Stopped.\n"


def test_run_command_keeps_existing_environment_variables():
    os.environ["OPENCV_LOG_LEVEL"] = "DEBUG"
    run_command(lambda: None)
    assert os.environ["OPENCV_LOG_LEVEL"] == "DEBUG"


def test_create_progress_bar_yields_items():
    assert list(create_progress_bar(range(3), unit="frame")) == [0, 1, 2]
