import json
import re
import sys
import zipfile

import pytest
from assignment_files import (
    HIDDEN,
    create_cell,
    create_test,
    read_guide_cells,
    write_nbgrader_source,
    write_notebook,
)

from labkit import LabkitError
from labkit.checks.writing import PLACEHOLDER
from labkit.course.assignment_build import render_assignment
from labkit.course.build import build_module, find_stale_files
from labkit.course.fingerprints import get_solution_fingerprint, load_solution_fingerprint
from labkit.course.markup import CODE_STUB
from labkit.course.modules import Module
from labkit.course.new import create_module
from labkit.course.run import run_lessons
from labkit.course.sources import load_notebook_source, load_prose_source
from labkit.io.archives import write_files


def import_cells(directory, cells):
    create_module(directory / "hw1", str(write_notebook(directory / "hw1.ipynb", cells)))
    return Module(directory / "hw1")


@pytest.mark.slow
def test_guide_assignment_builds_with_less_markup_than_otter(tmp_path):
    cells = read_guide_cells()
    module = import_cells(tmp_path, cells)
    assert list(build_module(module))[:2] == [
        "solution: earns all 8 automatic points of 10",
        "blank notebook: earns none",
    ]
    text = "\n".join(cell["source"] for cell in cells)
    assert len(re.findall("SOLUTION|TEST|ANSWER", text)) == 10 < 38
    assert len(module.rubric.rules) == 4
    assert not find_stale_files(module)
    with zipfile.ZipFile(module.directory / "hw1-handout.zip") as archive:
        assert {name.partition("/")[0] for name in archive.namelist()} == {"hw1"}


@pytest.mark.slow
def test_build_rejects_a_solution_that_fails_a_hidden_test(tmp_path):
    cells = [
        create_cell("x = 1  # SOLUTION"),
        create_cell("# HIDDEN TEST x: 1 point\nassert x > 1"),
    ]
    with pytest.raises(LabkitError, match=r"loses points under notebook\.x"):
        list(build_module(import_cells(tmp_path, cells)))


def test_handout_has_no_solution_hidden_test_or_guide(tmp_path):
    create_module(tmp_path / "ps", str(write_nbgrader_source(tmp_path / "source")))
    module = Module(tmp_path / "ps")
    module.copy_public(public := tmp_path / "public")
    files = {path.name: path.read_text() for path in public.rglob("*.*")}
    assert not re.search("SECRET|MODEL|4321|key.txt", "".join(files.values()))
    assert "depths.txt" in files
    assert "key.txt" not in files
    assert {rule.id: rule.points for rule in Module(public).rubric.rules} == {
        "notebook.a_doubles": 2,
        "notebook.a_counts": 3,
        "writing.a_why": 1,
        "writing.a_plot": 4,
        "notebook.b_cell_7": 1,
    }
    guides = [rule.guide for rule in module.rubric.rules if rule.guide]
    assert guides == ["Model answer:\nBecause of the MODEL.", "SECRET axes"]


