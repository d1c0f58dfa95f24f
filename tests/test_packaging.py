"""What is shipped runs outside the checkout, and holds no solutions."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_wheel_runs_course_and_archives_exclude_sources(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-d", tmp_path], cwd=ROOT, check=True
    )
    with (
        zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel,
        tarfile.open(*tmp_path.glob("*.tar.gz")) as sdist,
    ):
        assert not [name for name in (*wheel.namelist(), *sdist.getnames()) if "/source/" in name]
        wheel.extractall(tmp_path / "site")

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, encoding="utf-8"
        )

    assert run_python("-c", "import labkit; print(labkit.__file__)").startswith(str(tmp_path))
    output = run_python("-m", "labkit", "run")
    assert "Claim matrix" in output
    assert "not estimable" not in output
    assert (tmp_path / "labkit-run" / "temporal" / "temporal_validation_report.md").is_file()
