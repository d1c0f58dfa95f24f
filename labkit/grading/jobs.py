"""Grade in worker processes, so that files which crash or hang a rule cost one submission.

Jobs and outcomes are self-contained and hold no `Path`, so the same code serves a thread of
`labkit grade` and a Dask worker on another platform.
"""

import os
import pickle
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

from labkit.course.modules import Module
from labkit.exceptions import LabkitError
from labkit.execution.limits import Limits
from labkit.execution.runner import ONE_THREAD, Runner
from labkit.execution.sandbox import Sandbox
from labkit.grading import environment
from labkit.grading.intake.submission import Submission
from labkit.grading.pipeline import Outcome
from labkit.io.archives import Files, create_zip

WORKER_MODULE = "labkit.grading.worker"
PRELOAD = ("labkit.grading.preload",)
STACK_IMPORT = re.compile(
    rb"(?:import|from|%) ?(?:labkit|\w*pandas|matplotlib|seaborn|scipy|sklearn|xgboost)\b"
)
PIPE_ERRORS = (EOFError, OSError, ValueError, pickle.UnpicklingError)


@dataclass(frozen=True)
class Setup:
    """The configuration that all jobs of a class share; see `create_setup`."""

    module_directory: str
    limits: Limits
    sandbox: Sandbox
    marker_digest: str
    """Changes with the module or a library that it uses; results are then not comparable."""
    digest: str
    """Also changes with the limits or any other library; results are then computed again."""
    preload: tuple[str, ...] = ()
    """The modules that the fork server imports."""
    module_zip: bytes = b""
    """The module, for remote workers, which cannot read `module_directory`."""
    required_versions: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Job:
    """A submission to grade, with its serialized previous run if it has one."""

    setup: Setup
    submission: Submission
    previous_run: bytes = b""


def create_setup(
    module: Module,
    limits: Limits,
    sandbox: Sandbox,
    *,
    hidden: Iterable[Path] = (),
    cold: bool = False,
    remote: bool = False,
) -> Setup:
    """Configure the jobs of a class. No notebook can read the module or the `hidden` paths."""
    files = environment.read_module_files(module)
    # A student who is added to a release does not make the others' marks incomparable.
    roster_prefixes = f"{module.name}/roster", f"{module.name}/{environment.VARIANTS_FILE}"
    marker_files = {name: files[name] for name in files if not name.startswith(roster_prefixes)}
    hidden_paths = tuple(str(path.resolve()) for path in [*hidden, module.directory])
    return Setup(
        str(module.directory),
        limits,
        replace(sandbox, hidden=hidden_paths),
        environment.compute_input_digest(marker_files, environment.select_versions(files)),
        environment.compute_input_digest(files, environment.get_versions(), limits, sandbox.mode),
        () if cold else _select_preload(module, files),
        create_zip(files) if remote else b"",
        tuple(environment.select_versions({}).items()) if remote else (),
    )


def _select_preload(module: Module, files: Files) -> tuple[str, ...]:
    """Return the fork server's imports. The scientific stack takes seconds, and slows each fork."""
    uses_stack = not module.assignment or STACK_IMPORT.search(b" ".join(files.values()))
    return PRELOAD if uses_stack else ("numpy",)


# For each `Setup.preload`, the runner whose server forks workers, and the idle workers' pipes.
_pools: dict[tuple[str, ...], tuple[Runner, SimpleQueue[tuple[IO[bytes], IO[bytes]]]]] = {}
_pipe_cleanup, _process_cleanup = ExitStack(), ExitStack()


def execute_job(job: Job) -> Outcome:
    """Execute `job` in an idle worker process, or a new one. Thread-safe."""
    preload = job.setup.preload
    runner, idle_workers = _pools.setdefault(preload, (Runner(preload), SimpleQueue()))
    try:
        requests, responses = idle_workers.get_nowait()
    except Empty:
        requests, responses = _start_worker(runner)
    try:
        send_message(job, requests)
        response: Outcome | LabkitError = pickle.load(responses)
    except PIPE_ERRORS:
        _close_pipe(requests)
        return Outcome("marker_error", "The rules crashed or ran out of time on these files.")
    idle_workers.put((requests, responses))
    if isinstance(response, LabkitError):
        raise response
    return response


def stop_workers() -> None:
    """Stop every worker, even during a job, and wait until their processes have exited."""
    _pipe_cleanup.close()
    _process_cleanup.close()
    _pools.clear()


def _start_worker(runner: Runner) -> tuple[IO[bytes], IO[bytes]]:
    """Fork a worker from the kernels' server, if there is one, so that it imports nothing again."""
    variables = os.environ | ONE_THREAD
    (worker_input, request_end), (response_end, worker_output) = os.pipe(), os.pipe()
    requests, responses = os.fdopen(request_end, "wb"), os.fdopen(response_end, "rb")
    _pipe_cleanup.callback(_close_pipe, requests)
    # The worker creates and deletes this directory, but cannot delete it after a crash.
    temp_directory = Path(tempfile.gettempdir(), f"labkit-{secrets.token_hex(6)}")
    _process_cleanup.callback(shutil.rmtree, temp_directory, ignore_errors=True)
    if runner.is_preloaded:
        _process_cleanup.callback(runner.close)
        function = f"{WORKER_MODULE}:serve_jobs"
        runner.fork_process(function, worker_input, worker_output, share_server=True)
    else:
        process = subprocess.Popen(
            [sys.executable, "-Xutf8", "-Pm", WORKER_MODULE],
            stdin=worker_input,
            stdout=worker_output,
            env=variables,
            # Ctrl-C must reach only the coordinator; a worker exits when its stdin closes.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        _process_cleanup.callback(process.wait)
    os.close(worker_input)
    os.close(worker_output)
    try:
        pickle.load(responses)  # the worker is ready
        send_message((variables, runner.preload, temp_directory), requests)
    except PIPE_ERRORS as error:
        raise LabkitError("A worker process exited while importing its libraries.") from error
    return requests, responses


def _close_pipe(pipe: IO[bytes]) -> None:
    with suppress(OSError):  # the worker has exited, and buffered data cannot be flushed
        pipe.close()


def send_message(message: object, pipe: IO[bytes]) -> None:
    """Pickle a job or an outcome to another labkit process. No kernel has access to `pipe`."""
    pickle.dump(message, pipe)
    pipe.flush()
