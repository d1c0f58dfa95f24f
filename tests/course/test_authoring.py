"""An instructor's own module works with every command, outside the checkout."""

import re
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import labkit as lk
from labkit.course.build import build_module, write_solution
from labkit.course.modules import find_module
from labkit.course.new import create_module
from labkit.course.sources import load_notebook_source

GUIDE = Path(__file__).parents[2] / "docs" / "authors.md"


@pytest.mark.slow
def test_new_module_builds_runs_and_is_graded(invoke_cli, replace_text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    invoke_cli("new", "ponds")
    assert "solution: earns all 17" in invoke_cli("build", "ponds")

    assert "pass 9 checks" in invoke_cli("run", "ponds", "--out", "output")
    assert "pass 9 checks" in invoke_cli("run", "ponds", "--out", "output")
    for name in ("report.md", "01_forward_in_time.ipynb"):
        (path := tmp_path / "output" / name).write_text("my notes")
        with pytest.raises(lk.LabkitError, match=f"Cannot replace .*{name}"):
            invoke_cli("run", "ponds", "--out", "output")
        assert path.read_text() == "my notes"
        path.unlink()

    with zipfile.ZipFile(tmp_path / "ponds" / "ponds-handout.zip") as handout:
        handout.extractall(tmp_path / "downloads")
    invoke_cli("start", "course", "--module", "downloads/ponds", "--student", "s1", "--no-open")
    shutil.rmtree(tmp_path / "downloads")
    portfolio = tmp_path / "course" / "portfolio" / "ponds"
    private_text = rb"SOLUTION|nunique\(\) - 1|worst of them|One point each"
    for path in filter(Path.is_file, (tmp_path / "course").rglob("*")):
        assert not re.search(private_text, path.read_bytes()), path
    assert "0 of 20 points" in invoke_cli("check", portfolio)

    write_solution(find_module(tmp_path / "ponds"), tmp_path / "solved")
    for name in ("checkpoint.ipynb", "answer.md"):
        shutil.copy(tmp_path / "solved" / name, portfolio)
    assert "17 of 20 points" in invoke_cli("pack", portfolio)
    (tmp_path / "class").mkdir()
    (packed,) = {*tmp_path.glob("*.zip"), *(tmp_path / "course").rglob("*.zip")}
    shutil.copy(packed, tmp_path / "class" / "s1.zip")
    invoke_cli("grade", "class", "--module", "ponds", "--out", "marks")
    gradebook = pd.read_csv(tmp_path / "marks" / "gradebook.csv")
    assert gradebook[["student", "status", "score", "max_score"]].values.tolist() == [
        ["s1", "ok", 17, 20]
    ]

    invoke_cli("build", "ponds", "--check")
    replace_text(tmp_path / "ponds/source/01_forward_in_time.py", "four ponds", "some ponds")
    assert "01_forward_in_time.ipynb" in invoke_cli("build", "ponds", "--check", exit_code=1)


@pytest.mark.slow
def test_authors_guide_adapts_starter_to_portal_table(portal, tmp_path):
    create_module(directory := tmp_path / "desert")
    shutil.rmtree(directory / "data")
    (directory / "data").mkdir()
    shutil.copy(portal, directory / "data")
    walk_through = GUIDE.read_text(encoding="utf-8").partition("## Walk-through")[2]
    functions, call = re.findall(r"```py\n(.*?)```", walk_through, re.S)[:2]
    edits = {directory / "rubric.py": (r"def data\(.*?(?=\nRUBRIC)", functions)}
    edits |= dict.fromkeys(directory.glob("source/*.py"), (r"study = lk\.Study\(.*?\n\)\n", call))
    for path, (pattern, text) in edits.items():
        path.write_text(
            re.sub(pattern, text, path.read_text(encoding="utf-8"), flags=re.S), encoding="utf-8"
        )
    assert "solution: earns all 17 automatic points of 20" in list(
        build_module(find_module(directory))
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "lk.rolling_origin(study)",
            "lk.rolling_origin(study, window=1).named('rolling_origin')",
            "solution loses points",
        ),
        (
            '# BEGIN SOLUTION\nfolds = lk.rolling_origin(study)\nfolds.save("fold_registry.csv")\n'
            "# END SOLUTION",
            'folds = lk.rolling_origin(study)\nfolds.save("fold_registry.csv")',
            "blank portfolio gets credit",
        ),
    ],
)
def test_build_writes_nothing_if_portfolio_fails(replace_text, tmp_path, old, new, cause):
    create_module(tmp_path)
    (tmp_path / "source" / "01_forward_in_time.py").unlink()
    replace_text(tmp_path / "source" / "portfolio.py", old, new)
    with pytest.raises(lk.LabkitError, match=cause):
        list(build_module(find_module(tmp_path)))
    assert not (tmp_path / "template").exists()


@pytest.mark.parametrize(
    "cell",
    [
        "# BEGIN SOLUTION\nx = 1",
        "x = 1\n# end solution",
        "print(42)  # SOLUTION",
        "x = 1  # solution",
    ],
)
def test_load_notebook_source_refuses_unmatched_marker(tmp_path, cell):
    (tmp_path / "01.py").write_text(f"# %%\n{cell}\n")
    with pytest.raises(lk.LabkitError, match="hides nothing"):
        load_notebook_source(tmp_path / "01.py", solved=False)


def test_copied_module_imports_its_own_judges_and_support(replace_text, tmp_path):
    create_module(tmp_path, "spatial")
    assert len(find_module(tmp_path).rubric.data(None)["chips.csv"]) == 2000
    replace_text(tmp_path / "support" / "chips.py", "125, 16", "125, 10")
    replace_text(tmp_path / "judges" / "layout.py", "spatial_design.csv", "my_design.csv")
    assert len(find_module(tmp_path).rubric.data(None)["chips.csv"]) == 1250
    assert "my_design.csv" in find_module(tmp_path).rubric.outputs
    assert "my_design.csv" not in find_module("spatial").rubric.outputs


def test_copied_module_can_be_reweighted(invoke_cli, tmp_path):
    invoke_cli("new", directory := tmp_path / "mine", "--from", "temporal")
    rubric = directory / "rubric.py"
    rubric.write_text(
        re.sub(r'("predictions.model",\s*)10', r"\g<1>30", rubric.read_text("utf-8")), "utf-8"
    )
    invoke_cli("start", tmp_path / "course", "--module", directory, "--no-open")
    assert "0 of 120 points" in invoke_cli("check", tmp_path / "course/portfolio/mine")
    write_solution(find_module(directory), tmp_path / "solved")
    assert "100 of the 120 points" in (tmp_path / "solved/checkpoint.ipynb").read_text("utf-8")
    with pytest.raises(lk.LabkitError, match="already in use"):
        invoke_cli("new", directory)


@pytest.mark.slow
def test_program_reports_rubric_error_with_its_line(labkit, tmp_path):
    (tmp_path / "rubric.py").write_text("RUBRIC = undefined\n")
    assert "line 1: NameError" in labkit("check", tmp_path, code=2)
