"""Knowing when a thread waits on an empty `queue.SimpleQueue`, as aiosqlite's does between statements.

That wait is written in C, so the thread's stack looks like that of one at work. Linux can tell them apart.
"""

import os
import threading
from contextlib import suppress
from queue import SimpleQueue
from types import FrameType

from . import procfs
from .threads import SLEEP_LIKE


class Queues:
    def __init__(self) -> None:
        self._switches: dict[threading.Thread, int | None] = {}

    def is_waiting(self, thread: threading.Thread, frame: FrameType) -> bool:
        """Whether it has been waiting since the last look. `frame` is its innermost."""
        before = self._switches.pop(thread, None)
        if _reads_a_queue(frame):
            with suppress(OSError):
                folder = f"/proc/self/task/{thread.native_id}"
                if _waits_long(procfs.syscall(folder)):
                    self._switches[thread] = procfs.switches(folder)
        return before is not None and before == self._switches.get(thread)


def _reads_a_queue(frame: FrameType) -> bool:
    """Other C code waits in the same way, for threads of its own that cannot be seen."""
    names = frame.f_code.co_names
    if "get" not in names:
        return False
    local = dict(frame.f_locals)
    scopes = (frame.f_globals, getattr(local.get("self"), "__dict__", {}))
    near = [*local.values(), *(scope.get(name) for scope in scopes for name in names)]
    return any(type(value) is SimpleQueue and value.empty() for value in near)


def _waits_long(call: procfs.Syscall) -> bool:
    if call.name != "futex":
        return False
    return not call.arguments[3] or procfs.futex_seconds_left(os.getpid(), call) > SLEEP_LIKE
