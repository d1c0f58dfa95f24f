"""Search a built site for the solutions in the modules' sources."""

import html
import re
from pathlib import Path

from labkit.course.sources import load_notebook_source, load_prose_source

MIN_LENGTH = 16  # in letters and digits; shorter lines, such as `quiz = "B"`, match by chance


def find_solutions(site_directory: Path, lessons_directory: Path) -> list[str]:
    """Return a message for each solution line that a file in `site_directory` contains."""
    solutions = load_solution_lines(lessons_directory)
    messages = []
    for path in sorted(site_directory.rglob("*")):
        if path.is_file() and path.suffix != ".png":
            text = path.read_text(encoding="utf-8", errors="replace")
            if path.suffix == ".html":
                text = html.unescape(re.sub(r"<[^>]*>", "", text))
            text = _normalize_text(text)
            messages += [
                f"{path} contains {line}" for key, line in solutions.items() if key in text
            ]
    return messages


def load_solution_lines(lessons_directory: Path) -> dict[str, str]:
    """Map each normalized line that no blank notebook or prose file has to its description."""
    sources = sorted(lessons_directory.glob("*/source/*.*"))
    public_text = _normalize_text("".join(_load_text(path, solved=False) for path in sources))
    solutions = {
        key: f"{line.strip()!r} from {path}"
        for path in sources
        for line in _load_text(path, solved=True).splitlines()
        if len(key := _normalize_text(line)) >= MIN_LENGTH and key not in public_text
    }
    if not solutions:
        raise ValueError(f"lessons_directory={lessons_directory} has no sources with solutions.")
    return solutions


def _load_text(source: Path, *, solved: bool) -> str:
    if source.suffix != ".py":
        return load_prose_source(source, solved=solved)
    cells = load_notebook_source(source, solved=solved)["cells"]
    return "\n".join(cell["source"] for cell in cells)


def _normalize_text(text: str) -> str:
    """Keep only letters and digits, since rendering changes whitespace, quotes and markup."""
    return re.sub(r"[\W_]+", "", text)
