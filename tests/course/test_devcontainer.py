"""The dev container's commands, run with stub programs that print their arguments."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

DEVCONTAINER = Path(__file__).parents[2] / ".devcontainer"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="needs sh")]


@pytest.fixture
def run_hook(tmp_path):
    shutil.copytree(DEVCONTAINER, tmp_path / ".devcontainer")
    for name in ("python", "labkit"):
        (tmp_path / name).write_text('#!/bin/sh\nprintf "[%s]" "$@"\n')
        (tmp_path / name).chmod(0o755)

    def run_command(hook, stdin="", **variables):
        command = json.loads((DEVCONTAINER / "devcontainer.json").read_bytes())[hook]
        environment = {"PATH": f"{tmp_path}:{os.defpath}", **variables}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        return subprocess.run(command.split(), input=stdin, check=False, **options).stdout

    return run_command


def test_container_installs_by_path_and_prefers_wheel(run_hook, tmp_path):
    assert run_hook("postCreateCommand").endswith("[.]")
    (tmp_path / ".devcontainer" / "a.whl").touch()
    assert run_hook("postCreateCommand").endswith("[.devcontainer/a.whl]")


def test_container_asks_for_student_id_only_before_first_start(run_hook, tmp_path):
    assert run_hook("postAttachCommand", "s 1\n").endswith("[start][course][--student][s 1]")
    assert run_hook("postAttachCommand", LABKIT_STUDENT="s2") == "[start][course][--student][s2]"
    assert "[start]" not in run_hook("postAttachCommand")
    (tmp_path / "course").mkdir()
    assert run_hook("postAttachCommand") == "[start][course][--student][]"
