"""Mark a leakage portfolio whose cells are executed in this process, which is fast."""

import io
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from functools import cache
from itertools import count

import pytest

import labkit as lk
from labkit.checks.rules import apply_rules
from labkit.course.modules import find_module
from labkit.course.sources import apply_starting_cells, load_notebook_source
from labkit.io.notebooks import get_executable_cells
from labkit.io.tables import write_table
from labkit.leakage.seeds import fix_seeds, preserve_random_state
from lessons.leakage.judges.meadow import DATA_FILE, simulate_meadow

simulate_cached = cache(simulate_meadow)


@pytest.fixture(scope="session")
def leakage():
    return find_module("leakage")


@pytest.fixture(scope="session")
def solution(leakage):
    return load_notebook_source(leakage.source / "portfolio.py", solved=True)


@pytest.fixture
def mark_cells(leakage, solution, tmp_path, monkeypatch):
    """Return a function that marks the solution with `cells` in place of its own."""
    for name in ("check", "prepare_data"):
        monkeypatch.setattr(lk, name, lambda *arguments: None)
    numbers = count()

    def mark_cells(cells, student="s1", rule_ids=None, last_cell=""):
        table = simulate_cached(student)
        rubric = replace(leakage.rubric, starting_cells=lambda student: cells)
        notebook = apply_starting_cells(solution, rubric, student)
        sources = [cell["source"] for cell in get_executable_cells(notebook).values()]
        code = "\n".join([*sources, last_cell])

        def run_cells(directory, seeded=True):
            if not (path := directory / "data" / DATA_FILE).exists():
                write_table(table, path)
            with chdir(directory), preserve_random_state(), redirect_stdout(io.StringIO()):
                if seeded:
                    fix_seeds()
                try:
                    exec(code, {})
                except AssertionError as error:
                    return f"Code cell 1: {error!r}"
            return ""

        directory = tmp_path / str(next(numbers))
        assert not run_cells(directory, seeded=False)
        work = replace(leakage.create_work(directory, student), run_notebook=run_cells)
        rules = [
            r for r in rubric.rules if r.id.startswith(rule_ids or ("pred", "audit", "report"))
        ]
        return apply_rules(rules, work)

    return mark_cells
