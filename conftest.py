"""Settings for the tests and the doctests."""

import os
from pathlib import Path

import pytest

# Tests run in parallel processes, whose idle OpenMP and BLAS threads would spin against each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Most tests in these directories mark a portfolio, build a module or run a whole workflow.
SLOW_NAMES = "checks compatibility course datasets grading leakage lessons workflows"
SLOW_DIRECTORIES = [Path(__file__).parent / "tests" / name for name in SLOW_NAMES.split()]


def pytest_itemcollected(item):
    if any(item.path.is_relative_to(directory) for directory in SLOW_DIRECTORIES):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def doctest_directory(request):
    """Run each doctest in a temporary directory."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
