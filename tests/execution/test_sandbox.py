"""Every guard is aimed at a file, server or process that the test created."""

import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from multiprocessing import Pipe

import psutil
import pytest

from labkit.exceptions import LabkitError
from labkit.execution import landlock
from labkit.execution.kernel import prepare_launch
from labkit.execution.limits import Limits
from labkit.execution.runner import SUPERVISOR, Runner
from labkit.execution.sandbox import Sandbox, get_unavailable_reason

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(get_unavailable_reason() is not None, reason="no sandbox here"),
]
DENIED_STATEMENTS = [
    "open(path).read()",
    "open(path, 'a')",
    "open(path + '.new', 'w')",
    "os.remove(path)",
    "os.truncate(path, 0)",
    "os.rename(path, 'stolen')",
    "os.link(path, 'stolen')",
    "os.listdir(os.path.dirname(path))",
    "os.symlink(path, 'link'); open('link').read()",
    "open(f'/proc/{os.getppid()}/root' + path).read()",
    "os.setxattr(path, 'user.note', b'x')",
    "os.kill(pid, 9)",
]


@pytest.fixture(params=range(1, landlock.SIGNAL_ABI + 1), ids="abi{}".format)
def sandbox(request):
    if request.param > landlock.get_abi():
        pytest.skip("this Linux kernel has an older Landlock")
    return Sandbox(max_abi=request.param)


@pytest.fixture
def private_path(tmp_path):
    path = tmp_path / "private.txt"
    path.write_text("private")
    return path


def test_sandbox_protects_outside_files_and_processes(run_cells, sandbox, private_path):
    before = private_path.stat()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        execution = run_cells(
            f"%xmode minimal\nimport os; path, pid = {str(private_path)!r}, {process.pid}",
            *((statement, "raises-exception") for statement in DENIED_STATEMENTS),
            ("os.chmod(path, 0); os.utime(path, (1, 1))", "raises-exception"),
            sandbox=sandbox,
        )
        assert process.poll() is None
    for cell in execution.notebook["cells"][1:-1]:
        assert "Errno" in cell["outputs"][0]["evalue"], cell["source"]
    after = private_path.stat()
    assert (after.st_mode, after.st_mtime) == (before.st_mode, before.st_mtime)
    assert private_path.read_text() == "private"


def test_sandbox_allows_ordinary_work(read_stdout, sandbox):
    text = read_stdout(
        """
        import multiprocessing, os, shutil, subprocess, tempfile
        from pathlib import Path
        Path("a").touch()
        Path("a").write_text("moved")
        shutil.copy2("a", tempfile.mkdtemp())
        os.makedirs("out/tables")
        Path("out/tables/b").write_text("replaced")
        Path("a").replace("out/tables/b")
        os.rename("out/tables", "tables")
        shutil.move("tables/b", "out")
        child = subprocess.Popen(["sleep", "60"])
        child.terminate()
        if os.path.ismount("/dev/shm") and os.statvfs("/dev/shm").f_files == 1000:  # private
            with multiprocessing.Pool(1) as pool:
                assert pool.map(abs, [-1]) == [1]
        """,
        "!touch c",
        "print(Path('out/b').read_text(), *sorted(map(str, Path().rglob('*'))), child.wait())",
        sandbox=sandbox,
    )
    assert text == "moved c out out/b tables -15"


def test_abi_1_is_really_forced(run_cells):
    code = "import os, posix; os.mkdir('d'); open('a', 'w'); posix.rename('a', 'd/a')"
    assert "cross-device" in run_cells(code, sandbox=Sandbox(max_abi=1)).cause


def test_self_test_passes_on_a_working_sandbox(runner, sandbox):
    runner.run_self_test(Limits(), sandbox)


def test_self_test_names_an_unreadable_library(runner):
    sandbox = Sandbox(hidden=tuple(find_spec("xgboost").submodule_search_locations))
    with pytest.raises(LabkitError, match=r"self-test.*PermissionError.*xgboost"):
        runner.run_self_test(Limits(), sandbox)


