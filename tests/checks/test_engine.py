"""The engine charges each mistake once, and never shows a rule that does not hold as passed."""

import json

import pandas as pd
import pytest

import labkit as lk
from labkit.checks import (
    Exercise,
    Marks,
    Rubric,
    Rule,
    Violation,
    Work,
    depends_on,
    failed,
    notebook,
    passed,
    tally,
)
from labkit.checks.answers import match_members, match_value
from labkit.checks.rules import apply_rules


def apply_rubric(directory, *rules, **namespace):
    rubric = Rubric("Test", dict, None, [rule for rule in rules if "." in rule.id])
    return apply_rules(rules, Work(rubric, directory, namespace=namespace))


def make_rule(name, verdict, *dependencies):
    ids = tuple(f"audit.{dependency}" for dependency in dependencies)
    return Rule(f"audit.{name}", 4, name, lambda work: verdict, depends_on=ids)


INHERITED = failed("Differs.", inherited=True)


@pytest.mark.parametrize(
    ("upstream", "verdict", "expected"),
    [
        (failed("Wrong."), INHERITED, ("blocked", 4, ("audit.a",))),
        (passed(), INHERITED, ("fail", 0, ())),
        (failed("Wrong."), failed("Also wrong."), ("fail", 0, ())),
        (failed("Wrong."), passed(), ("pass", 4, ())),
        (failed("Wrong."), tally([]), ("blocked", 0, ("audit.a",))),
        (
            failed("Wrong."),
            tally([Violation("x", True), "y", None, None]),
            ("fail", 3, ("audit.a",)),
        ),
        (passed(), tally([Violation("x", True), "y", None, None]), ("fail", 2, ())),
    ],
)
def test_engine_excuses_inherited_violation_only_if_dependency_is_charged(
    tmp_path, upstream, verdict, expected
):
    marks = apply_rubric(tmp_path, make_rule("b", verdict, "a"), make_rule("a", upstream))
    result = marks["audit.b"]
    assert (result.status, result.points, result.waits_for) == expected
    assert Marks.from_json(json.loads(json.dumps(marks.to_json()))) == marks


def test_engine_names_root_of_dependency_chain(tmp_path):
    def check_source(work):
        return failed("Wrong.")

    derived = depends_on(check_source)(lambda work: INHERITED)
    rules = Rule("audit.a", 1, "a", check_source), Rule("audit.b", 1, "b", derived)
    result = apply_rubric(tmp_path, *rules, make_rule("c", INHERITED, "b"))["audit.c"]
    assert result.waits_for == ("audit.a",)
    assert "audit.a" in result.message


def test_engine_charges_rules_that_only_excuse_each_other(tmp_path):
    rules = make_rule("a", INHERITED, "b"), make_rule("b", INHERITED, "a")
    assert apply_rubric(tmp_path, *rules).score == 0


def test_rubric_rejects_unknown_dependency(tmp_path):
    with pytest.raises(lk.LabkitError, match=r"audit\.typo"):
        apply_rubric(tmp_path, make_rule("a", passed(), "typo"))


@pytest.mark.parametrize(
    ("answer", "feedback"),
    [
        (0.33, None),
        (pd.DataFrame({"skill": [0.333]}), None),
        (0.4971, "inverted"),
        (0.5, "otherwise"),
        (0.9, "otherwise"),
        ("a third", "otherwise"),
        (pd.DataFrame({"a": ["x", "y"], "b": [1, 2]}), "otherwise"),
    ],
)
def test_match_value_names_only_an_unambiguous_cause(answer, feedback):
    cases = [(1 / 3, None), (0.4971, "inverted"), (0.9, "a"), (0.9, "b"), (pd.Series([1, 2]), "c")]
    assert match_value(answer, cases, "otherwise") == feedback


def test_match_members_reads_one_column_frame():
    assert match_members(pd.DataFrame({"site": ["B", "a"]}), [(["a", "b"], None)], "wrong") is None


def test_exercise_hides_exception_for_frame_answer(tmp_path):
    exercise = Exercise("count", lambda answer, work: None if answer == 2 else "Wrong.")
    result = apply_rubric(tmp_path, exercise.rule, count=pd.DataFrame({"a": [1, 2]}))["count"]
    assert result.message == "`count` is a DataFrame that does not have the form asked for."


@pytest.mark.parametrize(("tags", "status"), [([], "fail"), (["raises-exception"], "pass")])
def test_executed_allows_error_only_in_tagged_cell(tmp_path, tags, status):
    error = {"output_type": "error", "ename": "ValueError", "evalue": "", "traceback": []}
    cell = {"cell_type": "code", "source": "f()", "execution_count": 1, "outputs": [error]}
    (tmp_path / "checkpoint.ipynb").write_text(
        json.dumps({"cells": [cell | {"metadata": {"tags": tags}}]})
    )
    (tmp_path / "report.md").touch()
    marks = apply_rubric(tmp_path, Rule("notebook.executed", 1, "Runs", notebook.executed))
    assert marks["notebook.executed"].status == status


def test_rubric_reads_bare_string_as_one_item():
    rules = [
        Rule("report.first", 1, "First", passed, hints="A hint."),
        Rule("report.second", 1, "Second", passed, depends_on="report.first"),
    ]
    rubric = Rubric("Ponds", dict, None, rules, extras="table.csv", prose="answer.md")
    assert (rules[0].hints, rubric.prose) == (("A hint.",), ("answer.md",))
    assert rubric.outputs[3:] == ("table.csv",)
    assert rubric.dependencies["report.second"] == ("report.first",)
