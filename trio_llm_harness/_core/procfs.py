"""What Linux shows of a process under `/proc`. Each function raises `OSError` once the process is gone."""

import math
import os
import platform
import struct
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

AVAILABLE = os.path.isdir("/proc/self/task")

_NUMBERS = {  # on x86-64 and on AArch64
    "read": (0, 63),
    "recvfrom": (45, 207),
    "recvmsg": (47, 212),
    "wait4": (61, 260),
    "waitid": (247, 95),
    "futex": (202, 98),
    "select": (23, None),
    "pselect6": (270, 72),
    "poll": (7, None),
    "ppoll": (271, 73),
    "epoll_wait": (232, None),
    "epoll_pwait": (281, 22),
    "epoll_pwait2": (441, 441),
}
_FUTEX_WAIT_BITSET, _FUTEX_CLOCK_REALTIME = 9, 256
_COLUMN = {"x86_64": 0, "aarch64": 1}.get(platform.machine())
_NAMES = {} if _COLUMN is None else {numbers[_COLUMN]: name for name, numbers in _NUMBERS.items()}


class Syscall(NamedTuple):
    name: str
    """Empty for a thread that is running, or is in a call that is not listed here."""
    arguments: list[int]


def threads(pid: int) -> list[str]:
    """The folder of each of its threads."""
    return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]


def own_thread(thread: threading.Thread) -> str:
    """The folder of one of this process's threads."""
    return f"/proc/self/task/{thread.native_id}"


def below(pid: int) -> Iterator[int]:
    """Its children, their children, and so on."""
    for thread in threads(pid):
        if os.path.exists(path := f"{thread}/children"):  # some kernels are built without it
            for child in map(int, _read(path).split()):
                yield child
                yield from below(child)


def state(folder: str) -> str:
    """Of a process or a thread: `R` wants a core, `D` the disk, `S` is asleep and `Z` has ended."""
    return _read(f"{folder}/stat").rpartition(")")[2].lstrip()[:1]


def switches(thread: str) -> int | None:
    """How often it has gone to sleep. It is `None` unless the thread is asleep now, or has ended."""
    status = _status(thread)
    return int(status.get("voluntary_ctxt_switches", 0)) if status.get("State", "R")[0] not in "RD" else None


def catches(thread: str, signal: int) -> bool:
    return bool(int(_status(thread).get("SigCgt", "0"), 16) >> (signal - 1) & 1)


def _status(folder: str) -> dict[str, str]:
    lines = (line.partition(":") for line in _read(f"{folder}/status").splitlines())
    return {name: value.strip() for name, _, value in lines}


def syscall(thread: str) -> Syscall:
    number, *arguments = _read(f"{thread}/syscall").split() or [""]
    name = _NAMES.get(int(number), "") if number.isdigit() else ""
    return Syscall(name, [int(argument, 16) for argument in arguments])


def lock_seconds_left(pid: int, call: Syscall) -> float:
    """Of a wait on one of glibc's semaphores or conditions, as Python's locks are. For any other call, 0."""
    if call.name != "futex" or (operation := call.arguments[1]) & 0x7F != _FUTEX_WAIT_BITSET:
        return 0
    if not (deadline := call.arguments[3]):
        return math.inf
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        seconds, nanoseconds = struct.unpack("qq", os.pread(memory.fileno(), 16, deadline).ljust(16, b"\0"))
    clock = time.CLOCK_REALTIME if operation & _FUTEX_CLOCK_REALTIME else time.CLOCK_MONOTONIC
    return float(seconds + nanoseconds / 1e9 - time.clock_gettime(clock))


def program(pid: int) -> str:
    return os.path.basename(os.readlink(f"/proc/{pid}/exe"))


def command_line(pid: int) -> str:
    return _read(f"/proc/{pid}/cmdline")


def parent(pid: int) -> int:
    return int(_status(f"/proc/{pid}").get("PPid", 0))


def open_file(pid: int, fd: int) -> str:
    """A path, or a name such as `pipe:[1234]`, which both ends of a pipe share."""
    return os.readlink(f"/proc/{pid}/fd/{fd}")


def open_files(pid: int) -> dict[int, str]:
    files = {}
    for fd in map(int, os.listdir(f"/proc/{pid}/fd")):
        try:
            files[fd] = open_file(pid, fd)
        except FileNotFoundError:  # such as the one that listed the folder
            continue
    return files


def _read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read().decode("latin-1")
