"""Run a bundled module's reference solution in this process."""

import runpy

import pytest

import labkit as lk


def run_solution(module, directory, student=None):
    module.write_data(directory, student)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for name in ("check", "prepare_data", "show_marks", "create_submission"):
            patch.setattr(lk, name, lambda *arguments: None)
        patch.syspath_prepend(module.directory)
        runpy.run_path(str(module.directory / "source" / "portfolio.py"))
    return directory
