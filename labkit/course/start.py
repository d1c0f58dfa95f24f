"""Create or update a student's course directory, and open it in JupyterLab."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from labkit._utils.files import create_temp_directory, stage_directory, write_bytes, write_text
from labkit.course.migration import migrate_notebook
from labkit.course.modules import Module, list_portfolios
from labkit.course.progress import WELCOME, render_progress
from labkit.course.settings import Settings, read_settings, write_settings
from labkit.exceptions import LabkitError
from labkit.io.labels import normalize_label
from labkit.io.notebooks import create_cell, create_notebook, read_notebook, serialize_notebook
from labkit.reporting.text import TEMPLATES

PROGRESS_CODE = "import labkit as lk\n\nlk.show_progress()  # run this cell to refresh"
LAB_SETTINGS = {
    # A link to a prose file would otherwise open a read-only preview, which hides the questions.
    "@jupyterlab/docmanager-extension:plugin": {"defaultViewers": {"markdown": "Editor"}},
    # The prompt to subscribe to Jupyter's news would cover part of the welcome page.
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false"},
}
MODULES_DIRECTORY, BACKUP_DIRECTORY = ".modules", ".originals"


def create_workspace(directory: Path, modules: Sequence[Module], student: str | None) -> int:
    """Add the missing files of `modules` to `directory`, and return how many were added."""
    student = _resolve_student_id(directory, student)
    with stage_directory(directory) as staging:
        for module in modules:
            _write_module(staging, module, student)
        added_count = 0
        for name in [path.relative_to(staging) for path in staging.rglob("*") if path.is_file()]:
            if not os.path.lexists(directory / name):
                added_count += 1
            elif name.parts[0] != MODULES_DIRECTORY:
                (staging / name).unlink()
    added_count += not (directory / WELCOME).exists()
    _write_welcome(directory, student)
    return added_count


def migrate_workspace(directory: Path, modules: Sequence[Module]) -> dict[Path, Path]:
    """Update moved imports in the notebooks of `modules`. Return each changed file's backup."""
    backups, timestamp = {}, time.strftime("%Y%m%d-%H%M%S")
    roots = (directory / part / m.name for m in modules for part in ("lessons", "portfolio"))
    for path in sorted(path for root in roots for path in root.glob("*.ipynb")):
        try:
            notebook = read_notebook(path, keep_outputs=True)
        except LabkitError:  # a damaged notebook must not stop the course from opening
            continue
        if (migrated := migrate_notebook(notebook)) != notebook:
            backups[path] = path.parent / BACKUP_DIRECTORY / timestamp / path.name
            write_bytes(backups[path], path.read_bytes())
            write_text(path, serialize_notebook(migrated))
    return backups


def open_lab(directory: Path) -> int:
    """Run JupyterLab at the welcome page until it is stopped, and return its exit code."""
    from ipykernel.kernelspec import write_kernel_spec

    with create_temp_directory() as specs:
        # Another interpreter may be registered as python3. This spec takes precedence.
        write_kernel_spec(specs / "kernels" / "python3")
        write_text(specs / "labconfig" / "default_setting_overrides.json", json.dumps(LAB_SETTINGS))
        first = dict.fromkeys(("JUPYTER_PATH", "JUPYTER_CONFIG_PATH"), str(specs))
        first["PATH"] = sysconfig.get_path("scripts")
        paths = {k: os.pathsep.join(filter(None, (v, os.environ.get(k)))) for k, v in first.items()}
        command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{WELCOME}"]
        command.append("--LabApp.expose_app_in_browser=True")  # for `save_open_files`
        if os.name != "nt":  # the default can be a login shell, whose profile resets PATH
            shell = os.environ.get("SHELL", "sh")
            command.append(f"--ServerApp.terminado_settings=shell_command={shell}")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            command.append("--allow-root")  # as in most containers
        # Kernels use UTF-8, as the marker's do. Windows would default to the ANSI code page.
        environment = os.environ | paths | {"PYTHONUTF8": "1"}
        with subprocess.Popen(command, cwd=directory, env=environment) as process:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # JupyterLab asks before it stops
            signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        return process.returncode


def _write_module(directory: Path, module: Module, student: str | None) -> None:
    """Write the module's lessons, on the shared data, and its portfolio, on the student's."""
    module.require_student(student)
    reference = module.name
    if not module.bundled:  # the student's copy must outlive the downloaded handout
        module.copy_public(public_directory := directory / MODULES_DIRECTORY / module.name)
        module, reference = Module(public_directory), f"../../{MODULES_DIRECTORY}/{module.name}"
    parts = {"lessons": (module.lessons, None), "portfolio": (module.template.iterdir(), student)}
    for part, (paths, owner) in parts.items():
        write_settings(target := directory / part / module.name, Settings(reference, owner))
        module.write_data(target, owner)
        for path in filter(Path.is_file, paths):
            shutil.copyfile(path, target / path.name)
    for name, text in module.render_notebooks(student).items():
        write_text(target / name, text)


def _resolve_student_id(directory: Path, student: str | None) -> str | None:
    """Return the student id. It cannot change, since it determines the portfolios' data."""
    student = (student or "").strip() or None
    for stored in (read_settings(path).student for path in list_portfolios(directory)):
        if student and normalize_label(student) != normalize_label(stored or ""):
            owner = f"student {stored}" if stored else "the shared data, with no student id"
            raise LabkitError(
                f"{directory} was started for {owner}, and {student} has other data. "
                "Start in a new directory, and copy your notebooks and prose there."
            )
        student = student or stored
    return student


def _write_welcome(directory: Path, student: str | None) -> None:
    """Refresh the welcome page's progress cell, and keep the student's own cells."""
    text = TEMPLATES.get_template("welcome.md").render(student=student)
    notebook = create_notebook([("markdown", text)])
    with suppress(LabkitError):  # a missing or damaged page is replaced
        notebook = read_notebook(directory / WELCOME, keep_outputs=True)
    output = {"output_type": "display_data", "data": render_progress(directory), "metadata": {}}
    cells = [other for other in notebook["cells"] if other["source"] != PROGRESS_CODE]
    cell = create_cell("code", PROGRESS_CODE, f"progress-{len(cells)}")
    cells.insert(1, cell | {"outputs": [output]})
    write_text(directory / WELCOME, serialize_notebook(notebook | {"cells": cells}))
