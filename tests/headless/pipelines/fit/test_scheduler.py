"""The division of the time budget among stages."""

from functools import partial
from types import SimpleNamespace

import pytest

from sitesynth.common.errors import SitesynthError
from sitesynth.headless.pipelines.fit import scheduler
from sitesynth.headless.pipelines.fit.manifest import FitManifest

STAGE_WEIGHTS = {"a": 1, "b": 1, "c": 2}


class SimulatedRun:
    """Runs stages that advance a simulated clock, and records the budget that each one receives."""

    def __init__(self, manifest_path):
        self.manifest_path = manifest_path
        self.current_time = 0.0
        self.budgets = {}

    def run_stages(self, durations, minutes=2, seed=0):
        """Start a scheduler, as a new process does. A duration of None interrupts the stage."""
        manifest = FitManifest(self.manifest_path, {"seed": seed})
        progress = manifest.read_progress()
        progress.round_minutes = [minutes]
        stage_scheduler = scheduler.StageScheduler(manifest, progress, STAGE_WEIGHTS, self.current_time, minutes)
        for name, duration_seconds in durations.items():
            stage_scheduler.run_stage(name, partial(self._simulate_stage, name, duration_seconds))

    def _simulate_stage(self, name, duration_seconds, budget_seconds):
        self.budgets[name] = budget_seconds
        if duration_seconds is None:
            raise InterruptedError
        self.current_time += duration_seconds
        return "done"


@pytest.fixture
def simulated_run(tmp_path, monkeypatch):
    run = SimulatedRun(tmp_path / "fit.json")
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=lambda: run.current_time))
    return run


def test_scheduler_divides_saved_and_overrun_time_among_later_stages(simulated_run):
    simulated_run.run_stages({"a": 60})
    simulated_run.run_stages({"a": 1000, "b": 5, "c": 1})
    assert simulated_run.budgets == {"a": 30, "b": 20, "c": 55}


def test_scheduler_charges_a_resumed_stage_its_whole_budget(simulated_run):
    with pytest.raises(InterruptedError):
        simulated_run.run_stages({"a": 60, "b": None})
    simulated_run.run_stages({"b": 5, "c": 1})
    assert simulated_run.budgets == {"a": 30, "b": 20, "c": 40}


def test_scheduler_rejects_other_settings_after_a_finished_stage(simulated_run):
    simulated_run.run_stages({"a": 60})
    with pytest.raises(SitesynthError, match="seed is 3, but the saved run used 0"):
        simulated_run.run_stages({}, seed=3)


def test_scheduler_accepts_other_settings_before_a_finished_stage(simulated_run):
    with pytest.raises(InterruptedError):
        simulated_run.run_stages({"a": None})
    simulated_run.run_stages({"a": 1}, minutes=4, seed=3)
    assert simulated_run.budgets == {"a": 60}
