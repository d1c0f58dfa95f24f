"""Write classes of model-written portfolios, in which each student has their own data.

`solved` is the reference solution. `faulty` is that with one mistake for each student, taken in
turn from FAULTS. `plain` does the same work without importing labkit.
"""

import re
from itertools import cycle
from pathlib import Path

from labkit._utils.files import write_text
from labkit.course.build import write_solution
from labkit.course.modules import NOTEBOOK, Module
from labkit.course.sources import load_notebook_source
from labkit.io.notebooks import serialize_notebook

KINDS = ("solved", "faulty", "plain")
PLAIN_SOURCES = Path(__file__).with_name("plain_portfolios")
LABKIT_STATEMENT = re.compile(r"import labkit as lk|lk\.\w+\(")
# Each mistake replaces text in the solution's code.
FAULTS = {
    "temporal": [
        ("evaluate(study, folds)", "evaluate(study, folds, lk.fixed_model().set_params(gamma=9))"),
        ("study = lk.Study(", "data = data.fillna(0)\nFEATURES.pop()\nstudy = lk.Study("),
        ("folds + lk.new_site_future(study)", "folds + lk.leave_group_out(study, 'site')"),
        ("extra.idxmax()", "extra.idxmaximum()"),
    ],
    "spatial": [
        ("evaluate(study, folds, chip_model())", "evaluate(study, folds, chip_model(3))"),
        ("spatial_blocks(study, SIZE, buffer=BUFFER)", "spatial_blocks(study, SIZE)"),
        ("study.restricted_to(outer.train)", "study"),
        ("lk.write_report(", "lk.write_reports("),
    ],
    "capstone": [
        ('candidate_model(declaration["model"])', 'candidate_model("splines")'),
        ('"Next_Tmax", "Next_Tmin"]', '"Next_Tmax"]'),
        ('"known_site_future"', '"new_site_future"'),
        ("lk.write_report(", "lk.write_reports("),
    ],
    "leakage": [
        ('["rain_mm"].shift(1)', '["rain_mm"].shift(-1)'),
        ('data[data["year"] < 2024].groupby', "data.groupby"),
        ("s.shift(1).expanding()", "s.expanding()"),
        ("write_text(", "write_txt("),
    ],
}


def write_class(module: Module, kind: str, student_count: int, directory: Path) -> list[Path]:
    """Write the portfolios in `directory`, and return their paths."""
    portfolios = [directory / f"student-{number:03}" for number in range(student_count)]
    for portfolio, fault in zip(portfolios, cycle(FAULTS[module.name])):
        write_solution(module, portfolio, portfolio.name)
        plain_source, source = PLAIN_SOURCES / f"{module.name}.py", module.source / "portfolio.py"
        is_rewritten = kind == "plain" and plain_source.exists()
        notebook = load_notebook_source(plain_source if is_rewritten else source, solved=True)
        cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
        if kind == "faulty":
            cell = next(cell for cell in cells if fault[0] in cell["source"])
            cell["source"] = cell["source"].replace(*fault)
        for cell in cells if kind == "plain" else ():  # the leakage solution is otherwise plain
            lines = cell["source"].splitlines()
            cell["source"] = "\n".join(line for line in lines if not LABKIT_STATEMENT.match(line))
        for cell in cells:  # no two students' cells are identical, so no cache can share them
            cell["source"] += f"\n# {portfolio.name}"
        write_text(portfolio / NOTEBOOK, serialize_notebook(notebook))
    return portfolios
