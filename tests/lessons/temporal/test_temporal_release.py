"""Each way to earn points without doing the work loses them on a release, or is flagged."""

import gzip
import re
import shutil

import pandas as pd
import pytest

import labkit as lk
from labkit.checks import student_seed
from labkit.course.build import write_solution
from labkit.course.modules import Module, check_portfolio, find_module
from labkit.course.start import create_workspace
from labkit.grading.release import create_release
from labkit.io.notebooks import create_notebook, serialize_notebook

pytestmark = pytest.mark.slow

TEMPORAL = find_module("temporal")
STUDENTS = ["solution", "generators", "outsider"]
GENERATOR_CODE = """
import pandas as pd
from labkit.checks import student_seed
from support.drift_cases import drift_case
from support.leak_hunt import leak_hunt

seed = student_seed("generators", wide=True)
hunt = leak_hunt(seed)
flags = [name in hunt.leaky for name in hunt.candidates]
pd.DataFrame({"feature": hunt.candidates, "leaks": flags}).to_csv("leak_hunt.csv")
pd.DataFrame({"mechanism": [drift_case(seed).mechanism]}).to_csv("drift_diagnosis.csv")
"""


def write_code(directory, source):
    text = serialize_notebook(create_notebook([("code", source)]))
    (directory / "checkpoint.ipynb").write_text(text, "utf-8")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("release")
    (root / "roster.csv").write_text("\n".join(["student", *STUDENTS]))
    with pytest.MonkeyPatch.context() as patch:  # a guess is right for some secrets
        patch.setattr("secrets.token_hex", lambda byte_count: "fixed secret 1")
        create_release(TEMPORAL, root / "roster.csv", root / "spring")
    shutil.rmtree(root / "spring" / "source")  # as when labkit is installed from a wheel
    shutil.unpack_archive(root / "spring" / "handout.zip", root / "handout")
    create_workspace(root / "course", [Module(root / "handout" / "spring")], "solution")
    return root


@pytest.fixture(scope="module")
def rows(root):
    submissions = root / "submissions"
    for student in ("solution", "generators"):
        write_solution(TEMPORAL, submissions / student, student)
    write_code(submissions / "generators", GENERATOR_CODE)
    write_solution(TEMPORAL, outsider := submissions / "outsider", "someone-else")
    study = lk.datasets.vegetation_study(TEMPORAL.create_work(outsider, "someone-else").study.data)
    lk.evaluate(study, folds := lk.chronological_holdout(study)).save(outsider / "stored.csv")
    folds.save(outsider / "folds.csv")
    write_code(
        outsider,
        "import os\nos.rename('stored.csv', 'temporal_validation_predictions.csv')\n"
        "os.rename('folds.csv', 'temporal_fold_registry.csv')",
    )
    shutil.copytree(submissions / "generators", submissions / "unlisted")
    result = lk.grade(submissions, root / "spring", root / "marks", jobs=1)
    return {row.student.id: row for row in result.rows}


def test_handout_has_no_secret_guide_hidden_judge_or_code_hint(root):
    paths = [path for path in (root / "handout").rglob("*") if path.is_file()]
    contents = [
        gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in paths
    ]
    text = b"".join(contents).decode()
    variant = Module(root / "spring").derive_variant("solution")
    assert student_seed(variant, wide=True) > 2**64
    private = ["fixed secret", variant, "def check_leak_hunt", "Youden", "lean on their mean"]
    assert [secret for secret in private if secret in text] == []
    assert not re.search(r"`lk\.", (root / "handout" / "spring" / "rubric.py").read_text("utf-8"))


def test_hints_have_no_code_to_paste(root):
    def list_calls(marks):
        return [call for r in marks.rules for hint in r.hints for call in re.findall(r"\w\(", hint)]

    marks = check_portfolio(root / "course" / "portfolio" / "spring")
    assert marks["registry.rolling_origin"].hints
    assert not list_calls(marks)
    assert list_calls(TEMPORAL.mark_directory(TEMPORAL.template))


def test_checkpoint_confirms_only_the_form_of_a_hidden_answer(root, tmp_path):
    module, results = Module(root / "handout" / "spring"), set()
    for mechanism in ("phenology", "management", "sensor", "environmental"):
        candidates = sorted(
            {*module.rubric.data("solution")["predictor_provenance.csv"]["feature"]}
        )
        flags = [len(name) < len(mechanism) + 6 for name in candidates]
        pd.DataFrame({"feature": candidates, "leaks": flags}).to_csv(tmp_path / "leak_hunt.csv")
        (tmp_path / "drift_diagnosis.csv").write_text(f"mechanism\n{mechanism}")
        marks = module.mark_directory(tmp_path, "solution")
        results.add((marks["audit.leak_hunt"], marks["audit.drift_case"]))
    (pair,) = results
    assert {(result.status, result.points) for result in pair} == {("needs_human", 0)}
    (tmp_path / "drift_diagnosis.csv").write_text("mechanism\nweather")
    assert module.mark_directory(tmp_path, "solution")["audit.drift_case"].status == "fail"


def test_student_has_the_marker_data(root, tmp_path):
    release, handout = Module(root / "spring"), Module(root / "handout" / "spring")
    for name, table in release.create_work(tmp_path, "solution").tables.items():
        pd.testing.assert_frame_equal(
            handout.rubric.data("solution")[name], table, check_exact=True
        )
    release.write_data(tmp_path, "solution")
    for path in (tmp_path / "data").iterdir():
        copy = root / "course" / "portfolio" / "spring" / "data" / path.name
        assert copy.read_bytes() == path.read_bytes()


def test_installed_generators_lose_the_hidden_points(rows):
    marks = rows["generators"].marks
    assert marks["audit.leak_hunt"].status == marks["audit.drift_case"].status == "fail"
    assert "do not" in marks["audit.drift_case"].message


def test_repository_solution_is_flagged_without_a_penalty(root, rows):
    assert (rows["solution"].score, rows["solution"].record.flags) == (80, ())
    page = (root / "marks" / "index.html").read_text("utf-8")
    entry = re.search(r"<h3>Nearly the reference solution.*", page)[0]
    assert [name for name in STUDENTS if f"feedback/{name}.html" in entry] == ["solution"]


def test_outsider_outputs_lose_their_points_and_are_flagged_by_name(rows):
    record = rows["outsider"].record
    assert (record.variant, record.flags) == ("outsider", ("other_variant",))
    assert "made for 'someone-else'" in record.cause
    assert record.marks["predictions.model"].points == 0
    assert rows["unlisted"].record.flags == ("not_on_roster",)
