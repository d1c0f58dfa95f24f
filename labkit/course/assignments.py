"""Mark ordinary notebooks: merge the module's tests into a submission, and judge their outputs.

The blank notebooks in template/ define the questions. `ASSIGNMENT_FILE` lists those notebooks,
each with its full tests and guides by cell id, which are left out of a handout.
"""

import builtins
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from labkit.checks import Rubric, Rule, Verdict, Work, failed, not_attempted, passed
from labkit.checks.notebook import NOTEBOOK
from labkit.course.markup import get_metadata, hash_source, is_test
from labkit.exceptions import LabkitError
from labkit.io import notebooks
from labkit.io.notebooks import RAISES_TAG, SKIP_TAG, Cell, Notebook

if TYPE_CHECKING:
    from labkit.execution import Execution

ASSIGNMENT_FILE, HIDDEN_FILES = "assignment.json", "hidden"
MAX_RUNS, MAX_TIMEOUTS = 10, 3  # for one submission
_SETUP_CODE = "__import__('labkit.execution.questions').execution.questions.reset_kernel({!r})"
_RESULT = re.compile(r"(?:np\.(?:\w+\()?)?(nan|-inf|-?\d+\.?\d*(?:e[-+]?\d+)?)\)?")
_BOOLEANS = re.compile(r"(?s)(?:True|False|array|np|[\W_])+|.*dtype: bool(?:ean)?")
# unittest, doctest and pytest print a failure, perhaps in colour, and raise no exception.
_FAILURE_REPORT = re.compile(
    r"FAILED \((?:failures|errors)=|\nFailed example:\n"
    r"|(?m:^[= ]*(?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)(?:, \d+ \w+)* in \d+\.\d\ds[\d(:) =]*$)"
)
# A test with a top-level `assert` may expect such a report, unless it discards a runner's result.
_OWN_ASSERT = re.compile(r"(?sm)(?!.*^[!%]*(?:unit|doc|i?py)test).*^assert\b")
_MACHINE_ERRORS = ("KeyboardInterrupt", "ModuleNotFoundError", "FileNotFoundError")
_STOPS = {
    "timeout": "ran out of time",
    "KeyboardInterrupt": "ran out of time",
    "output_limit": "printed too much",
    "memory_limit": "used too much memory",
    "disk_limit": "wrote too much to disk",
    "process_limit": "started too many processes",
    "crashed": "crashed the kernel",
    "exited": "stopped the kernel",
}


