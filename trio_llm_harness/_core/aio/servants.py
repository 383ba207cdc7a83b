"""Threads of a library's own that serve a queue and answer to the loop, as aiosqlite's does.

Once one has answered, the loop waits after each callback until it is back at its queue. So its answers
arrive at the same step of every run. The loop goes on without one that sleeps or takes long.
"""

import sys
import threading
from time import sleep

from .. import procfs, queues
from ..stacks import own_stack
from .patience import Patience

_POLL = 0.00005


class Servants:
    def __init__(self) -> None:
        self._home = threading.current_thread()
        self._followed: dict[threading.Thread, None] = {}

    def answered(self) -> None:
        """The current thread is scheduling a callback."""
        if procfs.AVAILABLE and (thread := threading.current_thread()) is not self._home:
            outermost = own_stack(sys._getframe())[-5:]
            if thread not in self._followed and any(map(queues.queues_near, outermost)):
                self._followed[thread] = None

    def keep_step(self) -> None:
        for thread in list(self._followed):
            if not _returns_to_its_queue(thread):
                del self._followed[thread]


def _returns_to_its_queue(thread: threading.Thread) -> bool:
    folder = procfs.own_thread(thread)
    patience = Patience()
    try:
        while not queues.waits_long(procfs.syscall(folder)):
            if not patience.lasts(moving=procfs.switches(folder) is None):
                return False
            sleep(_POLL)
    except OSError:  # it has ended
        return False
    return True
