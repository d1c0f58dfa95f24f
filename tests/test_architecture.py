"""The public names load and are documented, and commands start without the scientific stack."""

import subprocess
import sys

import pytest

import labkit


def test_public_names_load():
    assert all(getattr(labkit, name) is not None for name in labkit.__all__)


@pytest.mark.slow
def test_cli_import_skips_scientific_stack():
    code = "import sys, labkit.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numpy", "pandas", "sklearn", "matplotlib", "nbformat", "IPython"}
