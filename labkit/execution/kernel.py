"""Start a cold kernel of this interpreter, on any platform."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from jupyter_client.connect import KernelConnectionInfo, write_connection_file
from jupyter_client.launcher import launch_kernel

from labkit._utils.files import create_temp_directory
from labkit.exceptions import LabkitError
from labkit.execution import headless
from labkit.execution.limits import RunStopped, get_process_tree, kill_processes

MAX_SOCKET_DIRECTORY_LENGTH = 60  # a Unix socket's whole path must fit in about 100 bytes
NTSTATUS_ERROR = 0xC0000000  # on Windows, an exit code from here up is an unhandled exception


@dataclass(frozen=True)
class Launch:
    """A kernel's working `directory`, and the `temp_directory` that holds its sockets and log."""

    directory: Path
    temp_directory: Path
    connection: KernelConnectionInfo

    @property
    def log_path(self) -> Path:
        """The file that receives the kernel's stderr."""
        return self.temp_directory / "kernel.log"

    @property
    def arguments(self) -> list[str]:
        """The kernel's command-line arguments."""
        return [
            f"--IPKernelApp.connection_file={self.temp_directory / 'kernel.json'}",
            f"--ipython-dir={self.temp_directory}",  # excludes the user's startup files
            "--HistoryManager.enabled=False",
            f"--ext={headless.__name__}",
        ]

    def create_error(self, cause: str) -> LabkitError:
        """Return the error for a kernel that never responded, which the notebook did not cause."""
        log = self.log_path.read_text(errors="replace")[-1000:] if self.log_path.exists() else ""
        return LabkitError(
            f"A kernel could not start. {cause}. Check that the limits leave room for one, "
            f"and that `python -m ipykernel_launcher` works.\n{log}".strip()
        )


@dataclass(frozen=True)
class Kernel:
    """A running kernel. `pid` is the root of its process tree."""

    pid: int
    poll_exit_code: Callable[[], int | None]
    protections: tuple[str, ...] = ()

    def require_alive(self) -> None:
        """Raise RunStopped if the kernel has exited."""
        if (code := self.poll_exit_code()) is None:
            return
        if 0 <= code < NTSTATUS_ERROR:
            raise RunStopped("exited", f"The kernel exited early, with exit code {code}")
        cause = signal.strsignal(-code) if code < 0 else f"exception {code:#x}"
        raise RunStopped("crashed", f"The kernel died ({cause})")


KernelStarter = Callable[[Launch], AbstractContextManager[Kernel]]


@contextmanager
def prepare_launch(directory: Path) -> Iterator[Launch]:
    """Create the temporary directory and the connection file for one kernel."""
    windows = sys.platform == "win32"
    parent = None if windows or len(tempfile.gettempdir()) < MAX_SOCKET_DIRECTORY_LENGTH else "/tmp"
    with create_temp_directory(parent) as temp_directory:
        _, connection = write_connection_file(
            str(temp_directory / "kernel.json"),
            transport="tcp" if windows else "ipc",
            ip="127.0.0.1" if windows else str(temp_directory / "socket"),
            key=secrets.token_hex(16).encode(),
        )
        yield Launch(directory.resolve(), temp_directory, connection)


def get_environment() -> dict[str, str]:
    """Return the variables that make figures inline, text UTF-8, and `!python` this interpreter."""
    return {
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.getenv("PATH", os.defpath)]),
        "PYTHONUTF8": "1",
    }


@contextmanager
def start_cold_kernel(environment: dict[str, str], launch: Launch) -> Iterator[Kernel]:
    """Start an unconfined kernel in a new interpreter, and kill its process tree on exit."""
    with launch.log_path.open("wb") as log:
        process = launch_kernel(
            [sys.executable, "-m", "ipykernel_launcher", *launch.arguments],
            stdout=subprocess.DEVNULL,
            stderr=log.fileno(),
            env=environment,
            cwd=str(launch.directory),
        )
    try:
        yield Kernel(process.pid, process.poll, ("limits",))
    finally:
        kill_processes(processes := get_process_tree(process.pid))
        process.wait()
        if sys.platform == "win32":  # a descendant's directory cannot be deleted until it exits
            psutil.wait_procs(processes, timeout=5)
