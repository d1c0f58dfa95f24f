"""Import an instructor's notebooks, and build their blank form."""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from labkit._utils.files import create_temp_directory, write_text
from labkit._utils.messages import format_list
from labkit.checks import Marks, Result
from labkit.checks.notebook import NOTEBOOK
from labkit.checks.rules import apply_rules
from labkit.course.assignments import ASSIGNMENT_FILE, HIDDEN_FILES, serialize_assignment
from labkit.course.markup import get_metadata, load_assignment_source
from labkit.course.modules import Module
from labkit.exceptions import LabkitError
from labkit.execution import run_notebook
from labkit.io.archives import Files, list_directory, read_directory, read_entries, write_files
from labkit.io.notebooks import Cell, get_executable_cells, read_notebook, serialize_notebook

_PRIVATE_MARKER = re.compile(rb"BEGIN (SOLUTION|HIDDEN TESTS|MARK SCHEME)|# (SOLUTION|HIDDEN TEST)")


def read_original_files(path: Path, skip: Path) -> Files:
    """Return all files in the directory `path`, or a notebook and the files that it names."""
    if path.is_dir():
        return _read_files(path, [skip])
    text = _join_sources(read_notebook(path)["cells"])
    # nbgrader releases all of source/<assignment>/. Another directory may hold anything.
    is_nbgrader = path.resolve().parent.parent.name == "source"
    others = [p for p in path.parent.iterdir() if not (is_nbgrader or _is_named(p.name, text))]
    files = _read_files(path.parent, [skip, *others, *path.parent.glob("*.ipynb")])
    return files | {f"{path.stem}.ipynb": path.read_bytes()}


def _read_files(directory: Path, skip: Collection[Path] = ()) -> Files:
    """Return an instructor's files. Unlike in a submission, a link is followed."""
    files = read_entries(entries := list(list_directory(directory, skip)))
    for name in (entry.path.as_posix() for entry in entries if not entry.open):
        if (link := directory / name).is_file() and link not in skip:
            files[name] = link.read_bytes()
        elif link.is_symlink() and link.is_dir() and link not in skip:
            files |= {f"{name}/{child}": data for child, data in read_directory(link).items()}
    return files


def render_assignment(source: Path) -> tuple[Files, Files]:
    """Return the module's built files, and the solved notebooks, for the notebooks in `source`."""
    built, solutions, private, public_text = {}, {}, {}, ""
    full_text, question_count = "", 0
    for path in sorted(source.glob("*.ipynb")):
        blank, solved, private[path.name] = load_assignment_source(path)
        built[f"template/{path.name}"] = serialize_notebook(blank).encode()
        solutions[path.name] = serialize_notebook(solved).encode()
        # Students need the files that a solution reads, but not the figures of a model answer.
        public_text += _join_sources([*blank["cells"], *get_executable_cells(solved).values()])
        full_text += _join_sources(read_notebook(path)["cells"])
        question_count += sum("points" in get_metadata(cell) for cell in blank["cells"])
    if not question_count:
        raise LabkitError(
            "No notebook has a cell with points. Start each test cell with a line such as "
            "'# TEST name: 2 points', or use nbgrader's metadata."
        )
    # A notebook in a subdirectory may have solutions too.
    files = {n: data for n, data in _read_files(source).items() if not n.lower().endswith(".ipynb")}
    public, used = _list_named_paths(public_text, files), _list_named_paths(full_text, files)
    for name, content in files.items():
        if (marker := _PRIVATE_MARKER.search(content)) and Path(name) in public:
            raise LabkitError(f"{name} has a solution or a hidden test. Move that to a notebook.")
        is_private = marker or (used - public).intersection([Path(name), *Path(name).parents])
        is_hidden = is_private and Path(name) not in public
        built[f"{HIDDEN_FILES if is_hidden else 'template'}/{name}"] = content
    return built | {ASSIGNMENT_FILE: serialize_assignment(private).encode()}, solutions


