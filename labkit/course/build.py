"""Build a module's lessons, blank portfolio and handout, and verify them by execution."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from joblib import cpu_count

from labkit._utils.files import create_temp_directory, stage_outputs, write_bytes, write_text
from labkit._utils.messages import format_list, pluralize
from labkit.checks import Marks, Work
from labkit.checks.notebook import NOTEBOOK
from labkit.checks.rules import apply_rules
from labkit.course.assignment_build import build_assignment, render_assignment, verify_solution
from labkit.course.checkpoints import MIME
from labkit.course.fingerprints import get_solution_fingerprint, is_fingerprint_current
from labkit.course.modules import (
    FINGERPRINT_FILE,
    PORTFOLIO_SOURCE,
    Module,
    find_module,
    is_module,
    list_bundled_modules,
)
from labkit.course.settings import Settings, write_settings
from labkit.course.sources import (
    RERUN_PRELOAD,
    add_rerun_cell,
    apply_starting_cells,
    load_notebook_source,
    load_prose_source,
    update_point_totals,
)
from labkit.exceptions import LabkitError
from labkit.execution import run_notebook
from labkit.execution.limits import Limits
from labkit.execution.runner import Runner
from labkit.execution.sandbox import Sandbox
from labkit.io import notebooks
from labkit.io.archives import create_zip, read_directory, write_files
from labkit.io.notebooks import Notebook, read_notebook, serialize_notebook


def select_modules(directory: Path | None) -> list[Module]:
    """Return the module in `directory`; by default the working directory's, or all bundled ones."""
    if directory is None and not is_module(Path()):
        return list_bundled_modules()
    directory = directory or Path()
    return [find_module(directory if directory.exists() else str(directory))]


def build_module(module: Module) -> Iterator[str]:
    """Build `module`, and yield a summary of each step. Nothing is written if a step fails."""
    yield from build_assignment(module) if module.assignment else _build_sources(module)
    # An installed package has no solution to compare submissions with. Its copies inherit the file.
    if (path := module.directory / FINGERPRINT_FILE).exists() or module.bundled:
        write_text(path, json.dumps(get_solution_fingerprint(module)) + "\n")
    if module.is_release:
        yield f"To update the handout, run: labkit release {module.directory}"
    elif not module.bundled:
        with create_temp_directory() as root:
            Module(module.directory).copy_public(root / module.name)
            path = module.directory / f"{module.name}-handout.zip"
            write_bytes(path, create_zip(read_directory(root)))
        yield f"Give students {path}"


def _build_sources(module: Module) -> Iterator[str]:
    sources = _list_lesson_sources(module)
    files = _render_template(module)
    with ThreadPoolExecutor(cpu_count()) as pool:
        lessons = pool.map(lambda source: _build_lesson(module, source), sources.values())
        for path, (notebook, summary) in zip(sources, lessons, strict=True):
            files[path] = serialize_notebook(notebook)
            yield f"{path.stem}: {summary}"
    if (module.source / PORTFOLIO_SOURCE).is_file():
        yield from _verify_portfolio(module)
    else:
        yield f"There is no source/{PORTFOLIO_SOURCE}, so the existing portfolio is not verified."
    for path, text in files.items():
        write_text(path, text)


def find_stale_files(module: Module) -> list[Path]:
    """Return the built files that are missing, unexecuted, or out of date."""
    if module.assignment:
        built = {module.directory / n: c for n, c in render_assignment(module.source)[0].items()}
        return [path for path in built if not path.is_file() or path.read_bytes() != built[path]]
    sources = _list_lesson_sources(module)
    stale = [path for path in module.lessons if path not in sources and module.source.is_dir()]
    stale += [path for path, source in sources.items() if not _is_built_from(path, source)]
    if module.bundled and not is_fingerprint_current(module):
        stale.append(module.directory / FINGERPRINT_FILE)
    template = _render_template(module).items()
    return stale + [p for p, text in template if not p.is_file() or p.read_text("utf-8") != text]


def write_solution(module: Module, directory: Path, student: str | None = None) -> None:
    """Write the solved portfolio to `directory`, with its settings and data."""
    _write_workspace(module, directory, _render_portfolio(module, solved=True), student)


def write_solved_course(modules: list[Module], directory: Path) -> None:
    """Write the solved, unexecuted lessons and portfolios of `modules`, in a course's layout."""
    with stage_outputs(directory) as staging:
        for module in modules:
            if module.assignment:
                module.write_data(target := staging / "portfolio" / module.name)
                write_files(render_assignment(module.source)[1], target)
                continue
            files = {
                path.name: serialize_notebook(load_notebook_source(source, solved=True))
                for path, source in _list_lesson_sources(module).items()
            }
            _write_workspace(module, staging / "lessons" / module.name, files)
            write_solution(module, staging / "portfolio" / module.name)


