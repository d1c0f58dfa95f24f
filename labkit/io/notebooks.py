"""Read, inspect and write notebooks as plain data. No other module parses notebook JSON.

nbformat's reader is not used: it rejects notebooks that run correctly, such as one with a
duplicate cell id, and takes over a second to import.
"""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from labkit.exceptions import LabkitError
from labkit.io.archives import hash_content

Notebook = dict[str, Any]
Cell = dict[str, Any]
Output = dict[str, Any]

SKIP_TAG, RAISES_TAG = "skip-execution", "raises-exception"  # as nbclient defines them
IMAGE_TYPES = {".png": "image/png", ".jpg": "image/jpeg", ".svg": "image/svg+xml"}
DATA_URL = re.compile(r"data:(image/[\w+]+);base64,([\w+/=]+)")  # how Colab stores a pasted image
_KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}


def read_notebook(path: Path, *, keep_outputs: bool = False) -> Notebook:
    """Read the notebook at `path`; see `parse_notebook`."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise LabkitError(f"Cannot read {path}: {error.strerror}.") from error
    return parse_notebook(content, path.name, keep_outputs=keep_outputs)


def parse_notebook(content: bytes, name: str, *, keep_outputs: bool = False) -> Notebook:
    """Parse a notebook, or raise LabkitError with the file `name` and the cause.

    Each cell's `source` is one string. Code cells have `outputs` and `execution_count`, which
    are cleared unless `keep_outputs` is true.
    """
    try:
        notebook = json.loads(content)
        cells = [_normalize_cell(cell, keep_outputs) for cell in notebook["cells"]]
        return {"metadata": {}, "nbformat": 4, "nbformat_minor": 4, **notebook, "cells": cells}
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise LabkitError(f"{name} {_describe_parse_error(content, error)}") from error


def _normalize_cell(cell: Cell, keep_outputs: bool) -> Cell:
    cell = {**cell, "source": "".join(cell["source"]), "metadata": dict(cell.get("metadata") or {})}
    if "tags" in cell["metadata"]:
        cell["metadata"]["tags"] = list(cell["metadata"]["tags"] or ())
    if cell["cell_type"] == "code":
        saved = cell if keep_outputs else {}
        cell["outputs"] = [dict(output) for output in saved.get("outputs", ())]
        cell["execution_count"] = saved.get("execution_count")
    return cell


def _describe_parse_error(content: bytes, error: Exception) -> str:
    if re.search(rb"^(<{7}|>{7}) ", content, re.MULTILINE):
        return "holds Git merge markers (<<<<<<<). Resolve the conflict and save it again."
    if isinstance(error, json.JSONDecodeError):
        return f"is cut short or damaged at line {error.lineno}. Save it again from JupyterLab."
    return "is not a Jupyter notebook of format 4. Save it again from JupyterLab."


def create_cell(cell_type: str, source: str, cell_id: str) -> Cell:
    """Create an unexecuted cell."""
    return _normalize_cell({"cell_type": cell_type, "id": cell_id, "source": source}, False)


def create_notebook(cells: Iterable[tuple[str, str]]) -> Notebook:
    """Create a notebook from the type and the source of each cell."""
    normalized = [create_cell(*cell, f"cell-{number}") for number, cell in enumerate(cells, 1)]
    metadata = {"kernelspec": _KERNELSPEC, "language_info": {"name": "python"}}
    return {"cells": normalized, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def serialize_notebook(notebook: Notebook) -> str:
    """Return a notebook's JSON as Jupyter saves it, with one source line per line of JSON."""
    cells = [cell | {"source": cell["source"].splitlines(True)} for cell in notebook["cells"]]
    text = json.dumps(notebook | {"cells": cells}, indent=1, sort_keys=True, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode() + "\n"  # escapes lone surrogates


def has_tag(cell: Cell, tag: str) -> bool:
    """Return whether `cell` has `tag` in its metadata."""
    return tag in cell.get("metadata", {}).get("tags", ())


def get_executable_cells(notebook: Notebook) -> dict[int, Cell]:
    """Return the code cells that are neither blank nor tagged skip-execution, by cell index.

    "Code cell N" in any message is the Nth of these.
    """
    return {
        index: cell
        for index, cell in enumerate(notebook["cells"])
        if cell["cell_type"] == "code" and cell["source"].strip() and not has_tag(cell, SKIP_TAG)
    }


def get_error_name(cell: Cell) -> str | None:
    """Return the name of the exception in a code cell's outputs, unless a tag allows it."""
    names = (str(out.get("ename")) for out in cell["outputs"] if out.get("output_type") == "error")
    return None if has_tag(cell, RAISES_TAG) else next(names, None)


def format_traceback(cell: Cell) -> str:
    """Return the tracebacks in a code cell's outputs, without ANSI colour codes."""
    lines = (str(line) for output in cell["outputs"] for line in output.get("traceback", ()))
    return strip_ansi_codes("\n".join(lines))


def strip_ansi_codes(text: str) -> str:
    """Return `text` without ANSI colour codes."""
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def iter_display_data(notebook: Notebook) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the code cell number and the data, by MIME type, of each rich output."""
    for number, cell in enumerate(get_executable_cells(notebook).values(), start=1):
        yield from ((number, output["data"]) for output in cell["outputs"] if "data" in output)


def iter_pasted_images(cells: Iterable[Cell]) -> Iterator[tuple[str, str, bytes]]:
    """Yield a caption, the MIME type and the content of each attachment or inline image."""
    for cell in cells:
        with suppress(ValueError, TypeError, AttributeError):  # invalid base64 or structure
            bundles = (cell.get("attachments") or {}).values()
            attached = (item for bundle in bundles for item in bundle.items())
            for mime, text in (*DATA_URL.findall(cell["source"]), *attached):
                content = base64.b64decode("".join(text))
                yield f"Pasted image {hash_content(content)[:8]}", mime, content


def iter_images(notebook: Notebook) -> Iterator[tuple[int, str, bytes]]:
    """Yield the code cell number, MIME type and content of each decodable displayed image."""
    for number, data in iter_display_data(notebook):
        if mime := next((mime for mime in IMAGE_TYPES.values() if mime in data), None):
            with suppress(ValueError, TypeError):
                text = "".join(data[mime])
                yield number, mime, text.encode() if "svg" in mime else base64.b64decode(text)