def build_assignment(module: Module) -> Iterator[str]:
    """Verify that the solution passes every test, and then replace the built files of `module`."""
    built, solutions = render_assignment(module.source)
    with create_temp_directory() as directory:
        write_files(built, directory)
        staged = Module(directory)
        advice = f" Run it in {module.source}, with its files beside it."
        yield _verify_tests(staged, solutions, advice)
        if hidden := format_list([n for n in built if n.startswith(f"{HIDDEN_FILES}/")], 9):
            staged.copy_public(handout := directory / "handout")
            advice = f" The handout lacks {hidden}. Name each file that students need in a prompt."
            _verify_tests(Module(handout), solutions, advice, allow_partial=True)
        blank = _run_assignment(staged, {name: built[f"template/{name}"] for name in solutions})
    credited = format_list((rule.id for rule in blank.rules if rule.points), 9)
    yield f"blank notebook: earns {f'points under {credited}' if credited else 'none'}"
    if hidden:
        yield f"withheld, as part of the hidden tests or model answers: {hidden}"
    for name in ("template", HIDDEN_FILES):
        shutil.rmtree(module.directory / name, ignore_errors=True)
    write_files(built, module.directory)


def verify_solution(solution: Marks, failures: Sequence[Result], advice: str = "") -> str:
    """Return the summary of a solution's marks, or raise LabkitError if it has `failures`."""
    if failures:
        raise LabkitError(
            f"The solution loses points under {format_list((rule.id for rule in failures), 9)}. "
            f"{failures[0].id}: {failures[0].message}{advice}"
        )
    return f"solution: earns all {solution.score:g} automatic points of {solution.max_score:g}"


def _verify_tests(module: Module, files: Files, advice: str, allow_partial: bool = False) -> str:
    """Verify the solved `files`. With `allow_partial`, only a test that earns 0 is a failure."""
    marks = _run_assignment(module, files)
    failures = [rule for rule in marks.unfinished if rule.id.startswith("notebook.")]
    failures = [rule for rule in failures if not (allow_partial and rule.points)]
    return verify_solution(marks, failures, advice)


def _run_assignment(module: Module, files: Files) -> Marks:
    assert module.assignment
    with create_temp_directory() as directory:
        module.write_data(directory)
        notebook = module.assignment.assemble_notebook(files)
        write_text(path := directory / NOTEBOOK, serialize_notebook(notebook))
        write_text(path, serialize_notebook(run_notebook(path).notebook))
        # With a `run_notebook`, the judges read the executed notebook, as they do for the marker.
        work = replace(module.create_work(directory), run_notebook=lambda target: "")
        return apply_rules(module.rubric.rules, work)


def _join_sources(cells: list[Cell]) -> str:
    return "".join(f"{cell['source']}\n" for cell in cells)


def _list_named_paths(text: str, files: Files) -> set[Path]:
    """Return the files and directories that `text` names, directly or through Python files."""
    paths = {path for name in files for path in (Path(name), *Path(name).parents[:-1])}
    # A path may be joined from its parts, so its last one counts, unless that is another's path.
    aliases = {p: {p.as_posix(), *([] if Path(p.name) in paths else [p.name])} for p in paths}
    named: set[Path] = set()
    while new := {p for p in paths - named if any(_is_named(alias, text) for alias in aliases[p])}:
        named |= new
        code = (files.get(path.as_posix(), b"") for path in new if path.suffix == ".py")
        text = b"\n".join(code).decode(errors="replace")
    return named


def _is_named(name: str, text: str) -> bool:
    """Return whether `text` has the relative path `name` as a path, or imports it."""
    path, module = re.escape(name), re.escape(name.removesuffix(".py").replace("/", "."))
    # Without a suffix, a name such as "data" could be an ordinary word.
    as_path = rf"(?<![\w.-]){path}(?![\w-]|\.\w)" if "." in name else rf"""["'(/]{path}["')/]"""
    pattern = rf"{as_path}|\b(?:import (?:[\w. ]+,)*|from ) *{module}\b"
    return Path(name).stem in text and bool(re.search(pattern, text))  # the first test is faster