@dataclass(frozen=True)
class Assignment:
    """The blank cells, and the private text by cell id, of each notebook by its file name."""

    cells: dict[str, list[Cell]]
    private: dict[str, dict[str, str]]

    def create_rubric(self, title: str) -> Rubric:
        """Return a rubric with one rule for each cell that has points."""
        cells = ((name, cell) for name in self.cells for cell in self.cells[name])
        rules = [self._create_rule(*pair) for pair in cells if self._get_rule_id(*pair)]
        no_outputs: dict[str, Any] = dict.fromkeys(("registry", "predictions", "report"), "")
        return Rubric(title, lambda student: {}, cast("Any", None), rules, **no_outputs)

    def assemble_notebook(
        self, files: Mapping[str, bytes], cell_timeout: float = 0, *, keep_outputs: bool = False
    ) -> Notebook:
        """Join the submitted notebooks in `files`, with the module's tests and locked cells."""
        cells: list[Cell] = []
        for name in self.cells:
            content = files.get(name, b'{"cells": []}')
            submitted = notebooks.parse_notebook(content, name, keep_outputs=keep_outputs)["cells"]
            setup = notebooks.create_cell("code", _SETUP_CODE.format(cell_timeout), "labkit-setup")
            cells += [setup, *self._merge_cells(name, submitted)]
        return notebooks.create_notebook([]) | {"cells": cells}

    def match_notebook(self, content: bytes) -> dict[str, bool]:
        """Return the names of the blanks that `content` is a copy of, and whether it is edited."""
        cells = []
        with suppress(LabkitError):  # a damaged notebook is reported if it is the one to mark
            cells = notebooks.parse_notebook(content, "")["cells"]
        keys, blanks = {key for cell in cells for key in _list_keys(cell)}, self.cells
        counts = {n: sum(not keys.isdisjoint(_list_keys(c)) for c in blanks[n]) for n in blanks}
        names = (n for n in blanks if max(counts.values()) == counts[n] >= len(blanks[n]) / 2)
        return {name: not _count_sources(blanks[name]) <= _count_sources(cells) for name in names}

    def _merge_cells(self, name: str, submitted: list[Cell]) -> list[Cell]:
        """Return the cells to execute, with the id of the rule that reads each in its metadata."""
        cells, blanks, rule_id = [], self.cells[name], ""
        added: list[Cell] = []  # the new cells and edited prompts directly above `cell`
        for index, cell in _align_cells(blanks, submitted):
            is_text = index is None or _is_prompt(blanks[index])
            above, added = added, [*added, cell] if is_text and _is_edited(cell, blanks) else []
            if not _is_edited(cell, []):  # even if the instructor has changed it since
                rule_id = ""
            if index is not None:
                metadata = get_metadata(blank := blanks[index])
                if metadata or cell["source"] == blank["source"]:
                    rule_id = self._get_rule_id(name, blank)
                if is_test(blank):
                    source = self.private[name].get(metadata["grade_id"], blank["source"])
                    # Only `labkit check` keeps outputs, and reads those of an unedited test.
                    is_unedited = cell["cell_type"] == "code" and cell["source"] == blank["source"]
                    cell = (cell if is_unedited else blank) | {"source": source, "metadata": {}}
                elif metadata and not metadata["solution"]:
                    cell = blank
                elif rule_id and metadata and not _has_answer(cell, blank):
                    # The answer may be in `above`. These are copies, so they are not executed.
                    metadata = {"tags": [SKIP_TAG], "rule": rule_id}
                    cells += [other | {"metadata": metadata} for other in above]
            tags = [RAISES_TAG, *[SKIP_TAG] * notebooks.has_tag(cell, SKIP_TAG)]
            cells.append(cell | {"metadata": {"tags": tags, "rule": rule_id}})
            # Cells that a student adds or edits below a written question are part of its answer.
            rule_id = rule_id if rule_id.startswith("writing.") else ""
        return cells

    def _get_rule_id(self, name: str, cell: Cell) -> str:
        if not ((metadata := get_metadata(cell)).get("grade") or metadata.get("task")):
            return ""
        label = f"{Path(name).stem}_" * (len(self.cells) > 1) + metadata["grade_id"]
        return ("notebook." if is_test(cell) else "writing.") + re.sub(r"\W", "_", label)

    def _create_rule(self, name: str, cell: Cell) -> Rule:
        rule_id, metadata = self._get_rule_id(name, cell), get_metadata(cell)
        title, points = f"{Path(name).stem}: {metadata['grade_id']}", metadata.get("points") or 0
        if is_test(cell):
            judge = partial(_check_test, self._read_cells, rule_id, cell)
            hidden = cell["metadata"]["hidden_tests"]
            return Rule(rule_id, float(points), title, judge, hidden=hidden, form=judge)
        guide = self.private[name].get(metadata["grade_id"]) or "There is no marking guide."
        judge = partial(_collect_answer, self._read_cells, rule_id, cell)
        return Rule(rule_id, float(points), title, judge, guide=guide)

    def _read_cells(self, work: Work) -> list[Cell]:
        """Return the marker's executed cells or, where nothing is executed, the saved ones."""
        if work.run_notebook:
            return list(notebooks.read_notebook(work.path(NOTEBOOK), keep_outputs=True)["cells"])
        paths = filter(Path.is_file, (work.directory / name for name in self.cells))
        files = {path.name: path.read_bytes() for path in paths}
        return list(self.assemble_notebook(files, keep_outputs=True)["cells"])


def read_assignment(directory: Path) -> Assignment | None:
    """Return the assignment in the module `directory`, or None if it has a rubric.py instead."""
    if (directory / "rubric.py").is_file() or not (directory / ASSIGNMENT_FILE).is_file():
        return None
    private = json.loads((directory / ASSIGNMENT_FILE).read_bytes())["notebooks"]
    cells = {n: notebooks.read_notebook(directory / "template" / n)["cells"] for n in private}
    return Assignment(cells, private)


def serialize_assignment(private: Mapping[str, Mapping[str, str]]) -> str:
    """Return the text of `ASSIGNMENT_FILE`."""
    return json.dumps({"format": 1, "notebooks": private}, indent=1)


