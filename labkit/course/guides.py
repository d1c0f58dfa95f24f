"""Remove the marking guides, and a release's hints with code, from the students' copy of a module.

A guide can be any expression, so its text is traced by behaviour: a string literal is part of a
guide if replacing it changes a guide and nothing that students are shown.
"""

import ast
import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate
from pathlib import Path

from labkit._utils.messages import format_list
from labkit.course.loader import import_file, list_code_files
from labkit.exceptions import LabkitError

REDACTED = "Your instructor marks this."
_FORMAT_FIELD = re.compile(r"\{.*?\}|(%(?:\(\w+\))?[.\d]*[sdfgr])")
_Edit = tuple[int, int, bytes]
"""The start and end of a byte range in a source file, and its replacement."""


def is_code_hint(hint: str) -> bool:
    """Return whether `hint` has a call or a labkit name in backticks, or was redacted for one."""
    return REDACTED in hint or any("(" in code or "lk." in code for code in hint.split("`")[1::2])


def remove_guides(directory: Path, *, code_hints: bool = False) -> None:
    """Replace each guide, and with `code_hints` those too, with `REDACTED` in the code files."""
    guides, public_fields = _read_rubric(directory, code_hints)
    if all(REDACTED in guide for guide in guides.values()):
        return
    sources = {path: path.read_bytes() for path in list_code_files(directory)}

    def is_guide_only_edit(path: Path, edit: _Edit) -> bool:
        path.write_bytes(_apply_edits(sources[path], [edit]))
        try:
            new_guides, new_public_fields = _read_rubric(directory, code_hints)
        except LabkitError:  # the literal is a key or a file name
            return False
        finally:
            path.write_bytes(sources[path])
        return new_guides != guides and new_public_fields == public_fields

    edits: dict[Path, list[_Edit]] = {path: [] for path in sources}
    code = b"\n".join(sources.values())
    guide_text = " ".join(guides.values()).casefold()
    for path, source in sources.items():
        for node, text in _find_literals(ast.parse(source), code, guides.values()):
            words = re.findall(r"\w+", _FORMAT_FIELD.sub(" ", text).casefold())
            if words and all(word in guide_text for word in words):
                edit = _create_edit(source, node, text)
                edits[path] += [edit] if is_guide_only_edit(path, edit) else []
    for path, source in sources.items():
        path.write_bytes(_apply_edits(source, edits[path]))
    guides, _ = _read_rubric(directory, code_hints)
    if kept := [name for name, text in guides.items() if REDACTED not in text]:
        raise LabkitError(
            f"The guide of {format_list(kept)} cannot be kept from students. Write it as a string "
            "in rubric.py or judges/, and use that string for nothing else."
        )


def _read_rubric(directory: Path, code_hints: bool) -> tuple[dict[str, str], list[object]]:
    """Return the guides by rule id, and the fields that must not change."""
    rubric = import_file(directory, "rubric").RUBRIC
    rules = [(rule.id, rule.points, rule.title, rule.see) for rule in rubric.rules]
    guides = {rule.id: str(rule.guide) for rule in rubric.rules if rule.guide}
    hints = {f"{r.id} (hint {n})": hint for r in rubric.rules for n, hint in enumerate(r.hints, 1)}
    guides |= {
        key: hints.pop(key) for key in list(hints) if code_hints and is_code_hint(hints[key])
    }
    return guides, [rules, hints, list(guides), rubric.title, rubric.outputs, rubric.prose]


def _find_literals(
    node: ast.AST, code: bytes, guides: Collection[str]
) -> Iterator[tuple[ast.expr, str]]:
    """Yield each outermost string literal with its fixed text, except shared constants."""
    match node:
        case ast.Constant(str(text)):
            yield node, text
        case ast.JoinedStr(parts):
            yield node, " ".join(str(p.value) for p in parts if isinstance(p, ast.Constant))
        # A judge may compare a short constant, such as a design's name, that a guide only quotes.
        case ast.Assign([ast.Name(name)], ast.Constant(str(text))) if (
            len(text.split()) < 4
            and text not in guides
            and len(re.findall(rb"\b%b\b" % name.encode(), code)) > 2
        ):
            return
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _find_literals(child, code, guides)


def _create_edit(source: bytes, node: ast.expr, text: str) -> _Edit:
    """Return the edit that redacts `node`. It keeps % fields, which need their arguments."""
    offsets = [0, *accumulate(map(len, source.splitlines(keepends=True)))]
    offsets[0] = len(BOM_UTF8) if source.startswith(BOM_UTF8) else 0
    start = offsets[node.lineno - 1] + node.col_offset
    end = offsets[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
    return start, end, repr(REDACTED + "".join(_FORMAT_FIELD.findall(text))).encode()


def _apply_edits(source: bytes, edits: Iterable[_Edit]) -> bytes:
    for start, end, replacement in sorted(edits, reverse=True):
        source = source[:start] + replacement + source[end:]
    return source
