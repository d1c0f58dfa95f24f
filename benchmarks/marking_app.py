"""Time `labkit mark` in classes of 60 and 600, made of copies of the example class's results.

    labkit grade example --module temporal --out marks
    python benchmarks/marking_app.py marks [SIZE ...]

Every question but the first is already marked, in three saves per answer. One step is what the
page does for an item's key and then Enter: a save, a refresh, and loading the next answer. Its CPU
time is that of the server's main thread; another updates the gradebook and the pages meanwhile.
"""

import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil

from labkit.checks import Marks
from labkit.grading.gradebook import read_class_rows
from labkit.grading.marks.journal import MarkEvent, append_events
from labkit.grading.store import Store, open_store
from labkit.grading.students import Student

STEP_COUNT = 50
OPENER = build_opener(ProxyHandler({}))


def create_class(example: Store, directory: Path, student_count: int) -> str:
    """Write a marks directory with distinct answers, and return the id of its unmarked rule."""
    store = replace(example, directory=directory, students={}, event_count=0)
    for number, row in zip(range(student_count), cycle(read_class_rows(example))):
        store.students[f"s{number}"] = student = Student(f"s{number}")
        results = (
            replace(result, answer=result.answer and f"{result.answer} {number}")
            for result in row.record.marks.rules
        )
        record = replace(row.record, marks=Marks(tuple(results)))
        store.save_record(student.id, record, example.read_run(row.student.id))
    first_rule, *other_rules = (rule for rule, summary in store.rules.items() if summary["guide"])
    for row in read_class_rows(store):
        for rule in row.pending_rules.intersection(other_rules):
            parents = ()
            for points in (1, 2, 3):
                event = MarkEvent(row.student.id, rule, points, "", row.get_basis(rule), parents)
                append_events(store, [replace(event, origin="app")])
                parents = (event.id,)
    store.save()
    return first_rule


def fetch_page(url: str, form: dict[str, str] | None = None) -> tuple[str, str]:
    """Return the final URL and the body of a response."""
    with OPENER.open(url, form and urlencode(form).encode()) as response:
        return response.url, response.read().decode()


def time_steps(directory: Path, rule: str) -> str:
    """Start a server, mark STEP_COUNT answers, and describe the times."""
    command = [sys.executable, "-m", "labkit", "mark", str(directory), "--no-open", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            root, process = server.stdout.readline().split()[-1], psutil.Process(server.pid)
            start_cpu = sum(process.cpu_times()[:2])
            while not (directory / "index.html").exists():
                time.sleep(0.5)
            url, page = fetch_page(f"{root}next/{rule}/")
            initial_cpu, durations = sum(process.threads()[0][1:]), []
            for _ in range(STEP_COUNT):
                form = {
                    name: re.search(f'name="{name}" value="(.*?)"', page)[1]
                    for name in ("rule", "target", "item")
                }
                start = time.perf_counter()
                fetch_page(f"{root}mark", form)
                fetch_page(url)
                url, page = fetch_page(f"{root}next/{rule}/{url.rpartition('/')[2]}")
                durations.append(1000 * (time.perf_counter() - start))
            step_cpu = 1000 * (sum(process.threads()[0][1:]) - initial_cpu) / STEP_COUNT
        finally:
            server.kill()
    return (
        f"start {start_cpu:.1f} s CPU; a step takes {median(durations):.0f} ms (median), "
        f"{quantiles(durations, n=20)[-1]:.0f} ms (95th percentile), {step_cpu:.0f} ms server CPU"
    )


if __name__ == "__main__":
    for size in map(int, sys.argv[2:] or (60, 600)):
        with tempfile.TemporaryDirectory() as name:
            unmarked_rule = create_class(open_store(Path(sys.argv[1])), Path(name), size)
            print(f"{size} students: {time_steps(Path(name), unmarked_rule)}")
