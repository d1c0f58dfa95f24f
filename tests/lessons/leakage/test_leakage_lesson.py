"""The leakage lesson runs, and its figures and checkpoints are those that its text describes."""

import io
from contextlib import chdir, redirect_stdout

import pytest

import labkit as lk
from labkit.course.sources import load_notebook_source
from labkit.io.notebooks import get_executable_cells

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lesson(leakage, tmp_path_factory):
    """The variables of the solved lesson."""
    notebook = load_notebook_source(next(leakage.source.glob("01_*.py")), solved=True)
    code = "\n".join(cell["source"] for cell in get_executable_cells(notebook).values())
    code, namespace = code.replace("from support.", "from lessons.leakage.support."), {}
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()):
        # The audits are slow, so each test runs only those that it checks.
        for name in ("check", "detect_leakage"):
            patch.setattr(lk, name, lambda *arguments: None)
        with chdir(tmp_path_factory.mktemp("lesson")):
            exec(code, namespace)
    return namespace


def test_lesson_repair_removes_half_of_gain(lesson):
    data, compute_mae = lesson["data"], lesson["compute_mae"]
    plain = compute_mae(lesson["fit_ridge"](data, ["forecast", "humidity"]))
    leaky, repaired = (compute_mae(lesson[f"{n}_forecast"](data)) for n in ("spell", "repaired"))
    assert (repaired - leaky) / (plain - leaky) == pytest.approx(0.5, abs=0.1)


def test_lesson_choice_depends_on_test_year_until_repaired(lesson):
    data, tuned = lesson["data"], lesson["tuned_forecast"]
    is_later = data["date"] > "2017-07-01"
    tables = [data.assign(tmax=data["tmax"].mask(is_later, value)) for value in (20, 38)]
    assert len({tuned(table).iloc[0] for table in tables}) == 2
    assert len({tuned(table, choose_on=2016).iloc[0] for table in tables}) == 1


def test_repair_checkpoint_rejects_leak_and_deletion(leakage, lesson):
    judges = {exercise.name: exercise.judge for exercise in leakage.exercises}
    assert [judge(lesson[name], None) for name, judge in judges.items()] == [None] * 4
    judge = judges["repaired_forecast"]
    assert "Leak found" in judge(lesson["spell_forecast"], None)
    assert "no longer uses" in judge(lambda table: lesson["fit_ridge"](table, ["forecast"]), None)

    def use_older_days(table):
        return lesson["fit_ridge"](table.assign(recent=table["tmax"].shift(2)), ["recent"])

    assert "no longer uses" in judge(use_older_days, None)