def run_questions(notebook: Notebook, run: Callable[[Notebook], "Execution"]) -> "Execution":
    """Run an assembled `notebook`, again without each cell that stops the kernel.

    The result has the status of the first run, and redacted test cells.
    """
    executions, stopped_cells = [execution := run(notebook)], {}
    while (
        execution.cell_index is not None
        and len(executions) < MAX_RUNS
        and sum(previous.status == "timeout" for previous in executions) < MAX_TIMEOUTS
    ):
        stopped_cells[execution.cell_index] = execution.failed_cell
        cells = [
            cell | {"source": ""} if index in stopped_cells else cell
            for index, cell in enumerate(notebook["cells"])
        ]
        executions.append(execution := run(notebook | {"cells": cells}))
    for index, cell in stopped_cells.items():
        execution.notebook["cells"][index] = cell
    cause = executions[0].cause
    for cell in notebooks.get_executable_cells(execution.notebook).values():
        error_name, points = _read_test_result(cell)
        # A test is reduced to its result, so that no page can show a hidden one.
        if (rule_id := cell["metadata"].get("rule", "")).startswith("notebook."):
            error = {"output_type": "error", "ename": error_name, "evalue": "", "traceback": []}
            value = {"output_type": "execute_result", "data": {"text/plain": points}}
            cell["outputs"] = [error] if error_name else [value] if points else []
            cell["source"] = f"# {rule_id}"
        elif error_name in _MACHINE_ERRORS and not cause:  # the tests show only a NameError
            problem = _STOPS.get(error_name, f"raised {error_name}")
            cause = f"The cell '{cell['source'].strip().splitlines()[0]:.80}' {problem}."
    return replace(executions[0], notebook=execution.notebook, cause=cause)


def _split_cells(blank: list[Cell], submitted: list[Cell]) -> Iterator[Cell]:
    """Yield the `submitted` cells, split at each test or prompt that was merged into one."""
    fixed = {c["source"].strip(): c for c in blank if is_test(c) or _is_prompt(c)}
    missing = sorted(fixed.keys() - {"", *_count_sources(submitted)}, key=len, reverse=True)
    pattern = f"(?m)^({'|'.join(map(re.escape, missing))}) *$"
    for cell in submitted:
        if missing and _is_edited(cell, blank) and re.search(pattern, cell["source"]):
            for part in filter(str.strip, re.split(pattern, cell["source"])):
                yield fixed.get(part) or cell | {"source": part, "id": "", "metadata": {}}
        else:
            yield cell


def _is_prompt(cell: Cell) -> bool:
    return cell["cell_type"] != "code" and not get_metadata(cell).get("solution")


def _is_edited(cell: Cell, blank: list[Cell]) -> bool:
    """Return whether the source of `cell` is neither that of its id nor one in `blank`."""
    is_original = str(cell.get("id")).startswith(hash_source(cell["source"]))
    return not is_original and cell["source"].strip() not in _count_sources(blank)


def _has_answer(cell: Cell, blank: Cell) -> bool:
    return cell["source"].strip() not in ("", blank["source"].strip())


def _align_cells(blank: list[Cell], submitted: list[Cell]) -> list[tuple[int | None, Cell]]:
    """Pair each submitted cell with its index in `blank`, if any, and restore the missing ones."""
    counts = _count_sources(blank)
    indices = {key: index for index, cell in enumerate(blank) for key in _list_keys(cell)}
    pairs: list[tuple[int | None, Cell]] = []
    priorities = {}
    for position, cell in enumerate(_split_cells(blank, submitted)):
        keys = [key for key in _list_keys(cell) if key in indices and counts[key] < 2]
        pairs.append((match := indices[keys[0]] if keys else None, cell))
        if match is not None:
            priorities[position] = sum(indices[key] == match for key in keys), position
    # Every copy of an answer counts. Of another cell, the least edited copy does, then the last.
    winners = {pairs[position][0]: position for _, position in sorted(priorities.values())}
    for position, (match, cell) in enumerate(pairs):
        if match is not None and not get_metadata(blank[match]).get("solution"):
            pairs[position] = match if winners[match] == position else None, cell
    for index, cell in enumerate(blank):
        if not get_metadata(cell) or index in winners:
            continue
        earlier = ((i, n + 1) for n, (i, _) in enumerate(pairs) if i is not None and i < index)
        _, position = max(earlier, default=(0, 0))  # after its predecessor, wherever that is now
        while is_test(cell) and position < len(pairs) and pairs[position][0] is None:
            position += 1  # a test follows the code that the student added
        # An answer that has lost its metadata and id is the first unknown cell at its position.
        types = [c["cell_type"] for i, c in pairs[position : position + 1] if i is None]
        has_type = cell["cell_type"] in types or (types and get_metadata(cell).get("grade"))
        has_match = get_metadata(cell)["solution"] and has_type
        restored = pairs.pop(position)[1] if has_match else cell | {"source": ""}
        pairs.insert(position, (index, restored))
    return pairs


