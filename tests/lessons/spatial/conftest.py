import pandas as pd
import pytest
from spatial_portfolio import Portfolio

from labkit.course.build import execute_and_save_notebook, write_solution
from labkit.course.modules import find_module

STUDENT = "s-1042"


@pytest.fixture(scope="session")
def spatial():
    return find_module("spatial")


@pytest.fixture(scope="session")
def student_chips(spatial):
    return pd.DataFrame(spatial.rubric.data(STUDENT)["chips.csv"])


@pytest.fixture(scope="session")
def solution_directory(spatial, tmp_path_factory):
    write_solution(spatial, directory := tmp_path_factory.mktemp("solution"), STUDENT)
    execute_and_save_notebook(directory / "checkpoint.ipynb", "The solution")
    return directory


@pytest.fixture
def get_failures(spatial, tmp_path):
    """Return the results, by rule id, that do not pass for the tables in tmp_path."""

    def mark_tables():
        rules = spatial.mark_directory(tmp_path, STUDENT).rules
        rules = [rule for rule in rules if not rule.id.startswith(("notebook", "writing"))]
        assert not [rule for rule in rules if rule.status == "needs_human"]  # a judge that raised
        return {rule.id: rule for rule in rules if rule.status != "pass"}

    return mark_tables


@pytest.fixture
def submit_portfolio(student_chips, get_failures, tmp_path):
    def write_and_mark(edits=None, csv=None, **overrides):
        Portfolio(student_chips, **overrides).write(tmp_path, edits or {}, **csv or {})
        return get_failures()

    return write_and_mark
