"""A rule can have the notebook run again on other data."""

from contextlib import closing
from dataclasses import replace

import pytest

from labkit.course.modules import find_module
from labkit.execution.limits import Limits
from labkit.execution.runner import Runner
from labkit.execution.sandbox import Sandbox, get_unavailable_reason
from labkit.grading.intake.submission import Submission
from labkit.grading.pipeline import Pipeline

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(get_unavailable_reason() is not None, reason="no sandbox here"),
]
RERUN = 'def total(work):\n    work = work.rerun({"plots.csv": pd.DataFrame({"height": [40, 2]})})'
IS_RERUN = "'40' in open('data/plots.csv').read()"


@pytest.fixture(scope="module")
def runner():
    with closing(Runner(["labkit.leakage.reruns"])) as runner:
        yield runner


@pytest.fixture
def pipeline(course, runner):
    course.edit_rubric("def total(work):", RERUN)
    return Pipeline(find_module(course.module), runner, Limits(), Sandbox())


def test_rerun_is_stored_until_rubric_asks_for_other_tables(course, pipeline):
    submission = Submission(course.work())
    first = pipeline.grade_submission(submission)
    assert (first.marks.score, first.executed) == (6, True)
    second = replace(pipeline, runner=None).grade_submission(submission, first.run)
    assert (second.marks, second.executed, second.run) == (first.marks, False, first.run)
    course.edit_rubric("[40, 2]", "[7]")
    pipeline = replace(pipeline, module=find_module(course.module))
    third = pipeline.grade_submission(submission, first.run)
    assert (third.marks.score, third.executed) == (6, True)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("open('total.txt', 'w').write('3')", "The total is not 3."),
        ("import random; open('total.txt', 'w').write(f'{random.random():.4f}')", "not 0.8444."),
        (f"if {IS_RERUN}: raise ValueError('too tall')", "total.txt: ValueError"),
        (f"assert not {IS_RERUN}; assert open('total.txt', 'w').write('5')", "is not 5."),
        (
            f"try: assert not {IS_RERUN}\nexcept Exception: open('total.txt', 'w').write('6')",
            "not 6",
        ),
    ],
    ids=["stored answer", "fixed seed", "error", "assertion", "caught assertion"],
)
def test_rerun_reports_what_notebook_does_on_other_data(course, pipeline, source, expected):
    outcome = pipeline.grade_submission(Submission(course.work(source)))
    assert (outcome.status, outcome.marks.score) == ("ok", 0)
    assert expected in outcome.marks["report.total"].message


def test_rerun_timeout_becomes_status_of_submission(course, pipeline):
    submission = Submission(course.work("while '40' in open('data/plots.csv').read(): pass"))
    outcome = replace(pipeline, limits=Limits(seconds=1)).grade_submission(submission)
    assert (outcome.status, outcome.executed) == ("timeout", True)


def test_rerun_omits_cell_that_timed_out(course, pipeline):
    submission = Submission(course.work(course.SOLVE, "import time; time.sleep(999)"))
    outcome = replace(pipeline, limits=Limits(seconds=3)).grade_submission(submission)
    assert (outcome.status, outcome.marks.score) == ("timeout", 6)
    assert outcome.cause.startswith("Code cell 2")


def test_mark_without_runner_blocks_rule_and_names_command(pipeline, tmp_path):
    result = pipeline.module.mark_directory(tmp_path)["report.total"]
    assert (result.status, result.points) == ("blocked", 0)
    assert "`labkit pack`" in result.message