def test_import_copies_only_the_files_that_the_notebook_names(tmp_path):
    for name in ("rain.csv", "grades.csv", "tools.py", "data/wind.csv", "hw2.ipynb"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    source = "# TEST q: 1 point\nimport tools\nopen('rain.csv'), open('data/wind.csv')"
    template = import_cells(tmp_path, [create_cell(source)]).template
    names = {path.name for path in template.rglob("*.*")}
    assert names == {"hw1.ipynb", "rain.csv", "tools.py", "wind.csv"}


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (create_cell("x = 1"), "No notebook has a cell with points"),
        (create_cell("# BEGIN SOLUTION\nx = 1"), "Cell 1 of hw1.ipynb has a marker"),
        (create_cell("x = [  # SOLUTION\n1]"), "hides nothing"),
        (create_cell("# BEGIN HIDDEN TESTS\nx\n# END HIDDEN TESTS"), "not a test cell"),
        (create_test("q", 1, "# begin hidden tests\nx\n# end hidden tests"), "hides nothing"),
        (create_test("q", 1, "### AUTOTEST x"), "unsupported marker"),
        (create_test("q", 1, "assert x  # HIDDEN"), "unsupported marker"),
        (create_cell("# Hidden test: 2 points\nassert x"), "unsupported marker"),
        (create_cell("# TEST q (2 points)\nx"), "unsupported marker"),
        (create_cell("x = (1 +  # SOLUTION\n2)"), "hides nothing"),
        (create_cell("# SOLUTION\nx = 1"), "hides nothing"),
        (create_cell("# TEST q: 1 point\nx = 1  # SOLUTION\nassert x"), "is a test, and has a"),
        (create_cell("x = 1\n# TEST q: 2 points"), "unsupported marker"),
        (create_cell("# TEST q: 1 point\nx\n# HIDDEN TEST r: 1 point\ny"), "unsupported marker"),
        (create_cell("<!-- ANSWER q -->\nBecause.", "markdown"), "unsupported marker"),
    ],
)
def test_import_rejects_markup_that_would_leak_or_test_nothing(tmp_path, cell, message):
    with pytest.raises(LabkitError, match=message):
        import_cells(tmp_path, [cell])
    assert not list(tmp_path.glob("hw1/*"))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (create_cell('é["x"] += f(a=1)  # SOLUTION'), 'é["x"] += ...'),
        (
            create_cell("# HIDDEN LAYER\n# test on 100 points"),
            "# HIDDEN LAYER\n# test on 100 points",
        ),
        (
            create_cell("# Solution\n# BEGIN SOLUTION\nx\n# END SOLUTION"),
            f"# Solution\n{CODE_STUB}",
        ),
        (
            create_cell("# solution\nx = 1\ny = x  # SOLUTION", "code", "a", 0, "solution"),
            CODE_STUB,
        ),
        (create_cell(f"x = 1\n{HIDDEN}", "code", "a", 1, "grade", "solution"), CODE_STUB),
    ],
)
def test_import_accepts_unusual_cells(tmp_path, cell, expected):
    module = import_cells(tmp_path, [cell, create_test("q", 2, "x")])
    assert module.assignment.cells["hw1.ipynb"][0]["source"] == expected


def test_import_withholds_a_notebook_in_a_subdirectory(tmp_path):
    write_nbgrader_source(write_nbgrader_source(tmp_path / "source") / "last_year")
    create_module(tmp_path / "ps", str(tmp_path / "source"))
    assert {path.name for path in (tmp_path / "ps" / "template").rglob("*.ipynb")} == {
        "a.ipynb",
        "b.ipynb",
    }


@pytest.mark.skipif(sys.platform == "win32", reason="creating a link needs a privilege")
def test_import_follows_only_the_links_that_the_notebook_names(tmp_path):
    shared = write_nbgrader_source(tmp_path / "shared")
    for name, target in {"data": shared, "other": shared, "k.txt": shared / "key.txt"}.items():
        (tmp_path / name).symlink_to(target)
    cell = create_cell("# TEST q: 1 point\nopen('data/depths.txt')\n!cat k.txt")
    template = import_cells(tmp_path, [cell]).template
    assert {path.name for path in template.iterdir()} == {"hw1.ipynb", "data", "k.txt"}
    assert (template / "data" / "depths.txt").read_text() == "3 1 4"


def test_assembly_restores_a_deleted_test_before_the_next_solution(tmp_path):
    sources = [
        "x = 1  # SOLUTION",
        "# TEST a: 1 point\nx",
        "x = 2  # SOLUTION",
        "# TEST b: 1 point",
    ]
    assignment = import_cells(tmp_path, list(map(create_cell, sources))).assignment
    first, _, second, _ = assignment.cells["hw1.ipynb"]
    cells = [first | {"source": "x = 1"}, second | {"source": "x = 2"}]
    files = {"hw1.ipynb": json.dumps({"cells": cells}).encode()}
    _, *assembled = assignment.assemble_notebook(files)["cells"]
    assert [cell["source"] for cell in assembled] == ["x = 1", "x", "x = 2", ""]


def test_marks_count_work_in_duplicated_cells_and_reject_false(tmp_path):
    answer = create_cell("<!-- ANSWER why: 1 point -->\nBecause.", "markdown")
    module = import_cells(tmp_path, [create_cell("# TEST a: 1 point\nx == 1"), answer])
    test, answer = module.assignment.cells["hw1.ipynb"]
    output = {"output_type": "execute_result", "data": {"text/plain": "np.False_"}}
    cells = [test | {"execution_count": 1, "outputs": [output]}, test | {"source": "y = 2"}]
    cells += [answer | {"source": text} for text in ("First.", "Second.")]
    path = write_notebook(tmp_path / "work" / "hw1.ipynb", cells)
    marks = module.mark_directory(path.parent)
    assert marks["notebook.a"].message == "The test evaluated to False."
    assert marks["writing.why"].answer == "First.\n\nSecond."
    assembled = module.assignment.assemble_notebook({path.name: path.read_bytes()})
    assert "y = 2" in [cell["source"] for cell in assembled["cells"]]


