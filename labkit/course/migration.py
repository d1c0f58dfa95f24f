"""Update the imports in notebooks that were written for labkit 0.1."""

import re

from labkit.io.notebooks import Notebook

MOVED_MODULES = {
    "course.chips": "support.chips",
    "course.drift_cases": "support.drift_cases",
    "course.leak_hunt": "support.leak_hunt",
    "course.seoul": "support.seoul",
    "course.vegetation": "labkit.datasets",
    "display.style": "labkit.plotting.style",
}
RENAMED_FUNCTIONS = {
    "chip_study": "create_chip_study",
    "fresh_places": "sample_coordinates",
    "known_sites": "create_known_sites",
    "predictors": "list_predictors",
    "regions": "create_regions",
    "seoul": "load_seoul",
    "stream": "make_random_state",
    "survey": "simulate_survey",
}
_MODULE = "|".join(map(re.escape, MOVED_MODULES))
# Submitted code is untrusted, so each pattern must run in linear time.
_NAMES = r"\((?:#.*|[^#)])*+\)?|(?:\\\r?\n|[\w, \t])*\w"
_FROM_IMPORT = re.compile(rf"\bfrom +labkit\.(course|display|{_MODULE}) +import\b *+({_NAMES})")
_PLAIN_IMPORT = re.compile(r"\bimport ([\w., ]++)")
_UNALIASED_MODULE = re.compile(rf"(?<![\w.])labkit\.(?:{_MODULE}) *+(?:,|$)")
_RENAMED_CALL = re.compile(
    rf"\b((?:chips|seoul|vegetation)\.)({'|'.join(RENAMED_FUNCTIONS)})(?=\()"
)
_DOTTED_NAME = re.compile(rf"(?<![\w.])(?:labkit|lk)\.({_MODULE})\b")


def migrate_notebook(notebook: Notebook) -> Notebook:
    """Return `notebook` with current imports. The result equals it if no import has moved."""
    cells = [
        cell | {"source": migrate_source(cell["source"])} if cell["cell_type"] == "code" else cell
        for cell in notebook["cells"]
    ]
    return notebook | {"cells": cells}


def migrate_source(source: str) -> str:
    """Update the imports in one cell, which may hold IPython syntax that `ast` rejects."""
    source = _RENAMED_CALL.sub(lambda match: match[1] + RENAMED_FUNCTIONS[match[2]], source)
    source = _FROM_IMPORT.sub(_rewrite_from_import, source)
    source = _PLAIN_IMPORT.sub(_rewrite_plain_import, source)
    return _DOTTED_NAME.sub(lambda match: MOVED_MODULES[match[1]], source)


def _rewrite_plain_import(match: re.Match[str]) -> str:
    """Keep the name `labkit` bound, as `import labkit.course.chips` did."""
    return f"import labkit, {match[1]}" if _UNALIASED_MODULE.search(match[1]) else match[0]


def _rewrite_from_import(match: re.Match[str]) -> str:
    parent = match[1]
    imports = re.findall(r"(\w+)(?:\s+as\s+(\w+))?", re.sub("#.*", "", match[2]))
    if any(f"{parent}.{name}" in MOVED_MODULES for name, _ in imports):
        modules = (f"labkit.{parent}.{name} as {alias or name}" for name, alias in imports)
        return f"import {', '.join(modules)}"
    if parent not in MOVED_MODULES or not any(name in RENAMED_FUNCTIONS for name, _ in imports):
        return match[0]
    names = (f"{RENAMED_FUNCTIONS.get(name, name)} as {alias or name}" for name, alias in imports)
    return f"from labkit.{parent} import {', '.join(names)}"
