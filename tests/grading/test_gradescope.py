import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from labkit.course.modules import find_module
from labkit.exceptions import LabkitError
from labkit.execution.sandbox import get_unavailable_reason
from labkit.grading.environment import get_versions
from labkit.grading.lms.gradescope import write_autograder
from labkit.io.archives import write_files


def test_autograder_pins_linux_package_when_built_on_macos(course, monkeypatch):
    installed = [SimpleNamespace(metadata={"Name": "xgboost", "Version": "3.1.1"})]
    monkeypatch.setattr("importlib.metadata.distributions", lambda: installed)
    monkeypatch.setattr("labkit.grading.environment.get_versions", get_versions.__wrapped__)
    write_autograder(find_module(course.module), course.directory / "autograder.zip")
    with zipfile.ZipFile(course.directory / "autograder.zip") as archive:
        assert b"xgboost-cpu==3.1.1" in archive.read("versions.txt").split()


def test_autograder_replaces_only_its_own_zip(course):
    module, path = find_module(course.module), course.directory / "autograder.zip"
    write_autograder(module, path)
    course.edit_rubric("Plots", "Fields")
    write_autograder(module, path)
    with zipfile.ZipFile(path, "a") as archive:
        assert b"Fields" in archive.read("module/plots/rubric.py")
        archive.writestr("notes.txt", "added by the instructor")
    content = path.read_bytes()
    with pytest.raises(LabkitError, match=r"autograder\.zip"):
        write_autograder(module, path)
    assert path.read_bytes() == content


@pytest.mark.slow
@pytest.mark.skipif(get_unavailable_reason() is not None, reason="no sandbox here")
def test_autograder_installs_itself_and_grades_submission(course):
    """setup.sh really installs the libraries, so this needs a package index."""
    course.write_submission("a")
    shutil.move(course.submissions, course.module)  # where an instructor may well keep them
    write_autograder(find_module(course.module), course.directory / "autograder.zip")
    root = course.directory / "autograder"
    with zipfile.ZipFile(course.directory / "autograder.zip") as archive:
        private = ("/source/", "example_class", "/submissions/")
        assert not [name for name in archive.namelist() if any(part in name for part in private)]
        assert archive.getinfo("run_autograder").external_attr >> 16 & 0o111
        archive.extractall(root / "source")
    shutil.rmtree(course.module)
    shutil.copy(root / "source/run_autograder", root)
    programs = [Path(sys.executable).parent, Path(sys.base_prefix, "bin"), os.environ["PATH"]]
    uv_options = {"UV_COMPILE_BYTECODE": "0", "UV_PYTHON_DOWNLOADS": "never"}
    environment = os.environ | uv_options | {"PATH": os.pathsep.join(map(str, programs))}
    subprocess.run(["bash", root / "source/setup.sh"], check=True, env=environment)

    read_rubric = f"open('{root}/source/module/plots/rubric.py')"
    write_files(course.work(course.SOLVE, read_rubric), root / "submission")
    subprocess.run(["bash", root / "run_autograder"], check=True, cwd=root)
    results = json.loads((root / "results/results.json").read_text())
    assert results["score"] == 6
    assert "PermissionError" in results["output"]
    assert "Because." in results["output"]
    (test,) = results["tests"]
    assert (test["score"], test["max_score"], test["status"]) == (6, 6, "passed")
    shutil.rmtree(root / "venv")