def test_import_keeps_a_markdown_heading_that_resembles_a_header(tmp_path):
    prompt = "## Test means: 2 points\nCompare them."
    module = import_cells(tmp_path, [create_cell(prompt, "markdown"), create_test("q", 2, "x")])
    assert module.assignment.cells["hw1.ipynb"][0]["source"] == prompt


def test_percent_source_keeps_hidden_tests_from_the_blank(tmp_path):
    path = tmp_path / "01.py"
    path.write_text("# %%\nx = 1\n### BEGIN HIDDEN TESTS\nassert x == 1\n### END HIDDEN TESTS\n")
    assert "assert" not in json.dumps(load_notebook_source(path, solved=False))
    assert "assert x == 1" in json.dumps(load_notebook_source(path, solved=True))


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_prose_source_hides_solution_with_any_line_ending(tmp_path, newline):
    text = "# Why?\n<!-- BEGIN SOLUTION -->\nBecause.\n<!-- END SOLUTION -->\n"
    (path := tmp_path / "answer.md").write_text(text, newline=newline)
    assert load_prose_source(path, solved=False) == f"# Why?\n{PLACEHOLDER}\n"


def test_build_replaces_inherited_fingerprint(tmp_path, monkeypatch):
    module = import_cells(tmp_path, read_guide_cells())
    (module.directory / "fingerprint.json").write_text("[1, 2, 3]")
    monkeypatch.setattr("labkit.course.build.build_assignment", lambda module: ())
    list(build_module(module))
    assert load_solution_fingerprint(module) == get_solution_fingerprint(module) != ()


def test_run_lessons_checks_no_registry_in_assignment(tmp_path, monkeypatch):
    module = import_cells(tmp_path, read_guide_cells())
    write_notebook(module.directory / "01_introduction.ipynb", [])
    monkeypatch.setattr("labkit.course.run.execute_and_save_notebook", lambda *_: None)
    assert run_lessons(module, tmp_path / "output") is None
    assert (tmp_path / "output" / "01_introduction.ipynb").is_file()


@pytest.mark.parametrize(
    ("code", "withheld"),
    [
        ("from checks import run", {"checks.py", "reference.py", "key.csv"}),
        ("from private.cases import CASES", {"private/cases.py", "private/tools.py"}),
        ("glob('private/*.txt')", {"private/cases.py", "private/tools.py"}),
        ("open(Path('data') / 'answers.csv')", {"data/answers.csv"}),
        ("open('rain.csv')", set()),
    ],
)
def test_import_withholds_files_that_only_private_text_uses(tmp_path, code, withheld):
    files = dict.fromkeys(["key.csv", "rain.csv", "model.png", "data/answers.csv"], "")
    files |= dict.fromkeys(["data/wind.csv", "private/cases.py", "private/tools.py"], "")
    files |= {"checks.py": "import reference, tools", "reference.py": "open('key.csv')"}
    files |= {"tools.py": "open('rain.csv')", "hw1.py": "x = 1  # SOLUTION", "hw1.html": HIDDEN}
    write_files({name: text.encode() for name, text in files.items()}, tmp_path)
    cells = [
        create_cell("import tools\nglob('data/w*')"),
        create_cell(f"# HIDDEN TEST q: 1 point\n{code}"),
        create_cell("<!-- ANSWER why: 1 point -->\n![](model.png)", "markdown"),
    ]
    write_notebook(tmp_path / "hw1.ipynb", cells)
    built, _ = render_assignment(tmp_path)
    actual = {name for name in files if f"template/{name}" not in built}
    assert actual == withheld | {"hw1.py", "hw1.html", "model.png"}


def test_import_rejects_a_solution_in_a_file_that_students_need(tmp_path):
    (tmp_path / "tools.py").write_text("# BEGIN SOLUTION\nx = 1\n# END SOLUTION")
    with pytest.raises(LabkitError, match=r"tools\.py has a solution"):
        import_cells(tmp_path, [create_cell("# TEST q: 1 point\nimport tools")])


def create_questions(prompt):
    sources = ["Explain.", "<!-- ANSWER a: 1 point -->\nA", "<!-- ANSWER b: 1 point -->\nB", prompt]
    return [create_cell(source, "markdown") for source in sources]


