"""Build the documentation site into build/site: python docs/site/build.py

It fails on any warning, broken internal link or solution. It executes no notebook, and needs no
network. The pages stay plain Markdown for GitHub, so navigation is added to temporary copies.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from generated import generate_api_pages, generate_command_page
from solutions import find_solutions
from sphinx.cmd.build import build_main

from labkit.course.checkpoints import MIME

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
# docs/teaching/ is omitted, since the notes give away answers.
SOURCE_PATTERNS = ("docs/*.md", "docs/*.png", "fixtures/*.md", "CHANGELOG.md", "CONTRIBUTING.md")


def get_site_path(path: Path) -> Path:
    """Return the path in the site of a file in the repository. docs/ becomes the site's root."""
    return path.relative_to(DOCS if path.is_relative_to(DOCS) else ROOT)


def rewrite_links(text: str, path: Path) -> str:
    """Make the relative links in `text`, from the file `path`, relative to its site path."""

    def rewrite_link(match: re.Match[str]) -> str:
        target = get_site_path((path.parent / match[0]).resolve())
        return Path(os.path.relpath(target, get_site_path(path).parent)).as_posix()

    return re.sub(r"(?<=\]\()(?!https?:)[^)#\s]+", rewrite_link, text)


def create_navigation(index: str, extra_entries: dict[str, list[str]]) -> str:
    """Return a toctree for each section of `index`, with the pages that it is first to link."""
    toctrees, seen = [], set()
    sections = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", index))
    for caption in sections | extra_entries:
        links = re.findall(r"\]\(([\w/-]+\.(?:md|ipynb))\)", sections.get(caption, ""))
        entries = [link for link in dict.fromkeys(links) if link not in seen]
        seen.update(entries)
        if entries := "\n".join(entries + extra_entries.get(caption, [])):
            toctrees.append(f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n")
    return "".join(toctrees)


def convert_lesson(path: Path) -> str:
    """Return the lesson at `path` with its figures' alt text where MyST-NB reads it."""
    notebook = json.loads(path.read_text(encoding="utf-8"))
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(MIME, None)  # a checkpoint's status, which is not displayed
            if alt := output.get("metadata", {}).get("image/png", {}).get("alt"):
                cell["metadata"]["mystnb"] = {"image": {"alt": alt}}
    return json.dumps(notebook)


def write_sources(source_directory: Path) -> None:
    """Write the pages, the built lessons and the generated reference to `source_directory`."""
    api_pages = generate_api_pages()
    pages = api_pages | {"commands.md": generate_command_page()}
    for path in (path for pattern in SOURCE_PATTERNS for path in ROOT.glob(pattern)):
        name = get_site_path(path).as_posix()
        if path.suffix == ".md":
            pages[name] = rewrite_links(path.read_text(encoding="utf-8"), path)
        else:
            shutil.copyfile(path, source_directory / name)
    for path in ROOT.glob("lessons/*/*.ipynb"):
        pages[get_site_path(path).as_posix()] = convert_lesson(path)
    extra_entries = {"Commands and API": ["commands.md", *api_pages]}
    pages["index.md"] += create_navigation(pages["index.md"], extra_entries)
    for name, text in pages.items():
        (source_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (source_directory / name).write_text(text, encoding="utf-8")


def build_site(output_directory: Path) -> None:
    """Replace the site in `output_directory`, or exit with an error and leave it unchanged."""
    with tempfile.TemporaryDirectory() as temp_directory:
        source_directory, site_directory = (Path(temp_directory, n) for n in ("source", "html"))
        source_directory.mkdir()
        write_sources(source_directory)
        options = ["-q", "-W", "-c", DOCS / "site", "-d", Path(temp_directory, "doctrees")]
        if status := build_main([*map(str, [*options, source_directory, site_directory])]):
            sys.exit(status)
        if messages := find_solutions(site_directory, ROOT / "lessons"):
            sys.exit("\n".join(["The site gives away solutions:", *messages]))
        shutil.rmtree(output_directory, ignore_errors=True)
        shutil.copytree(site_directory, output_directory)
    print(f"Wrote {output_directory / 'index.html'}")


if __name__ == "__main__":
    build_site(ROOT / "build" / "site")
