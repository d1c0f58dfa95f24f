"""Reduce code to hashes that ignore the template, names, comments and layout."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from warnings import catch_warnings
from zlib import crc32

from labkit.course.assignment_build import render_assignment
from labkit.course.modules import FINGERPRINT_FILE, PORTFOLIO_SOURCE, SUPPORT, Module
from labkit.course.sources import load_notebook_source
from labkit.exceptions import LabkitError
from labkit.io.notebooks import get_executable_cells, parse_notebook, serialize_notebook

GRAM_LENGTH = 20  # characters of normalized code, in which a name is one character
MAX_CHARACTERS = 100_000
_MAGIC = re.compile(r"(?m)^[%!].*")
_DOCSTRING = re.compile(r"""(?s)("{3}|'{3}).*?\1""")


def compute_fingerprint(
    module: Module, files: Mapping[str, bytes], student: str | None = None
) -> tuple[int, ...]:
    """Return the hashes of the code in `files` that is not in the template of `student`."""
    template = {str(path): path.read_bytes() for path in module.template.rglob("*.py")}
    with suppress(LabkitError):  # the module has no blank notebook
        template |= {name: text.encode() for name, text in module.render_notebooks(student).items()}
    template_lines = set(_list_code_lines(template))
    lines = (line for line in _list_code_lines(files) if line not in template_lines)
    tokens = "".join(lines).encode(errors="replace")
    # copydetect's own hashes differ between processes, so they cannot be stored.
    starts = range(len(tokens) - GRAM_LENGTH + 1)
    return tuple(sorted({crc32(tokens[start : start + GRAM_LENGTH]) for start in starts}))


def get_solution_fingerprint(module: Module) -> tuple[int, ...]:
    """Return the reference solution's fingerprint. An installed module has only a stored one."""
    if module.assignment and module.source.is_dir():
        return compute_fingerprint(module, render_assignment(module.source)[1])
    if (source := module.source / PORTFOLIO_SOURCE).is_file():
        text = serialize_notebook(load_notebook_source(source, solved=True))
        return compute_fingerprint(module, {"solution.ipynb": text.encode()})
    return _read_fingerprint(module)


def load_solution_fingerprint(module: Module) -> tuple[int, ...]:
    """Return the fingerprint that `build` stored, if any, since parsing a source takes seconds."""
    return _read_fingerprint(module) or get_solution_fingerprint(module)


def is_fingerprint_current(module: Module) -> bool:
    """Return whether the stored fingerprint has 90% of its hashes in common with the solution's.

    A few hashes can differ between versions of Python and Pygments.
    """
    stored, expected = set(_read_fingerprint(module)), set(get_solution_fingerprint(module))
    return len(stored & expected) >= 0.9 * len(stored | expected)


def _read_fingerprint(module: Module) -> tuple[int, ...]:
    path = module.directory / FINGERPRINT_FILE
    return tuple(json.loads(path.read_bytes())) if path.is_file() else ()


def _list_code_lines(files: Mapping[str, bytes]) -> list[str]:
    sources = []
    for name, content in sorted(files.items()):
        if name.endswith(".py") and not name.startswith(f"{SUPPORT}/"):
            sources.append(content.decode(errors="replace"))
        elif name.endswith(".ipynb"):
            with suppress(LabkitError):
                cells = get_executable_cells(parse_notebook(content, name)).values()
                sources += [cell["source"] for cell in cells]
    sources = "\0".join(sources)[:MAX_CHARACTERS].split("\0")
    return [line for source in sources for line in _normalize_code(source)]


@lru_cache(maxsize=256)  # every submission repeats the template's cells
def _normalize_code(source: str) -> list[str]:
    """Return the lines of `source`, without names, strings, comments, magics or layout."""
    from copydetect.utils import filter_code

    source = _MAGIC.sub("", source)
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        catch_warnings(action="ignore"),
    ):
        source = ast.unparse(ast.parse(source))  # one statement on each line
    lines = _DOCSTRING.sub("", source).splitlines()
    return [filter_code(line, "", "python")[0] for line in lines if line.strip()]
