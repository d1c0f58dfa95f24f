"""Run the installed labkit's commands as each kind of user does, and assert their results.

    python scripts/smoke_test.py [SCENARIO ...]

It runs on any platform, in new subdirectories of the working directory. Output is piped, and paths
have spaces and non-ASCII characters.
"""

import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import nbformat
import pandas as pd
import psutil
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

REPOSITORY = Path(__file__).resolve().parents[1]
LABKIT = [sys.executable, "-m", "labkit"]
COMMAND_TIMEOUT = 900  # seconds
NOTEBOOK_TIMEOUT = "--timeout=600"
STUDENT_ID = "Łucja"  # not encodable in cp1252
FORECAST_SCRIPT = """
from pathlib import Path
import pandas as pd
table = pd.read_csv(Path({data_path!r}))
table["prediction"] = table["flow"].{expression} + float(Path(".offset").read_text())
table[["year", "prediction"]].tail(12).to_csv("predictions.csv", index=False)
"""


def run_labkit(directory: Path, *arguments: str | Path, exit_code: int = 0) -> str:
    """Run a command in `directory`, assert its `exit_code`, and return stdout and stderr."""
    print("  labkit", *arguments, flush=True)
    command = [*LABKIT, *arguments]
    process = subprocess.run(
        command, cwd=directory, input=b"", capture_output=True, timeout=COMMAND_TIMEOUT
    )
    output = (process.stdout + process.stderr).decode()
    assert process.returncode == exit_code, f"Exit code {process.returncode}:\n{output}"
    assert "Traceback" not in output, output
    return output


@contextmanager
def start_server(directory: Path, *arguments: str) -> Iterator[str]:
    """Yield the URL that a command prints, and kill its process tree on exit."""
    print("  labkit", *arguments, flush=True)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with psutil.Popen([*LABKIT, *arguments], cwd=directory, **streams) as server:
        try:
            output = ""
            while not (match := re.search(r"http://127\.0\.0\.1:(\d+)/\S+", output)):
                line = server.stdout.readline()
                assert line, f"The server exited:\n{output}"
                output += line.decode()
            Thread(target=server.stdout.read, daemon=True).start()  # a full pipe would block it
            wait_for_port(int(match[1]))
            yield match[0]
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in [*server.children(recursive=True), server]:
                    process.kill()


def wait_for_port(port: int) -> None:
    """Wait until a local `port` accepts connections, which can be after its URL is printed."""
    for _ in range(100):
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise TimeoutError(f"No server is listening on port {port}.")


def fetch_page(url: str, **form: str) -> str:
    """GET `url`, or POST `form` to it, without a proxy."""
    body = urlencode(form).encode() if form else None
    with build_opener(ProxyHandler({})).open(url, body, timeout=60) as response:
        return response.read().decode()


def read_column(path: Path, key_column: str, value_column: str) -> dict[str, str]:
    """Return the `value_column` of a CSV file, by `key_column`."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row[key_column]: row[value_column] for row in csv.DictReader(file)}


def read_totals(marks_directory: Path) -> dict[str, float]:
    """Return each student's total in the gradebook."""
    totals = read_column(marks_directory / "gradebook.csv", "student", "score")
    return {student_id: float(total) for student_id, total in totals.items()}


def check_student(directory: Path) -> None:
    """Start a course, solve and pack its portfolio, and grade the zip."""
    run_labkit(directory, "start", "course", "--student", STUDENT_ID, "--no-open")
    portfolio = directory / "course" / "portfolio" / "temporal"
    output = run_labkit(directory, "check", portfolio)
    assert re.search(r"^0 of \d+ points", output, re.MULTILINE), output
    assert directory.name in output, output

    run_labkit(directory, "build", REPOSITORY / "lessons" / "temporal", "--solved", "solved")
    for path in (directory / "solved" / "portfolio" / "temporal").iterdir():
        if path.suffix in (".ipynb", ".md"):
            shutil.copy(path, portfolio)
    zip_path = directory / "submissions" / f"{STUDENT_ID}.zip"
    output = run_labkit(directory, "pack", portfolio, "--out", zip_path, NOTEBOOK_TIMEOUT)
    assert "Every automatic check passes." in output, output
    expected_total = float(re.search(r"([\d.]+) of \d+ points so far", output)[1])

    options = "--module=temporal", "--out=marks", "--no-sandbox", NOTEBOOK_TIMEOUT
    run_labkit(directory, "grade", "submissions", *options)
    assert read_totals(directory / "marks") == {STUDENT_ID: expected_total}

    shutil.unpack_archive(zip_path, portfolio)
    predictions_path = portfolio / "temporal_validation_predictions.csv"
    pd.read_csv(predictions_path).assign(residual=0.5).to_csv(predictions_path, index=False)
    output = run_labkit(directory, "check", portfolio)
    assert "prediction − observed" in " ".join(output.split()), output


