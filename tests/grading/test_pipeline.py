import json
import pickle
import pickletools
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec

import pytest

from labkit.checks import refits
from labkit.course.build import write_solution
from labkit.course.modules import Module, find_module
from labkit.evaluation.fitting import Trainer
from labkit.exceptions import LabkitError
from labkit.execution.limits import Limits
from labkit.execution.runner import Runner
from labkit.execution.sandbox import Sandbox, get_unavailable_reason
from labkit.grading import environment, worker
from labkit.grading.intake.submission import Submission, read_submission
from labkit.grading.jobs import Job, create_setup
from labkit.grading.pipeline import Pipeline
from labkit.grading.store import Run
from labkit.io.archives import create_zip, list_directory, write_files

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(get_unavailable_reason() is not None, reason="no sandbox here"),
]


@pytest.fixture(scope="module")
def runner():
    with closing(Runner()) as runner:
        yield runner


@pytest.fixture
def pipeline(course, runner):
    return Pipeline(find_module(course.module), runner, Limits(), Sandbox())


@pytest.fixture(scope="module")
def solved(runner, tmp_path_factory):
    """The temporal module's pipeline on Landlock ABI 1, its solution, and that one's outcome."""
    module, directory = find_module("temporal"), tmp_path_factory.mktemp("solution")
    write_solution(module, directory, "s1")
    submission = read_submission(list(list_directory(directory)), module)
    pipeline = Pipeline(module, runner, Limits(), Sandbox(max_abi=1))
    return pipeline, submission, pipeline.grade_submission(submission)


def test_pipeline_gives_solution_full_marks_on_landlock_abi_1(solved):
    *_, outcome = solved
    assert (outcome.status, outcome.cause, outcome.marks.score) == ("ok", "", 80)


def test_pipeline_regrades_without_fitting(solved, monkeypatch):
    pipeline, submission, first = solved
    monkeypatch.setattr(refits, "_FITS", {})
    monkeypatch.delattr(Trainer, "fit")
    second = pipeline.grade_submission(submission, first.run)
    assert (second.marks, second.executed, second.run) == (first.marks, False, first.run)


def test_pipeline_raises_when_sandbox_is_broken(course, pipeline):
    sandbox = Sandbox(hidden=tuple(find_spec("pandas").submodule_search_locations))
    with pytest.raises(LabkitError, match=r"self-test.*pandas"):
        replace(pipeline, sandbox=sandbox).grade_submission(Submission(course.work()))


def test_pipeline_flags_unusable_settings(course, pipeline):
    files = {"checkpoint.ipynb": course.notebook(course.SOLVE), "why.md": b"Because."}
    for submitted_files, expected in [
        ({"checkpoint.ipynb": files["checkpoint.ipynb"]}, ["notebook_only"]),
        (files, ["settings_missing"]),
        (files | {"labkit.toml": b""}, ["settings_damaged"]),
        (files | {"labkit.toml": b"student = s1"}, ["settings_damaged"]),
        (files | {"labkit.toml": b'module = "plots"'}, []),
    ]:
        outcome = pipeline.grade_submission(Submission(submitted_files))
        assert list(outcome.flags) == expected
        assert (outcome.status, outcome.marks.score) == ("ok", 6)
        assert ("labkit.toml" in outcome.cause) == bool(expected)


def test_pipeline_flags_work_for_another_module(pipeline):
    submission = Submission({"labkit.toml": b'module = "spatial"'}, "no_notebook")
    outcome = replace(pipeline, module=find_module("temporal")).grade_submission(submission)
    assert list(outcome.flags) == ["wrong_module"]


def test_pipeline_prefers_support_files_of_module_and_migrates_imports(course, pipeline):
    write_files({"support/chips.py": b"OWNER = 'module'"}, course.module)
    files = course.work(
        "from labkit.course.chips import OWNER; import helpers",
        "assert OWNER == helpers.OWNER == 'module'; open('support/chips.py', 'w')",
        course.SOLVE,
    )
    files["support/chips.py"] = b"OWNER = 'student'"
    files["helpers.py"] = "from labkit.course.chips import OWNER  # é".encode()
    outcome = pipeline.grade_submission(Submission(files))
    assert (outcome.status, outcome.cause) == ("ok", "")
    assert list(Run.from_bytes(outcome.run).output_files) == ["total.txt"]


