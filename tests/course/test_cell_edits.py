"""Students merge, split, retype and write in the cells of an assignment."""

import base64
import json

import pytest
from assignment_files import create_cell, write_notebook

from labkit.course.modules import Module
from labkit.course.new import create_module

PLACEHOLDER = "YOUR ANSWER HERE"
CODE, TEST, PROMPT_A, ANSWER_A, PROMPT_B, ANSWER_B, ANSWER_C = range(7)
ANSWERS = {ANSWER_A: "First.", ANSWER_B: "Second.", ANSWER_C: "Third."}
REMOVED_KEYS = pytest.mark.parametrize("removed", ["", "id", "metadata", "id metadata"])


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    directory = tmp_path_factory.mktemp("edits")
    cells = [create_cell("x = 1  # SOLUTION"), create_cell("# TEST x: 1 point\nassert x == 1")]
    a, b, c = (f"<!-- ANSWER {name}: 1 point -->\nModel." for name in "abc")
    cells += [create_cell(source, "markdown") for source in ("Why?", a, "How?", b, c)]
    create_module(directory / "hw1", str(write_notebook(directory / "hw1.ipynb", cells)))
    return Module(directory / "hw1")


def create_submission(module, sources, removed=""):
    """Return the blank cells with `sources` by index, and without the `removed` keys."""
    return [
        {key: cell[key] for key in cell.keys() - set(removed.split())}
        | {"source": sources.get(index, cell["source"])}
        for index, cell in enumerate(module.assignment.cells["hw1.ipynb"])
    ]


def read_answers(module, cells, directory):
    marks = module.mark_directory(write_notebook(directory / "hw1.ipynb", cells).parent)
    return [rule.answer for rule in marks.rules[1:]]


@REMOVED_KEYS
def test_blank_answers_are_not_attempted(module, tmp_path, removed):
    cells = create_submission(module, {CODE: "x = 1", ANSWER_B: "Second."}, removed)
    assert read_answers(module, cells, tmp_path) == ["", "Second.", ""]


@REMOVED_KEYS
@pytest.mark.parametrize("prompt", ["How?\n\nSecond.", "How? Second.", "Second."])
def test_answer_in_prompt_cell_is_collected(module, tmp_path, removed, prompt):
    cells = create_submission(module, ANSWERS | {PROMPT_B: prompt, ANSWER_B: PLACEHOLDER}, removed)
    first, second, third = read_answers(module, cells, tmp_path)
    assert ("First." in first, "Second." in second, "Third." in third) == (True, True, True)


@REMOVED_KEYS
def test_answer_above_placeholder_is_collected(module, tmp_path, removed):
    cells = create_submission(module, ANSWERS | {ANSWER_A: PLACEHOLDER}, removed)
    cells.insert(ANSWER_A, create_cell("First.", "markdown"))
    assert read_answers(module, cells, tmp_path) == list(ANSWERS.values())


@REMOVED_KEYS
@pytest.mark.parametrize("cell_type", ["code", "raw"])
def test_answer_with_changed_cell_type_is_collected(module, tmp_path, removed, cell_type):
    cells = create_submission(module, ANSWERS, removed)
    cells[ANSWER_B]["cell_type"] = cell_type
    answers = read_answers(module, cells, tmp_path)
    assert [answer.strip("`\n") for answer in answers] == list(ANSWERS.values())


@REMOVED_KEYS
@pytest.mark.parametrize("kept_index", range(PROMPT_A, ANSWER_C))
def test_merged_answers_are_separated(module, tmp_path, removed, kept_index):
    cells = create_submission(module, ANSWERS, removed)
    source = "\n\n".join(cell["source"] for cell in cells[PROMPT_A:ANSWER_C])
    cells[PROMPT_A:ANSWER_C] = [cells[kept_index] | {"source": source}]
    assert read_answers(module, cells, tmp_path) == list(ANSWERS.values())


@REMOVED_KEYS
@pytest.mark.parametrize("kept_index", [CODE, TEST])
def test_code_merged_with_test_runs_before_it(module, removed, kept_index):
    cells = create_submission(module, {}, removed)
    cells[:PROMPT_A] = [cells[kept_index] | {"source": f"x = 1\n\n{cells[TEST]['source']}"}]
    files = {"hw1.ipynb": json.dumps({"cells": cells}).encode()}
    _, code, test, *_ = module.assignment.assemble_notebook(files)["cells"]
    assert (code["source"].strip(), test["metadata"]["rule"]) == ("x = 1", "notebook.x")


@REMOVED_KEYS
def test_reordered_questions_keep_their_answers(module, tmp_path, removed):
    cells = create_submission(module, ANSWERS, removed)
    cells = cells[PROMPT_B:] + cells[:PROMPT_B]
    assert read_answers(module, cells, tmp_path) == list(ANSWERS.values())


def test_answers_with_different_images_differ(module, tmp_path):
    answers = set()
    for content in (b"one" * 100, b"two" * 100):
        text = base64.b64encode(content).decode()
        inline = f"![](data:image/png;base64,{text})"
        cells = create_submission(module, {ANSWER_A: "![](attachment:a.png)", ANSWER_B: inline})
        cells[ANSWER_A]["attachments"] = {"a.png": {"image/png": text}}
        answers.update(read_answers(module, cells, tmp_path)[:2])
    assert len(answers) == 4
    assert max(map(len, answers)) < 100


@pytest.mark.parametrize("attachments", [None, [], {"a.png": {"image/png": "x"}}, {"a.png": 1}])
def test_answer_with_invalid_attachment_is_collected(module, tmp_path, attachments):
    cells = create_submission(module, ANSWERS)
    cells[ANSWER_A]["attachments"] = attachments
    assert read_answers(module, cells, tmp_path) == list(ANSWERS.values())
