"""What `build` and `start` give to students."""

import re
import shutil
import zipfile

import pytest

import labkit as lk
from labkit.course.build import build_module, find_stale_files
from labkit.course.modules import find_module, list_bundled_modules
from labkit.course.new import create_module
from labkit.course.start import create_workspace
from labkit.io.notebooks import create_notebook, read_notebook, serialize_notebook

RUBRIC = """\
from dataclasses import replace
from pathlib import Path
from textwrap import dedent
from labkit.checks import Rubric, Rule, failed, passed
from .judges.prose import GUIDE, create_rule

DESIGN, TITLE = "new site", "Explain the error"
CLAIM = "future"
SECRET = "zebra stripes"
GUIDES = {{"first key": "zebra crossing", "second key": "zebra foal"}}

def check_claim(work):
    return passed("the error") if CLAIM == "fut" + "ure" else failed("wrong claim")

RUBRIC = Rubric("Café", lambda student: {{}}, None, [
    Rule("audit.claim", 2, TITLE, check_claim),
    {rule},
])
"""
JUDGES = """\
from labkit.checks import Rule
GUIDE = {guide}
def create_rule(judge, text):
    return Rule("writing.answer", 3, "Answer", judge, guide=text)
"""
RULE = 'Rule("writing.answer", 3, "Answer", check_claim, {})'
GUIDED_RULES = [
    RULE.format('guide="zebra"'),
    RULE.format('guide="Café: " "zebra, "\n  "and the error"'),
    RULE.format("guide=SECRET"),
    RULE.format('guide=f"{TITLE}: {SECRET} for {CLAIM}, {1 + 2} zebra points"'),
    RULE.format('"lesson 1", (), "one zebra"'),
    RULE.format("guide=GUIDE"),
    RULE.format('guide=" ".join([GUIDES["first key"], GUIDES["second key"]])'),
    RULE.format('guide="{count} zebra".format(count=2) + " and %d zebra" % 3'),
    RULE.format('**{"guide": dedent("""\n    A zebra.\n    """).strip()}'),
    f'replace({RULE.format("")}, guide="zebra, later")',
    'create_rule(check_claim, "斑马 zebra")',
]


def write_module(directory, rule):
    source = RUBRIC.format(rule=rule)
    if "SECRET" not in rule:
        source = source.replace("zebra stripes", "unused")
    if "GUIDES" not in rule:
        source = re.sub("zebra (crossing|foal)", "unused", source)
    for name in ("judges", "template", "data"):
        (directory / name).mkdir(parents=True)
    (directory / "rubric.py").write_text(source, "utf-8-sig", newline="\r\n")
    guide = '"zebra herd"' if "=GUIDE)" in rule else "None"
    (directory / "judges" / "prose.py").write_text(JUDGES.format(guide=guide))
    (directory / "template" / "checkpoint.ipynb").write_text(
        serialize_notebook(create_notebook([]))
    )
    return find_module(directory)


def read_all_text(directory):
    files = filter(lambda path: path.is_file(), directory.rglob("*"))
    return "".join(path.read_text("utf-8", "replace") for path in files)


def extract_handout(module, directory):
    list(build_module(module))
    with zipfile.ZipFile(module.directory / f"{module.name}-handout.zip") as archive:
        archive.extractall(directory)
    return find_module(directory / module.name)


@pytest.mark.parametrize("rule", GUIDED_RULES)
def test_handout_and_course_contain_no_guide(rule, tmp_path):
    module = write_module(tmp_path / "mine", rule)
    handout = extract_handout(module, tmp_path / "download")
    create_workspace(tmp_path / "course", [module], None)
    create_workspace(tmp_path / "other", [handout], None)
    for name in ("download", "course", "other"):
        assert "zebra" not in read_all_text(tmp_path / name)
    assert "zebra" in find_module(module.directory).rubric.rules[1].guide
    assert [bool(rule.guide) for rule in handout.rubric.rules] == [False, True]
    result = handout.mark_directory(tmp_path)["audit.claim"]
    assert (result.status, result.title, result.message) == (
        "pass",
        "Explain the error",
        "the error",
    )


def test_build_refuses_guide_read_from_public_file(tmp_path):
    rule = RULE.format('guide=(Path(__file__).parent / "data" / "guide.md").read_text()')
    module = write_module(tmp_path, rule)
    (tmp_path / "data" / "guide.md").write_text("zebra")
    with pytest.raises(lk.LabkitError, match=r"guide of writing\.answer cannot be kept"):
        list(build_module(module))
    assert not list(tmp_path.glob("*.zip"))


@pytest.mark.parametrize("original", list_bundled_modules(), ids=lambda module: module.name)
def test_copy_without_sources_follows_reweighting_and_hides_guides(original, tmp_path):
    create_module(directory := tmp_path / "mine", original.name)
    shutil.rmtree(directory / "source")
    with (directory / "rubric.py").open("a") as file:
        file.write(
            "\nfrom dataclasses import replace\n"
            "RUBRIC = replace(RUBRIC, rules=[replace(r, points=r.points * (2 if r.guide else 1.25))"
            " for r in RUBRIC.rules])\n"
        )
    module = find_module(directory)
    assert find_stale_files(module) == [module.template / "checkpoint.ipynb"]
    create_workspace(tmp_path / "course", [module], None)
    handout = extract_handout(module, tmp_path / "download")
    assert find_stale_files(module) == []
    for template in (module.template, handout.template, tmp_path / "course/portfolio/mine"):
        text = read_notebook(template / "checkpoint.ipynb")["cells"][0]["source"]
        assert re.search(r"(?s)decide 100 of the 140 points.*the other 40\.", text)
    public_text = read_all_text(handout.directory)
    for before, after in zip(module.rubric.rules, handout.rubric.rules, strict=True):
        assert (after.id, after.points, after.hints) == (before.id, before.points, before.hints)
        assert bool(after.guide) == bool(before.guide)
        assert not before.guide or before.guide[:30] not in public_text


@pytest.mark.parametrize("keep_lesson", [True, False])
def test_build_refuses_module_without_portfolio(keep_lesson, tmp_path):
    create_module(tmp_path)
    (tmp_path / "source" / "portfolio.py").unlink()
    if not keep_lesson:
        shutil.rmtree(tmp_path / "source")
    for command in (build_module, find_stale_files):
        with pytest.raises(lk.LabkitError, match="has no portfolio"):
            list(command(find_module(tmp_path)))
    assert not list(tmp_path.glob("*.zip"))