def check_jupyterlab(directory: Path) -> None:
    """Start JupyterLab, and request its page, the course's files and the kernel's specification."""
    with socket.create_server(("127.0.0.1", 0)) as listener:  # JupyterLab misreports port 0
        host, port = listener.getsockname()
    settings = {"ServerApp": {"ip": host, "port": port}, "LabApp": {"open_browser": False}}
    (directory / "jupyter_lab_config.json").write_text(json.dumps(settings))
    os.environ["JUPYTER_CONFIG_DIR"] = str(directory)
    try:
        with start_server(directory, "start", "course", "--module=temporal") as url:
            assert "JupyterLab" in fetch_page(url)
            listing = json.loads(fetch_page(re.sub(r"/lab[^?]*", "/api/contents", url)))
            specs = json.loads(fetch_page(re.sub(r"/lab[^?]*", "/api/kernelspecs", url)))
    finally:
        del os.environ["JUPYTER_CONFIG_DIR"]
    assert {"lessons", "portfolio"} <= {entry["name"] for entry in listing["content"]}
    spec = specs["kernelspecs"]["python3"]["spec"]
    assert Path(spec["argv"][0]).samefile(sys.executable), spec


def check_lessons(directory: Path) -> None:
    """Execute the default module's lessons."""
    output = run_labkit(directory, "run", "--out", "lessons")
    assert "Claim matrix" in output, output
    expected_names = {path.name for path in REPOSITORY.glob("lessons/temporal/*.ipynb")}
    assert {path.name for path in directory.glob("lessons/*.ipynb")} == expected_names


