"""Ends a step of the agent that never reaches an `await`, which the stall watch cannot see.

It works by a signal, so only on the main thread, and not on Windows.
"""

import signal
import sys
import threading
from contextlib import ExitStack
from types import FrameType
from typing import Self

import trio

from .._core import threads
from .._core.ledger import Aborted
from .._core.sites import quote, user_caller
from .._core.stacks import own_stack
from .._core.world import World
from .._data.failures import Stalled

BLOCKED_SECONDS = 4.0
"""The real time for which an agent may block the event loop."""
TICK = 0.25

_FIRST_RUN_FACTOR = 5
_EXCUSED = ("importlib._bootstrap", "_frozen_importlib", "bdb", "pdb", "pydevd")


class Watchdog:
    """Enter it before the harness opens, or the clock would wait for its thread."""

    def __init__(self, *, first: bool) -> None:
        self._factor = _FIRST_RUN_FACTOR if first else 1  # the first run loads things
        self._world: World | None = None
        self._step: object = None
        self._ticks = 0
        self._has_fired = False
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
            return self
        stop, main = threading.Event(), threading.get_ident()

        def tick() -> None:
            while not stop.wait(TICK):
                if self._world is not None:
                    signal.pthread_kill(main, signal.SIGVTALRM)  # pytest-timeout has SIGALRM

        self._undo.callback(signal.signal, signal.SIGVTALRM, signal.signal(signal.SIGVTALRM, self._look))
        thread = threading.Thread(target=tick, name="the audit's watchdog", daemon=True)
        thread.start()
        self._undo.callback(thread.join)
        self._undo.callback(stop.set)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._undo.close()

    def guard(self, world: World) -> None:
        """Until it closes. A signal any later could find Trio's wakeup socket shut, which Python reports."""
        self._world = world
        world.cleanup.callback(self._undo.close)

    def _look(self, number: int, frame: FrameType | None) -> None:
        if (world := self._world) is None or world.closed or not trio.lowlevel.in_trio_task():
            return
        step = (world.watch.idle_steps, len(world.timeline))
        excused = any(threads.module(outer).startswith(_EXCUSED) for outer in own_stack(frame))
        self._step, self._ticks = step, self._ticks + 1 if step == self._step and not excused else 0
        # Clean-up that blocks as well is not waited for again.
        if self._ticks * TICK >= (TICK * 2 if self._has_fired else BLOCKED_SECONDS * self._factor):
            self._has_fired = True
            reason = f"it blocked the event loop for {self._ticks * TICK:g} real seconds"
            stall = world.ledger.stall or world.ledger.record(
                Stalled(f"{reason}\n  at {quote(user_caller())}")
            )
            raise Aborted(stall)
