"""Atomic writes, and the manifest that tells labkit's output from a user's files."""

import errno
import os
import platform
from pathlib import Path

import pytest

from labkit._utils import files
from labkit._utils.files import require_replaceable, stage_directory, stage_outputs, write_text
from labkit.exceptions import LabkitError


def write_outputs(directory, contents, **options):
    with stage_outputs(directory, **options) as staging_directory:
        for name, text in contents.items():
            (staging_directory / name).write_text(text)


def test_stage_outputs_replaces_own_output(tmp_path):
    write_outputs(tmp_path, {"report.md": "first"})
    write_outputs(tmp_path, {"report.md": "second"})
    assert (tmp_path / "report.md").read_text() == "second"


@pytest.mark.parametrize("was_output", [False, True])
def test_stage_outputs_refuses_user_file_and_writes_nothing(tmp_path, was_output):
    if was_output:
        write_outputs(tmp_path, {"report.md": "first"})
    (tmp_path / "report.md").write_text("mine")
    with pytest.raises(LabkitError, match=r"report\.md"):
        require_replaceable(tmp_path, ["a.csv", "report.md"])
    with pytest.raises(LabkitError, match=r"report\.md"):
        write_outputs(tmp_path, {"a.csv": "1", "report.md": "second"})
    assert (tmp_path / "report.md").read_text() == "mine"
    assert not (tmp_path / "a.csv").exists()


def test_stage_outputs_prunes_only_unmodified_outputs(tmp_path):
    write_outputs(tmp_path, {"old": "1", "edited": "1", "other": "1"})
    (tmp_path / "edited").write_text("2")
    (tmp_path / "note").write_text("3")
    write_outputs(tmp_path, {"new": "4"}, prune=("old", "edited", "note"))
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"edited", "note", "new", "other"}


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes and links")
def test_write_text_keeps_link_and_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_text(link, "new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


def test_write_text_deletes_only_stale_staging_directories(tmp_path):
    live, dead = (f".writing-{platform.node()}-{pid}-x" for pid in (os.getpid(), 2**22 + 1))
    for name in (live, dead, ".writing-old"):
        (tmp_path / name).mkdir()
    os.utime(tmp_path / ".writing-old", (0, 0))
    write_text(tmp_path / "file", "")
    assert {path.name for path in tmp_path.iterdir()} == {live, "file"}


def test_write_text_works_without_cross_directory_rename(tmp_path, monkeypatch):
    def replace_within_directory(source, target):
        if source.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        source.rename(target)

    monkeypatch.setattr(Path, "replace", replace_within_directory)
    write_text(tmp_path / "file", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "new"}


@pytest.fixture
def denial_counts(monkeypatch):
    """Emulate Windows: a rename onto each name in the result is denied that number of times."""
    denial_counts, replace = {}, Path.replace

    def replace_unless_open(source, target):
        if denial_counts.get(target.name):
            denial_counts[target.name] -= 1
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(files, "IS_WINDOWS", True)
    monkeypatch.setattr(files, "RENAME_RETRY_DELAYS", (0, 0, 0))
    return denial_counts


def test_write_text_retries_while_file_is_briefly_open(tmp_path, denial_counts):
    write_text(tmp_path / "marks.csv", "first")
    denial_counts["marks.csv"] = 2
    write_text(tmp_path / "marks.csv", "second")
    assert (tmp_path / "marks.csv").read_text() == "second"


def test_stage_outputs_names_open_file_and_writes_nothing(tmp_path, denial_counts):
    write_outputs(tmp_path, {"a.csv": "first", "b.csv": "first"})
    denial_counts["b.csv"] = 100
    with pytest.raises(LabkitError, match=r"b\.csv.*open in another program"):
        require_replaceable(tmp_path, ["b.csv"])
    with pytest.raises(LabkitError, match=r"b\.csv.*open in another program"):
        write_outputs(tmp_path, {"a.csv": "second", "b.csv": "second"})
    assert [path.read_text() for path in tmp_path.glob("*.csv")] == ["first", "first"]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
@pytest.mark.parametrize("is_windows", [False, True])
def test_stage_directory_is_owner_only_except_on_windows(tmp_path, monkeypatch, is_windows):
    monkeypatch.setattr(files, "IS_WINDOWS", is_windows)
    (tmp_path / "ordinary").mkdir()
    expected_mode = (tmp_path / "ordinary").stat().st_mode & 0o777 if is_windows else 0o700
    with stage_directory(tmp_path) as staging_directory:
        assert staging_directory.stat().st_mode & 0o777 == expected_mode


def test_stage_outputs_keeps_output_renamed_only_in_letter_case(tmp_path):
    write_outputs(tmp_path, {"Data.csv": "1"})
    if not (tmp_path / "data.csv").exists():  # emulate a case-insensitive file system
        (tmp_path / "data.csv").symlink_to("Data.csv")
    write_outputs(tmp_path, {"data.csv": "1"}, prune=("",))
    assert (tmp_path / "data.csv").read_text() == "1"


def test_is_reserved_name_matches_devices_and_drives_only_on_windows(monkeypatch):
    reserved_names = ["con", "NUL.txt", "aux .tar.gz", "com1", "D:", "a:stream"]
    names = [*reserved_names, "connor", "com10", "my.con", "data.csv"]
    for is_windows, expected_names in ((True, reserved_names), (False, [])):
        monkeypatch.setattr(files, "IS_WINDOWS", is_windows)
        assert list(filter(files.is_reserved_name, names)) == expected_names
