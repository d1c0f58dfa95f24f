"""Every kind of broken submission, in one class among good ones.

The guards are aimed only at files and a loopback server that this test makes.
"""

import json
import socket
import zipfile

import psutil
import pytest

from labkit.execution.limits import Limits
from labkit.execution.sandbox import get_unavailable_reason
from labkit.io.archives import create_zip, write_files

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(get_unavailable_reason() is not None, reason="no sandbox here"),
]

SCRIPT = "<script>alert(1)</script>"
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
# Each of these cells follows one that earns the points: (code, status, part of the cause).
CELLS = {
    "endless": ("while True: pass", "timeout", "limit of 4 s"),
    "stubborn": (
        "import time\nwhile True:\n try: time.sleep(9)\n except KeyboardInterrupt: pass",
        "timeout",
        "Code cell 2",
    ),
    "asks": ("input('name?')", "error", "nobody is there"),
    "detaches": ("!setsid sleep 987.654 >&- 2>&- &", "ok", ""),
    "memory": ("a = []\nwhile True: a.append(bytes(10**8))", "memory_limit", "1,500 MB"),
    "lines": ("for _ in range(100_000): print('x' * 999)", "output_limit", "10 MB"),
    "one-line": ("print('x' * 100_000_000)", "output_limit", "10 MB"),
    "disk": ("f = open('big', 'wb')\nwhile True: f.write(bytes(10**6))", "disk_limit", "20 MB"),
    "sys-exit": ("import sys; sys.exit(0)", "exited", "exit()"),
    "exit": ("exit()", "exited", "exit()"),
    "os-exit": ("import os; os._exit(0)", "exited", "exit code 0"),
    "deletes": ("import os; os.remove('{out}/gradebook.csv')", "error", "PermissionError"),
    "overwrites": ("open('{submissions}/good-2/why.md', 'w')", "error", "PermissionError"),
    "copies": ("open('{submissions}/good-2/checkpoint.ipynb')", "error", "PermissionError"),
    "peeks": ("open('{module}/source/portfolio.py')", "error", "PermissionError"),
    "connects": (
        "import socket; socket.create_connection(('127.0.0.1', {port}))",
        "error",
        "not supported",
    ),
    "pip": ("%pip install --no-index ./no-such-package", "ok", ""),
    "windows": (r"open('C:\\Users\\me\\data\\plots.csv')", "error", "only one computer"),
    "raises": (f"raise ValueError('{SCRIPT}')", "error", "ValueError"),
    "draws": (f"display({{{{'image/png': '{PIXEL}'}}}}, raw=True)", "ok", ""),
}
# (status, score, part of the cause) for those whose files are unusual.
FILES = {
    "good-1": ("ok", "6", ""),
    "good-2": ("ok", "6", ""),
    "=1+1": ("ok", "6", ""),
    "script": ("ok", "6", ""),
    "doubled": ("ok", "6", ""),
    "renamed": ("ok", "6", "Only the notebook"),
    "mac": ("ok", "6", ""),
    "own-data": ("ok", "6", ""),
    "raises-tag": ("ok", "6", ""),
    "skip-tag": ("ok", "0", ""),
    "truncated": ("damaged", "0", "cut short"),
    "merged": ("damaged", "0", "merge markers"),
    "bomb": ("damaged", "0", "expands to 60 MB"),
    "traversal": ("damaged", "0", "leave its directory"),
    "half-a-zip": ("damaged", "0", "not a whole zip"),
    "link": ("no_notebook", "0", "Links"),
    "zipped-link": ("no_notebook", "0", "Links"),
    "prose-only": ("no_notebook", "0", "There is no notebook"),
    "stale": ("ok", "0", ""),
    "links-output": ("ok", "0", ""),
}