@pytest.mark.parametrize("removed_keys", [{"metadata"}, {"metadata", "id"}])
def test_marks_separate_adjacent_answers_without_metadata(tmp_path, removed_keys):
    module = import_cells(tmp_path, create_questions("The end."))
    cells = [
        {key: cell[key] for key in cell.keys() - removed_keys}
        for cell in module.assignment.cells["hw1.ipynb"]
    ]
    cells[1]["source"], cells[2]["source"] = "First.", "Second."
    marks = module.mark_directory(write_notebook(tmp_path / "work/hw1.ipynb", cells).parent)
    assert [rule.answer for rule in marks.rules] == ["First.", "Second."]


def test_marks_keep_answers_after_the_instructor_edits_a_prompt(tmp_path):
    cells = import_cells(tmp_path, create_questions("Nxet.")).assignment.cells["hw1.ipynb"]
    cells[2]["source"] = "Second."
    directory = write_notebook(tmp_path / "work/hw1.ipynb", cells).parent
    module = import_cells(tmp_path / "v2", [create_cell("import os"), *create_questions("Next.")])
    assert [rule.answer for rule in module.mark_directory(directory).rules] == ["", "Second."]


@pytest.mark.parametrize(
    ("results", "stream", "points"),
    [
        (["<unittest.main.TestProgram>"], "Ran 1 test in 0.001s\n\nFAILED (failures=1)\n", 0),
        (["<unittest.main.TestProgram>"], "Ran 1 test in 0.001s\n\nOK\n", 2),
        ([], 'File "__main__", line 3, in f\nFailed example:\n    f(2)\n', 0),
        ([], "\x1b[31m\x1b[1m1 failed\x1b[0m, 2 passed\x1b[31m in 0.05s\x1b[0m", 0),
        ([], "== 1 error in 0.05s ==", 0),
        ([], "2 passed in 0.05s", 2),
        (["np.float64(nan)"], "", 0),
        (["-inf"], "", 0),
        (["-1e+20"], "", 0),
        (["array([ True, False])"], "", 0),
        (["(np.True_, np.False_)"], "", 0),
        (["0     True\n1    False\nName: wet, dtype: bool"], "", 0),
        (["array([ True,  True])"], "", 2),
        (["Ridge(fit_intercept=False)"], "", 2),
        (["0", "True"], "", 2),
    ],
)
def test_marks_count_a_failure_that_raises_nothing(tmp_path, results, stream, points):
    module = import_cells(tmp_path, [create_cell("# TEST a: 2 points\nx")])
    outputs = [{"output_type": "stream", "text": stream.splitlines(True)}]
    outputs += [{"output_type": "execute_result", "data": {"text/plain": text}} for text in results]
    (cell,) = module.assignment.cells["hw1.ipynb"]
    path = write_notebook(
        tmp_path / "work/hw1.ipynb", [cell | {"execution_count": 1, "outputs": outputs}]
    )
    assert module.mark_directory(path.parent).score == points


@pytest.mark.parametrize(
    ("source", "stream", "points"),
    [
        ("fit()", "Computed 5 errors for 3 folds in 0.01s\n", 2),
        ("fit()", "0 failed, 3 passed in 0.01s\n", 2),
        ("run()", "= 1 passed, 1 error in 61.00s (0:01:01) =\n", 0),
        ("status = pytest.main()\nassert status == 1\nprint('ok')", "1 failed in 0.05s\n", 2),
        ("pytest.main()\nassert x", "1 failed in 0.05s\n", 0),
    ],
)
def test_marks_ignore_an_expected_or_mentioned_failure(tmp_path, source, stream, points):
    module = import_cells(tmp_path, [create_cell(f"# TEST a: 2 points\n{source}")])
    (cell,) = module.assignment.cells["hw1.ipynb"]
    cell = cell | {"execution_count": 1, "outputs": [{"output_type": "stream", "text": stream}]}
    path = write_notebook(tmp_path / "work/hw1.ipynb", [cell])
    assert module.mark_directory(path.parent).score == points


@pytest.mark.slow
def test_build_rejects_withholding_a_file_that_a_visible_test_needs(tmp_path):
    write_files({"data/site1.txt": b"1"}, tmp_path)
    sources = [
        "x = open(f'data/site{1}.txt').read()  # SOLUTION",
        "# TEST a: 1 point\nassert x == '1'",
        "# HIDDEN TEST b: 1 point\nassert x == open('data/site1.txt').read()",
    ]
    with pytest.raises(LabkitError, match=r"notebook\.a.*handout lacks hidden/data/site1\.txt"):
        list(build_module(import_cells(tmp_path, list(map(create_cell, sources)))))
