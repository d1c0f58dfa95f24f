"""The docs' examples run, their links resolve, and they cover the public names."""

import html
import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import labkit as lk

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(directory).as_posix(): path
    for directory, pattern in [(ROOT, "*.md"), (ROOT / "docs", "**/*.md")]
    for path in directory.glob(pattern)
}
TEXT = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(name for name, text in TEXT.items() if "```python" in text))
def test_docs_examples_run(page, tmp_path):
    script = "\n".join(re.findall(r"```python\n(.*?)```", TEXT[page], re.DOTALL))
    (tmp_path / "examples.py").write_text(script, encoding="utf-8")
    process = subprocess.run(
        [sys.executable, "-X", "utf8", "examples.py"],
        cwd=tmp_path,
        capture_output=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr.decode()


def test_docs_cover_public_names():
    manual = [text for name, text in TEXT.items() if name not in ("CHANGELOG.md", "benchmarks.md")]
    assert set(lk.__all__) <= set(re.findall(r"\w+", " ".join(manual)))


def test_benchmarks_cover_public_functions():
    functions = {name for name in lk.__all__ if inspect.isfunction(getattr(lk, name))}
    assert functions <= set(re.findall(r"\w+", TEXT["benchmarks.md"]))


def test_docs_links_resolve():
    for name, text in TEXT.items():
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
            assert (PAGES[name].parent / link).exists(), f"{name} links to {link}"


def test_find_solutions_reports_rendered_code_and_prose(tmp_path):
    find_solutions = runpy.run_path(str(ROOT / "docs/site/solutions.py"))["find_solutions"]
    source, site = tmp_path / "module" / "source", tmp_path / "site"
    source.mkdir(parents=True)
    site.mkdir()
    (source / "01.py").write_text(
        '# %%\ntable = read_table("plots.csv")\n'
        'train = table[table["year"] < 2025]  # SOLUTION\n'
        '# BEGIN SOLUTION\ntable = read_table("plots.csv")\n# END SOLUTION\n'
    )
    (source / "answer.md").write_text(
        "<!-- BEGIN SOLUTION -->\nA *shuffled* split trains on later years.\n<!-- END SOLUTION -->"
    )
    (site / "lesson.html").write_text('<pre>table = read_table("plots.csv")\ntrain = ...</pre>')
    assert find_solutions(site, tmp_path) == []

    code = html.escape('table[table["year"] < 2025]')
    (site / "code.html").write_text(f"<span>train</span>=<span>{code}</span>")
    (site / "prose.html").write_text("<p>A <em>shuffled</em> split\ntrains on later years.</p>")
    code_message, prose_message = find_solutions(site, tmp_path)
    assert "code.html" in code_message and "01.py" in code_message
    assert "prose.html" in prose_message and "answer.md" in prose_message
    with pytest.raises(ValueError, match="no sources"):
        find_solutions(site, site)
