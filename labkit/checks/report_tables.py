"""Parse a student's Markdown report: its tables, its printed numbers and its sign convention."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import pandas as pd
from markdown_it import MarkdownIt

from labkit.exceptions import LabkitError
from labkit.io.numbers import parse_numbers

MAX_CELLS = 200_000
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_DELIMITER_ROW = re.compile(r"(?=.*[|+])(?=.*[-=])[-=|:+ ]+")
_HTML_TABLE = re.compile(r"<table\b.*?(?:</table>|\Z)", re.DOTALL)
_GRID_BORDER = re.compile(r"\+[-+:]+")
_INDEX_PAIR = re.compile(r"\('([^']*)', (?:np\.\w+\()?'?([^')]*)'?\)?\)")
_NUMBER_WITH_UNIT = re.compile(
    r"(?P<number>[-+−]?[\d., ]*?(?:[.,](?P<decimals>\d+)|\d)(?:[eE][-+]?\d+)?)"
    r" ?(?P<percent>%?)\D{0,6}"
)

_OBSERVED = r"(?:(?:y_?)?(?:obs|actual|measured|tru[et]|(?<=y_)test)\w{0,20}|y(?:_i)?\b)"
_PREDICTED = r"(?:y_?)?(?:pred|model|fitted|(?:wide)?hat|ŷ)"
# The order says nothing inside an absolute value or a square, or after "not".
_OPPOSITE_FORMULA = re.compile(
    rf"(?<!\|)(?<!abs\()(?<!not )\b{_OBSERVED}(?: \w+)?\W{{0,2}}?\s*(?:[-−–]|minus)\s*"
    rf"\W{{0,2}}(?:the )?{_PREDICTED}(?![\w{{}}]*\) ?(?:²|\^|\*\* ?2))"
)
# Within one clause, a sign that describes the bias is tied to the opposite direction of error.
_SAME_CLAUSE = (
    r"(?:(?!skill|while|whereas|positive|negative|over[- ]?[pe]|under[- ]?[pe])[^.;\n]){0,80}"
)
_OPPOSITE_MEANING = re.compile(
    "|".join(
        rf"(?:(?:bias|residual|error){_SAME_CLAUSE}{sign}"
        rf"|{sign}\W+(?:mean|bias|residual|error|value|number|sign|indicat))"
        rf"{_SAME_CLAUSE}(?:{prefix}[- ]?(?:pred|estim|forec|shoot|stat)|too {level})"
        for sign, prefix, level in (("positive", "under", "low"), ("negative", "over", "high"))
    )
)


@dataclass(frozen=True)
class PrintedNumber:
    """A number in a table, with half the unit of its last digit."""

    value: float
    rounding_error: float

    def matches_value(self, expected: float, tolerance: float) -> bool:
        """Return whether this is `expected`, rounded to within 0.05 or 1%, plus `tolerance`."""
        rounding_error = min(self.rounding_error, max(0.05, abs(expected) / 100))
        return bool(abs(self.value - expected) <= rounding_error + tolerance)

    def agrees_with(self, other: "PrintedNumber") -> bool:
        """Return whether both can be roundings of one value."""
        return abs(self.value - other.value) <= self.rounding_error + other.rounding_error


@dataclass(frozen=True, eq=False)
class SubmittedReport:
    """The text of a report, parsed on first use."""

    text: str
    file: str

    @cached_property
    def title(self) -> str:
        """The level-1 heading that the report starts with, or ""."""
        line = self.text.lstrip().partition("\n")[0].strip()
        return line if line.startswith("# ") else ""

    @cached_property
    def tables(self) -> list[tuple[str, pd.DataFrame]]:
        """Each table, as text cells, with its title.

        A title's lines are the caption, the headings from the nearest, and the introductory prose.
        The last table of a section also has the line below it, which may be its caption.
        """
        lines = list(_normalize_lines(self.text))
        widths = [line.count("|") for line in lines if "|" in line]
        if len(widths) * max(widths, default=0) > MAX_CELLS:
            raise LabkitError(
                f"{self.file} has over {MAX_CELLS:,} table cells. Shorten its tables."
            )
        # Without the rules for code blocks, tables are also found inside fences.
        parser = MarkdownIt("zero").enable("table").disable("inline")
        tables, caption, prose = list[tuple[str, pd.DataFrame]](), "", list[str]()
        headings: dict[int, str] = {}
        rows: list[list[str]] = []
        section_start = 0  # the index of the current section's first table
        for previous, token in pairwise(parser.parse("\n".join([*lines, "", "#"]))):
            if previous.type == "paragraph_open":
                prose.append(caption := token.content[:200])
                if level := len(caption) - len(caption.lstrip("#")):
                    headings = {level: caption} | {n: h for n, h in headings.items() if n < level}
                    if len(tables) > section_start and len(prose) > 1:
                        tables[-1] = f"{tables[-1][0]}\n{prose[0]}", tables[-1][1]
                    prose, section_start = [], len(tables)
            elif token.type == "tr_open":
                rows.append([])
            elif token.type == "inline":
                rows[-1].append(re.sub(r"[*`$\\]|</?\w+>", "", token.content).strip(" _\t"))
            elif token.type == "table_close":
                title = "\n".join([caption, *headings.values(), "", *prose[-5:]])
                tables.append((title, _build_table(rows)))
                rows, prose = [], []
        return tables


def has_opposite_sign(report: str) -> bool:
    """Return whether `report` defines the bias or residual as observed − prediction."""
    # A sentence may be wrapped over several lines; a blank line or a list item ends it.
    text = re.sub(r"\n(?=[ \t]*\w)", " ", re.sub(r"\n\s*\n", ".", remove_comments(report).lower()))
    return bool(_OPPOSITE_FORMULA.search(text) or _OPPOSITE_MEANING.search(text))


def remove_comments(text: str) -> str:
    """Remove HTML comments, which a reader of the rendered Markdown does not see."""
    return _COMMENT.sub("", text)


def parse_printed_numbers(cells: Iterable[str]) -> list[PrintedNumber | None]:
    """Parse cells such as ``2.10 cm`` or ``45%``, with None for any other text."""
    texts = (cell[:100].replace("–", "-") for cell in cells)
    matches = [_NUMBER_WITH_UNIT.fullmatch(text) for text in texts]
    digits = pd.Series([match and match["number"] for match in matches], dtype="string")
    values = parse_numbers(digits, decimal="." if digits.str.contains(r"\.").any() else ",")
    numbers: list[PrintedNumber | None] = []
    for match, value in zip(matches, values, strict=True):
        scale = 0.01 if match and match["percent"] else 1
        error = 0.5 * 10.0 ** -len((match and match["decimals"]) or "")
        numbers.append(None if pd.isna(value) else PrintedNumber(value * scale, error * scale))
    return numbers


def _normalize_lines(text: str) -> Iterator[str]:
    """Rewrite indented, quoted, grid and HTML tables as pipe tables, and the rest as paragraphs."""
    text = _HTML_TABLE.sub(_convert_html_table, remove_comments(text))
    lines = [line.strip("> \t") for line in text.split("\n")]
    lines = [line for line in lines if not _GRID_BORDER.fullmatch(line)]
    for line, next_line in pairwise([*lines, ""]):
        if _DELIMITER_ROW.fullmatch(line):
            continue
        if "|" not in line:
            yield f"\n{line}\n" if line else ""
        elif _DELIMITER_ROW.fullmatch(next_line):  # which often has too few cells for its header
            yield f"\n{line}\n" + "|-" * (len(re.findall(r"(?<=[^\\])\|(?!$)", line)) + 1) + "|"
        else:
            yield line


def _convert_html_table(table: re.Match[str]) -> str:
    """Rewrite a table from `DataFrame.to_html` as a pipe table."""
    header, *rows = [
        [" ".join(cell.partition(">")[2].split()) for cell in re.split(r"<t[dh]\b", row)[1:]]
        for row in re.split(r"<tr\b", table[0])[1:] or [""]
    ]
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    return "\n".join(["", *lines, ""])


def _build_table(rows: list[list[str]]) -> pd.DataFrame:
    header, *body = rows
    # `to_markdown` prints a (design, fold) index as one unnamed column of tuples.
    indexed = [
        [*pair.groups(), *row[1:]] for row in body if (pair := _INDEX_PAIR.fullmatch(row[0]))
    ]
    if len(indexed) == len(body) > 0:
        header, body = ["design", "fold", *header[1:]], indexed
    table = pd.DataFrame(body, columns=pd.Index(header, object), dtype=object)
    return table if table.columns.is_unique else table.loc[:, ~table.columns.duplicated()]