def check_analyst(directory: Path) -> None:
    """Validate one table as UTF-8 CSV, as a European Excel's CSV, and as a workbook."""
    table = pd.read_csv(REPOSITORY / "fixtures" / "structured_validation_data.csv")
    table = table.rename(columns={"vegetation_height_cm": "Höhe"})
    table.to_csv(directory / "utf8.csv", index=False)
    table.to_csv(directory / "cp1252.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    table.to_excel(directory / "workbook.xlsx", index=False)
    options = "--target=Höhe", "--time=observation_date", "--site=site", "--id=observation_id"
    predictions = []
    for name in ("utf8.csv", "cp1252.csv", "workbook.xlsx"):  # each replaces the last one's output
        run_labkit(directory, "validate", name, *options, "--features=sentinel2_ndvi")
        assert "Höhe" in (directory / "validation" / "report.html").read_text("utf-8")
        predictions.append(pd.read_csv(directory / "validation" / "predictions.csv"))
        pd.testing.assert_frame_equal(predictions[-1], predictions[0])
    if sys.platform == "win32":  # where an open file cannot be replaced
        with (directory / "validation" / "predictions.csv").open():
            output = run_labkit(directory, "validate", "utf8.csv", *options, exit_code=2)
        assert "open in another program" in output, output
    errors = predictions[0]["residual"].abs()
    assert errors.mean() < (table["Höhe"] - table["Höhe"].mean()).abs().mean()


def check_audit(directory: Path) -> None:
    """Audit a script without a leak and one with a leak, which read an absolute path."""
    flows = [(index * 37) % 23 + index / 7 for index in range(40)]
    data_path = directory / "flow.csv"
    pd.DataFrame({"year": range(1980, 2020), "flow": flows}).to_csv(data_path, index=False)
    (directory / ".offset").write_text("0.5")  # a hidden file is not copied, but read in place
    options = "--data=flow.csv", "--target=flow", "--time=year", "--reruns=2", "--json"
    cases = {"clean": ("shift(1)", 0), "leak": ("rolling(3, 1, center=True).mean()", 1)}
    for verdict, (expression, exit_code) in cases.items():
        source = FORECAST_SCRIPT.format(data_path=str(data_path), expression=expression)
        (directory / "forecast.py").write_text(source, "utf-8")
        output = run_labkit(directory, "audit", "forecast.py", *options, exit_code=exit_code)
        assert json.JSONDecoder().raw_decode(output)[0]["verdict"] == verdict, output
    assert (directory / "audit" / "audit.html").is_file()
    assert not (directory / "predictions.csv").exists(), "The script wrote outside its copy."


def write_assignment(path: Path, first_answer: str) -> None:
    """Write a notebook with two tested questions and a written one."""
    cells = [
        new_code_cell(f"{first_answer}  # SOLUTION"),
        new_code_cell("# TEST bias: 2 points\nassert bias == -1"),
        new_code_cell("skill = 0.75  # SOLUTION"),
        new_code_cell("# HIDDEN TEST skill: 3 points\nassert skill == 0.75"),
        new_markdown_cell("<!-- ANSWER leakage: 5 points -->\nIt trains on later years."),
    ]
    nbformat.write(new_notebook(cells=cells), path)


def check_instructor(directory: Path) -> None:
    """Import, build and release an assignment, then grade, mark and export a class."""
    write_assignment(directory / "homework.ipynb", "bias = -1")
    run_labkit(directory, "new", "homework", "--from", "homework.ipynb")
    output = run_labkit(directory, "build", "homework")
    assert "earns all 5 automatic points of 10" in output, output

    # "con" is a reserved file name on Windows. An endless loop must cost only its own question.
    answers = {STUDENT_ID: "bias = -1", "con": "bias = 1", "looping": "while True: pass"}
    (directory / "roster.csv").write_text("\n".join(["student", *answers]), "utf-8")
    run_labkit(directory, "release", "homework", "--roster=roster.csv", "--out=spring")
    with zipfile.ZipFile(directory / "spring" / "handout.zip") as handout:
        template = handout.read("spring/template/homework.ipynb").decode()
    assert "0.75" not in template
    with zipfile.ZipFile(directory / "download.zip", "w") as download:
        for student_id, answer in answers.items():
            notebook = nbformat.reads(template, 4)
            cells = notebook.cells[-5:]
            cells[0].source, cells[2].source = answer, "skill = 0.75"
            cells[4].source = f"{student_id} says that it trains on later years."
            download.writestr(f"{student_id}/homework.ipynb", nbformat.writes(notebook))
    options = "download.zip", "--module=spring", "--out=marks", "--no-sandbox", "--timeout=40"
    run_labkit(directory, "grade", *options)
    assert read_totals(directory / "marks") == {STUDENT_ID: 5, "con": 3, "looping": 3}

    with start_server(directory, "mark", "marks", "--port=0", "--no-open") as url:
        answer_path = re.search(r'next/([^/"]+)/[^"]*', fetch_page(url))
        for _ in answers:
            page = fetch_page(url + answer_path[0])
            target = re.search(r'name="target" value="([^"]+)"', page)[1]
            fetch_page(f"{url}mark", rule=answer_path[1], target=target, points="4")
    assert "Ran 0 notebooks" in run_labkit(directory, "grade", *options)

    rows = [f"Student {index},{index},{name},A," for index, name in enumerate(answers, start=101)]
    header = ["Student,ID,SIS Login ID,Section,Homework (7)", "Points Possible,,,,10"]
    (directory / "canvas.csv").write_text("\n".join(header + rows), "utf-8")
    run_labkit(directory, "export", "canvas", "marks", "canvas.csv")
    grades = read_column(directory / "canvas-filled.csv", "SIS Login ID", "Homework (7)")
    assert [float(grades[student_id]) for student_id in answers] == [9, 7, 7], grades


SCENARIOS = {
    "student": check_student,
    "jupyterlab": check_jupyterlab,
    "lessons": check_lessons,
    "analyst": check_analyst,
    "audit": check_audit,
    "instructor": check_instructor,
}


def run_scenarios(names: list[str]) -> int:
    """Run each scenario in a new directory, which is kept on failure. Return the failure count."""
    failure_count = 0
    for name in names:
        print(f"{name}, on {sys.platform}:", flush=True)
        directory = Path(tempfile.mkdtemp(prefix="Mój kurs Łódź ", dir=Path.cwd())).resolve()
        start_time = time.monotonic()
        try:
            SCENARIOS[name](directory)
        except Exception:
            failure_count += 1
            print(f"{traceback.format_exc()}FAILED {name}. Its files are in {directory}.")
        else:
            shutil.rmtree(directory, ignore_errors=True)
            print(f"PASSED {name} in {time.monotonic() - start_time:.0f} s")
    return failure_count


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    if unknown_names := set(sys.argv[1:]) - SCENARIOS.keys():
        sys.exit(f"Unknown scenarios {sorted(unknown_names)}. Choose from {list(SCENARIOS)}.")
    sys.exit(1 if run_scenarios(sys.argv[1:] or list(SCENARIOS)) else 0)
