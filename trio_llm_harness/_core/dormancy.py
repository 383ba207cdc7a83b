"""Knowing when the subprocesses can do nothing until this run writes to them.

A tool server on stdio spends most of a test like that, and waiting for it would make every timer real.
Being asleep is not enough, since a process may be waiting for a timer or a database. So each of its threads
must be blocked with no timeout, and it must have nothing open by which the outside could wake it.
"""

import os
import re
import signal
import threading
from contextlib import suppress

from . import procfs, socket_pairs

# Where a call has its timeout: a pointer that is null for none, or milliseconds that are -1 for none.
_POINTER = {"futex": 3, "select": 4, "pselect6": 4, "ppoll": 2, "epoll_pwait2": 3}
_MILLISECONDS = {"poll": 2, "epoll_wait": 3, "epoll_pwait": 3}
_READS = ("read", "recvfrom", "recvmsg")
_WAITS = ("wait4", "waitid")
_AS_GOOD_AS_NONE = 3_600_000  # an idle Trio program polls for a day at a time
_POOL_WAIT = 8.0  # what is left of a spare worker's 10 s by the time that it is seen

_PASSIVE = (
    "pipe:",
    "anon_inode:[eventpoll]",
    "anon_inode:[eventfd]",
    "anon_inode:[pidfd]",
    "/dev/null",
    "anon_inode:[io_uring]",
    "/dev/urandom",
)
_OUTPUTS = (1, 2)
_FORK_SERVER = re.compile(r"from multiprocessing\.forkserver import main; main\((\d+),")


class Dormant:
    """The subprocesses, at a moment when all are dormant."""

    def __init__(self, files: set[str]) -> None:
        self._files = files
        self.waiting = {thread.ident for thread in threading.enumerate() if self._blocks(thread)}
        """The ids of our threads that wait for one of them to write or to end."""

    def shares(self, fd: int) -> bool:
        """Whether they have the other end of one of our pipes or socket pairs."""
        with suppress(OSError):
            return _other_end(procfs.open_file(os.getpid(), fd)) in self._files
        return False

    def _blocks(self, thread: threading.Thread) -> bool:
        with suppress(OSError):
            name, arguments = procfs.syscall(procfs.own_thread(thread))
            return name in _WAITS or (name in _READS and self.shares(arguments[0]))
        return False


class Dormancy:
    """Compares each look with the last. The run loop polls for I/O in between, so no output is missed."""

    def __init__(self) -> None:
        self.stirring = False
        """Whether a subprocess is running, or has run since the last look."""
        self._switches: dict[str, int | None] = {}
        self._files: set[str] | None = None
        self._spare: dict[str, int | None] = {}  # a worker's switches, which say that it is the same wait

    def look(self) -> Dormant | None:
        """The subprocesses, if all are dormant."""
        processes = self._check_for_stirring()
        if not self.stirring and self._files is None:
            self._files = set()
            with suppress(OSError):  # one may not be looked at
                self._files = self._files_if_dormant(processes)
            self._check_for_stirring()  # one may have answered meanwhile, and be waiting again
        return Dormant(self._files) if self._files else None

    def _check_for_stirring(self) -> list[int]:
        """Return the subprocesses."""
        before, processes = self._switches, []
        try:
            processes = list(procfs.below(os.getpid())) if procfs.AVAILABLE else []
            self._switches = {t: procfs.switches(t) for pid in processes for t in procfs.threads(pid)}
        except OSError:  # one has just ended
            self._switches = {"": None}
        self.stirring = self._switches != before or None in before.values()
        if self.stirring:
            self._files = None
        return processes

    def _files_if_dormant(self, processes: list[int]) -> set[str]:
        alive = [pid for pid in processes if procfs.state(f"/proc/{pid}") != "Z"]
        timed = [(pid, thread) for pid in alive for thread in procfs.threads(pid) if _may_wake_itself(thread)]
        self._spare = {
            thread: self._switches.get(thread)
            for pid, thread in timed
            if (thread, self._switches.get(thread)) in self._spare.items() or _is_spare_worker(pid, thread)
        }
        return _files_if_passive(alive) if len(self._spare) == len(timed) else set()


def _may_wake_itself(thread: str) -> bool:
    if procfs.catches(thread, signal.SIGALRM):
        return True
    name, arguments = procfs.syscall(thread)
    if name in _POINTER:
        return bool(arguments[_POINTER[name]])
    if name in _MILLISECONDS:
        return arguments[_MILLISECONDS[name]] % 2**32 < _AS_GOOD_AS_NONE
    return name not in (*_READS, *_WAITS)


def _is_spare_worker(pid: int, thread: str) -> bool:
    """One of anyio's or Trio's waits 10 s for work. A shorter wait may be a tool's sleep.

    Runtimes other than Python sleep in the same call.
    """
    is_main = thread.endswith(f"/{pid}")
    return (
        not is_main
        and procfs.program(pid).startswith("python")
        and procfs.lock_seconds_left(pid, procfs.syscall(thread)) > _POOL_WAIT
    )


def _files_if_passive(processes: list[int]) -> set[str]:
    """What they have open, unless it includes a way to the outside, such as a connection or a terminal."""
    files = {(pid, fd): name for pid in processes for fd, name in procfs.open_files(pid).items()}
    near = {*files.values(), *procfs.open_files(os.getpid()).values()}
    for (pid, fd), name in files.items():
        if fd in _OUTPUTS or name.startswith(_PASSIVE) or os.path.isfile(f"/proc/{pid}/fd/{fd}"):
            continue
        if _other_end(name) not in near and not _takes_fork_requests(pid, fd):
            return set()
    return set(files.values())


def _takes_fork_requests(pid: int, fd: int) -> bool:
    """Whether it is where a fork server of `multiprocessing` listens. Only its own family connects there.

    Its workers have the same command line, and may have opened something else under that number.
    """
    found = _FORK_SERVER.search(command := procfs.command_line(pid))
    return found is not None and int(found[1]) == fd and command != procfs.command_line(procfs.parent(pid))


def _other_end(name: str) -> str | None:
    """The name of the other end of a pipe or a socket pair."""
    if name.startswith("socket:["):
        inode = socket_pairs.other_end(int(name[len("socket:[") : -1]))
        return f"socket:[{inode}]" if inode else None
    return name if name.startswith("pipe:") else None