def _count_sources(cells: list[Cell]) -> Counter[str]:
    return Counter(cell["source"].strip() for cell in cells)


def _list_keys(cell: Cell) -> list[str]:
    """Return the values that can identify `cell`, the most reliable first."""
    name, source = get_metadata(cell).get("grade_id"), cell["source"].strip()
    keys = [name and f"\0name {name}", source, cell.get("id") and f"\0id {cell['id']}"]
    return list(filter(None, keys))


def _read_test_result(cell: Cell) -> tuple[str, str]:
    """Return the name of the test's exception, and the number or False that it evaluated to."""
    for output in cell["outputs"]:
        if output.get("output_type") == "error":  # any other name could carry a test's text
            name = str(output.get("ename"))
            return name if hasattr(builtins, name) or name in _STOPS else "an exception", ""
        printed = notebooks.strip_ansi_codes("".join(output.get("text", "")))
        if _FAILURE_REPORT.search(printed) and not _OWN_ASSERT.match(cell["source"]):
            return "AssertionError", ""
    results = [out for out in cell["outputs"] if out.get("output_type") == "execute_result"]
    text = "".join(results[-1].get("data", {}).get("text/plain", "")) if results else ""
    if match := _RESULT.fullmatch(text):
        return "", match[1]
    return "", "False" if "False" in text and _BOOLEANS.fullmatch(text) else ""


def _check_test(read_cells: Any, rule_id: str, blank: Cell, work: Work) -> Verdict:
    (cell,) = (c for c in work.evaluate(read_cells) if c["metadata"].get("rule") == rule_id)
    error_name, result = _read_test_result(cell)
    if error_name == "NotImplementedError":
        return not_attempted("The code still raises NotImplementedError.")
    if error_name in _STOPS:
        return failed(f"The test {_STOPS[error_name]}. Look for a loop that never ends.")
    if error_name:
        return failed(f"The test raised {error_name}.")
    if cell["execution_count"] is None:
        return not_attempted("The test did not run. Run the notebook to its end, and save it.")
    if result == "False" and blank["metadata"]["has_header"]:  # nbgrader accepts it
        return failed("The test evaluated to False.")
    max_points = float(get_metadata(blank).get("points") or 0)
    if result not in ("", "False") and (points := max(0, float(result))) < max_points:
        share = points / max_points  # max(0, nan) is 0
        return failed(f"The test awarded {share:.0%} of its points.", share)
    return passed("The test passes.")


def _collect_answer(read_cells: Any, rule_id: str, blank: Cell, work: Work) -> Verdict:
    cells = [cell for cell in work.evaluate(read_cells) if cell["metadata"].get("rule") == rule_id]
    cells = [cell for cell in cells if _has_answer(cell, blank)]
    if not cells and not get_metadata(blank).get("task"):  # a task may be answered anywhere
        return not_attempted("There is no answer yet.")
    outputs = (
        "".join(out.get("text") or out.get("data", {}).get("text/plain") or out.get("ename", ""))
        for cell in cells
        for out in cell.get("outputs", ())
    )
    texts = [
        f"````\n{cell['source']}\n````" if cell["cell_type"] == "code" else cell["source"].strip()
        for cell in cells
    ]
    # A caption has the image's digest, so answers with different images never share a mark.
    captions = [caption for caption, _, _ in notebooks.iter_pasted_images(cells)]
    answer = notebooks.DATA_URL.sub("", "\n\n".join(texts + captions))
    context = (text := "\n".join(outputs)[:20_000]) and f"Output:\n{text}"
    return Verdict("needs_human", "Your instructor marks this.", answer=answer, context=context)
