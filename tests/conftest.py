import subprocess
import sys
from pathlib import Path

import pytest

import labkit as lk
from labkit.datasets import vegetation_study


@pytest.fixture(scope="session")
def labkit():
    """Run the command line in a subprocess, and assert its exit code."""

    def run(*arguments, cwd=None, code=0):
        command = [sys.executable, "-m", "labkit", *map(str, arguments)]
        process = subprocess.run(
            command, cwd=cwd, capture_output=True, encoding="utf-8", check=False
        )
        assert process.returncode == code, process.stdout + process.stderr
        assert "Traceback" not in process.stderr
        return process.stdout + process.stderr

    return run


@pytest.fixture(scope="session")
def portal():
    return Path(__file__).parent / "data" / "portal_winter_annuals.csv"


@pytest.fixture(scope="session")
def survey():
    """The study of the vegetation fixture."""
    return vegetation_study(lk.load_fixture("vegetation"))
