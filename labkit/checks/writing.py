"""Judges of the prose files. They check presence and length; a person marks the content."""

import re
from collections.abc import Callable, Mapping

from labkit._utils.messages import format_list
from labkit.checks.report_tables import remove_comments
from labkit.checks.rubric import Judge, NotAttemptedError, Work
from labkit.checks.verdicts import Verdict, failed, not_attempted, passed, tally
from labkit.exceptions import LabkitError

PLACEHOLDER = "*Write your answer here.*"
MAX_CONTEXT_CHARACTERS = 20_000
_HEADING = re.compile(r"^#{1,6} .*$", re.MULTILINE)


def question(file: str, context: Mapping[str, Callable[[Work], str]] | None = None) -> Judge:
    """Return a judge that passes `file` to the human marker, with `context` sections by title."""

    def collect_answer(work: Work) -> Verdict:
        if not _count_words(answer := _read_answer(work, file)):
            return not_attempted(f"{file} has no answer yet.")
        sections = []
        for title, describe in (context or {}).items():
            try:
                text = describe(work)
            except LabkitError as error:
                text = str(error)
            suffix = " [truncated]" if len(text) > MAX_CONTEXT_CHARACTERS else ""
            sections.append(f"{title}:\n{text[:MAX_CONTEXT_CHARACTERS]}{suffix}")
        message = f"Your instructor marks {file}."
        return Verdict("needs_human", message, answer=answer, context="\n\n".join(sections))

    return collect_answer


def length(file: str, least: int, most: int) -> Judge:
    """Return a judge that `file` has from `least` to `most` of the student's own words."""

    def check_length(work: Work) -> Verdict:
        if not (word_count := _count_words(_read_answer(work, file))):
            return not_attempted(f"{file} has no answer yet.")
        if least <= word_count <= most:
            return passed(f"{file} has {word_count} words.")
        return failed(f"{file} has {word_count} words of your own, and needs {least} to {most}.")

    return check_length


def complete(work: Work) -> Verdict:
    """Check that every prompt in the prose files has an answer, and that no placeholder is left."""
    checks: list[str | None] = []
    has_words = False
    for file in work.rubric.prose:
        try:
            answer = _read_answer(work, file)
        except NotAttemptedError:
            checks.append(f"There is no {file}.")
            continue
        has_words |= bool(_count_words(answer))
        checks.append(_check_prompts(work, file, answer))
    if not has_words:
        return not_attempted(f"Write {format_list(work.rubric.prose, 9)}.")
    return tally(checks)


def _check_prompts(work: Work, file: str, answer: str) -> str | None:
    if PLACEHOLDER.strip("*.").lower() in remove_comments(work.text(file)).lower():
        return f"{file} still holds the template's text '{PLACEHOLDER.strip('*')}'"
    template = _read_template(work, file)
    prompt_count = template.count(PLACEHOLDER)
    prompts = {heading.strip() for heading in _HEADING.findall(template)[-prompt_count:]}
    headings = [heading.strip() for heading in _HEADING.findall(answer)]
    sections = zip(headings, _HEADING.split(answer)[1:], strict=True)
    empty = [title.strip("# ") for title, body in sections if title in prompts and not body.strip()]
    # An answer may stand under a subheading that the student added.
    if not _count_words(answer) or (
        empty and prompt_count > 1 and prompts.issuperset(headings[1:])
    ):
        return f"{file} has no answer" + (f" under {format_list(empty)}." if empty else ".")
    return None


def _read_answer(work: Work, file: str) -> str:
    """Read `file` without the template's prompts and placeholders, but with its headings."""
    template = _HEADING.sub("", _read_template(work, file))
    template_lines = {line.strip() for line in template.split("\n")} - {""}
    text = remove_comments(work.text(file)).replace(PLACEHOLDER, "")
    answer = "\n".join(line for line in text.split("\n") if line.strip() not in template_lines)
    return re.sub(r"\n{3,}", "\n\n", answer).strip()


def _count_words(text: str) -> int:
    """Count words as a word processor does, without headings or bare punctuation."""
    return sum(any(map(str.isalnum, word)) for word in _HEADING.sub("", text).split())


def _read_template(work: Work, file: str) -> str:
    path = work.template and work.template / file
    return path.read_text(encoding="utf-8") if path and path.is_file() else ""
