import errno
import os
import stat
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sitesynth.common import files
from sitesynth.common.errors import SitesynthError


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_write_atomic_creates_parent_directories(tmp_path):
    files.write_atomic(tmp_path / "a" / "b.bin", b"content")
    assert (tmp_path / "a" / "b.bin").read_bytes() == b"content"
    assert list_names(tmp_path / "a") == ["b.bin"]


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), SitesynthError)],
)
def test_open_atomic_keeps_previous_content_on_failure(tmp_path, error, expected_type):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(expected_type), files.open_atomic(path) as file:
        file.write(b"new")
        raise error
    assert path.read_bytes() == b"old"
    assert list_names(tmp_path) == ["file"]


def test_open_atomic_supports_concurrent_writers(tmp_path):
    with files.open_atomic(tmp_path / "file") as file:
        file.write(b"last")
        files.write_atomic(tmp_path / "file", b"first to finish")
    assert (tmp_path / "file").read_bytes() == b"last"


def test_open_atomic_hides_incomplete_file_from_suffix_patterns(tmp_path):
    with files.open_atomic(tmp_path / "entry.npz"):
        assert not list(tmp_path.glob("*.npz"))


def test_write_atomic_names_destination_when_parent_is_a_file(tmp_path):
    (tmp_path / "parent").touch()
    with pytest.raises(SitesynthError, match=r"child\.txt: cannot be written"):
        files.write_atomic(tmp_path / "parent" / "child.txt", b"")


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX file modes")
def test_open_atomic_path_applies_umask(tmp_path):
    previous_umask = os.umask(0o027)
    try:
        with files.open_atomic_path(tmp_path / "model.bin") as temporary_path:
            assert temporary_path.suffix == ".bin"
            temporary_path.chmod(0o600)
    finally:
        os.umask(previous_umask)
    assert stat.S_IMODE((tmp_path / "model.bin").stat().st_mode) == 0o640


def test_open_atomic_directory_appears_only_when_complete(tmp_path):
    with files.open_atomic_directory(tmp_path / "output") as temporary_directory:
        (temporary_directory / "a").touch()
        assert not (tmp_path / "output").exists()
    assert list_names(tmp_path / "output") == ["a"]
    assert list_names(tmp_path) == ["output"]


def test_open_atomic_directory_never_replaces_files(tmp_path):
    files.write_atomic(tmp_path / "output" / "existing", b"")
    with files.open_atomic_directory(tmp_path / "output", exist_ok=True) as temporary_directory:
        (temporary_directory / "new").touch()
    with pytest.raises(SitesynthError, match="cannot be written"), files.open_atomic_directory(tmp_path / "output"):
        pass
    assert list_names(tmp_path / "output") == ["existing"]
    assert list_names(tmp_path) == ["output"]


def test_remove_temporary_files_keeps_other_files(tmp_path):
    for name in (f".{'a' * 32}.part", f".{'b' * 32}.draft.json", ".notes.part", "video.part"):
        (tmp_path / name).touch()
    files.remove_temporary_files(tmp_path)
    assert list_names(tmp_path) == [".notes.part", "video.part"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_json_detects_encoding(tmp_path, encoding):
    (tmp_path / "a.json").write_text('{"name": "Straße"}', encoding=encoding)
    assert files.read_json(tmp_path / "a.json") == {"name": "Straße"}


def test_read_json_names_missing_or_invalid_file(tmp_path):
    with pytest.raises(SitesynthError, match=r"a\.json: No such file"):
        files.read_json(tmp_path / "a.json")
    (tmp_path / "a.json").write_text("{")
    with pytest.raises(SitesynthError, match=r"a\.json: not valid JSON"):
        files.read_json(tmp_path / "a.json")


@pytest.mark.parametrize("content", ["{", "[]", "{}", '{"scores": 0}'])
def test_check_json_replaceable_rejects_unrecognized_file(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(SitesynthError, match="not an output of this command"):
        files.check_json_replaceable(tmp_path / "a.json", lambda parsed: parsed["scores"])


def test_check_json_replaceable_accepts_new_path_and_previous_output(tmp_path):
    files.check_json_replaceable(tmp_path / "a.json", lambda parsed: False)
    files.write_json(tmp_path / "a.json", {"scores": 1})
    files.check_json_replaceable(tmp_path / "a.json", lambda parsed: parsed["scores"])


@pytest.mark.parametrize("output_name", ["data", "data/copy", ".", "other/../data"])
def test_check_paths_disjoint_rejects_overlap(tmp_path, output_name):
    with pytest.raises(SitesynthError, match="must not equal, contain or be inside"):
        files.check_paths_disjoint(tmp_path / output_name, tmp_path / "data")


def test_check_paths_disjoint_accepts_common_name_prefix(tmp_path):
    files.check_paths_disjoint(tmp_path / "data-copy", tmp_path / "data")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 10**12))))
def test_sort_naturally_orders_by_numeric_value(indices):
    paths = {pair: Path(f"clip{pair[0]}", f"{pair[1]}.jpg") for pair in indices}
    assert files.sort_naturally(paths.values()) == [paths[pair] for pair in sorted(paths)]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.text("019a._/²", max_size=6)))
def test_sort_naturally_ignores_input_order(names):
    assert files.sort_naturally(names) == files.sort_naturally(reversed(names))


def test_list_files_filters_and_sorts(tmp_path):
    for name in ("10.JPG", "2.jpg", "._2.jpg", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "directory.jpg").mkdir()
    assert [path.name for path in files.list_files(tmp_path, {".jpg"})] == ["2.jpg", "10.JPG"]
    assert [path.name for path in files.list_files(tmp_path, natural_order=False)] == ["10.JPG", "2.jpg", "notes.txt"]


@pytest.mark.parametrize("size", [1, 3_000_000])
def test_compute_fingerprint_depends_on_content_only(tmp_path, size):
    contents = {"original": bytes(size), "copy": bytes(size), "edited": bytes(size - 1) + b"x"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    original, copy, edited = (files.compute_fingerprint([tmp_path / name]) for name in contents)
    assert copy == original
    assert edited != original


def test_compute_fingerprint_covers_size_of_unsampled_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FINGERPRINT_FILES", 2)
    paths = [tmp_path / name for name in "abc"]
    for path in paths:
        path.write_bytes(b"1")
    fingerprint = files.compute_fingerprint(paths)
    paths[1].write_bytes(b"12")
    assert files.compute_fingerprint(paths) != fingerprint


def test_get_cache_directory_follows_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("SITESYNTH_CACHE", str(tmp_path / "override"))
    assert files.get_cache_directory() == tmp_path / "override"
    monkeypatch.delenv("SITESYNTH_CACHE")
    assert files.get_cache_directory() == tmp_path / "sitesynth"
