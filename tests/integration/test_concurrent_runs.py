"""Two runs with the same output path. The second starts while the first is in progress, or after it was killed."""

import numpy as np
import pytest
from support.files import read_json

from sitesynth.addon.core.autocalibration.pipeline import _write_outputs
from sitesynth.common.files import open_atomic, open_atomic_path, write_json
from sitesynth.common.run_directory import lock_run_directory


def test_concurrent_writers_do_not_interleave_a_results_file(tmp_path):
    path = tmp_path / "results.json"
    with open_atomic(path) as file:
        file.write(b"[1,")
        file.flush()
        write_json(path, ["second run"])
        assert read_json(path) == ["second run"]
        file.write(b"2]")
    assert read_json(path) == [1, 2]
    assert list(tmp_path.iterdir()) == [path]


def test_lock_run_directory_removes_only_temporary_files_of_a_killed_run(tmp_path):
    unfinished_write = open_atomic_path(tmp_path / "checkpoint.safetensors")
    temporary_path = unfinished_write.__enter__()
    temporary_path.write_bytes(b"incomplete")
    user_path = tmp_path / ".notes.draft.txt"
    user_path.touch()
    with lock_run_directory(tmp_path, "training.json"):
        assert user_path.exists()
        assert not temporary_path.exists()


def test_estimated_scene_never_refers_to_backgrounds_of_another_run(tmp_path):
    directory = tmp_path / "site-files"
    directory.mkdir()
    (directory / "background-1.png").write_bytes(b"second run")
    with pytest.raises(OSError):
        _write_outputs(
            tmp_path / "site.toml", "", directory, {"site-files/background-1.png": np.zeros((4, 4, 3), np.uint8)}
        )
    assert [path.read_bytes() for path in tmp_path.rglob("*.*")] == [b"second run"]
