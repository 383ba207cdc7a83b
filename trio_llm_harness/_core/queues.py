"""Knowing when a thread waits on an empty `queue.SimpleQueue`, as aiosqlite's does between statements.

That wait is written in C, so the thread's stack looks like that of one at work. Linux can tell them apart.
"""

import os
import threading
from contextlib import suppress
from queue import SimpleQueue
from types import FrameType
from typing import Any

from . import procfs
from .stacks import variables
from .threads import SLEEP_LIKE


class Queues:
    def __init__(self) -> None:
        self._switches: dict[threading.Thread, int | None] = {}

    def is_waiting(self, thread: threading.Thread, frame: FrameType) -> bool:
        """Whether it has been waiting since the last look. `frame` is its innermost."""
        before = self._switches.pop(thread, None)
        if any(queue.empty() for queue in queues_near(frame)):
            with suppress(OSError):
                folder = procfs.own_thread(thread)
                if waits_long(procfs.syscall(folder)):
                    self._switches[thread] = procfs.switches(folder)
        return before is not None and before == self._switches.get(thread)


def queues_near(frame: FrameType) -> list[SimpleQueue[Any]]:
    """Those that a frame may be reading. Without one, C code may be waiting for threads of its own."""
    names = frame.f_code.co_names
    if "get" not in names:
        return []
    local = variables(frame)
    scopes = (frame.f_globals, getattr(local.get("self"), "__dict__", {}))
    near = [*local.values(), *(scope.get(name) for scope in scopes for name in names)]
    return [value for value in near if type(value) is SimpleQueue]


def waits_long(call: procfs.Syscall) -> bool:
    """Whether one of our threads waits on a lock, and neither for the GIL nor as a way to sleep."""
    return procfs.lock_seconds_left(os.getpid(), call) > SLEEP_LIKE
