"""Deny the system calls that Landlock does not cover. A seccomp filter needs no privileges."""

import ctypes
import errno
import os
import platform
import socket
import struct

from labkit.execution import landlock

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# Each call's number on those architectures, in that order; None where it does not exist.
SYSCALL_NUMBERS = {
    "socket": (41, 198), "socketpair": (53, 199), "connect": (42, 203),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466), "file_setattr": (469, 469), "truncate": (76, 45),
    "setsid": (112, 157), "setpgid": (109, 154), "prlimit64": (302, 261),
    "setpriority": (141, 140), "ioprio_set": (251, 30), "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119), "sched_setaffinity": (203, 122), "sched_setattr": (314, 274),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "semget": (64, 190),
    "semctl": (66, 191), "msgget": (68, 186), "msgctl": (71, 187), "mq_open": (240, 180),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "io_uring_setup": (425, 425), "fallocate": (285, 47),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240), "pidfd_send_signal": (424, 424),
}  # fmt: skip

ALLOW, IGNORE = 0x7FFF0000, 0x00050000  # IGNORE does nothing, and reports success
DENY, UNSUPPORTED = IGNORE | errno.EPERM, IGNORE | errno.ENOTSUP
ACTIONS = [
    # Even a local socket may lead to a service, such as Docker, that acts for the caller.
    (DENY, "connect io_uring_setup"),
    # What outlives a process, or is shared by all of a user's processes.
    (DENY, "shmget shmat shmctl semget semctl msgget msgctl mq_open add_key request_key keyctl"),
    # Landlock does not guard a file's metadata. Ignoring these lets shutil.copy work.
    (IGNORE, "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat"),
    (UNSUPPORTED, "setxattr lsetxattr fsetxattr setxattrat file_setattr"),
    (UNSUPPORTED, "removexattr lremovexattr fremovexattr removexattrat"),
    # It allocates faster than disk usage is polled. The C library falls back on writing.
    (UNSUPPORTED, "fallocate"),
    # No process leaves the process group, so one signal kills them all.
    (IGNORE, "setsid setpgid"),
    (IGNORE, "setpriority ioprio_set sched_setparam sched_setscheduler"),
    (IGNORE, "sched_setaffinity sched_setattr"),
]

LOAD, AND, IF_EQUAL, IF_GREATER_OR_EQUAL, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
Instruction = tuple[int, int, int, int]  # opcode, jump if true, jump if false, operand
NUMBER, ARCHITECTURE, FIRST_ARGUMENT = 0, 4, 16  # offsets in the kernel's seccomp_data
X32_CALLS = 0x40000000
PR_SET_SECCOMP, FILTER_MODE = 22, 2


def restrict_syscalls(landlock_abi: int) -> None:
    """Install the filter, which also covers what `landlock_abi` cannot restrict."""
    rules = {name: [_build_return(action)] for action, names in ACTIONS for name in names.split()}
    rules["socket"] = rules["socketpair"] = [
        *_require_argument(0, socket.AF_UNIX, UNSUPPORTED),  # any other error makes libzmq abort
        # A datagram socket can send without connect().
        *_require_argument(1, socket.SOCK_STREAM, UNSUPPORTED, mask=0xF),
        _build_return(ALLOW),
    ]
    rules["prlimit64"] = [*_require_argument(0, 0, DENY), _build_return(ALLOW)]
    # Path.touch() creates its file only if setting the time to "now" fails.
    rules["utimensat"] = [*_require_argument(2, 0, IGNORE), _build_return(DENY)]
    if landlock_abi < landlock.TRUNCATE_ABI:
        rules["truncate"] = [_build_return(DENY)]
    if landlock_abi < landlock.SIGNAL_ABI:
        for name in ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"):
            rules[name] = [*_require_argument(0, os.getpid(), DENY), _build_return(ALLOW)]
        rules["pidfd_send_signal"] = [_build_return(DENY)]
    install_filter(rules)


def install_filter(rules: dict[str, list[Instruction]]) -> None:
    """Apply each call's instructions to this process and all that it starts."""
    machine = platform.machine()
    program = [
        (LOAD, 0, 0, ARCHITECTURE),
        (IF_EQUAL, 0, 2, ARCHITECTURES[machine]),
        (LOAD, 0, 0, NUMBER),
        (IF_GREATER_OR_EQUAL, 0, 1, X32_CALLS),
        _build_return(DENY),  # another calling convention has other numbers
    ]
    for name, instructions in rules.items():
        if (number := SYSCALL_NUMBERS[name][list(ARCHITECTURES).index(machine)]) is not None:
            program += [(IF_EQUAL, 0, len(instructions), number), *instructions]
    program.append(_build_return(ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    landlock.call_libc("prctl", PR_SET_SECCOMP, FILTER_MODE, header)


def _build_return(action: int) -> Instruction:
    return RETURN, 0, 0, action


def _require_argument(
    index: int, value: int, action: int, mask: int = 0xFFFFFFFF
) -> list[Instruction]:
    """Return instructions that take `action` unless argument number `index` equals `value`."""
    load = (LOAD, 0, 0, FIRST_ARGUMENT + 8 * index)
    return [load, (AND, 0, 0, mask), (IF_EQUAL, 1, 0, value), _build_return(action)]
