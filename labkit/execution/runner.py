"""Execute submitted notebooks: on forked, sandboxed kernels on Linux, and cold ones elsewhere."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from multiprocessing import Pipe
from pathlib import Path
from select import select
from threading import Lock

from labkit._utils.files import create_temp_directory
from labkit.exceptions import LabkitError
from labkit.execution.kernel import Kernel, Launch, get_environment, start_cold_kernel
from labkit.execution.limits import Limits
from labkit.execution.run import Execution, execute_notebook
from labkit.execution.sandbox import Sandbox
from labkit.io.notebooks import Notebook, create_notebook

# The only variables that a kernel inherits; any other might hold a credential.
INHERITED_VARIABLES = """
    HOME LANG LC_ALL TZ PYTHONPATH PYTHONUSERBASE LD_LIBRARY_PATH DYLD_LIBRARY_PATH CONDA_PREFIX
    PROJ_DATA GDAL_DATA MPLCONFIGDIR XDG_CACHE_HOME
    SYSTEMROOT WINDIR COMSPEC PATHEXT USERPROFILE APPDATA LOCALAPPDATA TEMP TMP
    SYSTEMDRIVE PROGRAMDATA USERNAME PROCESSOR_ARCHITECTURE
"""
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
MARKING_VARIABLES = {
    **ONE_THREAD,
    "LABKIT_MARKING": "1",
    "JOBLIB_MULTIPROCESSING": "0",
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # Arrow's own reserves a gigabyte of the memory limit
    "JE_ARROW_MALLOC_CONF": "background_thread:false",  # a server with threads cannot fork safely
    "PIP_NO_INDEX": "1",  # so that `%pip install` fails immediately
    "PYTHONHASHSEED": "0",
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",
}
# Not `python -P`, under which a notebook could not import from its own directory.
SERVER_CODE = "import sys; del sys.path[0]; from labkit.execution.server import main; main()"
SUPERVISOR = "labkit.execution.server:supervise_kernel"
SELF_TEST_LIBRARIES = ("labkit", "matplotlib", "numpy", "pandas", "sklearn", "xgboost")
SELF_TEST_CODE = """
import os, pathlib, tempfile
for path in {library_paths!r}:
    open(path).close()
for parent in (None, "."):
    with tempfile.TemporaryDirectory(dir=parent) as directory:
        pathlib.Path(directory, "file").write_text("test")
        os.replace(pathlib.Path(directory, "file"), "file")
try:
    open({private_path!r})
except PermissionError:
    pass
else:
    raise RuntimeError("a file outside the sandbox is readable")
"""


class Runner:
    """Starts one kernel per notebook. The modules in `preload` are imported once for all of them.

    A sandbox is entered after a fork, so it requires Linux. `requests` is the socket of a fork
    server that another runner has started.
    """

    def __init__(self, preload: Sequence[str] = (), requests: socket.socket | None = None) -> None:
        names = os.environ.keys() & INHERITED_VARIABLES.split()
        inherited = {name: os.environ[name] for name in names}
        self._environment = inherited | get_environment() | MARKING_VARIABLES
        self.preload, self._requests, self._lock = preload, requests, Lock()
        self.is_preloaded = bool(preload) and sys.platform == "linux"
        self._server: subprocess.Popen[bytes] | None = None

    def run_notebook(
        self, notebook: Notebook, directory: Path, limits: Limits, sandbox: Sandbox
    ) -> Execution:
        """Execute `notebook` in `directory`. No process that it starts outlives this call."""
        sandbox.require_available()
        if sandbox.mode == "none" and not self.is_preloaded:
            start_kernel = partial(start_cold_kernel, self._environment)
        else:
            start_kernel = partial(self._fork_kernel, limits, sandbox)
        return execute_notebook(notebook, directory, start_kernel, limits)

    def run_self_test(self, limits: Limits, sandbox: Sandbox) -> None:
        """Raise LabkitError unless a kernel starts, can do ordinary work, and is confined."""
        with create_temp_directory() as directory, create_temp_directory() as private_directory:
            (private_directory / "file").touch()
            code = SELF_TEST_CODE.format(
                library_paths=[spec.origin for spec in map(find_spec, SELF_TEST_LIBRARIES) if spec],
                private_path=str(private_directory / "file"),
            )
            notebook = create_notebook([("code", "pass" if sandbox.mode == "none" else code)])
            limits = Limits(memory_mb=limits.memory_mb)
            execution = self.run_notebook(notebook, directory, limits, sandbox)
        if execution.status != "ok":
            raise LabkitError(
                f"The sandbox failed its self-test on this computer. {execution.cause} No "
                "submission caused this. Repair the installation, or pass --no-sandbox."
            )

    def fork_process(self, function: str, *descriptors: int, share_server: bool = False) -> None:
        """Call the function named "module:function" with `descriptors`, in a fork of the server.

        With `share_server`, its last argument is the descriptor of `requests`. Thread-safe.
        """
        with self._lock:
            if self._requests is None or select([self._requests], [], [], 0)[0]:  # end of file
                self.close()
                self._requests = self._start_server()
            shared = [self._requests.fileno()] if share_server else []
            socket.send_fds(self._requests, [function.encode()], [*descriptors, *shared])

    def close(self) -> None:
        """Disconnect from the fork server. If this runner started it, wait until it has exited."""
        if self._requests:
            self._requests.close()
        if self._server:
            self._server.wait()

    def _start_server(self) -> socket.socket:
        requests, server_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with server_end:
            self._server = subprocess.Popen(
                [sys.executable, "-c", SERVER_CODE, str(server_end.fileno()), *self.preload],
                pass_fds=[server_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=self._environment,
                start_new_session=True,  # it must outlive a killed marker, to clean up
            )
        return requests

    @contextmanager
    def _fork_kernel(self, limits: Limits, sandbox: Sandbox, launch: Launch) -> Iterator[Kernel]:
        connection, supervisor_end = Pipe()

        def poll_exit_code() -> int | None:
            try:
                return connection.recv() if connection.poll() else None
            except (EOFError, OSError):
                return -9  # the supervisor was killed, and the kernel with it

        with connection:
            try:
                with supervisor_end:
                    self.fork_process(SUPERVISOR, supervisor_end.fileno())
                connection.send((launch, limits, sandbox))
                supervisor_pid, protections = connection.recv()  # an exit code if setup failed
            except (EOFError, OSError, TypeError) as error:
                raise launch.create_error("Its process could not be set up") from error
            try:
                yield Kernel(supervisor_pid, poll_exit_code, protections)
            finally:
                with suppress(EOFError, OSError):
                    connection.send("stop")
                    while True:  # the supervisor disconnects once every process has exited
                        connection.recv()
