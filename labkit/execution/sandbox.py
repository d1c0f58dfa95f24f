"""The isolation of a kernel, applied after the fork and before any thread starts."""

import os
import platform
import site
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from labkit.exceptions import LabkitError
from labkit.execution import landlock, seccomp
from labkit.execution.landlock import call_libc

# Not whole prefixes: /usr/src/app, or a course directory that is also a venv, may hold anything.
SOFTWARE_SUBDIRECTORIES = ["bin", "sbin", "lib", "lib64", "libexec", "share", "pyvenv.cfg"]
SYSTEM_PATHS = [
    "/proc", "/sys/devices/system", "/sys/fs/cgroup", "/dev/urandom", "/dev/random", "/dev/zero",
    "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf",
    "/etc/fonts", "/etc/mime.types", "/etc/os-release", "/etc/ssl/certs", "/etc/ssl/openssl.cnf",
    "/etc/debian_version", "/var/cache/fontconfig", "/nix/store",
]  # fmt: skip
NEW_USER_AND_MOUNTS = 0x10000000 | 0x00020000
PR_SET_NO_NEW_PRIVS, CAPABILITY_VERSION = 38, 0x20080522
NOBODY_ID = 65534


@dataclass(frozen=True)
class Sandbox:
    """How to isolate a kernel, and what it may read besides Python and labkit.

    `confined` uses Landlock and seccomp. `unprivileged` runs as the user nobody, for a disposable
    container that has root but no Landlock. `none` applies only resource limits. `max_abi` forces
    an older Landlock ABI. Paths are strings, which unpickle on any platform.
    """

    mode: Literal["confined", "unprivileged", "none"] = "confined"
    readable: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    max_abi: int = landlock.SIGNAL_ABI

    @property
    def abi(self) -> int:
        """The Landlock ABI that this sandbox uses."""
        return min(landlock.get_abi(), self.max_abi)

    def require_available(self) -> None:
        """Raise LabkitError if this machine cannot provide the isolation of `mode`."""
        if self.mode == "confined" and (reason := get_unavailable_reason()):
            raise LabkitError(
                f"Submissions cannot be isolated here: {reason}. Mark on a recent Linux, or pass "
                "--no-sandbox to let them do whatever your account can."
            )

    def isolate_process(self, writable: list[Path]) -> list[str]:
        """Isolate this process irreversibly, and return the names of the active protections."""
        if self.mode == "none":
            return []
        call_libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        if self.mode == "unprivileged":
            _drop_privileges(writable)
            return ["unprivileged user"]
        shared_memory = _mount_private_shared_memory()
        landlock.restrict_paths(
            [*_list_software_paths(), *map(Path, [*SYSTEM_PATHS, *self.readable])],
            [*writable, *shared_memory, Path(os.devnull)],
            [Path(path).resolve() for path in self.hidden],
            self.abi,
        )
        call_libc("capset", struct.pack("Ii", CAPABILITY_VERSION, 0), bytes(24))  # drops them all
        seccomp.restrict_syscalls(self.abi)
        return ["files", "network", "signals", *(["private /dev/shm"] if shared_memory else [])]


def get_unavailable_reason() -> str | None:
    """Return why this machine cannot confine a kernel, or None if it can."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    if platform.machine() not in seccomp.ARCHITECTURES:
        return f"the sandbox does not support {platform.machine()} processors"
    if not landlock.get_abi():
        return "Landlock is missing or turned off (it needs Linux 5.13 or later)"
    return None


def _list_software_paths() -> list[Path]:
    prefixes = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    return [
        *(Path(prefix, part) for prefix in prefixes for part in SOFTWARE_SUBDIRECTORIES),
        *map(Path, [*site.getsitepackages(), site.getusersitepackages()]),
        *(Path(entry) for entry in sys.path if entry.endswith("-packages")),
        Path(__file__).parents[1],
    ]


def _mount_private_shared_memory() -> list[Path]:
    """Mount a private /dev/shm for multiprocessing, if allowed. The shared one is never granted."""
    user, group = os.getuid(), os.getgid()
    with suppress(OSError):
        call_libc("unshare", NEW_USER_AND_MOUNTS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        call_libc("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, b"size=64m,nr_inodes=1000")
        return [Path("/dev/shm")]
    return []


def _drop_privileges(writable: list[Path]) -> None:
    for directory in writable:
        for path in [directory, *directory.rglob("*")]:
            os.chown(path, NOBODY_ID, NOBODY_ID)
    os.setgroups([])
    os.setgid(NOBODY_ID)
    os.setuid(NOBODY_ID)
