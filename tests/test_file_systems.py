"""The file names and paths of Windows and macOS, emulated on any platform."""

import io
import sys
import zipfile
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import unquote

import pytest

import labkit as lk
from labkit._utils import files
from labkit.exceptions import LabkitError
from labkit.grading.environment import replace_roster
from labkit.grading.students import get_file_stem
from labkit.io.archives import create_zip, write_files
from labkit.leakage.kernel import get_copy_path, invert_copy_path


def link_other_case(path, name):
    """Make `name` refer to `path`, as it does on a case-insensitive file system."""
    if not path.with_name(name).exists():
        path.with_name(name).symlink_to(path.name)


@pytest.mark.parametrize(
    ("workspace", "path"),
    [
        (PurePosixPath("/tmp/run"), PurePosixPath("/data/flow.csv")),
        (PureWindowsPath("C:/Temp/run"), PureWindowsPath("C:/data/flow.csv")),
        (PureWindowsPath("C:/Temp/run"), PureWindowsPath("D:/data/flow.csv")),
        (PureWindowsPath("C:/Temp/run"), PureWindowsPath("//server/share/flow.csv")),
    ],
)
def test_invert_copy_path_restores_drive(workspace, path):
    copy = get_copy_path(workspace, path)
    assert copy.is_relative_to(workspace)
    assert invert_copy_path(workspace, copy) == path
    for other_path in (path, workspace, workspace / "roots.csv"):
        assert invert_copy_path(workspace, other_path) == other_path


def test_get_file_stem_escapes_device_names_on_windows(monkeypatch):
    monkeypatch.setattr(files, "IS_WINDOWS", True)
    for student_id in ("con", "Aux.smith", "connor"):
        stem = get_file_stem(student_id)
        assert not files.is_reserved_name(f"{stem}.html")
        assert unquote(stem) == student_id
    assert get_file_stem("connor") == "connor"


def test_write_files_skips_devices_and_drives_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "IS_WINDOWS", True)
    write_files(dict.fromkeys(["aux.py", "D:/notes.md", "nul/a.csv", "model.py"], b""), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model.py"]


def test_create_zip_is_identical_on_windows(monkeypatch):
    scripts = {"setup.sh": b"#!/bin/sh"}
    expected_zip = create_zip(scripts)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        actual_zip = create_zip(scripts)
    assert actual_zip == expected_zip
    assert zipfile.ZipFile(io.BytesIO(actual_zip)).infolist()[0].create_system == 3


def test_replace_roster_keeps_copy_renamed_only_in_letter_case(tmp_path, monkeypatch):
    (roster := tmp_path / "class.csv").write_text("student\nnew")
    (directory := tmp_path / "release").mkdir()
    (previous := directory / "roster.CSV").write_text("student\nold")
    link_other_case(previous, "roster.csv")
    monkeypatch.setattr("labkit.grading.environment.find_roster", lambda _: previous)
    replace_roster(roster, directory)
    assert (directory / "roster.csv").read_text() == "student\nnew"


def test_grade_refuses_ids_that_would_share_files(tmp_path):
    notebooks = dict.fromkeys(["ann.ipynb", "Ann.ipynb"], b'{"cells": []}')
    (tmp_path / "class.zip").write_bytes(create_zip(notebooks))
    (marks := tmp_path / "marks").mkdir()
    if not (tmp_path / "MARKS").exists():
        link_other_case(marks / "class.json", "CLASS.JSON")
    with pytest.raises(LabkitError, match="differ only in letter case"):
        lk.grade(tmp_path / "class.zip", "temporal", marks, no_sandbox=True)
    assert not (marks / "runs").exists()
