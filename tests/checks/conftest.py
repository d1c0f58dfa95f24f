import pandas as pd
import plain_portfolio as plain
import pytest

from labkit.course.modules import find_module

STUDENT = "s-1042"
MAIN_SUBJECTS = ("registry", "predictions", "report")


@pytest.fixture(scope="session")
def temporal():
    return find_module("temporal")


@pytest.fixture(scope="session")
def data(temporal):
    return pd.DataFrame(temporal.rubric.data(STUDENT)["structured_validation_data.csv"]).astype(
        {"observation_date": str}
    )


@pytest.fixture
def mark_files(temporal, tmp_path):
    """Return the results of the rules on the three main files in tmp_path."""

    def apply_main_rules():
        rules = temporal.mark_directory(tmp_path, STUDENT).rules
        assert "needs_human" not in {rule.status for rule in rules}, rules  # a judge raised
        return [rule for rule in rules if rule.id.startswith(MAIN_SUBJECTS)]

    return apply_main_rules


@pytest.fixture
def submit(data, mark_files, tmp_path):
    def write_and_mark(**hooks):
        plain.write(tmp_path, data, **hooks)
        return mark_files()

    return write_and_mark
