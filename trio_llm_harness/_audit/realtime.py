"""Keeps an agent that knows nothing of virtual time from holding up the audit for real."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType, ModuleType

import trio

from .._core import threads
from .._core.harness import Harness
from .._core.ledger import Aborted
from .._core.sites import is_library, is_plumbing, quote, user_caller
from .._core.world import World
from .._data.failures import Stalled
from ..sdk import _bridge

TICK = 0.25

_REAL = {name: getattr(time, name) for name in ("monotonic", "perf_counter", "sleep", "time")}
_WORKERS = ("trio._threads", "anyio._backends.", "trio_llm_harness._core.aio.threads")
_EXCUSED = ("importlib._bootstrap", "_frozen_importlib", "bdb", "pdb", "pydevd")

Alias = tuple[ModuleType, str, str]


def find_aliases() -> list[Alias]:
    """What the user's modules have taken with `from time import ...`."""
    return [
        (module, alias, name)
        for module in list(sys.modules.values())
        if type(module) is ModuleType and not is_library(vars(module).get("__file__") or "<frozen")
        for alias, value in list(vars(module).items())
        for name, real in _REAL.items()
        if value is real
    ]


@contextmanager
def virtual_time(harness: Harness, aliases: list[Alias], on_block: Callable[[float], None]) -> Iterator[None]:
    """`patch_time`, and `time.sleep` too. `on_block` hears of each sleep that blocks the event loop."""
    real_sleep, loop_thread = time.sleep, threading.get_ident()

    def sleep(seconds: float) -> None:
        caller = sys._getframe(1)
        if threading.get_ident() != loop_thread and _is_agents_worker(caller):
            _bridge.bridge_to(harness._world).run(lambda _: trio.sleep(seconds))
        elif is_plumbing(caller):
            real_sleep(seconds)
        elif threading.get_ident() == loop_thread:
            on_block(seconds)
            harness._world.clock.mock.jump(seconds)
        else:
            _bridge.sleep(seconds)

    with harness.patch_time(), ExitStack() as undo:
        for module, alias, name in [(time, "sleep", "sleep"), *aliases]:
            undo.callback(setattr, module, alias, getattr(module, alias))
            setattr(module, alias, sleep if name == "sleep" else getattr(time, name))
        yield


def _is_agents_worker(caller: FrameType) -> bool:
    """Whether a `to_thread` worker was handed `time.sleep` itself, or the user's code that calls it."""
    workers = [threads.module(frame).startswith(_WORKERS) for frame in threads.stack(caller)]
    return workers[0] or (any(workers) and not is_library(caller.f_code.co_filename))


class Watchdog:
    """Ends a step of the agent that never reaches an `await`, which the stall watch cannot see.

    It works by a signal, so only on the main thread, and not on Windows.
    """

    def __init__(self, seconds: float) -> None:
        self.world: World | None = None
        self._seconds = seconds
        self._step: object = None
        self._ticks = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
            yield
            return
        stop, main = threading.Event(), threading.get_ident()

        def tick() -> None:
            while not stop.wait(TICK):
                signal.pthread_kill(main, signal.SIGVTALRM)  # pytest-timeout has SIGALRM

        before = signal.signal(signal.SIGVTALRM, self._look)
        thread = threading.Thread(target=tick, name="the audit's watchdog", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            signal.signal(signal.SIGVTALRM, before)

    def _look(self, number: int, frame: FrameType | None) -> None:
        if (world := self.world) is None or world.closed or not trio.lowlevel.in_trio_task():
            return
        step = (world.watch.idle_steps, len(world.timeline))
        excused = any(threads.module(outer).startswith(_EXCUSED) for outer in threads.stack(frame))
        self._step, self._ticks = step, self._ticks + 1 if step == self._step and not excused else 0
        if self._ticks * TICK >= self._seconds:
            self._seconds = TICK * 2  # clean-up that blocks as well is not waited for again
            reason = f"it blocked the event loop for {self._ticks * TICK:g} real seconds"
            stall = world.ledger.stall or world.ledger.record(
                Stalled(f"{reason}\n  at {quote(user_caller())}")
            )
            raise Aborted(stall)
