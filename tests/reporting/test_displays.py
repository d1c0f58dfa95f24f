"""Notebook representations and reports show flagged features, and escape users' text."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import labkit as lk
from labkit.reporting.text import format_cell

MARKUP = "<script>alert(1)</script> | $\\bad{$ *x*"


@pytest.fixture(scope="module")
def result(survey):
    data = survey.data.replace({"site-a": MARKUP})
    data[MARKUP] = data["texture_contrast"]
    data["inches"] = data[survey.target] / 2.54
    features = ["sentinel2_ndvi", MARKUP, "inches"]
    study = lk.Study(data, survey.target, features, time="observation_date", site="site")
    designs = [lk.random_holdout(study), lk.rolling_origin(study), lk.new_site_future(study)]
    return lk.evaluate(study, designs, Ridge())


def test_html_repr_escapes_text(result):
    study_html, folds_html = result.study._repr_html_(), result.folds._repr_html_()
    for html in (study_html, folds_html, result._repr_html_()):
        assert "&lt;script&gt;" in html and "<script" not in html
    assert re.search(r'<img src="data:image/png[^>]+alt="Fold diagram', folds_html)
    assert "not estimable" in lk.claim_matrix(result)._repr_html_()
    assert "7 folds" in lk.audit_folds(result.folds)._repr_html_()


def test_flagged_feature_appears_in_every_display(result, tmp_path):
    matrix = lk.claim_matrix(result)
    lk.write_report(result, tmp_path / "report.md")
    displays = [
        *(repr(value) for value in (result.study, result, matrix)),
        *(value._repr_html_() for value in (result.study, result, matrix)),
        matrix.table.to_csv(),
        lk.plot_claims(matrix).get_suptitle(),
        (tmp_path / "report.md").read_text("utf-8").partition("## Claims")[0],
    ]
    for display in displays:
        assert re.search("cop(y|ies) of the target.*inches", display, re.DOTALL)


@pytest.mark.slow
def test_html_report_is_self_contained(result, tmp_path):
    sections = {"Mine": lk.plot_claims(lk.claim_matrix(result))}
    lk.write_report(result, tmp_path / "report.html", title=MARKUP, sections=sections)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page and 'alt=""' not in page
    assert "<td>&lt;script&gt;alert(1)&lt;/script&gt; | $\\bad{$ *x*</td>" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 5


def test_markdown_report_contains_metrics_and_sections(result, tmp_path):
    lk.write_report(result, tmp_path / "report.md", sections={"Notes": "Our **own** words."})
    text = (tmp_path / "report.md").read_text("utf-8")
    assert "| fold | n_train | n_assess | mae | rmse | bias | baseline_mae | skill |" in text
    assert f"| rolling_origin | 2 | 320 | 160 | {format_cell(result.metrics['mae'][2])} |" in text
    assert text.endswith("## Notes\n\nOur **own** words.\n")


@pytest.mark.slow
@pytest.mark.skipif(
    not all(map(shutil.which, ["chromium", "pdftotext"])), reason="needs both tools"
)
def test_printed_report_keeps_every_cell(result, tmp_path, monkeypatch):
    monkeypatch.setattr(lk.Plot, "encode_png", lambda plot: "")
    table = pd.DataFrame(np.arange(100_000, 101_600).reshape(80, 20)).add_prefix("a_long_heading_")
    lk.write_report(result, tmp_path / "report.html", sections={"Wide and long": table})
    command = ["chromium", "--headless", "--no-sandbox", "--print-to-pdf=report.pdf", "report.html"]
    subprocess.run([*command, f"--user-data-dir={tmp_path}"], cwd=tmp_path, check=True, timeout=120)
    text = subprocess.check_output(["pdftotext", "-raw", tmp_path / "report.pdf", "-"], text=True)
    printed = "".join(text.split())
    assert all("".join(map(str, row)) in printed for row in table.to_numpy())
