"""The students' copy of a module, which has no hidden judge, and stored data in place of a secret.

`HANDOUT_FILE` identifies such a copy. In a release, it maps the digest of each student id to a
file in `VARIANTS`, which holds that student's tables and starting cells.
"""

import gzip
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from labkit._utils.files import write_bytes, write_text
from labkit.checks import Rubric, Rule, Verdict, Work
from labkit.course.loader import import_file
from labkit.exceptions import LabkitError
from labkit.io.archives import hash_content
from labkit.io.labels import normalize_label

HANDOUT_FILE, VARIANTS, HIDDEN_JUDGES = "handout.json", "variants", "judges/hidden.py"
_STUB = '''"""Only your instructor has the hidden judges."""


def _omit_judge(*args, **kwargs):
    return _omit_judge


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _omit_judge
'''


def remove_hidden_judges(directory: Path) -> None:
    """Replace `HIDDEN_JUDGES` with a stub. Raise LabkitError if a hidden judge is elsewhere."""
    if (stub := directory / HIDDEN_JUDGES).exists():
        write_text(stub, _STUB)
    for rule in import_file(directory, "rubric").RUBRIC.rules:
        code = getattr(getattr(rule.judge, "func", rule.judge), "__code__", None)
        path = Path(code.co_filename) if code else directory
        if rule.hidden != (path == stub) and path.is_relative_to(directory):
            raise LabkitError(
                f"{rule.id} has hidden={rule.hidden}. Define the judges of hidden rules in "
                f"{HIDDEN_JUDGES}, which students do not receive, and all others elsewhere."
            )


def write_index(directory: Path, file_names: dict[str, str]) -> None:
    """Write `HANDOUT_FILE`, given the result of `write_variant` for each student id."""
    variants = {_hash_id(student): name for student, name in file_names.items()}
    index = {"format": 1, VARIANTS: variants}
    write_text(directory / HANDOUT_FILE, json.dumps(index, sort_keys=True))


def write_variant(directory: Path, rubric: Rubric, variant: str | None) -> str:
    """Store the data and the starting cells of `variant`, and return the file's name."""

    def write_content(content: bytes, suffix: str) -> str:
        name = hash_content(content) + suffix
        write_bytes(directory / VARIANTS / name, content)
        return name

    def serialize_table(table: pd.DataFrame | Path) -> object:
        if isinstance(table, Path):
            return write_content(table.read_bytes(), table.suffix)
        values = table.astype(object).where(table.notna(), None).to_dict("list")
        return {"values": values, "dtypes": table.dtypes.astype(str).to_dict()}

    tables = {name: serialize_table(table) for name, table in rubric.data(variant).items()}
    text = json.dumps({"tables": tables, "cells": rubric.starting_cells(variant)}, default=str)
    return write_content(gzip.compress(text.encode(), 6, mtime=0), ".json.gz")


def read_variant(directory: Path, student: str | None) -> Any:
    """Return the stored variant of `student`, or None if `directory` is no release's handout."""
    if not (directory / VARIANTS).is_dir() or not (directory / HANDOUT_FILE).is_file():
        return None
    file_names = json.loads((directory / HANDOUT_FILE).read_bytes())[VARIANTS]
    if not (name := file_names.get(_hash_id(student or ""))):
        raise LabkitError(
            f"{directory.name} has no data for --student {student or '(not given)'}. Pass your id "
            "as it is on the class roster, or ask your instructor for an updated handout."
        )
    return json.loads(gzip.decompress((directory / VARIANTS / name).read_bytes()))


def restrict_rubric(rubric: Rubric, directory: Path) -> Rubric:
    """Return `rubric` as the handout in `directory` applies it."""

    def read_data(student: str | None) -> Any:
        if not (variant := student and read_variant(directory, student)):
            return rubric.data(student)
        return {
            name: directory / VARIANTS / table
            if isinstance(table, str)
            else pd.DataFrame(table["values"]).astype(table["dtypes"])
            for name, table in variant["tables"].items()
        }

    def read_cells(student: str | None) -> Any:
        variant = student and read_variant(directory, student)
        return variant["cells"] if variant else rubric.starting_cells(student)

    rules = [replace(r, judge=partial(_check_form, r)) if r.hidden else r for r in rubric.rules]
    return replace(rubric, data=read_data, starting_cells=read_cells, rules=rules)


def _check_form(rule: Rule, work: Work) -> Verdict:
    if rule.form and (verdict := rule.form(work)).status != "pass":
        return replace(verdict, share=0, excused_share=None)
    prefix = "Your answer has the right form. " if rule.form else ""
    return Verdict("needs_human", f"{prefix}The verdict is hidden, and comes with your feedback.")


def _hash_id(student: str) -> str:
    return hash_content(normalize_label(student).encode())