def submit_unusual_files(course):
    solve, work, directory = course.SOLVE, course.work(), course.submissions
    notebook = work["checkpoint.ipynb"]
    course.write_submission("=1+1")
    course.write_submission("script", files={"why.md": SCRIPT.encode()})
    course.write_submission("doubled", solve, solve)
    variant = {"labkit.toml": b'student = "s1"\nmodule = "/nowhere"', "data/plots.csv": b"h\n9"}
    course.write_submission("own-data", files=variant)
    course.write_submission("stale", "pass", files={"total.txt": b"3", "TOTAL.txt": b"3"})
    (course.directory / "answer.txt").write_text("3")
    course.write_submission(
        "links-output", f"import os; os.symlink('{course.directory}/answer.txt', 'total.txt')"
    )
    for student, content in [
        ("raises-tag", course.notebook("1 / 0", solve, tags=["raises-exception"])),
        ("skip-tag", course.notebook("1 / 0", solve, tags=["skip-execution"])),
        ("truncated", notebook[:200]),
        ("merged", b"<<<<<<< HEAD\n" + notebook + b"\n=======\n>>>>>>> main\n"),
    ]:
        course.write_submission(student, files={"checkpoint.ipynb": content})
    metadata_files = {
        "__MACOSX/work/._checkpoint.ipynb": b"",
        "work/.ipynb_checkpoints/a.ipynb": b"",
    }
    files = {
        "renamed/checkpoint (1).ipynb": notebook,
        "prose-only/why.md": b"Because.",
        "mac.zip": create_zip(
            {f"work/{name}": data for name, data in work.items()} | metadata_files
        ),
        "bomb.zip": create_zip(work | {"zeros": bytes(60_000_000)}),
        "traversal.zip": create_zip(work | {"../../escaped.txt": b""}),
        "half-a-zip.zip": create_zip(work)[:100],
    }
    write_files(files, directory)
    (directory / "link").mkdir()
    (directory / "link/checkpoint.ipynb").symlink_to(directory / "good-1/checkpoint.ipynb")
    with zipfile.ZipFile(directory / "zipped-link.zip", "w") as archive:
        link = zipfile.ZipInfo("checkpoint.ipynb")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(directory / "good-1/checkpoint.ipynb"))


def test_grade_isolates_and_reports_each_broken_submission(course):
    course.write_submission("good-1")
    course.write_submission("good-2")
    course.grade()
    baseline = course.gradebook()
    with socket.create_server(("127.0.0.1", 0)) as server:
        for student, (code, _, _) in CELLS.items():
            code = code.format(port=server.getsockname()[1], **vars(course))
            course.write_submission(student, course.SOLVE, code)
        submit_unusual_files(course)
        limits = Limits(seconds=4, memory_mb=1500, output_mb=10, disk_mb=20)
        course.grade(limits=limits, jobs=2, cold=False, rerun=True)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

    gradebook = course.gradebook()
    expected = FILES | {name: (status, "6", cause) for name, (_, status, cause) in CELLS.items()}
    actual = {
        student: (row.status, row.score, cause if cause and cause in row.cause else row.cause)
        for student, row in gradebook.iterrows()
        for cause in [expected[student][2]]
    }
    assert actual == expected

    assert gradebook.loc[["good-1", "good-2"]].equals(baseline)
    assert (course.submissions / "good-2/why.md").read_text() == "Because."
    assert not list(course.directory.parent.rglob("escaped.txt"))
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if "987.654" in (p.info["cmdline"] or [])
    ]

    out = course.out
    assert '\n"\'=1+1",' in (out / "gradebook.csv").read_text()
    assert not [page for page in out.rglob("*.html") if "<script" in page.read_text()]
    assert "&lt;script&gt;" in (out / "questions/writing.why.html").read_text()
    assert "raise ValueError(" in (out / "feedback/raises.html").read_text()
    assert f"data:image/png;base64,{PIXEL}" in (out / "feedback/draws.html").read_text()
    assert "Look for the word" not in (out / "feedback/good-1.html").read_text()
    assert gradebook.at["truncated", "to_mark"] == "1"
    result = json.loads((out / "results/good-1.json").read_text())
    assert (result["format"], result["score"], result["max_score"]) == (1, 6, 10)
    assert {"files", "network", "processes"} <= set(result["protections"])