def execute_and_save_notebook(path: Path, description: str) -> Notebook:
    """Execute a trusted notebook and save it with its outputs. Raise LabkitError if it fails."""
    run = run_notebook(path)
    if run.status != "ok":
        raise LabkitError(f"{description} did not run to its end. {run.cause}")
    write_text(path, serialize_notebook(run.notebook))
    return run.notebook


def _list_lesson_sources(module: Module) -> dict[Path, Path]:
    """Return each lesson's source, by the path of its built notebook."""
    if module.bundled and not module.source.is_dir():
        raise LabkitError(f"The sources of {module.name} are only in the project's repository.")
    sources = [path for path in sorted(module.source.glob("*.py")) if path.name != PORTFOLIO_SOURCE]
    if invalid := format_list(path.name for path in sources if not path.name[0].isdigit()):
        raise LabkitError(f"A lesson's file name must start with its number. Rename {invalid}.")
    return {module.directory / f"{path.stem}.ipynb": path for path in sources}


def _render_template(module: Module) -> dict[Path, str]:
    """Return the blank portfolio's files. Without a source, only the point totals can change."""
    if not (module.source / PORTFOLIO_SOURCE).is_file():
        return {module.template / NOTEBOOK: module.render_template_notebook()}
    return {module.template / name: text for name, text in _render_portfolio(module).items()}


def _render_portfolio(module: Module, *, solved: bool = False) -> dict[str, str]:
    notebook = load_notebook_source(module.source / PORTFOLIO_SOURCE, solved=solved)
    notebook = notebook if solved else apply_starting_cells(notebook, module.rubric, None)
    prose = {n: load_prose_source(module.source / n, solved=solved) for n in module.rubric.prose}
    return {NOTEBOOK: serialize_notebook(update_point_totals(notebook, module.rubric)), **prose}


def _write_workspace(
    module: Module, directory: Path, files: dict[str, str], student: str | None = None
) -> None:
    for name, text in files.items():
        write_text(directory / name, text)
    write_settings(directory, Settings(module.reference, student))
    module.write_data(directory, student)


def _is_built_from(path: Path, source: Path) -> bool:
    try:
        actual = read_notebook(path, keep_outputs=True)["cells"]
    except LabkitError:
        return False
    expected = load_notebook_source(source, solved=False)["cells"]
    code_cells = notebooks.get_executable_cells({"cells": actual}).values()
    contents = [[(c["cell_type"], c["source"]) for c in cells] for cells in (actual, expected)]
    return contents[0] == contents[1] and all(cell["execution_count"] for cell in code_cells)


def _build_lesson(module: Module, source: Path) -> tuple[Notebook, str]:
    """Return the executed blank lesson, if only the solved one passes its checkpoints."""
    for solved, expected in ((True, "pass"), (False, "not_attempted")):
        description = f"The {'solved' if solved else 'blank'} {source.name}"
        text = serialize_notebook(load_notebook_source(source, solved=solved))
        with create_temp_directory() as directory:
            _write_workspace(module, directory, {"lesson.ipynb": text})
            notebook = execute_and_save_notebook(directory / "lesson.ipynb", description)
        checkpoints = [data for _, data in notebooks.iter_display_data(notebook) if MIME in data]
        for data in checkpoints:
            if set(data[MIME].values()) != {expected}:
                raise LabkitError(f"{description} has a checkpoint that says: {data['text/plain']}")
    count = pluralize(len(checkpoints), "checkpoint")
    return notebook, f"runs, with {count} that only the solution passes"


def _verify_portfolio(module: Module) -> Iterator[str]:
    solution = _run_portfolio(module, solved=True)
    automatic = [solution[rule.id] for rule in module.rubric.rules if not rule.guide]
    failures = solution.unfinished or [rule for rule in automatic if rule.status != "pass"]
    yield verify_solution(solution, failures)
    blank = _run_portfolio(module, solved=False)
    if credited := [rule.id for rule in blank.rules if rule.points or rule.answer]:
        raise LabkitError(
            f"The blank portfolio gets credit under {format_list(credited, 9)}. "
            "Put that work between solution markers."
        )
    yield "blank portfolio: runs, and earns none"


def _run_portfolio(module: Module, *, solved: bool) -> Marks:
    with create_temp_directory() as directory, create_temp_directory() as template:
        _write_workspace(module, directory, _render_portfolio(module, solved=solved))
        _write_workspace(module, template, _render_portfolio(module))
        description = f"The {'solved' if solved else 'blank'} portfolio"
        execute_and_save_notebook(directory / NOTEBOOK, description)

        def rerun_notebook(target: Path) -> str:
            _write_workspace(module, target, {})
            notebook = add_rerun_cell(read_notebook(directory / NOTEBOOK))
            return runner.run_notebook(notebook, target, Limits(600), Sandbox("none")).cause

        work = Work(module.rubric, directory, template=template, run_notebook=rerun_notebook)
        with closing(Runner(RERUN_PRELOAD)) as runner:
            return apply_rules(module.rubric.rules, work)