def test_self_test_detects_missing_confinement(runner, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(LabkitError, match="outside the sandbox is readable"):
        runner.run_self_test(Limits(), Sandbox(readable=(str(tmp_path),)))


def test_hidden_path_is_denied_inside_readable_one(run_cells, tmp_path, private_path):
    (tmp_path / "public.txt").touch()
    sandbox = Sandbox(readable=(str(tmp_path),), hidden=(str(private_path),))
    execution = run_cells("open('../public.txt')", "open('../private.txt')", sandbox=sandbox)
    assert execution.cause.startswith("Code cell 2: PermissionError")


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_sandbox_denies_local_servers(run_cells, family, kind):
    with socket.socket(family, kind) as server:
        server.bind(
            ("127.0.0.1", 0) if family == socket.AF_INET else f"\0test-{os.urandom(8).hex()}"
        )
        if kind == socket.SOCK_STREAM:
            server.listen()
        address = repr(server.getsockname())
        action = f"connect({address})" if kind == socket.SOCK_STREAM else f"sendto(b'x', {address})"
        code = f"import socket; socket.socket({family:d}, {kind:d}).{action}"
        assert run_cells(code).status == "error"
        assert run_cells(code, sandbox=Sandbox("none")).status == "ok"


@pytest.mark.parametrize("mode", ["confined", "none"])
def test_detached_process_ends_with_run(read_stdout, mode):
    code = "import subprocess; print(subprocess.getoutput('setsid sleep 60 >&- 2>&- & echo $!'))"
    assert not psutil.pid_exists(int(read_stdout(code, sandbox=Sandbox(mode))))


def test_kernel_of_cancelled_job_exits_without_error(runner, tmp_path):
    """Ctrl-C deletes a job's directories. A kernel that prints a traceback exits with code 1."""
    with prepare_launch(tmp_path) as launch:
        connection, supervisor_end = Pipe()
    with connection, supervisor_end:
        runner.fork_process(SUPERVISOR, supervisor_end.fileno())
        connection.send((launch, Limits(), Sandbox()))
        assert connection.poll(60)
        assert connection.recv() == 0


def test_kernels_share_neither_random_state_nor_environment(read_stdout, monkeypatch):
    code = "import numpy; print(numpy.random.rand())"
    assert read_stdout(code) != read_stdout(code)
    monkeypatch.setenv("LMS_TOKEN", "private")
    code = "import os; print(os.getenv('LMS_TOKEN'), os.getenv('LABKIT_MARKING'))"
    assert read_stdout(code, runner=Runner(), sandbox=Sandbox("none")) == "None 1"


@pytest.mark.parametrize(
    ("status", "code"),
    [
        ("memory_limit", "bytearray(900_000_000)"),
        ("memory_limit", "m = mmap.mmap(-1, 10**9)\nfor _ in range(900): m.write(bytes(10**6))"),
        ("disk_limit", "open('big', 'wb').write(bytes(9_000_000))"),
        ("disk_limit", "for n in range(9): open(str(n), 'wb').write(bytes(1_000_000))"),
        ("disk_limit", "for n in range(2500): open(str(n), 'w').close()"),
        ("disk_limit", "for n in range(1200): os.mkdir('d'); os.chdir('d')\nos.chdir('/')"),
        (
            "disk_limit",
            "files = [tempfile.TemporaryFile() for _ in range(9)]\n"
            "for file in files: file.write(bytes(1_000_000))",
        ),
        ("process_limit", "children = [subprocess.Popen(['sleep', '60']) for _ in range(70)]"),
        ("output_limit", "for _ in range(50): display('x' * 100_000)"),
        ("output_limit", "while True: print('x' * 100_000, flush=True)"),
        ("output_limit", "print('x' * 3_000_000)"),
        ("crashed", "os.abort()"),
    ],
)
def test_exceeded_limit_sets_status(run_cells, tmp_path, status, code):
    imports = "import mmap, os, subprocess, tempfile"
    assert run_cells(imports, code, memory_mb=600, disk_mb=5, output_mb=2).status == status
    subprocess.run(["rm", "-rf", tmp_path / "work"], check=True)  # too deep for pytest's clean-up


def run_in_subprocess(code, denied_syscall=None):
    """Run `code`, with the system call of these numbers (x86-64, AArch64) denied by seccomp."""
    header = "from labkit.execution.sandbox import *\n"
    if denied_syscall:
        header += (
            "call_libc('prctl', PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)\n"
            f"seccomp.SYSCALL_NUMBERS['denied'] = {denied_syscall}\n"
            "seccomp.install_filter({'denied': [(seccomp.RETURN, 0, 0, seccomp.DENY)]})\n"
        )
    return subprocess.run([sys.executable, "-c", header + code], capture_output=True, text=True)


def test_sandbox_works_without_namespaces(private_path):
    unshare = (272, 97)
    process = run_in_subprocess(
        f"print(Sandbox().isolate_process([])); open('{private_path}')", unshare
    )
    assert process.stdout.strip() == "['files', 'network', 'signals']"
    assert "PermissionError" in process.stderr


def test_require_raises_without_landlock():
    code = "Sandbox('none').require_available(); print('allowed'); Sandbox().require_available()"
    process = run_in_subprocess(code, (landlock.CREATE_RULESET,) * 2)
    assert process.stdout.strip() == "allowed"
    assert "Landlock is missing" in process.stderr
    assert "--no-sandbox" in process.stderr


@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="needs root")
def test_unprivileged_mode_protects_files_of_root(private_path):
    process = run_in_subprocess(
        f"Sandbox('unprivileged').isolate_process([]); open('{private_path}', 'a')"
    )
    assert "PermissionError" in process.stderr
