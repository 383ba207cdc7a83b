"""Getting pytest-timeout's failure into the test.

It raises from a signal handler, so wherever the main thread is. Inside Trio that would break the run, and no
task would get to clean up. So it is held back, and raised where the test waits.
"""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import pytest

from .trio_internals import throw
from .world import World

__tracebackhide__ = True

GRACE = 1.0
"""Real seconds for the test to end. It may be blocked, so after that the failure is raised anywhere."""


class Alarm:
    """Wraps the handler of SIGALRM, if there is one, for a `with` block."""

    def __init__(self, open_world: Callable[[], World | None]) -> None:
        self.failure: BaseException | None = None
        self._open_world = open_world
        self._handler: Any = None
        self._raised = False

    def __enter__(self) -> None:
        if not hasattr(signal, "SIGALRM") or threading.current_thread() is not threading.main_thread():
            return
        if callable(handler := signal.getsignal(signal.SIGALRM)):
            self._handler = handler
            signal.signal(signal.SIGALRM, self._ring)

    def __exit__(self, *exc_info: object) -> None:
        if self._handler is None:
            return
        if (current := signal.signal(signal.SIGALRM, self._handler)) != self._ring:
            signal.signal(signal.SIGALRM, current)  # the test has set one of its own
        if self.failure is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _ring(self, number: int, frame: FrameType | None) -> None:
        if self.failure is not None:
            self._raised = True
            raise self.failure
        try:
            self._handler(number, frame)
        except pytest.fail.Exception as failure:
            self.failure = failure.with_traceback(None)
            signal.setitimer(signal.ITIMER_REAL, GRACE, GRACE)
            if (world := self._open_world()) is not None:
                world.watch.outside.token.run_sync_soon(self._deliver, world, failure)

    def _deliver(self, world: World, failure: BaseException) -> None:
        if not (self._raised or world.closed):
            throw(world.watch.body, failure)