def test_pipeline_marks_output_that_is_a_renamed_input(course, pipeline):
    files = course.work("import os; os.rename('draft.txt', 'total.txt')") | {"draft.txt": b"3"}
    assert pipeline.grade_submission(Submission(files)).marks.score == 6


def test_pipeline_reuses_run_until_used_library_changes(course, pipeline, monkeypatch):
    course.edit_rubric("def total(", "def refit_model():\n    import lightgbm\ndef total(")
    submission = Submission(course.work("x = 1\nimport os, tomli_w, PIL", course.SOLVE))
    stored = pipeline.grade_submission(submission, b"corrupt").run
    assert not replace(pipeline, limits=Limits(9)).grade_submission(submission, stored).executed
    marker_digest = create_setup(pipeline.module, Limits(9), Sandbox()).marker_digest
    for library, is_executed, is_comparable in [
        ("xgboost", True, False),
        ("lightgbm", True, False),
        ("tomli-w", True, True),
        ("pillow", True, True),
        ("ruff", False, True),
    ]:
        with monkeypatch.context() as patch:
            patch.setitem(environment.get_versions(), library, "99.0")
            assert replace(pipeline).grade_submission(submission, stored).executed == is_executed
            setup = create_setup(pipeline.module, Limits(), Sandbox())
        assert (setup.marker_digest == marker_digest) == is_comparable


def test_select_versions_includes_imports_and_ignores_prose():
    source = b"from PIL.Image import open\nimport tomli_w\n# Take the settings from ruff."
    versions = environment.select_versions({"helpers.py": source})
    assert versions.keys() & {"pillow", "tomli-w", "ruff"} == {"pillow", "tomli-w"}


def test_pipeline_repeats_unfinished_run_after_any_change(course, pipeline, monkeypatch):
    submission = Submission(course.work("import skimage.missing"))
    stored = pipeline.grade_submission(submission).run
    digest = create_setup(pipeline.module, Limits(), Sandbox()).digest
    assert not pipeline.grade_submission(submission, stored).executed
    assert replace(pipeline, limits=Limits(9)).grade_submission(submission, stored).executed
    monkeypatch.setitem(environment.get_versions(), "scikit-image", "99.0")
    assert pipeline.grade_submission(submission, stored).executed
    assert create_setup(pipeline.module, Limits(), Sandbox()).digest != digest


def test_worker_refuses_job_from_other_library_version(pipeline, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(environment.get_versions(), "xgboost", "99.0")
        setup = create_setup(pipeline.module, Limits(), Sandbox(), remote=True)
    with pytest.raises(LabkitError, match=r"xgboost \d.*has 99\.0"):
        worker.create_pipeline(setup, pipeline.runner)


def test_job_pickles_without_paths(course, pipeline):
    setup = create_setup(pipeline.module, Limits(), Sandbox(), hidden=[course.out], remote=True)
    operations = pickletools.genops(pickle.dumps(Job(setup, Submission(course.work()))))
    assert not {"pathlib", "pathlib._local"} & {argument for _, argument, _ in operations}


def test_run_reads_format_1_and_refuses_newer_format():
    execution = {"notebook": {"cells": [{}]}, "status": "error", "cause": "Cause.", "cell": 0}
    record = {"execution": execution | {"protections": ["files"]}, "inputs": "abc", "limits": {}}
    files = {"run.json": json.dumps(record).encode(), "written/a/b.csv": b"1"}
    run = Run.from_bytes(create_zip(files))
    assert (run.output_files, run.execution.failed_cell) == ({"a/b.csv": b"1"}, {})
    assert Run.from_bytes(run.to_bytes()) == run
    with pytest.raises(LabkitError, match="format 3"):
        Run.from_bytes(create_zip({"run.json": json.dumps(record | {"format": 3}).encode()}))


def test_submission_ignores_environment_larger_than_size_limit(course, tmp_path):
    environment_files = {"geo/pyvenv.cfg": b"", "geo/lib/large.so": bytes(51_000_000)}
    environment_files |= {f"geo/share/{number}.js": b"" for number in range(1100)}
    archive = create_zip(course.work() | environment_files, compression=0)
    write_files({"work.zip": archive}, tmp_path / "upload")
    submission = read_submission(list(list_directory(tmp_path / "upload")), Module(course.module))
    assert submission == Submission(course.work())
